/* agent/fire.c: firings that the agent itself starts, ERROR among them, and exit(). */
#include "agent/agent.h"

enum { ERROR_PROBE = 3 };

static void run(struct abi_context *context, uint32_t routine) {
    ((void (*)(struct abi_context *))(agent_region + routine))(context);
}

static void clear_firing_storage(struct abi_context *context) {
    agent_zero_bytes(NULL, (char *)context + agent_config.program.frame, agent_config.program.firing_storage_size);
    context->scratch_used = 0;
}

/* Safe against a signal's handler, which may switch fibres. No other thread competes, so it needs no lock. x86-64 */
static bool claim(struct abi_context *context, struct abi_frame *frame) {
    struct abi_frame *old = NULL;
    __asm__ volatile("cmpxchg %2, %0" : "+m"(context->busy), "+a"(old) : "r"(frame) : "memory", "cc");
    return !old;
}

struct abi_context *agent_begin(struct abi_frame *frame) {
    struct abi_context *context = agent_find_context(frame);
    while (context && !claim(context, frame))
        context = agent_find_context(frame);
    if (!context)
        return NULL;
    context->epoch = LOAD(&agent_shared.epoch);
    if (!agent_is_quiet())
        return context;
    context->busy = NULL;
    return NULL;
}

void agent_finish(struct abi_context *context, uint32_t site) {
    context->site = site;
    context->probe = agent_config.sites[site].probe;
    clear_firing_storage(context);
    run(context, agent_config.sites[site].routine);
    STORE(&context->busy, NULL);
    if (context->raised)
        agent_send_signals(context);
}

void agent_finish_as(struct abi_context *context, uint32_t site, struct abi_firing firing) {
    context->site = site;
    context->probe = firing.probe;
    clear_firing_storage(context);
    run(context, firing.routine);
    STORE(&context->busy, NULL);
    if (context->raised)
        agent_send_signals(context);
}

/* A compiled handler is never at a jump, so it passes its idle context as the destination. */
void agent_on_raised(struct abi_frame *frame) {
    agent_send_signals((struct abi_context *)frame->destination);
}

/* In dowse: one clause of BEGIN, END or a tick. The clauses of one firing share their `this->` variables. */
void agent_fire_locally(uint32_t probe, uint32_t routine, bool is_first, const uint64_t *arguments) {
    struct abi_frame frame;
    agent_zero_bytes(NULL, (char *)&frame, sizeof(frame)); /* clang would call memset for an initialiser */
    struct abi_context *context = agent_begin(&frame);
    if (!context)
        return;
    context->site = 0;
    context->probe = probe;
    for (int i = 0; i < ABI_ARGUMENT_LIMIT; i++)
        context->arguments[i] = arguments[i];
    if (is_first)
        clear_firing_storage(context);
    run(context, routine);
    STORE(&context->busy, NULL);
}

static OUT_OF_LINE void record_fault(struct abi_context *context, uint64_t place, uint64_t clause) {
    struct abi_fault_record *record = (struct abi_fault_record *)agent_reserve_record(context, sizeof(*record), false);
    record->header.time = agent_now();
    record->header.probe = context->probe;
    record->header.tid = context->tid;
    record->header.clause = (uint16_t)clause;
    record->header.cpu = (uint16_t)agent_cpu();
    record->fault = context->call.fault;
    bool tells_place = agent_config.program.is_recording && record->fault == ABI_FAULT_UNREADABLE_ARGUMENT;
    record->value = tells_place ? agent_stack_place(context) : context->call.fault_value;
    record->statement = (uint32_t)(place >> 32);
    record->line = (uint32_t)place;
    context->cursor = (char *)(record + 1);
    *(uint64_t *)context->cursor = 0;
    STORE(&record->header.size, sizeof(*record) | ABI_RECORD_FAULT);
}

/* ERROR's arguments take the place of the first few, which the firing's later clauses may still read. */
static void swap_error_arguments(struct abi_context *context, uint64_t *other) {
    for (int i = 0; i < 6; i++) {
        uint64_t value = context->arguments[i];
        context->arguments[i] = other[i];
        other[i] = value;
    }
}

/* `place` is the statement's number above the line. */
void agent_fault(struct abi_context *context, uint64_t place, uint64_t clause) {
    context->is_exiting = false;
    if (context->in_error) {
        agent_count(ABI_DOUBLE_ERRORS);
        context->call.fault = ABI_FAULT_NONE;
        return;
    }
    record_fault(context, place, clause);
    uint64_t *arguments = context->error_arguments;
    arguments[0] = 0;
    arguments[1] = clause + 1;
    arguments[2] = place >> 32;
    arguments[3] = (uint32_t)place;
    arguments[4] = context->call.fault;
    arguments[5] = context->call.fault_value;
    context->call.fault = ABI_FAULT_NONE;
    if (!agent_config.program.error_routine)
        return;
    uint32_t probe = context->probe;
    context->probe = ERROR_PROBE;
    context->in_error = true;
    swap_error_arguments(context, arguments);
    run(context, agent_config.program.error_routine);
    swap_error_arguments(context, arguments);
    context->in_error = false;
    context->probe = probe;
}

/* After a clause that called exit() has ended well. */
void agent_exit(struct abi_context *context) {
    uint64_t word = UINT64_C(1) << 32 | (uint32_t)context->exit_status;
    context->is_exiting = false;
    if (agent_config.answer)
        STORE(&agent_shared.exit_status, word); /* END has the last word */
    else
        EXCHANGE_IF(&agent_shared.exit_status, 0, word);
    __atomic_fetch_or(&agent_shared.owner, ABI_OWNER_STOPPED, __ATOMIC_SEQ_CST);
    agent_ring();
}
