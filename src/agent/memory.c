/* agent/memory.c: D addresses. A bad one faults the clause and never the program.
 * Only memory that cannot go away is loaded from directly; checking a page first would race with munmap. */
#include "agent/agent.h"

struct span {
    char *bytes; /* NULL unless it can be used directly */
    uint64_t size;
};

static bool transfer(long number, uint32_t tid, const void *local, uint64_t remote, uint64_t size) {
    const uint64_t vectors[4] = {(uint64_t)local, size, remote, size};
    uint32_t process = agent_config.answer ? agent_config.identity.memory_pid : tid;
    return agent_syscall(number, process, (long)vectors, 1, (long)(vectors + 2), 1, 0) == (long)size;
}

bool agent_peek(uint32_t tid, void *to, uint64_t from, uint64_t size) {
    return transfer(__NR_process_vm_readv, tid, to, from, size);
}

bool agent_poke(uint32_t tid, uint64_t to, const void *from, uint64_t size) {
    return transfer(__NR_process_vm_writev, tid, from, to, size);
}

static struct span span_within(char *bytes, uint64_t size, uint64_t offset) {
    return offset < size ? (struct span){bytes + offset, size - offset} : (struct span){0};
}

static struct span own_span(struct abi_context *context, uint64_t address, bool to_write) {
    const struct abi_program *program = &agent_config.program;
    uint32_t offset = (uint32_t)address;
    switch (address - offset) {
    case ABI_OWN_ADDRESS(ABI_SPACE_FRAME, 0):
        return span_within((char *)context + program->frame, program->frame_size, offset);
    case ABI_OWN_ADDRESS(ABI_SPACE_GLOBALS, 0):
        return span_within(agent_region + ABI_SHARED_AT + ABI_GLOBALS_AT, program->globals_size, offset);
    case ABI_OWN_ADDRESS(ABI_SPACE_CONSTANTS, 0):
        return span_within(agent_region + program->constants, to_write ? 0 : program->constants_size, offset);
    case ABI_OWN_ADDRESS(ABI_SPACE_SCRATCH, 0):
        return span_within(context->scratch, context->scratch_used, offset);
    default:
        return (struct span){0};
    }
}

static struct span readable_span(struct abi_context *context, uint64_t address) {
    if (address >> 63 || agent_config.answer)
        return own_span(context, address, false);
    for (const struct abi_range *range = agent_config.read_only; range->end; range++)
        if (address >= range->start && address < range->end)
            return (struct span){(char *)address, range->end - address};
    uint64_t end = address >= context->busy->rsp - ABI_RED_ZONE ? agent_stack_end(context) : 0;
    return address < end ? (struct span){(char *)address, end - address} : (struct span){0};
}

static void fault_reading(struct abi_context *context, uint64_t address) {
    bool is_allowed = address >> 63 || agent_may_call(__NR_process_vm_readv);
    agent_set_fault(&context->call, is_allowed ? ABI_FAULT_BAD_ADDRESS : ABI_FAULT_NO_PRIVILEGE, address);
}

void agent_read_bytes(struct abi_context *context, char *to, uint64_t address, uint64_t size) {
    struct span span = readable_span(context, address);
    if (size <= span.size)
        agent_copy_bytes(NULL, to, span.bytes, size);
    else if (!agent_peek(context->tid, to, address, size))
        fault_reading(context, address);
}

/* Scripts dump a constant size from a shorter copyin(). What lies past the end of the scratch space reads as zeroes. */
void agent_read_padded(struct abi_context *context, char *to, uint64_t address, uint64_t size) {
    uint64_t offset = address - ABI_OWN_ADDRESS(ABI_SPACE_SCRATCH, 0);
    if (offset > context->scratch_used) {
        agent_read_bytes(context, to, address, size);
        return;
    }
    agent_zero_bytes(NULL, to, size);
    agent_copy_bytes(NULL, to, context->scratch + offset, LEAST(size, context->scratch_used - offset));
}

/* A page at a time, since the string may end just before one that is not mapped. */
static OUT_OF_LINE void peek_string(struct abi_context *context, char *to, uint64_t address, uint64_t limit) {
    for (uint64_t done = 0; done < limit;) {
        uint64_t size = LEAST(limit - done, ABI_PAGE - (address + done) % ABI_PAGE);
        if (!agent_peek(context->tid, to + done, address + done, size)) {
            fault_reading(context, address + done);
            return;
        }
        for (; size > 0; size--)
            if (!to[done++])
                return;
    }
}

void agent_read_string(struct abi_context *context, char *to, uint64_t address, uint64_t most) {
    uint64_t size = agent_config.program.string_size;
    uint64_t limit = LEAST(most, size);
    struct span span = readable_span(context, address);
    to[size - 1] = '\0';
    if (span.bytes && (address >> 63 || span.size >= limit)) {
        limit = LEAST(limit, span.size);
        uint64_t done = 0;
        while (done < limit && (to[done] = span.bytes[done]))
            done++;
    } else {
        peek_string(context, to, address, limit);
    }
    if (limit < size) {
        to[limit] = '\0';
    } else if (to[size - 1]) {
        uint64_t length = 0;
        while (length < size && to[length])
            length++;
        if (length == size)
            agent_count(ABI_CUT_STRINGS);
        to[size - 1] = '\0';
    }
}

void agent_write_bytes(struct abi_context *context, uint64_t address, const char *from, uint64_t size) {
    struct span span = own_span(context, address, true);
    if (size <= span.size)
        agent_copy_bytes(NULL, span.bytes, from, size);
    else
        agent_set_fault(&context->call, ABI_FAULT_BAD_ADDRESS, address);
}

uint64_t agent_alloca(struct abi_call *call) {
    struct abi_context *context = agent_context_of(call);
    uint64_t size = (uint64_t)call->arguments[0].integer;
    uint64_t start = (context->scratch_used + 7) & ~UINT64_C(7);
    uint64_t limit = agent_config.program.scratch_size;
    if (!context->scratch_block) {
        context->scratch_block = agent_take_block(limit, 0);
        context->scratch = (char *)agent_block(context->scratch_block)->words;
    }
    if (!context->scratch_block || size > limit || start + size > limit)
        return agent_set_fault(call, ABI_FAULT_NO_SCRATCH, 0);
    agent_zero_bytes(NULL, context->scratch + start, size);
    context->scratch_used = start + size;
    return ABI_OWN_ADDRESS(ABI_SPACE_SCRATCH, start);
}

uint64_t agent_bcopy(struct abi_call *call) {
    struct abi_context *context = agent_context_of(call);
    uint64_t to = (uint64_t)call->arguments[1].integer;
    uint64_t size = (uint64_t)call->arguments[2].integer;
    struct span span = own_span(context, to, true);
    if (size > span.size)
        return agent_set_fault(call, ABI_FAULT_BAD_ADDRESS, to);
    agent_read_bytes(context, span.bytes, (uint64_t)call->arguments[0].integer, size);
    return 0;
}

uint64_t agent_copyout(struct abi_call *call) {
    struct abi_context *context = agent_context_of(call);
    uint64_t from = (uint64_t)call->arguments[0].integer;
    uint64_t to = (uint64_t)call->arguments[1].integer;
    uint64_t size = (uint64_t)call->arguments[2].integer;
    struct span span = own_span(context, from, false);
    if (from >> 63 && size > span.size)
        return agent_set_fault(call, ABI_FAULT_BAD_ADDRESS, from);
    if (!agent_poke(context->tid, to, span.bytes ? span.bytes : (const char *)from, size))
        return agent_set_fault(call, ABI_FAULT_BAD_ADDRESS, to);
    return 0;
}
