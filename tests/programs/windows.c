// Threads, signal frames and return addresses in the bytes that a probe replaces. It reads commands, one a line,
// answers each with "done", and ends with "ok". The waiting commands answer first, then wait for one more line.
// build: gcc -O2 -pthread $SRC -o $OUT
#define _GNU_SOURCE
#include <assert.h>
#include <execinfo.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>

__asm__(R"(
    .macro function name
    .globl \name; .type \name, @function
    \name: .cfi_startproc
    .endm
    .macro endf name
    .cfi_endproc; .size \name, . - \name
    .endm
    .text; .p2align 4
function t_load             # the second instruction, which any window at the entry holds, may fault
    nop
    mov (%rdi), %eax
    inc %eax
    ret
endf t_load
    .p2align 4
function t_call_back        # the return address is at byte 3
    push %rbx; .cfi_adjust_cfa_offset 8
    call *%rdi
    pop %rbx; .cfi_adjust_cfa_offset -8
    ret
endf t_call_back
    .p2align 4
function t_call_first       # the call cannot stay where it is
    push %rbx; .cfi_adjust_cfa_offset 8
    call look_back@PLT
after_call:
    pop %rbx; .cfi_adjust_cfa_offset -8
    ret
endf t_call_first
    .p2align 4
function t_spin             # a loop to byte 0, and another to byte 2
1:  inc %esi
2:  pause
    dec %edi
    js 3f
    test $1, %dil
    jz 1b
    jmp 2b
3:  mov %esi, %eax
    ret
endf t_spin
function t_one              # one byte, with no padding on either side
    ret
endf t_one
function t_three
    xor %eax, %eax
    ret
endf t_three
function t_branch_tracked
    endbr64
    .rept 12; lea 1(%rdi), %edi; .endr
    mov %edi, %eax
    ret
endf t_branch_tracked
    .p2align 4
)");

int t_load(const int *), t_spin(int turns, int from), t_three(void), t_branch_tracked(int);
void t_call_back(void (*)(void)), t_call_first(void), t_one(void);
extern char after_call[];

enum { PAGE = 4096, THREADS = 6 };

static int *page;
static enum { RETRY, LEAVE, WAIT } on_fault;
static sigjmp_buf escape;
static volatile bool stopping;

static void answer(void) {
    puts("done");
    fflush(stdout);
}

static void answer_and_wait(void) {
    char line[64];
    answer();
    assert(fgets(line, sizeof line, stdin));
}

static void handle_fault(int number) {
    (void)number;
    if (on_fault == WAIT)
        answer_and_wait();
    mprotect(page, PAGE, PROT_READ);
    if (on_fault == LEAVE)
        siglongjmp(escape, 1);
}

static void fault(int how) {
    on_fault = how;
    mprotect(page, PAGE, PROT_NONE);
    if (sigsetjmp(escape, 1) == 0)
        assert(t_load(page) == 1 && how != LEAVE);
}

void look_back(void) {
    void *frames[8];
    assert(backtrace(frames, 8) > 3 && frames[1] == after_call);
}

static void call_each(void) {
    int five = 5;
    t_one();
    assert(t_load(&five) == 6 && t_three() == 0 && t_branch_tracked(1) == 13 && t_spin(6, 0) == 4);
}

// Long enough that a thread is often found with a signal frame on its stack.
static void handle_timer(int number) {
    assert(t_spin(600, number) == number + 301);
}

static void *stay_busy(void *unused) {
    while (!stopping)
        call_each();
    return unused;
}

// Leaves no page free within 2 GiB of the program.
static void crowd(void) {
    uintptr_t middle = (uintptr_t)t_one & -(uintptr_t)PAGE, reach = (uintptr_t)9 << 28;
    for (size_t size = (size_t)1 << 28; size >= PAGE; size >>= 4) {
        for (uintptr_t at = (middle - reach) & -size; at < middle + reach; at += size)
            mmap((void *)at, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);
    }
}

int main(void) {
    static char input[BUFSIZ], output[BUFSIZ];
    setvbuf(stdin, input, _IOLBF, sizeof input);
    setvbuf(stdout, output, _IOLBF, sizeof output);
    page = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    signal(SIGSEGV, handle_fault);
    signal(SIGPROF, handle_timer);
    pthread_t threads[THREADS];
    int started = 0;
    answer();
    for (char line[64]; fgets(line, sizeof line, stdin); answer()) {
        if (strcmp(line, "call\n") == 0) {
            call_each();
        } else if (strcmp(line, "backtrace\n") == 0) {
            t_call_first();
        } else if (strcmp(line, "retry\n") == 0) {
            fault(RETRY);
        } else if (strcmp(line, "leave\n") == 0) {
            fault(LEAVE);
        } else if (strcmp(line, "wait in a handler\n") == 0) {
            fault(WAIT);
        } else if (strcmp(line, "wait in a call\n") == 0) {
            t_call_back(answer_and_wait);
        } else if (strcmp(line, "crowd\n") == 0) {
            crowd();
        } else {
            assert(strcmp(line, "busy\n") == 0);
            for (; started < THREADS; started++)
                assert(pthread_create(&threads[started], NULL, stay_busy, NULL) == 0);
            setitimer(ITIMER_PROF, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
        }
    }
    stopping = true;
    while (started)
        pthread_join(threads[--started], NULL);
    puts("ok");
}
