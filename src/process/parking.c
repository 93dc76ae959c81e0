#include "process/parking.h"

#include "base/clock.h"
#include "process/mend.h"
#include "process/tracee.h"

#include <sched.h>
#include <sys/ptrace.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define STOP_PATIENCE (3 * SECOND)

enum { STACK_SIZE = 256 << 10, SEIZE_PATIENCE_MICROSECONDS = 500000 };

struct attendant {
    const struct process *process;
    const pid_vector *tids;
    struct sleep *sleeps; /* one for each */
    struct hold hold;
    string_vector messages;
    struct arena arena;
};

/* Writing could block while the threads are stopped. */
static void keep_message(void *self, const char *message) {
    struct attendant *attendant = self;
    VECTOR_PUSH_IN(&attendant->arena, &attendant->messages, arena_strdup(&attendant->arena, message));
}

static void note_sleeps(struct attendant *attendant) {
    cpu_set_t processors;
    bool can_move = sched_getaffinity(0, sizeof(processors), &processors) == 0;
    for (size_t i = 0; can_move && i < attendant->tids->count; i++) {
        pid_t tid = attendant->tids->items[i];
        struct call call;
        struct channel channel;
        blocked_disturbance(attendant->process, tid, &call);
        if (timeout_of(attendant->process, &call).length ||
            (blocked_channel(attendant->process, tid, &call, &channel) && channel.timeout))
            attendant->sleeps[i] = timeout_sleep_of(tid);
    }
    if (can_move)
        sched_setaffinity(0, sizeof(processors), &processors);
}

/* A seize and an exec can wait for each other. No thread is disturbed yet, so an alarm may end this process. */
static void seize_all(struct attendant *attendant) {
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    signal(SIGALRM, SIG_DFL);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = SEIZE_PATIENCE_MICROSECONDS}, NULL);
    sigprocmask(SIG_UNBLOCK, &alarm, NULL);
    VECTOR_EACH (thread, &attendant->hold.threads)
        if (!tracee_seize(thread->tid))
            thread->tid = 0;
    sigprocmask(SIG_BLOCK, &alarm, NULL);
}

/* It borrows the thread-local storage of the thread that waits for it. */
static int attend(void *self) {
    struct attendant *attendant = self;
    struct hold *hold = &attendant->hold;
    struct notices notices = {keep_message, attendant};
    struct mender mender = {.process = attendant->process, .notices = &notices, .parks = true};
    setpgid(0, 0);
    note_sleeps(attendant);
    seize_all(attendant);
    VECTOR_EACH (thread, &hold->threads)
        if (thread->tid)
            tracee_request(PTRACE_INTERRUPT, thread->tid, 0, 0);
    uint64_t deadline = clock_now() + STOP_PATIENCE;
    for (size_t i = 0; i < hold->threads.count; i++) {
        struct held_thread *thread = &hold->threads.items[i];
        if (thread->tid && tracee_settle(hold, thread->tid, deadline, NULL) == STOP_CLEAN && tracee_capture(thread))
            mend_thread(&mender, thread, &attendant->sleeps[i]);
    }
    VECTOR_EACH (thread, &hold->threads)
        if (thread->tid)
            tracee_request(PTRACE_DETACH, thread->tid, 0, 0);
    mender_free(&mender);
    return 0;
}

void parking_move(const struct process *process, const pid_vector *tids, const struct notices *notices) {
    if (tids->count == 0)
        return;
    struct attendant attendant = {.process = process, .tids = tids, .hold.process = process};
    attendant.sleeps = ARENA_ARRAY(&attendant.arena, struct sleep, tids->count);
    VECTOR_EACH (tid, tids)
        VECTOR_PUSH_IN(&attendant.arena, &attendant.hold.threads, {.tid = *tid});
    char *stack = memory_resize(NULL, STACK_SIZE, 1);
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pid_t pid = clone(attend, stack + STACK_SIZE, CLONE_VM | CLONE_VFORK, &attendant);
    if (pid > 0)
        waitpid(pid, NULL, __WALL);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    VECTOR_EACH (message, &attendant.messages)
        notice(notices, "%s", *message);
    free(stack);
    arena_free(&attendant.arena);
}
