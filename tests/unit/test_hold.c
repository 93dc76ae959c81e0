/* Holding real processes: whatever they were doing, they carry on with it. */
#include "children.h"

#include "process/tracee.h"

#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

static void ignore(int number) {
    (void)number;
}

static bool body_epoll(struct board *board) {
    int poller = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    epoll_ctl(poller, EPOLL_CTL_ADD, board->pipe[0], &event);
    board->ready = true;
    return epoll_wait(poller, &event, 1, -1) == 1;
}

static bool body_poll(struct board *board) {
    board->ready = true;
    return poll(&(struct pollfd){.fd = board->pipe[0], .events = POLLIN}, 1, 60000) == 1;
}

static void waits_are_not_broken(void **state) {
    (void)state;
    bool (*const bodies[])(struct board *) = {body_read, body_epoll, body_poll};
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        struct child child;
        child_start(&child, bodies[i]);
        AWAIT(thread_state(child.pid) == 'S');
        visit_often(&child, 10);
        child_finish(&child);
    }
}

static bool body_sleep(struct board *board) {
    struct timespec duration = clock_timespec(300 * MILLISECOND);
    uint64_t start = clock_now();
    board->ready = true;
    bool ok = nanosleep(&duration, NULL) == 0 && clock_now() - start >= 300 * MILLISECOND;
    board->count = 1;
    return body_read(board) && ok;
}

static void a_sleep_keeps_its_deadline(void **state) {
    (void)state;
    struct child child;
    child_start(&child, body_sleep);
    AWAIT((visit_often(&child, 1), child.board->count == 1));
    child_finish(&child);
}

static bool body_sigsuspend(struct board *board) {
    sigset_t blocked, none, after;
    sigemptyset(&none);
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    signal(SIGUSR1, ignore);
    board->ready = true;
    bool ok = sigsuspend(&none) == -1 && errno == EINTR && board->finish;
    sigprocmask(SIG_SETMASK, NULL, &after);
    return ok && sigismember(&after, SIGUSR1) && !sigismember(&after, SIGUSR2);
}

static void a_signal_sent_during_the_hold_ends_sigsuspend(void **state) {
    (void)state;
    struct child child;
    struct hold hold;
    struct error err;
    child_start(&child, body_sigsuspend);
    AWAIT(thread_state(child.pid) == 'S');
    visit_often(&child, 3);
    AWAIT(thread_state(child.pid) == 'S');
    MUST(hold_all(&hold, &child.process, NULL, &err), err);
    child.board->finish = true;
    kill(child.pid, SIGUSR1);
    MUST(visit_held(&hold, &err), err);
    hold_release(&hold);
    assert_int_equal(child_wait(&child), 0);
}

static void a_stopped_process_stays_stopped(void **state) {
    (void)state;
    struct child child;
    child_start(&child, body_read);
    kill(child.pid, SIGSTOP);
    AWAIT(thread_state(child.pid) == 'T');
    visit_often(&child, 3);
    AWAIT(thread_state(child.pid) == 'T');
    kill(child.pid, SIGCONT);
    AWAIT(thread_state(child.pid) == 'S');

    struct hold hold;
    struct error err;
    MUST(hold_all(&hold, &child.process, NULL, &err), err);
    kill(child.pid, SIGSTOP);
    MUST(visit_held(&hold, &err), err);
    hold_release(&hold);
    AWAIT(thread_state(child.pid) == 'T');
    kill(child.pid, SIGCONT);
    child_finish(&child);
}

static void *do_nothing(void *unused) {
    return unused;
}

static void *churn(void *shared) {
    struct board *board = shared;
    for (pthread_t thread; !board->finish; board->count++)
        if (pthread_create(&thread, NULL, do_nothing, NULL) == 0)
            pthread_join(thread, NULL);
    return NULL;
}

static bool body_churn(struct board *board) {
    pthread_t other;
    pthread_create(&other, NULL, churn, board);
    board->ready = true;
    churn(board);
    return pthread_join(other, NULL) == 0;
}

static void threads_that_come_and_go_are_all_held(void **state) {
    (void)state;
    struct child child;
    child_start(&child, body_churn);
    for (int round = 0; round < 100; round++) {
        struct hold hold;
        struct error err;
        MUST(hold_all(&hold, &child.process, NULL, &err), err);
        pid_vector tids = {0};
        proc_list_threads(child.pid, &tids);
        VECTOR_EACH (tid, &tids)
            assert_true(thread_state(*tid) == 't' || proc_has_ended(*tid));
        VECTOR_FREE(&tids);
        hold_release(&hold);
        MUST(hold_one(&hold, &child.process, 0, NULL, &err), err);
        hold_release(&hold);
    }
    child_finish(&child);
}

static void *sleep_for_ever(void *unused) {
    pause();
    return unused;
}

static void start_crowd(void) {
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 65536);
    pthread_t thread;
    for (int i = 1; i < 300; i++)
        pthread_create(&thread, &small, sleep_for_ever, NULL);
}

static bool body_crowd(struct board *board) {
    start_crowd();
    return body_read(board);
}

static void the_status_of_a_child_killed_while_held_survives(void **state) {
    (void)state;
    struct child child;
    struct hold hold;
    struct error err;
    child_start(&child, body_crowd);
    MUST(hold_all(&hold, &child.process, NULL, &err), err);
    assert_int_equal(hold.threads.count, 300);
    kill(child.pid, SIGKILL);
    assert_false(visit_held(&hold, &err));
    hold_release(&hold);
    assert_false(hold_all(&hold, &child.process, NULL, &err));
    assert_int_equal(err.cause, ESRCH);
    assert_int_equal(child_wait(&child), SIGKILL);
}

static void *outlive(void *board) {
    AWAIT(proc_has_ended(getpid()));
    _exit(body_read(board) ? 0 : 1);
}

static bool body_orphaned(struct board *board) {
    pthread_t thread;
    pthread_create(&thread, NULL, outlive, board);
    return syscall(SYS_exit, 0);
}

static void a_process_whose_main_thread_has_ended_can_be_held(void **state) {
    (void)state;
    struct child child;
    child_start(&child, body_orphaned);
    visit_often(&child, 3);
    child_finish(&child);
}

static void a_debugger_is_named(void **state) {
    (void)state;
    struct child child;
    struct hold hold;
    struct error err;
    child_start(&child, body_read);
    pid_t debugger = fork_bound();
    if (debugger == 0)
        _exit(hold_all(&hold, &child.process, NULL, &err) ? pause() : 1);
    AWAIT(thread_state(child.pid) == 't');
    assert_false(hold_all(&hold, &child.process, NULL, &err));
    assert_int_equal(err.cause, EBUSY);
    assert_int_equal(strtol(err.message + strlen("process "), NULL, 10), debugger);
    kill(debugger, SIGKILL);
    waitpid(debugger, NULL, 0);
    child_finish(&child);
}

static bool body_large_write(struct board *board) {
    static char bytes[1 << 20];
    board->ready = true;
    board->count = write(board->pipe[1], bytes, sizeof(bytes));
    return pause();
}

static void keep_notice(void *text, const char *notice) {
    text_append_string(text, notice);
}

static void a_cut_write_goes_on(void **state) {
    (void)state;
    struct child child;
    struct hold hold;
    struct error err;
    struct text said = {0};
    const struct notices notices = {keep_notice, &said};
    child_start(&child, body_large_write);
    AWAIT(thread_state(child.pid) == 'S');
    MUST(hold_all(&hold, &child.process, &notices, &err), err);
    hold_release(&hold);
    assert_string_equal(text_string(&said), "");
    static char bytes[1 << 16];
    for (ssize_t got = 0; got < 1 << 20;)
        got += read(child.board->pipe[0], bytes, sizeof(bytes));
    AWAIT(child.board->count == 1 << 20);
    text_free(&said);
    kill(child.pid, SIGKILL);
    child_wait(&child);
}

static struct board *handler_board;

static void block_in_handler(int number) {
    (void)number;
    body_read(handler_board);
}

static bool body_in_handler(struct board *board) {
    static char alternate[65536];
    volatile uint64_t marker = 0x5eed00001234;
    handler_board = board;
    sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof(alternate)}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = block_in_handler, .sa_flags = SA_ONSTACK}, NULL);
    board->count = (long)(uintptr_t)&marker;
    syscall(SYS_tgkill, getpid(), gettid(), SIGUSR1);
    return marker != 0;
}

static void signal_frames_lead_to_the_interrupted_stack(void **state) {
    (void)state;
    struct child child;
    struct hold hold;
    struct error err;
    struct arena arena = {0};
    mapping_vector mappings;
    child_start(&child, body_in_handler);
    MUST(hold_all(&hold, &child.process, NULL, &err), err);
    MUST(process_mappings(&child.process, &arena, &mappings, &err), err);
    address_vector slots = {0};
    hold_signal_frames(&hold, &mappings, &slots);
    assert_int_equal(slots.count, 1);
    uint64_t saved = 0;
    uint16_t instruction = 0;
    VECTOR_EACH (slot, &slots)
        assert_true(process_read(&child.process, *slot, &saved, sizeof(saved)));
    assert_true(process_read(&child.process, saved - 2, &instruction, sizeof(instruction)));
    assert_int_equal(instruction, 0x050f); /* syscall */

    uint64_t range[] = {0x5eed00001234, 0x5eed00001235};
    const address_vector bounds = {.items = range, .count = 2};
    assert_true(hold_refers_to(&hold, &mappings, &bounds));
    range[0] = 0x5eed00001000;
    range[1] = 0x5eed00001234;
    assert_false(hold_refers_to(&hold, &mappings, &bounds));
    hold_release(&hold);
    VECTOR_FREE(&slots);
    arena_free(&arena);
    child_finish(&child);
}

static void *exec_twice(void *shared) {
    struct board *board = shared;
    board->count = gettid();
    body_read(board);
    execl("/nonexistent", "nonexistent", NULL);
    body_read(board);
    execl("/bin/true", "true", NULL);
    return NULL;
}

static bool body_exec(struct board *board) {
    pthread_t thread;
    pthread_create(&thread, NULL, exec_twice, board);
    pthread_join(thread, NULL);
    return false;
}

static void an_exec_from_another_thread_is_followed(void **state) {
    (void)state;
    struct child child;
    struct hold hold;
    struct error err;
    child_start(&child, body_exec);
    const enum exec_outcome outcomes[] = {EXEC_FAILED, EXEC_DONE};
    for (size_t i = 0; i < COUNT_OF(outcomes); i++) {
        MUST(hold_one(&hold, &child.process, (pid_t)child.board->count, NULL, &err), err);
        assert_int_equal(write(child.board->pipe[1], "", 1), 1);
        assert_int_equal(hold_through_exec(&hold), outcomes[i]);
    }
    struct process_facts facts;
    MUST(process_reopen(&child.process, &err), err);
    MUST(process_facts(&child.process, &facts, &err), err);
    assert_string_equal(facts.name, "true");
    MUST(visit_held(&hold, &err), err);
    hold_release(&hold);
    assert_int_equal(child_wait(&child), 0);
}

static void *exec_once_seized(void *unused) {
    struct proc_status status;
    while (proc_status(getpid(), &status) && status.tracer == 0)
        continue;
    execl("/bin/sleep", "sleep", "100", NULL);
    return unused;
}

static bool body_racing_exec(struct board *board) {
    pthread_t thread;
    start_crowd();
    pthread_create(&thread, NULL, exec_once_seized, NULL);
    return body_read(board);
}

static void an_exec_during_the_hold_is_not_held_up(void **state) {
    (void)state;
    for (int round = 0; round < 5; round++) {
        struct child child;
        struct hold hold;
        struct error err;
        struct process_facts facts;
        child_start(&child, body_racing_exec);
        AWAIT((hold_all(&hold, &child.process, NULL, &err), hold_release(&hold),
               process_reopen(&child.process, &err) && process_facts(&child.process, &facts, &err) &&
                   string_equals(facts.name, "sleep")));
        AWAIT(thread_state(child.pid) == 'S');
        kill(child.pid, SIGTERM);
        assert_int_equal(child_wait(&child), SIGTERM);
    }
}

static int block_briefly(void *shared) {
    struct board *board = shared;
    board->ready = true;
    clock_sleep(50 * MILLISECOND);
    board->count = 1;
    return 0;
}

static bool body_vfork(struct board *board) {
    static char stack[65536];
    return clone(block_briefly, stack + sizeof(stack), CLONE_VFORK | SIGCHLD, board) > 0 && body_read(board);
}

static void a_vfork_parent_is_waited_for(void **state) {
    (void)state;
    struct child child;
    child_start(&child, body_vfork);
    visit_often(&child, 1);
    assert_int_equal(child.board->count, 1);
    child_finish(&child);
}

static void a_thread_that_stops_too_late_is_let_go(void **state) {
    (void)state;
    struct child child;
    child_start(&child, body_epoll);
    assert_true(tracee_seize(child.pid) && tracee_request(PTRACE_INTERRUPT, child.pid, 0, 0));
    AWAIT(thread_state(child.pid) == 't');
    AWAIT((hold_release_stragglers(), thread_state(child.pid) == 'S'));
    child_finish(&child);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(waits_are_not_broken),
        cmocka_unit_test(a_sleep_keeps_its_deadline),
        cmocka_unit_test(a_signal_sent_during_the_hold_ends_sigsuspend),
        cmocka_unit_test(a_stopped_process_stays_stopped),
        cmocka_unit_test(threads_that_come_and_go_are_all_held),
        cmocka_unit_test(the_status_of_a_child_killed_while_held_survives),
        cmocka_unit_test(a_process_whose_main_thread_has_ended_can_be_held),
        cmocka_unit_test(a_debugger_is_named),
        cmocka_unit_test(a_cut_write_goes_on),
        cmocka_unit_test(signal_frames_lead_to_the_interrupted_stack),
        cmocka_unit_test(an_exec_from_another_thread_is_followed),
        cmocka_unit_test(an_exec_during_the_hold_is_not_held_up),
        cmocka_unit_test(a_vfork_parent_is_waited_for),
        cmocka_unit_test(a_thread_that_stops_too_late_is_let_go),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
