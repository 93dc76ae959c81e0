#include "process/usage.h"

#include "base/clock.h"
#include "process/proc.h"

#include <string.h>
#include <unistd.h>

/* The fields of /proc/ID/stat, counted as in proc(5). */
enum { STAT_STATE = 3, STAT_USER_TIME = 14, STAT_KERNEL_TIME = 15, STAT_CPU = 39 };

static const char *stat_field(const struct text *stat, int number) {
    const char *at = strrchr(text_string(stat), ')');
    for (int field = 2; at && field < number; field++)
        at = strchr(at + 1, ' ');
    return at ? at + 1 : "";
}

static uint64_t stat_time(const struct text *stat, int number) {
    return strtoull(stat_field(stat, number), NULL, 10) * (SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
}

void usage_list_threads(pid_t pid, pid_vector *tids) {
    proc_list_threads(pid, tids);
}

pid_t usage_inner_tid(pid_t tid) {
    struct proc_status status;
    return proc_status(tid, &status) && status.has_memory ? status.inner_id : 0;
}

bool usage_thread_times(pid_t pid, pid_t tid, struct thread_times *times) {
    struct text text = {0};
    bool ok = proc_read_of_thread(pid, tid, "stat", &text);
    times->kernel = stat_time(&text, STAT_KERNEL_TIME);
    times->total = times->kernel + stat_time(&text, STAT_USER_TIME);
    times->cpu = (uint32_t)strtoul(stat_field(&text, STAT_CPU), NULL, 10);
    times->is_runnable = stat_field(&text, STAT_STATE)[0] == 'R';
    uint64_t exact =
        ok && proc_read_of_thread(pid, tid, "schedstat", &text) ? strtoull(text_string(&text), NULL, 10) : 0;
    if (exact)
        times->total = exact;
    text_free(&text);
    return ok;
}

uint64_t usage_process_time(pid_t pid) {
    clockid_t clock;
    struct timespec time;
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) != 0)
        return 0;
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

uint64_t usage_process_kernel_time(pid_t pid) {
    struct text stat = {0};
    uint64_t time = proc_read(pid, "stat", &stat) ? stat_time(&stat, STAT_KERNEL_TIME) : 0;
    text_free(&stat);
    return time;
}

static uint64_t kilobytes_after(const struct text *status, const char *label) {
    const char *line = strstr(text_string(status), label);
    return line ? strtoull(line + strlen(label), NULL, 10) << 10 : 0;
}

struct memory_use usage_memory(pid_t pid) {
    struct text status = {0};
    proc_read(proc_live_thread(pid), "status", &status);
    struct memory_use use = {kilobytes_after(&status, "\nVmRSS:"), kilobytes_after(&status, "\nRssAnon:"),
                             kilobytes_after(&status, "\nVmSwap:"), kilobytes_after(&status, "\nVmSize:")};
    text_free(&status);
    return use;
}

char usage_thread_state(pid_t tid) {
    struct proc_status status = {0};
    proc_status(tid, &status);
    return status.state;
}
