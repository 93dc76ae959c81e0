/* agent/builtin.c: the built-in variables and subroutines that ask the kernel, the CPU or dowse. */
#include "agent/agent.h"

#include <linux/fcntl.h>

enum { DEEPEST_STACK = 1024, LONGEST_CHILL = 500 * AGENT_MILLISECOND };

/* x86-64: Linux keeps the CPU's number in the limit of this segment, as its own vDSO does. */
uint64_t agent_cpu(void) {
    uint32_t limit = 0;
    __asm__ volatile("lsl %1, %0" : "+r"(limit) : "r"(0x7b) : "cc");
    return limit & 0xfff;
}

static uint64_t ask_kernel(struct abi_context *context, long number, long first, long second) {
    if (!agent_may_call(number))
        return agent_set_fault(&context->call, ABI_FAULT_NO_PRIVILEGE, 0);
    return (uint64_t)agent_syscall3(number, first, second, 0);
}

uint64_t agent_builtin(struct abi_context *context, uint64_t builtin) {
    static const uint16_t syscalls[] = {
        [ABI_BUILTIN_PPID] = __NR_getppid, [ABI_BUILTIN_PGID] = __NR_getpgid, [ABI_BUILTIN_SID] = __NR_getsid,
        [ABI_BUILTIN_UID] = __NR_getuid,   [ABI_BUILTIN_GID] = __NR_getgid,   [ABI_BUILTIN_EUID] = __NR_geteuid,
        [ABI_BUILTIN_EGID] = __NR_getegid};
    if (agent_config.sample && builtin < ABI_BUILTIN_VTIMESTAMP)
        return agent_config.sample->builtins[builtin];
    if (agent_config.sample && builtin == ABI_BUILTIN_VTIMESTAMP)
        return agent_set_fault(&context->call, ABI_FAULT_ILLEGAL_OPERATION, 0);
    switch (builtin) {
    case ABI_BUILTIN_CPU:
        return agent_cpu();
    case ABI_BUILTIN_TIMESTAMP:
        return agent_now();
    case ABI_BUILTIN_VTIMESTAMP:
        if (!agent_may_call(__NR_clock_gettime))
            return agent_set_fault(&context->call, ABI_FAULT_NO_PRIVILEGE, 0);
        return agent_thread_time();
    case ABI_BUILTIN_UCALLER:
        agent_user_stack(context, 2);
        return context->walk.depth == 2 ? context->walk.pc & ~ABI_STACK_EXACT : 0;
    case ABI_BUILTIN_STACK_PLACE:
        return agent_stack_place(context);
    case ABI_BUILTIN_USTACKDEPTH:
        agent_user_stack(context, DEEPEST_STACK);
        return context->walk.depth;
    default:
        return ask_kernel(context, syscalls[builtin], 0, 0);
    }
}

uint64_t agent_user_register(struct abi_context *context, uint64_t number) {
    struct abi_frame *frame = context->busy;
    if (agent_config.sample)
        return number == ABI_RIP     ? agent_config.sample->pc
               : number == ABI_FLAGS ? frame->flags
                                     : *abi_frame_register(frame, (uint32_t)number);
    if (agent_config.answer)
        return 0;
    if (number == ABI_RIP)
        return agent_config.sites[context->site].pc;
    if (number == ABI_FLAGS) /* x86-64: lahf's byte, overflow, and interrupts, which a program always has on */
        return (frame->flags >> 8 & 0xff) | (frame->flags & 1) << 11 | 1 << 9;
    return *abi_frame_register(frame, (uint32_t)number);
}

uint64_t agent_rand(struct abi_call *call) {
    struct abi_context *context = agent_context_of(call);
    context->random = (context->random ? context->random : agent_now() + context->tid) + ABI_HASH_MULTIPLIER;
    uint64_t mixed = (context->random ^ context->random >> 31) * ABI_HASH_MULTIPLIER;
    return (mixed ^ mixed >> 29) * ABI_HASH_MULTIPLIER >> 33;
}

/* As in DTrace, the signal comes after the firing. A thread that stopped or died here would never finish its record,
 * which may hold the system() that is to wake it. */
uint64_t agent_raise(struct abi_call *call) {
    struct abi_context *context = agent_context_of(call);
    int64_t signal = call->arguments[0].integer;
    if (signal <= 0 || signal > 64)
        return agent_set_fault(call, ABI_FAULT_ILLEGAL_OPERATION, 0);
    if (agent_config.answer)
        ask_kernel(context, __NR_kill, agent_config.identity.memory_pid ?: agent_config.identity.pid, signal);
    else if (!agent_may_call(__NR_getpid) || !agent_may_call(__NR_kill))
        agent_set_fault(call, ABI_FAULT_NO_PRIVILEGE, 0);
    else
        context->raised |= UINT64_C(1) << (signal - 1);
    return 0;
}

/* A stop goes to this very thread, which would otherwise run on until another had taken the signal. */
void agent_send_signals(struct abi_context *context) {
    enum { STOP = 19 };
    uint64_t raised = LOAD(&context->raised) ? __atomic_exchange_n(&context->raised, 0, __ATOMIC_SEQ_CST) : 0;
    long process = raised ? agent_syscall3(__NR_getpid, 0, 0, 0) : 0;
    for (; raised && process > 0; raised &= raised - 1) {
        int signal = __builtin_ctzll(raised) + 1;
        if (signal != STOP || agent_syscall3(__NR_tgkill, process, context->tid, signal) != 0)
            agent_syscall3(__NR_kill, process, signal, 0);
    }
}

uint64_t agent_chill(struct abi_call *call) {
    uint64_t duration = (uint64_t)call->arguments[0].integer;
    if (duration > LONGEST_CHILL || agent_config.sample)
        return agent_set_fault(call, ABI_FAULT_ILLEGAL_OPERATION, 0);
    uint64_t start = agent_now();
    while (start && agent_now() - start < duration)
        __builtin_ia32_pause();
    agent_context_of(call)->now = 0;
    return 0;
}

uint64_t agent_psargs(struct abi_call *call) {
    agent_copy_string(NULL, call->result, agent_config.arguments, ABI_NAME_SIZE);
    return 0;
}

uint64_t agent_first_stack(struct abi_call *call) {
    (void)call;
    return agent_config.first_stack;
}

uint64_t agent_scheduling(struct abi_call *call) {
    enum { POLICY = 1, NICE = 4, PRIORITY = 5, SIZE = 48 }; /* the words of a struct sched_attr, and its bytes */
    struct abi_context *context = agent_context_of(call);
    if (!agent_may_call(__NR_sched_getattr))
        return agent_set_fault(call, ABI_FAULT_NO_PRIVILEGE, 0);
    const int32_t *words = (const int32_t *)context->window;
    context->window_address = 0;
    if (agent_syscall(__NR_sched_getattr, 0, (long)words, SIZE, 0, 0, 0) != 0)
        return agent_set_fault(call, ABI_FAULT_ILLEGAL_OPERATION, 0);
    if (call->arguments[0].integer == 0)
        return (uint64_t)words[POLICY];
    return (uint64_t)words[call->arguments[0].integer == 1 ? NICE : PRIORITY];
}

static uint64_t read_link(struct abi_call *call, const char *path, const char *otherwise) {
    if (!agent_may_call(__NR_readlink))
        return agent_set_fault(call, ABI_FAULT_NO_PRIVILEGE, 0);
    long length = agent_syscall3(__NR_readlink, (long)path, (long)call->result, call->string_size - 1);
    if (length < 0)
        agent_copy_string(NULL, call->result, otherwise, UINT64_MAX);
    else
        call->result[length] = '\0';
    return 0;
}

uint64_t agent_cwd(struct abi_call *call) {
    return read_link(call, "/proc/thread-self/cwd", "<unknown>");
}

uint64_t agent_fd_path(struct abi_call *call) {
    static const char folder[] = "/proc/thread-self/fd/";
    char *start = (char *)agent_context_of(call)->window + 64;
    *start = '\0';
    uint32_t descriptor = (uint32_t)call->arguments[0].integer;
    do
        *--start = (char)('0' + descriptor % 10);
    while (descriptor /= 10);
    start -= sizeof(folder) - 1;
    agent_copy_bytes(NULL, start, folder, sizeof(folder) - 1);
    return read_link(call, start, "<none>");
}

uint64_t agent_fd_flags(struct abi_call *call) {
    int64_t flags = (int64_t)ask_kernel(agent_context_of(call), __NR_fcntl, call->arguments[0].integer, F_GETFL);
    return flags < 0 ? 0 : (uint64_t)flags;
}

uint64_t agent_fd_offset(struct abi_call *call) {
    enum { FROM_HERE = 1 };
    if (!agent_may_call(__NR_lseek))
        return agent_set_fault(call, ABI_FAULT_NO_PRIVILEGE, 0);
    long offset = agent_syscall3(__NR_lseek, call->arguments[0].integer, 0, FROM_HERE);
    return offset < 0 ? 0 : (uint64_t)offset;
}

/* These need files of /proc opened, which would take a descriptor from the program; so dowse answers them. */
static uint64_t ask_dowse(struct abi_call *call, enum abi_request_kind kind) {
    struct abi_context *context = agent_context_of(call);
    struct abi_request *request = agent_request_open(kind);
    if (!request)
        return agent_set_fault(call, ABI_FAULT_ILLEGAL_OPERATION, 0);
    request->values[1] = call->arguments[0].integer;
    request->values[2] = call->arguments[1].integer;
    if (kind == ABI_REQUEST_MOUNT || kind == ABI_REQUEST_FILESYSTEM || kind == ABI_REQUEST_RECORDER)
        agent_copy_string(NULL, request->text, call->arguments[0].place, sizeof(request->text) - 1);
    agent_start_waiting(context);
    bool is_answered = agent_request_ask(request);
    agent_stop_waiting(context);
    if (!is_answered)
        return agent_set_fault(call, ABI_FAULT_ILLEGAL_OPERATION, 0);
    uint64_t result = (uint64_t)request->values[0];
    if (kind != ABI_REQUEST_PROGENY && kind != ABI_REQUEST_RECORDER)
        agent_copy_string(NULL, call->result, request->text, sizeof(request->text));
    agent_request_close(request);
    return result;
}

uint64_t agent_ask_recorder(struct abi_call *call) {
    return agent_config.answer ? 0 : ask_dowse(call, ABI_REQUEST_RECORDER);
}

uint64_t agent_progenyof(struct abi_call *call) {
    return call->arguments[0].integer == agent_context_of(call)->pid || ask_dowse(call, ABI_REQUEST_PROGENY);
}

uint64_t agent_process_fact(struct abi_call *call) {
    return ask_dowse(call, ABI_REQUEST_PROCESS_FACT);
}

uint64_t agent_path_mount(struct abi_call *call) {
    return ask_dowse(call, ABI_REQUEST_MOUNT);
}

uint64_t agent_path_filesystem(struct abi_call *call) {
    return ask_dowse(call, ABI_REQUEST_FILESYSTEM);
}
