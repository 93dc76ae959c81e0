#include "process/reaper.h"

#include "base/clock.h"
#include "process/proc.h"
#include "process/tracee.h"

#include <signal.h>

#define REAP_INTERVAL (20 * MILLISECOND)

static void *reap_until_dismissed(void *self) {
    struct reaper *reaper = self;
    for (;;) {
        struct timespec until = clock_timespec(clock_now() + REAP_INTERVAL);
        if (sem_clockwait(&reaper->dismissed, CLOCK_MONOTONIC, &until) == 0)
            return NULL;
        pid_vector tids = {0};
        proc_list_threads(reaper->pid, &tids);
        VECTOR_EACH (tid, &tids)
            if (*tid != reaper->pid)
                tracee_poll(reaper->pid, *tid);
        VECTOR_FREE(&tids);
    }
}

void reaper_start(struct reaper *reaper, pid_t pid) {
    *reaper = (struct reaper){.pid = pid};
    sem_init(&reaper->dismissed, 0, 0);
    /* Signals are for dowse's other threads. */
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    reaper->running = pthread_create(&reaper->thread, NULL, reap_until_dismissed, reaper) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

void reaper_stop(struct reaper *reaper) {
    if (!reaper->running)
        return;
    sem_post(&reaper->dismissed);
    pthread_join(reaper->thread, NULL);
    reaper->running = false;
}
