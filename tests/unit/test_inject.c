/* System calls made by another process: it never notices, even if its tracer is killed. */
#include "children.h"

#include "process/seccomp.h"

#include <errno.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <sys/resource.h>
#include <sys/rseq.h>
#include <sys/syscall.h>

static struct board *handler_board;

static void count_signal(int number) {
    (void)number;
    handler_board->count++;
}

/* Spins with a value in each register that a stub clobbers, the carry flag set and the red zone in use. */
static bool registers_survive(void) {
    uint64_t damage = 0;
    __asm__ volatile("sub $256, %%rsp; movq $77, -8(%%rsp); movq $77, -128(%%rsp)\n"
                     "mov $-1, %%rax; mov $-2, %%rdx; mov $-3, %%rsi; mov $-4, %%rdi; mov $-5, %%r8\n"
                     "mov $-6, %%r9; mov $7, %%r10; mov $-8, %%r11; mov $100000, %%ecx; stc\n"
                     "1: dec %%rcx; jnz 1b\n"
                     "adc %%rax, %0\n"
                     ".irp r, rdx, rsi, rdi, r8, r9, r10, r11; imul $31, %0; add %%\\r, %0; .endr\n"
                     "add -8(%%rsp), %0; sub -128(%%rsp), %0; add $256, %%rsp"
                     : "+b"(damage)
                     :
                     : "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "cc", "memory");
    const int64_t values[] = {-2, -3, -4, -5, -6, 7, -8};
    uint64_t expected = 0;
    for (size_t i = 0; i < COUNT_OF(values); i++)
        expected = expected * 31 + (uint64_t)values[i];
    return damage == expected;
}

static size_t count_descriptors(void) {
    pid_vector numbers = {0};
    proc_list_numbers("/proc/self/fd", &numbers);
    size_t count = numbers.count;
    VECTOR_FREE(&numbers);
    return count;
}

static bool body_busy(struct board *board) {
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR2);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    handler_board = board;
    signal(SIGRTMIN, count_signal);
    size_t descriptors = count_descriptors();
    board->ready = true;
    bool ok = true;
    while (!board->finish) {
        ok &= registers_survive();
        sigprocmask(SIG_SETMASK, NULL, &mask);
        ok &= sigismember(&mask, SIGUSR2) && !sigismember(&mask, SIGUSR1);
    }
    return ok && count_descriptors() == descriptors;
}

static bool become_nobody(void) {
    return setgid(NOBODY) == 0 && setuid(NOBODY) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0;
}

static bool body_busy_as_nobody(struct board *board) {
    return become_nobody() && body_busy(board);
}

static void need_capability(int capability) {
    if (geteuid() != 0 || !proc_we_can(capability)) {
        print_message("skipped: it needs root\n");
        skip();
    }
}

static bool body_storm(struct board *board) {
    pid_t receiver = (pid_t)handler_board->count;
    handler_board->count = 0;
    board->ready = true;
    for (; !board->finish; clock_sleep(20 * MICROSECOND))
        board->count += sigqueue(receiver, SIGRTMIN, (union sigval){0}) == 0;
    board->ready = false;
    return body_read(&(struct board){.pipe = {board->pipe[0]}});
}

static void kill_tracers(const struct child *child, int rounds) {
    unsigned seed = 1;
    for (int round = 0; round < rounds; round++) {
        pid_t tracer = fork_bound();
        struct error err;
        if (tracer == 0) {
            while (visit(&child->process, &err))
                continue;
            print_error("%s\n", err.message);
            _exit(1);
        }
        clock_sleep((uint64_t)(rand_r(&seed) % 3000) * MICROSECOND);
        kill(tracer, SIGKILL);
        int status;
        waitpid(tracer, &status, 0);
        assert_int_equal(status, SIGKILL);
    }
}

static void survive_storm_and_kills(bool (*body)(struct board *board)) {
    struct child child, storm;
    child_start(&child, body);
    handler_board = child.board;
    child.board->count = child.pid;
    child_start(&storm, body_storm);
    visit_often(&child, 20);
    kill_tracers(&child, 200);
    storm.board->finish = true;
    AWAIT(!storm.board->ready);
    AWAIT(child.board->count == storm.board->count);
    child_finish(&storm);
    child_finish(&child);
}

static void a_busy_process_keeps_its_state_and_every_signal(void **state) {
    (void)state;
    survive_storm_and_kills(body_busy);
}

static void so_does_one_of_another_user(void **state) {
    (void)state;
    need_capability(CAP_SYS_PTRACE);
    survive_storm_and_kills(body_busy_as_nobody);
}

static void a_blocked_call_outlives_killed_tracers(void **state) {
    (void)state;
    struct child child;
    child_start(&child, body_read);
    kill_tracers(&child, 200);
    child_finish(&child);
}

/* A stopped thread cannot finish one stub before the next tracer comes, so the stubs form a chain. */
static void a_stopped_process_outlives_killed_tracers(void **state) {
    (void)state;
    struct child child;
    child_start(&child, body_busy);
    kill(child.pid, SIGSTOP);
    kill_tracers(&child, 12);
    kill(child.pid, SIGCONT);
    child_finish(&child);
}

static void a_taken_address_is_refused_and_the_code_is_left_as_it_was(void **state) {
    (void)state;
    struct child child;
    struct hold hold;
    struct error err;
    struct arena arena = {0};
    mapping_vector mappings;
    child_start(&child, body_read);
    MUST(hold_one(&hold, &child.process, 0, NULL, &err), err);
    MUST(process_mappings(&child.process, &arena, &mappings, &err), err);
    const struct mapping *code = mapping_at(&mappings, (uintptr_t)body_read);
    struct injector *injector = inject_open(&hold, &mappings, &err);
    MUST(injector, err);
    uint64_t address = code->start;
    assert_false(inject_map(injector, &address, 4096, PROT_READ, &err));
    assert_int_equal(err.cause, EEXIST);
    uint64_t gap = address = mapping_find_gap(&mappings, code->start, code->end, 4096);
    MUST(inject_map(injector, &address, 4096, PROT_READ, &err), err);
    assert_int_equal(address, gap);
    assert_true(inject_allows(injector, SYS_getpid));
    inject_close(injector);
    char theirs[4096];
    assert_true(process_read(&child.process, code->end - sizeof(theirs), theirs, sizeof(theirs)));
    assert_memory_equal(theirs, (const void *)(code->end - sizeof(theirs)), sizeof(theirs));
    hold_release(&hold);
    arena_free(&arena);
    child_finish(&child);
}

static bool body_without_descriptors(struct board *board) {
    return setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}) == 0 && body_read(board);
}

static void a_full_descriptor_table_is_explained(void **state) {
    (void)state;
    struct child child;
    struct error err;
    child_start(&child, body_without_descriptors);
    assert_false(visit(&child.process, &err));
    assert_non_null(strstr(err.remedy, "--nofile"));
    child_finish(&child);
}

/* Spins inside a restartable sequence until that is aborted, over and over; the count is of the aborts. */
static bool body_rseq(struct board *board) {
    struct rseq *area = (struct rseq *)((char *)__builtin_thread_pointer() + __rseq_offset);
    for (board->ready = true; !board->finish; board->count++)
        __asm__ volatile(".pushsection .data; .balign 32; 3: .long 0, 0; .quad 1f, 2f - 1f, 4f; .popsection\n"
                         "lea 3b(%%rip), %%rax; mov %%rax, %0\n"
                         "1: cmpb $0, %1; je 1b\n"
                         "2: jmp 4f; .long %c2; 4:"
                         : "=m"(area->rseq_cs)
                         : "m"(board->finish), "i"(RSEQ_SIG)
                         : "rax", "cc", "memory");
    return true;
}

static void a_restartable_sequence_is_aborted(void **state) {
    (void)state;
    if (__rseq_size == 0) {
        print_message("skipped: glibc has not registered rseq\n");
        skip();
    }
    struct child child;
    child_start(&child, body_rseq);
    for (long round = 0; round < 10; round++) {
        long aborts = child.board->count;
        visit_often(&child, 1);
        AWAIT(child.board->count > aborts);
    }
    child_finish(&child);
}

static bool body_dispatching(struct board *board) {
    static volatile char selector = SYSCALL_DISPATCH_FILTER_ALLOW;
    prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, 0, 0, &selector);
    selector = SYSCALL_DISPATCH_FILTER_BLOCK;
    for (board->ready = true; !board->finish;)
        continue;
    selector = SYSCALL_DISPATCH_FILTER_ALLOW;
    return true;
}

static void a_process_that_traps_its_own_calls_is_refused(void **state) {
    (void)state;
    struct child child;
    struct error err;
    child_start(&child, body_dispatching);
    assert_false(visit(&child.process, &err));
    assert_non_null(strstr(err.message, "system calls"));
    child_finish(&child);
}

#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))

static struct sock_filter no_executable_maps[] = {
    LOAD(nr),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 0, 4),
    LOAD(args[2]),
    BPF_STMT(BPF_ALU | BPF_AND | BPF_K, PROT_EXEC),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 1, 0),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
};

static struct sock_filter no_openat[] = {
    LOAD(nr),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 0, 1),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
};

static bool read_under_filter(struct board *board, struct sock_filter *code, unsigned short length) {
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){length, code}) == 0 && body_read(board);
}

static bool body_no_executable_maps(struct board *board) {
    return read_under_filter(board, no_executable_maps, COUNT_OF(no_executable_maps));
}

static bool body_no_openat(struct board *board) {
    return read_under_filter(board, no_openat, COUNT_OF(no_openat));
}

static void filters_are_evaluated_with_unknown_arguments(void **state) {
    (void)state;
    const struct seccomp_filter filter = {no_executable_maps, COUNT_OF(no_executable_maps)};
    assert_true(seccomp_filter_allows(&filter, &(struct seccomp_call){.number = SYS_read}));
    assert_false(seccomp_filter_allows(&filter, &(struct seccomp_call){.number = SYS_mmap}));
    assert_true(seccomp_filter_allows(&filter, &(struct seccomp_call){SYS_mmap, {0, 0, PROT_READ}, 4}));
    assert_false(seccomp_filter_allows(&filter, &(struct seccomp_call){SYS_mmap, {0, 0, PROT_EXEC}, 4}));
}

static void a_filter_that_would_kill_is_a_refusal(void **state) {
    (void)state;
    struct child child;
    struct error err;
    child_start(&child, body_no_executable_maps);
    assert_false(visit(&child.process, &err));
    assert_non_null(strstr(err.message, "seccomp"));
    child_finish(&child);
}

static void a_forbidden_call_is_avoided(void **state) {
    (void)state;
    need_capability(CAP_SYS_ADMIN);
    if (prctl(PR_GET_SECCOMP) != 0) {
        print_message("skipped: filters cannot be read from under a filter\n");
        skip();
    }
    struct child child;
    child_start(&child, body_no_openat);
    visit_often(&child, 1);
    child_finish(&child);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_busy_process_keeps_its_state_and_every_signal),
        cmocka_unit_test(so_does_one_of_another_user),
        cmocka_unit_test(a_blocked_call_outlives_killed_tracers),
        cmocka_unit_test(a_taken_address_is_refused_and_the_code_is_left_as_it_was),
        cmocka_unit_test(a_full_descriptor_table_is_explained),
        cmocka_unit_test(a_stopped_process_outlives_killed_tracers),
        cmocka_unit_test(a_restartable_sequence_is_aborted),
        cmocka_unit_test(a_process_that_traps_its_own_calls_is_refused),
        cmocka_unit_test(filters_are_evaluated_with_unknown_arguments),
        cmocka_unit_test(a_filter_that_would_kill_is_a_refusal),
        cmocka_unit_test(a_forbidden_call_is_avoided),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
