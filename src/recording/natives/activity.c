/* The activity instrument: reads each process's use of CPU and memory, and its threads' states, from /proc. */
#include "base/clock.h"
#include "process/usage.h"
#include "recording/native.h"

#define INTERVAL (100 * MILLISECOND)

enum { READING_SHARE = 20 }; /* many processes are read less often, so that it takes one part in this of the time */

struct reading {
    pid_t pid;
    uint64_t time, cpu_time, kernel_time;
    bool is_idle; /* it has not run since the reading before */
};

struct activity {
    struct recorder *recorder;
    const struct instrument *instrument;
    struct track_writer *cpu, *memory, *threads;
    VECTOR(struct reading) previous, current;
    uint64_t due;
    const struct engine_request *targets;
};

static bool activity_open(void **self, struct recorder *recorder, const struct instrument *instrument,
                          struct engine_request *targets, struct error *err) {
    (void)err;
    struct activity *activity = *self = memory_alloc(1, sizeof(*activity));
    activity->recorder = recorder;
    activity->instrument = instrument;
    activity->targets = targets;
    return true;
}

static bool activity_start(void *self, struct error *err) {
    struct activity *activity = self;
    if (!engine_target(recorder_engine(activity->recorder)) && !activity->targets->records_all)
        return error_set(err, "%s needs a command, a process given with -p, or --all", activity->instrument->id);
    return native_track(activity->recorder, activity->instrument, "cpu", "si", &activity->cpu, err) &&
           native_track(activity->recorder, activity->instrument, "memory", "si", &activity->memory, err) &&
           native_track(activity->recorder, activity->instrument, "threads", "si", &activity->threads, err);
}

/* Each process but the first has series of its own. */
static void add_value(struct activity *activity, struct track_writer *track, const struct reading *reading,
                      const char *series, uint64_t value) {
    struct text name = {0};
    text_append_string(&name, series);
    if (reading->pid != engine_target(recorder_engine(activity->recorder)))
        text_printf(&name, " (%d)", reading->pid);
    struct event_input event = {.time = reading->time,
                                .thread = recorder_thread(activity->recorder, reading->pid, reading->pid),
                                .values = (struct datum[]){{.text = name.bytes}, {.bits = value}}};
    track_add(track, &event, 0);
    text_free(&name);
}

static void add_cpu(struct activity *activity, const struct reading *before, const struct reading *now) {
    if (!before || now->cpu_time < before->cpu_time || now->time <= before->time)
        return;
    uint64_t elapsed = now->time - before->time, used = now->cpu_time - before->cpu_time;
    uint64_t in_kernel = MIN(now->kernel_time - before->kernel_time, used);
    add_value(activity, activity->cpu, now, "total", (used * 100 + elapsed / 2) / elapsed);
    add_value(activity, activity->cpu, now, "kernel", (in_kernel * 100 + elapsed / 2) / elapsed);
}

static void add_threads(struct activity *activity, const struct reading *now) {
    static const struct {
        const char *letters, *name;
    } states[] = {{"R", "running"}, {"SI", "sleeping"}, {"D", "waiting for disk"}, {"Tt", "stopped"}};
    uint64_t counts[COUNT_OF(states)] = {0};
    pid_vector tids = {0};
    usage_list_threads(now->pid, &tids);
    VECTOR_EACH (tid, &tids) {
        char letter = usage_thread_state(*tid);
        for (size_t i = 0; letter && i < COUNT_OF(states); i++)
            counts[i] += strchr(states[i].letters, letter) != NULL;
    }
    for (size_t i = 0; i < COUNT_OF(states); i++)
        add_value(activity, activity->threads, now, states[i].name, counts[i]);
    VECTOR_FREE(&tids);
}

static const struct reading *reading_before(const struct activity *activity, pid_t pid) {
    VECTOR_EACH (before, &activity->previous)
        if (before->pid == pid)
            return before;
    return NULL;
}

/* Most of a machine's processes sleep. One reading shows that, and the next waits until the process has run. */
static void read_process(void *self, pid_t pid) {
    struct activity *activity = self;
    const struct reading *before = reading_before(activity, pid);
    struct reading now = {pid, recorder_now(activity->recorder), .cpu_time = usage_process_time(pid)};
    now.is_idle = before && before->cpu_time == now.cpu_time;
    now.kernel_time = now.is_idle ? before->kernel_time : usage_process_kernel_time(pid);
    if (activity->targets->records_all && now.is_idle && before->is_idle) {
        VECTOR_PUSH(&activity->current, now);
        return;
    }
    struct memory_use use = usage_memory(pid);
    if (!use.reserved)
        return;
    add_cpu(activity, before, &now);
    add_value(activity, activity->memory, &now, "resident", use.resident);
    add_value(activity, activity->memory, &now, "anonymous", use.anonymous);
    add_value(activity, activity->memory, &now, "swapped", use.swapped);
    add_threads(activity, &now);
    VECTOR_PUSH(&activity->current, now);
}

static void activity_poll(void *self) {
    struct activity *activity = self;
    uint64_t now = recorder_now(activity->recorder);
    if (now < activity->due)
        return;
    uint64_t used = clock_read(CLOCK_THREAD_CPUTIME_ID);
    engine_processes(recorder_engine(activity->recorder), read_process, activity);
    used = clock_read(CLOCK_THREAD_CPUTIME_ID) - used;
    activity->due = now + MAX(INTERVAL, activity->targets->records_all ? READING_SHARE * used : 0);
    activity->previous.count = 0;
    VECTOR_EACH (reading, &activity->current)
        VECTOR_PUSH(&activity->previous, *reading);
    activity->current.count = 0;
}

static void activity_close(void *self) {
    struct activity *activity = self;
    VECTOR_FREE(&activity->previous);
    VECTOR_FREE(&activity->current);
    free(activity);
}

const struct recorder_native activity_native = {
    .name = "activity", .open = activity_open, .start = activity_start, .poll = activity_poll, .close = activity_close};
