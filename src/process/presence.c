#include "process/presence.h"

#include "base/clock.h"
#include "base/thread.h"
#include "process/proc.h"
#include "process/stops.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#define BEAT (10 * MILLISECOND)

/* The thread that traces never sleeps this long of its own accord while it has programs. A disk may well be slow. */
enum { BEATS_UNTIL_BLOCKED = 3, BEATS_UNTIL_STUCK_ON_DISK = 200 };

/* The threads outlive the tracing, so that its end need not wait for them. */
static struct {
    pthread_mutex_t lock;
    struct abi_presence *presence; /* NULL once it has ended */
    pid_t tracer;
    clockid_t tracer_clock;
} beating = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* A table of descriptors that threads share takes milliseconds each time that it grows. */
static void leave_descriptors(void) {
    close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_UNSHARE);
}

static void *stand_sentinel(void *word) {
    leave_descriptors();
    while (syscall(SYS_futex, word, FUTEX_WAIT, 0, NULL) == 0 || errno == EINTR)
        continue;
    return NULL;
}

static bool is_blocked(uint64_t idle_beats) {
    struct proc_status status;
    return idle_beats >= BEATS_UNTIL_BLOCKED && proc_status(beating.tracer, &status) && status.state != 'R' &&
           (status.state != 'D' || idle_beats >= BEATS_UNTIL_STUCK_ON_DISK);
}

/* A spin takes ten times as long on some CPUs as on others. */
static uint32_t count_spins_in_doze(void) {
    enum { SPINS = 5000 };
    uint64_t start = clock_read(CLOCK_THREAD_CPUTIME_ID);
    abi_presence_spin(&(struct abi_presence){.spins_in_doze = SPINS}, &(uint32_t){0}, 0);
    return (uint32_t)(SPINS * MILLISECOND / MAX(clock_read(CLOCK_THREAD_CPUTIME_ID) - start, MICROSECOND));
}

static void show_life(struct abi_presence *presence, bool is_away) {
    uint32_t *sentinel = &presence->sentinel;
    if (!presence->has_sentinel)
        presence->has_sentinel = syscall(SYS_futex, sentinel, FUTEX_CMP_REQUEUE, 0, 1L, sentinel, 0) > 0;
    if (presence->silence && !presence->spins_in_doze)
        presence->spins_in_doze = count_spins_in_doze();
    __atomic_store_n(&presence->silence, is_away ? ABI_UTTER_SILENCE : 0, __ATOMIC_RELAXED);
}

static void *beat(void *unused) {
    leave_descriptors();
    for (uint64_t worked = 0, idle_beats = 0;; clock_sleep(BEAT)) {
        stops_tend();
        uint64_t earlier = worked;
        worked = clock_read(beating.tracer_clock);
        idle_beats = worked == earlier ? idle_beats + 1 : 0;
        bool is_away = is_blocked(idle_beats);
        pthread_mutex_lock(&beating.lock);
        if (beating.presence)
            show_life(beating.presence, is_away);
        pthread_mutex_unlock(&beating.lock);
    }
    return unused;
}

void presence_begin(struct abi_presence *presence) {
    beating.presence = presence;
    beating.tracer = gettid();
    pthread_getcpuclockid(pthread_self(), &beating.tracer_clock);
    stops_prepare();
    thread_start(stand_sentinel, &presence->sentinel);
    thread_start(beat, NULL);
}

void presence_end(void) {
    pthread_mutex_lock(&beating.lock);
    beating.presence = NULL;
    pthread_mutex_unlock(&beating.lock);
}
