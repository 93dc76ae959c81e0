/* The errand takes two pages, which stay: its code, then its data. So does a stack, if it needs one. x86-64 */
#include "process/errand.h"

#include "base/clock.h"
#include "base/text.h"
#include "process/guards.h"
#include "process/inject.h"
#include "process/mend.h"
#include "process/proc.h"
#include "process/refusal.h"
#include "process/tracee.h"

#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

enum { PAGE = 4096, TELLING_BYTES = 64, RED_ZONE = 128, STACK_ROOM = 256 << 10, KERNEL_STACK_GAP = 1 << 20 };

/* Those that the errand's own code may raise, and glibc's two, whose senders wait for the handler under a lock. */
#define URGENT_SIGNALS (FAULT_SIGNALS | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(32) | SIGNAL_BIT(33))
/* Those that come from a user, a timer or a child, and that no runtime stops its threads with. */
#define OUTSIDE_SIGNALS                                                                                                \
    (SIGNAL_BIT(SIGHUP) | SIGNAL_BIT(SIGINT) | SIGNAL_BIT(SIGQUIT) | SIGNAL_BIT(SIGTERM) | SIGNAL_BIT(SIGALRM) |       \
     SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGWINCH))
/* Those that the errand's work may cause, and that a waiting thread would not have had. */
#define WORK_SIGNALS                                                                                                   \
    (SIGNAL_BIT(SIGPROF) | SIGNAL_BIT(SIGVTALRM) | SIGNAL_BIT(SIGXCPU) | SIGNAL_BIT(SIGPIPE) | SIGNAL_BIT(SIGXFSZ))

struct errand_data {
    uint64_t result, is_done, function, errno_location, number, resume, stack, resume_stack;
    uint64_t signal_mask;  /* the thread's own */
    uint64_t interrupting; /* the deferred signals that would have ended its system call */
    uint64_t sparing_flag; /* unless their action has this flag */
    uint64_t pending, action[4];
    /* The errand's time comes off the timeout of the thread's wait. */
    uint64_t timeout_unit;    /* in nanoseconds, of its smaller part; 0 if it has none */
    uint64_t timeout_address; /* of its seconds and that part; 0 if it is all in r10 */
    uint64_t deadline;        /* at first its length */
    struct timespec now;
    char text[PAGE - 21 * sizeof(uint64_t)];
};

/* The mask of XSAVE asks for x87, SSE, AVX and AVX-512, which fit in the page that it takes of the stack. */
__asm__(".pushsection .rodata\n"
        "errand_code:\n"
        ".set .Ldata, errand_code + 4096\n"
        ".macro read_clock\n mov $1, %edi; lea .Ldata+152(%rip), %rsi; mov $228, %eax; syscall\n"
        "imul $1000000000, (%rsi), %rax; add 8(%rsi), %rax\n .endm\n"
        "mov .Ldata+48(%rip), %rsp; pushfq; cld\n"
        ".irp r, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12\n push %\\r\n .endr\n"
        "mov %rsp, %rbp; sub $4096, %rsp; and $-64, %rsp\n"
        "lea 512(%rsp), %rdi; xor %eax, %eax; mov $64, %ecx; rep stosb\n"
        "mov $0xe7, %eax; xor %edx, %edx; xsave64 (%rsp); fninit\n"
        "cmpq $0, .Ldata+128(%rip); je 3f; read_clock; add %rax, .Ldata+144(%rip)\n"
        "3: call *.Ldata+24(%rip); mov %rax, %rbx; mov (%rax), %r12d\n"
        "lea .Ldata+168(%rip), %rdi; mov .Ldata+32(%rip), %rsi; call *.Ldata+16(%rip)\n"
        "mov %rax, .Ldata(%rip); movq $1, .Ldata+8(%rip); mov %r12d, (%rbx)\n"
        /* What is left of the timeout, rounded up to its unit */
        "mov .Ldata+128(%rip), %rbx; test %rbx, %rbx; jz 5f; read_clock\n"
        "neg %rax; xor %edx, %edx; add .Ldata+144(%rip), %rax; cmovs %rdx, %rax; lea -1(%rax, %rbx), %rax\n"
        "mov .Ldata+136(%rip), %rdi; test %rdi, %rdi; jnz 4f; div %rbx; mov %rax, 16(%rbp); jmp 5f\n"
        "4: mov $1000000000, %ecx; div %rcx; mov %rax, (%rdi); mov %rdx, %rax; xor %edx, %edx; div %rbx\n"
        "mov %rax, 8(%rdi)\n"
        /* rt_sigpending, then rt_sigaction for each of `interrupting` that has come */
        "5: mov .Ldata+72(%rip), %rbx; test %rbx, %rbx; jz 2f\n"
        "lea .Ldata+88(%rip), %rdi; mov $8, %esi; mov $127, %eax; syscall; and .Ldata+88(%rip), %rbx\n"
        "1: bsf %rbx, %rdi; jz 2f; btr %rdi, %rbx; inc %edi\n"
        "xor %esi, %esi; lea .Ldata+96(%rip), %rdx; mov $8, %r10d; mov $13, %eax; syscall\n"
        "mov .Ldata+80(%rip), %rax; test %rax, .Ldata+104(%rip); jnz 1b\n"
        /* Step over the call with EINTR in the saved rax, unless a patch has put other code in front of it. */
        "mov .Ldata+40(%rip), %rax; cmpw $0x050f, (%rax); jne 2f; addq $2, .Ldata+40(%rip); movq $-4, 88(%rbp)\n"
        /* rt_sigprocmask: the handlers run here */
        "2: mov $2, %edi; lea .Ldata+64(%rip), %rsi; xor %edx, %edx; mov $8, %r10d; mov $14, %eax; syscall\n"
        "mov $0xe7, %eax; xor %edx, %edx; xrstor64 (%rsp); mov %rbp, %rsp\n"
        ".irp r, r12, r11, r10, r9, r8, rbp, rdi, rsi, rdx, rcx, rbx, rax\n pop %\\r\n .endr\n"
        "popfq; mov .Ldata+56(%rip), %rsp; jmp *.Ldata+40(%rip)\n"
        "errand_code_end:\n"
        ".popsection\n");

extern const char errand_code[] __attribute__((visibility("hidden")));
extern const char errand_code_end[] __attribute__((visibility("hidden")));

/* Where the errand's stack may start within the thread's own, or 0 if it is on another or short of room. That is far
 * below the stack pointer, since a coroutine may be running in a local array. The thread's own stack is the better one:
 * a garbage collector's signal handler expects to find itself there. */
static uint64_t room_on_own_stack(const struct process *process, const struct user_regs_struct *registers,
                                  const mapping_vector *mappings) {
    const struct mapping *stack = mapping_at(mappings, registers->rsp);
    if (!stack || stack == mappings->items)
        return 0;
    const struct mapping *below = stack - 1;
    uint64_t unused = registers->rsp - RED_ZONE;
    if (string_equals(stack->path, "[stack]")) {
        struct rlimit limit;
        bool can_grow = prlimit(process->pid, RLIMIT_STACK, NULL, &limit) == 0 &&
                        stack->end - stack->start + STACK_ROOM <= limit.rlim_cur &&
                        stack->start - below->end >= STACK_ROOM + KERNEL_STACK_GAP;
        return can_grow ? MIN(unused, stack->start) : 0;
    }
    /* glibc puts a guard below a thread's stack, and the thread's descriptor on top. */
    if (registers->fs_base < registers->rsp || registers->fs_base >= stack->end)
        return 0;
    uint64_t bottom = guards_find_below(process, stack, registers->fs_base);
    if (!bottom && below->end == stack->start && !below->readable)
        bottom = stack->start;
    uint64_t top = MIN(unused, bottom + (registers->fs_base - bottom) / 2);
    return bottom && top >= bottom + STACK_ROOM ? top : 0;
}

/* Its lowest page is a guard. */
static bool map_stack(struct injector *injector, uint64_t *top, struct error *err) {
    uint64_t guard = 0;
    bool ok = inject_map(injector, &guard, PAGE + STACK_ROOM, PROT_NONE, err) &&
              inject_protect(injector, guard + PAGE, STACK_ROOM, PROT_READ | PROT_WRITE, err);
    *top = guard + PAGE + STACK_ROOM;
    return ok;
}

/* A handler that ran during the errand would not end the thread's wait, and might jump out of it with libc's locks
 * held. So a signal waits for the end, unless another thread can take it or may have sent it: a collector waits for the
 * handler while it, or a thread that it has stopped, holds a lock that the errand needs. */
static uint64_t signals_to_defer(const struct hold *hold, const struct held_thread *thread, uint64_t own_mask) {
    struct proc_status status;
    uint64_t signals = proc_status(thread->tid, &status) ? status.caught_signals & ~own_mask & ~URGENT_SIGNALS : 0;
    VECTOR_EACH (other, &hold->threads) {
        uint64_t mask = 0;
        if (signals && other != thread && tracee_get_mask(other->tid, &mask))
            signals &= mask & OUTSIDE_SIGNALS;
    }
    return signals;
}

/* A signal that ends no wait is handled as if it had come just before the call. That suits SIGCHLD, since a child's end
 * may be what a waitpid or a read waits for, and the kernel would then have let that call succeed. */
static uint64_t signals_that_interrupt(const struct process *process, const struct user_regs_struct *registers) {
    if (tracee_breakage(registers) == BROKEN_NEVER)
        return 0;
    uint64_t child = registers->orig_rax == SYS_pause ? 0 : SIGNAL_BIT(SIGCHLD);
    return ~(WORK_SIGNALS | child | tracee_mask_of_call(process, registers));
}

/* The kernel has put what is left of a select's or a ppoll's timeout in the program's own variable. The other timeouts
 * that may be changed are those that dowse keeps, and the rest run to a deadline. */
static void describe_timeout(const struct process *process, const struct held_thread *thread,
                             struct errand_data *data) {
    struct call call = call_in(&thread->registers);
    if (tracee_breakage(&thread->registers) == BROKEN_NEVER)
        return;
    if (call.number == SYS_select || call.number == SYS_pselect6) {
        uint64_t parts[2], unit = call.number == SYS_select ? MICROSECOND : 1;
        if (!process_read(process, call.arguments[4], parts, sizeof(parts)) || parts[0] > INT32_MAX)
            return;
        data->timeout_unit = unit;
        data->timeout_address = call.arguments[4];
        data->deadline = parts[0] * SECOND + parts[1] * unit;
    } else if (thread->deadline || call.number == SYS_ppoll) {
        struct timeout timeout = timeout_of(process, &call);
        data->timeout_unit = timeout.form == TIMEOUT_MILLISECONDS ? MILLISECOND : timeout.form != TIMEOUT_NONE;
        data->timeout_address = timeout.address;
        data->deadline = timeout.length;
    }
}

bool errand_send(struct errand *errand, struct hold *hold, struct held_thread *thread, const mapping_vector *mappings,
                 struct error *err) {
    if (!__builtin_cpu_supports("avx"))
        return error_set(err, "this CPU has no XSAVE, which calling into a running program needs");
    uint64_t mask = 0;
    if (!tracee_get_mask(thread->tid, &mask))
        return refusal_ended(err);
    struct injector *injector = inject_open(hold, mappings, err);
    if (!injector)
        return false;
    uint64_t code = 0, stack = room_on_own_stack(hold->process, &thread->registers, mappings);
    bool ok = (stack || map_stack(injector, &stack, err)) &&
              inject_map(injector, &code, 2UL * PAGE, PROT_READ | PROT_EXEC, err) &&
              inject_protect(injector, code + PAGE, PAGE, PROT_READ | PROT_WRITE, err);
    bool may_ask = inject_allows(injector, SYS_rt_sigpending) && inject_allows(injector, SYS_rt_sigaction);
    bool may_time = inject_allows(injector, SYS_clock_gettime);
    inject_close(injector);
    mend_timeout(hold->process, thread);
    uint64_t deferred = signals_to_defer(hold, thread, mask);
    uint64_t interrupting = may_ask ? deferred & signals_that_interrupt(hold->process, &thread->registers) : 0;
    enum breakage breakage = tracee_breakage(&thread->registers);
    tracee_abort_restartable_sequence(hold->process, thread);
    struct user_regs_struct registers = tracee_rewound(&thread->registers);
    struct errand_data data = {.function = errand->function,
                               .errno_location = errand->errno_location,
                               .number = errand->number,
                               .resume = registers.rip,
                               .stack = align_down(stack, sizeof(uint64_t)),
                               .resume_stack = registers.rsp,
                               .signal_mask = mask,
                               .interrupting = interrupting,
                               .sparing_flag = breakage == BROKEN_ALWAYS ? 0 : SA_RESTART};
    if (may_time)
        describe_timeout(hold->process, thread, &data);
    memcpy(data.text, errand->text, MIN(strlen(errand->text), sizeof(data.text) - 1));
    if (!ok)
        return false;
    if (!process_write(hold->process, code, errand_code, (uintptr_t)errand_code_end - (uintptr_t)errand_code) ||
        !process_write(hold->process, code + PAGE, &data, sizeof(data)))
        return error_set(err, "its memory cannot be written");
    errand->outcome = code + PAGE;
    registers.rip = code;
    registers.orig_rax = UINT64_MAX; /* in no system call, so the kernel rewinds nothing */
    thread->registers = registers;
    /* In this order: signals may be blocked only once the thread is bound to unblock them. */
    return hold_update(thread, err) && (tracee_set_mask(thread->tid, mask | deferred) || refusal_ended(err));
}

bool errand_is_done(const struct errand *errand, const struct process *process, uint64_t *result) {
    uint64_t is_done = 0;
    return errand->outcome && process_read(process, errand->outcome + sizeof(*result), &is_done, sizeof(is_done)) &&
           is_done && process_read(process, errand->outcome, result, sizeof(*result));
}

/* The page of data, which is writable, ends the mapping that the code is in. */
void errand_find_all(const struct process *process, const mapping_vector *mappings, errand_trace_vector *errands) {
    VECTOR_EACH (mapping, mappings) {
        char bytes[TELLING_BYTES];
        struct errand_data data;
        if (mapping->executable && !mapping->writable && !mapping->path[0] &&
            process_read(process, mapping->end - PAGE, bytes, sizeof(bytes)) &&
            memcmp(bytes, errand_code, sizeof(bytes)) == 0 &&
            process_read(process, mapping->end, &data, offsetof(struct errand_data, text)))
            VECTOR_PUSH(errands, {mapping->end - PAGE, mapping->end + offsetof(struct errand_data, resume),
                                  data.resume_stack, data.is_done != 0});
    }
}
