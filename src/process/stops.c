#include "process/stops.h"

#include "base/clock.h"

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <unistd.h>

#define LONGEST_STOP (25 * MILLISECOND)

/* Like the signals that it concerns, this belongs to the whole process. */
static struct {
    pthread_mutex_t lock;
    int depth;
    timer_t alarm; /* sends SIGCONT, unless it is set again in time */
    bool has_alarm, is_set, has_rung;
} stops = {.lock = PTHREAD_MUTEX_INITIALIZER};

static sigset_t only(int signal) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    return set;
}

static void mask_job_control(int how) {
    sigset_t set = only(SIGTSTP);
    sigaddset(&set, SIGTTIN);
    sigaddset(&set, SIGTTOU);
    pthread_sigmask(how, &set, NULL);
}

static void set_alarm(uint64_t delay) {
    struct itimerspec left;
    if (!stops.has_alarm ||
        timer_settime(stops.alarm, 0, &(struct itimerspec){.it_value = clock_timespec(delay)}, &left))
        return;
    stops.has_rung |= stops.is_set && left.it_value.tv_nsec == 0;
    stops.is_set = delay != 0;
}

void stops_defer(void) {
    pthread_mutex_lock(&stops.lock);
    if (stops.depth++ == 0) {
        mask_job_control(SIG_BLOCK);
        set_alarm(LONGEST_STOP);
    }
    pthread_mutex_unlock(&stops.lock);
}

void stops_allow(void) {
    pthread_mutex_lock(&stops.lock);
    if (--stops.depth == 0) {
        set_alarm(0);
        mask_job_control(SIG_UNBLOCK);
    }
    pthread_mutex_unlock(&stops.lock);
}

/* SIGCONT stays blocked, and any stop signal discards a pending one. The alarm's is this thread's alone. So one is
 * pending for the whole process unless the user's last word was to stop. */
void stops_prepare(void) {
    sigset_t resumption = only(SIGCONT);
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGCONT, ._sigev_un._tid = gettid()};
    pthread_sigmask(SIG_BLOCK, &resumption, NULL);
    kill(getpid(), SIGCONT);
    stops.has_alarm = timer_create(CLOCK_MONOTONIC, &event, &stops.alarm) == 0;
}

void stops_tend(void) {
    sigset_t pending;
    pthread_mutex_lock(&stops.lock);
    if (stops.depth) {
        set_alarm(LONGEST_STOP);
    } else if (stops.has_rung) {
        stops.has_rung = false;
        if (sigpending(&pending) == 0 && !sigismember(&pending, SIGCONT))
            kill(getpid(), SIGSTOP);
    }
    pthread_mutex_unlock(&stops.lock);
}
