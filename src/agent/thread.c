/* agent/thread.c: finds the calling thread's contexts.
 * Compiled handlers do the usual case themselves: the tid word names a slot whose context has that key and is idle. */
#include "agent/agent.h"

/* Each green thread that a timer suspends in a firing keeps a context. */
enum { NESTING_LIMIT = 64 };

static uint32_t read_tid_word(void) {
    if (agent_config.tid_word == ABI_NO_TID_WORD)
        return 0;
    uint32_t word;
    __asm__ volatile("mov %%fs:(%1), %0" : "=r"(word) : "r"((int64_t)agent_config.tid_word)); /* x86-64 */
    return word;
}

static struct abi_context **slots_for(uint32_t tid) {
    return &agent_process.threads[tid % ABI_THREAD_SLOTS];
}

static struct abi_context **find_slot(uint32_t tid) {
    struct abi_context **slots = slots_for(tid);
    for (int i = 0; i < ABI_THREAD_PROBES; i++) {
        const struct abi_context *context = LOAD(&slots[i]);
        if (context && context->tid == tid)
            return &slots[i];
    }
    return NULL;
}

/* Contexts are numbered from 1. */
static char *context_zero(void) {
    return (char *)agent_config.heap + ABI_CONTEXTS_AT - agent_config.program.context_size;
}

static uint32_t take_context_number(void) {
    struct abi_heap *heap = agent_config.heap;
    uint64_t size = agent_config.program.context_size;
    uint32_t number = agent_pop(ABI_PART_CONTEXTS, &agent_process.spare_contexts, context_zero(), size, size)
                          ?: agent_pop(ABI_PART_CONTEXTS, &heap->spare_contexts, context_zero(), size, size);
    while (!number) {
        uint32_t count = LOAD(&heap->context_count);
        if (!agent_reach(ABI_PART_CONTEXTS, context_zero() + (count + UINT64_C(2)) * size))
            return 0;
        if (EXCHANGE_IF(&heap->context_count, count, count + 1))
            number = count + 1;
    }
    return number;
}

/* A used context keeps its records and aggregations, which dowse collects in its own time. */
static struct abi_context *take_context(void) {
    const struct abi_program *program = &agent_config.program;
    uint32_t number = take_context_number();
    if (!number)
        return NULL;
    struct abi_context *context = (struct abi_context *)(context_zero() + (uint64_t)number * program->context_size);
    context->call.string_size = program->string_size;
    context->call.fault = ABI_FAULT_NONE;
    context->nested = context->outer = NULL;
    context->busy = NULL;
    context->has_fibres = false;
    context->shared_word = context->clone_state = 0;
    context->raised = 0;
    STORE(&context->history_tid, 0);
    context->history_count = 0;
    context->in_error = context->silenced = false;
    context->pid = agent_config.identity.pid;
    STORE(&context->token, agent_config.identity.token);
    return context;
}

static void give_contexts(struct abi_context *context) {
    while (context) {
        struct abi_context *nested = context->nested;
        agent_release_lock(context);
        context->tid = 0;
        context->key = ABI_NO_KEY;
        STORE(&context->busy, NULL);
        uint32_t number = (uint32_t)(((char *)context - context_zero()) / agent_config.program.context_size);
        abi_stack_push(&agent_process.spare_contexts, number, &context->next_spare);
        context = nested;
    }
}

static struct abi_context *add_thread(uint32_t tid, uint32_t word, uint32_t pid) {
    struct abi_context *context = take_context();
    if (!context)
        return NULL;
    agent_check_cycles();
    context->tid = tid;
    context->pid = pid;
    context->key = tid == word ? tid : ABI_NO_KEY;
    agent_find_stack(context);
    agent_note_name(context, 0);
    context->thread_key = __atomic_add_fetch(&agent_shared.thread_serial, 1, __ATOMIC_RELAXED);
    context->variables = (char *)context + agent_config.program.variables;
    agent_zero_bytes(NULL, context->variables, agent_config.program.variables_size);
    STORE(&context->history_tid, tid);
    struct abi_context **slots = slots_for(tid);
    for (int i = 0; i < ABI_THREAD_PROBES; i++) {
        if (!EXCHANGE_IF(&slots[i], NULL, context))
            continue;
        struct abi_context *first = *find_slot(tid);
        if (first == context)
            return context;
        STORE(&slots[i], NULL); /* a signal handler got there first */
        give_contexts(context);
        return first;
    }
    give_contexts(context);
    return NULL;
}

static void lower_semaphores(void) {
    uint32_t count = __atomic_exchange_n(&agent_config.semaphore_count, 0, __ATOMIC_SEQ_CST);
    uint32_t tid = count ? (uint32_t)agent_syscall3(__NR_gettid, 0, 0, 0) : 0;
    for (uint32_t i = 0; i < count && !LOAD(&agent_config.missed.libraries); i++) {
        uint64_t address = __atomic_exchange_n(&agent_config.semaphores[i], 0, __ATOMIC_SEQ_CST);
        uint16_t value = 0;
        if (address && agent_peek(tid, &value, address, sizeof(value)) && value-- > 0)
            agent_poke(tid, address, &value, sizeof(value));
    }
}

/* With dowse dead, nobody else will stop the program from computing the arguments of static probes. */
void agent_go_quiet(void) {
    if ((LOAD(&agent_shared.owner) & ABI_OWNER_DIED) && LOAD(&agent_config.semaphore_count))
        lower_semaphores();
}

/* The child is silent while it asks, and dowse makes it traced. */
static OUT_OF_LINE void notice_fork(void) {
    if (!EXCHANGE_IF(&agent_process.state, ABI_PROCESS_FORKED, ABI_PROCESS_SILENT))
        return;
    agent_process.inner_pid = (uint32_t)agent_syscall3(__NR_getpid, 0, 0, 0);
    struct abi_request *request = agent_config.program.follows_children ? agent_request_open(ABI_REQUEST_FORKED) : NULL;
    if (request && agent_request_ask(request))
        agent_request_close(request);
    if (LOAD(&agent_process.state) != ABI_PROCESS_TRACED)
        lower_semaphores();
}

/* The tid word is stale, unknown or shared with a vfork child, or the thread is new. */
static OUT_OF_LINE struct abi_context *identify_thread(uint32_t word) {
    long answer = agent_syscall3(__NR_gettid, 0, 0, 0);
    uint32_t tid = answer > 0 ? (uint32_t)answer : word;
    struct abi_context **slot = tid ? find_slot(tid) : NULL;
    if (slot) {
        if (tid == word && !(*slot)->shared_word && !(*slot)->silenced)
            (*slot)->key = tid;
        return *slot;
    }
    uint32_t pid = agent_config.identity.pid;
    answer = tid == word ? 0 : agent_syscall3(__NR_getpid, 0, 0, 0);
    if (answer > 0 && (uint32_t)answer != agent_process.inner_pid) {
        if (!agent_config.program.follows_children)
            return NULL;
        pid = (uint32_t)answer;
    }
    struct abi_context *context = tid ? add_thread(tid, word, pid) : NULL;
    if (!context)
        agent_count(ABI_DROPPED_FIRINGS);
    return context;
}

struct abi_context *agent_thread(void) {
    if (agent_is_quiet()) {
        agent_go_quiet();
        return NULL;
    }
    if (LOAD(&agent_process.state) == ABI_PROCESS_FORKED)
        notice_fork();
    if (LOAD(&agent_process.state) != ABI_PROCESS_TRACED)
        return NULL;
    uint32_t word = read_tid_word();
    struct abi_context **slot = word ? find_slot(word) : NULL;
    return slot && (*slot)->key == word ? *slot : identify_thread(word);
}

/* A signal handler that left by longjmp never lets the firing under it finish. Its frame shows that: it is where
 * the new firing's goes, or the program has since written over the return address that led back to it. */
static bool was_abandoned(const struct abi_context *context, const struct abi_frame *frame) {
    const struct abi_frame *old = context->busy;
    if ((uint64_t)&old->return_address >= frame->rsp)
        return false;
    if ((uint64_t)(old + 1) + ABI_RED_ZONE >= frame->rsp)
        return true;
    uint64_t return_address = 0;
    if (!agent_peek(context->tid, &return_address, (uint64_t)&old->return_address, sizeof(return_address)))
        return false;
    const struct abi_module *module = agent_module_at(return_address);
    return !module || module->origin_count == 0;
}

static struct abi_context *add_nested(struct abi_context *outer) {
    struct abi_context *context = take_context();
    if (!context)
        return NULL;
    context->key = ABI_NO_KEY;
    context->outer = outer;
    context->tid = outer->tid;
    context->pid = outer->pid;
    context->thread_key = outer->thread_key;
    context->variables = outer->variables;
    context->stack = outer->stack;
    context->room = outer->room;
    context->fibres_end = outer->fibres_end;
    STORE(&outer->was_interrupted, true);
    if (!EXCHANGE_IF(&outer->nested, NULL, context))
        give_contexts(context);
    return outer->nested;
}

struct abi_context *agent_find_context(struct abi_frame *frame) {
    struct abi_context *context = agent_thread();
    if (!context)
        return NULL;
    agent_note_place(context, frame);
    for (int depth = 1; context && !context->silenced; depth++) {
        if (context->busy && was_abandoned(context, frame)) {
            agent_release_lock(context);
            context->call.fault = ABI_FAULT_NONE;
            context->in_error = false;
            context->waiting = 0;
            context->busy = NULL;
            agent_count(ABI_DROPPED_FIRINGS);
        }
        if (!context->busy)
            return context;
        if (depth == NESTING_LIMIT)
            break;
        context = context->nested ? context->nested : add_nested(context);
    }
    agent_count(ABI_DROPPED_FIRINGS);
    return NULL;
}

/* A later thread may get the same tid, and must not inherit this one's `self->` variables. */
void agent_end_thread(void) {
    long answer = agent_syscall3(__NR_gettid, 0, 0, 0);
    uint32_t tid = answer > 0 ? (uint32_t)answer : read_tid_word();
    struct abi_context **slot = tid ? find_slot(tid) : NULL;
    if (!slot)
        return;
    agent_note_name(*slot, 0);
    give_contexts(__atomic_exchange_n(slot, NULL, __ATOMIC_SEQ_CST));
}
