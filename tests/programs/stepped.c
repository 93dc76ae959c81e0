// Steps through its own calls with the trap flag: `stepped unwind|shadow [fibre]`.
// At each instruction it unwinds to the caller, or does what a CPU with a shadow stack would.
// build: gcc -O2 -g -Wl,-z,now $SRC -o $OUT
#define _GNU_SOURCE
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unwind.h>

/* Calls the function on a stack, stepping, with each kept register holding its DWARF number. */
void step_through(void (*function)(void), char *top);
extern const char stepping_returns[];
__asm__(
    ".text\nstep_through: .cfi_startproc; .cfi_undefined rip\n"
    "push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15\n"
    "mov %rsp, %rax; lea -256(%rsp), %rsp; test %rsi, %rsi; cmovnz %rsi, %rsp; and $-16, %rsp; push %rax; push %rax\n"
    "mov $3, %ebx; mov $6, %ebp; mov $12, %r12d; mov $13, %r13d; mov $14, %r14d; mov $15, %r15d\n"
    "pushf; orl $0x100, (%rsp); popf; call *%rdi\n"
    "stepping_returns: pushf; andl $~0x100, (%rsp); popf\n"
    "pop %rsp; pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret; .cfi_endproc");

static long steps, wrong;
static bool has_returned;
static uintptr_t shadow[256], last_pc, last_stack;
static size_t depth;

__attribute__((noipa)) long t_leaf(long number) {
    return number * 3;
}

__attribute__((noipa)) long t_calls_first(long number) {
    return t_leaf(number) + 1;
}

__attribute__((noipa)) long t_calls_twice(long (*function)(long), long number) {
    return function(function(number)) + number;
}

__attribute__((noipa, optimize("no-omit-frame-pointer"))) long t_has_frame(long number) {
    long first = t_calls_first(number);
    return t_calls_twice(t_leaf, first) * first;
}

__attribute__((noipa)) long t_jumps(long number) {
    return t_has_frame(number + 1);
}

static void work(void) {
    for (long i = 0; i < 2; i++)
        wrong += t_jumps(i) != 10 * (3 * i + 4) * (3 * i + 4);
}

static _Unwind_Reason_Code look_at(struct _Unwind_Context *frame, void *is_right) {
    static const int kept[] = {3, 6, 12, 13, 14, 15};
    if (_Unwind_GetIP(frame) != (uintptr_t)stepping_returns)
        return _URC_NO_REASON;
    *(bool *)is_right = true;
    for (size_t i = 0; i < sizeof(kept) / sizeof(*kept); i++)
        *(bool *)is_right &= _Unwind_GetGR(frame, kept[i]) == (uintptr_t)kept[i];
    return _URC_END_OF_STACK;
}

static void unwind(int number, siginfo_t *info, void *context) {
    uintptr_t pc = (uintptr_t)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    bool is_right = false;
    has_returned |= pc == (uintptr_t)stepping_returns;
    if (has_returned)
        return;
    _Unwind_Backtrace(look_at, &is_right);
    steps++;
    if (!is_right && wrong++ < 5)
        printf("cannot unwind from %#lx\n", (unsigned long)pc);
}

static void keep_shadow(int number, siginfo_t *info, void *context) {
    const greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    uintptr_t pc = (uintptr_t)registers[REG_RIP], stack = (uintptr_t)registers[REG_RSP];
    const uint8_t *last = (const uint8_t *)last_pc;
    while (last && (*last == 0x2e || *last >> 4 == 4))
        last++;
    bool was_call = last && (*last == 0xe8 || (*last == 0xff && (last[1] & 0x38) == 0x10));
    if (was_call && stack == last_stack - 8)
        shadow[depth++] = *(uintptr_t *)stack;
    else if (last && *last == 0xc3)
        wrong += depth > 0 && shadow[--depth] != pc;
    steps++;
    last_pc = pc;
    last_stack = stack;
}

int main(int argc, char **argv) {
    enum { FIBRE = 1 << 18 };
    bool ignored;
    _Unwind_Backtrace(look_at, &ignored);
    struct sigaction action = {.sa_sigaction = strcmp(argv[1], "unwind") ? keep_shadow : unwind,
                               .sa_flags = SA_SIGINFO};
    sigaction(SIGTRAP, &action, NULL);
    step_through(work, argc > 2 ? (char *)malloc(FIBRE) + FIBRE : NULL);
    printf("%ld steps, %ld wrong\n", steps, wrong);
}
