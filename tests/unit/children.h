/* Real child processes for the tests of src/process. Each shares a page with the test, and dies with it. */
#pragma once

#include "base/clock.h"
#include "process/inject.h"
#include "process/proc.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NOBODY = 65534 };

struct board {
    atomic_bool ready, finish;
    atomic_long count;
    int pipe[2];
};

struct child {
    struct board *board;
    struct process process;
    pid_t pid;
};

#define AWAIT(condition)                                                                                               \
    for (uint64_t deadline_ = clock_now() + 30 * SECOND; !(condition); clock_sleep(100 * MICROSECOND))                 \
    assert_true(clock_now() < deadline_)

#define MUST(call, err)                                                                                                \
    do {                                                                                                               \
        if (!(call))                                                                                                   \
            fail_msg("%s: %s", #call, (err).message);                                                                  \
    } while (0)

static inline pid_t fork_bound(void) {
    pid_t pid = fork();
    assert_true(pid >= 0);
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_PTRACER, getppid()); /* under Yama, the test's other children may trace it too */
        for (int number = 1; number < NSIG; number++)
            signal(number, SIG_DFL);
    }
    return pid;
}

/* `body` sets `ready`, and returns whether all went as it should. */
static inline void child_start(struct child *child, bool (*body)(struct board *board)) {
    child->board = mmap(NULL, sizeof(struct board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_int_equal(pipe(child->board->pipe), 0);
    child->pid = fork_bound();
    if (child->pid == 0)
        _exit(body(child->board) ? 0 : 1);
    AWAIT(child->board->ready);
    struct error err;
    MUST(process_open(&child->process, child->pid, &err), err);
}

static inline int child_wait(struct child *child) {
    int status = -1;
    AWAIT(waitpid(child->pid, &status, WNOHANG) == child->pid);
    process_close(&child->process);
    close(child->board->pipe[0]);
    close(child->board->pipe[1]);
    munmap(child->board, sizeof(struct board));
    return status;
}

static inline void child_finish(struct child *child) {
    child->board->finish = true;
    assert_int_equal(write(child->board->pipe[1], "", 1), 1);
    assert_int_equal(child_wait(child), 0);
}

static inline char thread_state(pid_t tid) {
    struct proc_status status;
    proc_status(tid, &status);
    return status.state;
}

static inline bool body_read(struct board *board) {
    char byte;
    board->ready = true;
    return read(board->pipe[0], &byte, 1) == 1;
}

/* Maps a file of the test's into the process, checks that it is shared, and unmaps it: every kind of stub runs. */
static inline bool visit_held(struct hold *hold, struct error *err) {
    const uint64_t size = 8192;
    struct arena arena = {0};
    mapping_vector mappings;
    int file = memfd_create("visit", MFD_CLOEXEC);
    struct injector *injector = NULL;
    if (process_mappings(hold->process, &arena, &mappings, err))
        injector = inject_open(hold, &mappings, err);
    const uint64_t address = UINT64_C(0x500000000000) + clock_now() % (1 << 30) * size; /* past a killed visit */
    char seen[6] = "";
    bool ok = injector && ftruncate(file, (off_t)size) == 0 &&
              inject_map_shared(injector, file, address, &(struct file_window){0, size}, 1, err) &&
              pwrite(file, "hello", 5, 0) == 5 && process_read(hold->process, address, seen, 5) &&
              strcmp(seen, "hello") == 0 && inject_unmap(injector, address, size, err);
    inject_close(injector);
    close(file);
    arena_free(&arena);
    return ok;
}

static inline bool visit(const struct process *process, struct error *err) {
    struct hold hold;
    bool ok = hold_all(&hold, process, NULL, err) && visit_held(&hold, err);
    hold_release(&hold);
    return ok;
}

static inline void visit_often(const struct child *child, int times) {
    struct error err = {0};
    for (int i = 0; i < times; i++)
        MUST(visit(&child->process, &err), err);
}
