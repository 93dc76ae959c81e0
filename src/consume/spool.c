#include "consume/spool.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/thread.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NAP (20 * MILLISECOND) /* a signal does not end the wait for a condition */

struct job {
    struct job *next;
    size_t cost;
    _Atomic int *failure;
    int (*run)(void *self); /* NULL for a write */
    void *self;
    int descriptor;
    size_t size;
    char bytes[];
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t has_job, has_finished_one;
    struct job *first, *last; /* the first stays while it runs */
    size_t backlog, calls;
    _Atomic bool is_congested;
    const volatile sig_atomic_t *abandoned;
    bool is_open, has_thread;
    bool is_given_up; /* the thread may be stuck for good, and what the jobs point to gone */
} spool = {.lock = PTHREAD_MUTEX_INITIALIZER,
           .has_job = PTHREAD_COND_INITIALIZER,
           .has_finished_one = PTHREAD_COND_INITIALIZER};

static bool is_abandoned(void) {
    return spool.abandoned && *spool.abandoned;
}

static int write_all(int descriptor, const char *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t written = write(descriptor, bytes + done, size - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = descriptor, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return errno;
        if (done < size && is_abandoned())
            return EINTR;
    }
    return 0;
}

static void note_failure(_Atomic int *failure, int cause) {
    if (failure && cause)
        *failure = cause;
}

static void *work(void *unused) {
    pthread_mutex_lock(&spool.lock);
    while (!spool.is_given_up) {
        struct job *job = spool.first;
        if (!job) {
            pthread_cond_wait(&spool.has_job, &spool.lock);
            continue;
        }
        size_t size = job->failure && *job->failure ? 0 : job->size;
        pthread_mutex_unlock(&spool.lock);
        int cause = job->run ? job->run(job->self) : write_all(job->descriptor, job->bytes, size);
        pthread_mutex_lock(&spool.lock);
        if (!spool.is_given_up)
            note_failure(job->failure, cause);
        spool.first = job->next;
        spool.backlog -= job->cost;
        spool.calls -= job->run != NULL;
        spool.is_congested = spool.backlog > SPOOL_CONGESTED;
        free(job);
        pthread_cond_signal(&spool.has_finished_one);
    }
    pthread_mutex_unlock(&spool.lock);
    return unused;
}

void spool_open(const volatile sig_atomic_t *abandoned) {
    spool.abandoned = abandoned;
    spool.is_open = true;
}

void spool_close(void) {
    spool_await(0);
    spool.is_open = false;
}

static bool can_queue(void) {
    if (spool.is_open && !spool.has_thread)
        spool.is_open = spool.has_thread = thread_start(work, NULL);
    return spool.is_open;
}

static void add_job(struct job *job) {
    pthread_mutex_lock(&spool.lock);
    *(spool.first ? &spool.last->next : &spool.first) = job;
    spool.last = job;
    spool.backlog += job->cost;
    spool.calls += job->run != NULL;
    spool.is_congested = spool.backlog > SPOOL_CONGESTED;
    pthread_mutex_unlock(&spool.lock);
    pthread_cond_signal(&spool.has_job);
    spool_await(2 * (size_t)SPOOL_FULL);
}

/* Then a short run needs no thread, and a line keeps its place among those that a command prints. */
static bool takes_at_once(int descriptor, size_t size) {
    struct stat file;
    if (fstat(descriptor, &file) != 0 || S_ISREG(file.st_mode) || (S_ISCHR(file.st_mode) && !isatty(descriptor)))
        return true;
    return size <= PIPE_BUF && poll(&(struct pollfd){.fd = descriptor, .events = POLLOUT}, 1, 0) == 1;
}

void spool_write(int descriptor, const char *bytes, size_t size, _Atomic int *failure) {
    if (size == 0 || (failure && *failure))
        return;
    if (!spool.is_open || (spool_is_empty() && takes_at_once(descriptor, size)) || !can_queue())
        return note_failure(failure, write_all(descriptor, bytes, size));
    struct job *job = memory_alloc(1, sizeof(*job) + size);
    *job = (struct job){.cost = sizeof(*job) + size, .failure = failure, .descriptor = descriptor, .size = size};
    memcpy(job->bytes, bytes, size);
    add_job(job);
}

void spool_call(int (*run)(void *self), void *self, _Atomic int *failure) {
    if (!can_queue())
        return note_failure(failure, run(self));
    struct job *job = memory_alloc(1, sizeof(*job));
    *job = (struct job){.cost = SPOOL_CONGESTED / 2, .failure = failure, .run = run, .self = self};
    add_job(job);
}

static void await_at_most(const size_t *count, size_t most) {
    pthread_mutex_lock(&spool.lock);
    while (*count > most && !spool.is_given_up) {
        struct timespec until = clock_timespec(clock_now() + NAP);
        pthread_cond_clockwait(&spool.has_finished_one, &spool.lock, CLOCK_MONOTONIC, &until);
        spool.is_given_up = *count > most && is_abandoned();
    }
    spool.is_open &= !spool.is_given_up;
    pthread_mutex_unlock(&spool.lock);
}

void spool_await(size_t backlog) {
    await_at_most(&spool.backlog, backlog);
}

void spool_await_calls(void) {
    await_at_most(&spool.calls, 0);
}

bool spool_is_empty(void) {
    pthread_mutex_lock(&spool.lock);
    bool is_empty = !spool.first;
    pthread_mutex_unlock(&spool.lock);
    return is_empty;
}

const _Atomic bool *spool_congestion(void) {
    return &spool.is_congested;
}
