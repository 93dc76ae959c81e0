/* Turns the ids in records back into probes, stacks and address spaces. */
#include "engine/inproc/inproc.h"

static const struct probe_name *name_probe(void *self, uint32_t id) {
    const struct inproc *inproc = self;
    return probe_table_name(&inproc->probes, id);
}

static bool has_tail_calls(void *self, uint32_t id) {
    const struct inproc *inproc = self;
    return probe_table_has_jump(&inproc->probes, id);
}

static bool last_thread_name(void *self, uint32_t pid, uint32_t tid, char name[16]) {
    const struct inproc *inproc = self;
    const struct abi_thread_name *shared = &inproc->store.shared->thread_names[tid % ABI_THREAD_NAMES];
    if (__atomic_load_n(&shared->tid, __ATOMIC_ACQUIRE) != tid)
        return false;
    struct abi_thread_name copy = *shared;
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    if (copy.pid != pid || __atomic_load_n(&shared->tid, __ATOMIC_RELAXED) != tid)
        return false;
    copy.text[sizeof(copy.text) - 1] = '\0';
    memcpy(name, copy.text, sizeof(copy.text));
    return true;
}

/* The id leads from the outermost frame inwards. */
static bool name_stack(void *self, uint64_t id, struct trace_stack *stack) {
    const struct inproc *inproc = self;
    const struct store *store = &inproc->store;
    const struct abi_stack_node *nodes = (const void *)(store->bytes + store->layout.stack_nodes.offset);
    uint32_t number = (uint32_t)id;
    /* The shared tree and dowse's own take their numbers from one counter. */
    if (number < store->layout.stack_nodes.size / sizeof(*nodes) && inproc->local.config->stack_nodes[number].pc)
        nodes = inproc->local.config->stack_nodes;
    stack->cut_short = id & ABI_STACK_CUT_SHORT;
    stack->address_space = stack->count = 0;
    while (number && !(number & ABI_STACK_ROOT)) {
        if (number >= store->layout.stack_nodes.size / sizeof(*nodes) || stack->count == TRACE_STACK_LIMIT)
            return false;
        uint64_t pc = nodes[number].pc;
        bool follows_call = !(pc & ABI_STACK_EXACT) && nodes[number].rule.kind != ABI_UNWIND_SIGNAL;
        stack->frames[stack->count++] = (struct trace_frame){pc & ~ABI_STACK_EXACT, follows_call};
        number = nodes[number].parent;
    }
    stack->address_space = number & ~ABI_STACK_ROOT;
    for (size_t i = 0; i < stack->count / 2; i++) {
        struct trace_frame outer = stack->frames[i];
        stack->frames[i] = stack->frames[stack->count - 1 - i];
        stack->frames[stack->count - 1 - i] = outer;
    }
    return true;
}

static struct address_space *name_address_space(void *self, uint32_t id) {
    const struct inproc *inproc = self;
    return id >= 1 && id <= inproc->spaces.count ? inproc->spaces.items[id - 1] : NULL;
}

static uint32_t only_space(void *self) {
    return ((const struct inproc *)self)->spaces.count == 1 ? 1 : TRACE_KERNEL_SPACE;
}

struct trace_names names_of(struct inproc *inproc) {
    return (struct trace_names){.self = inproc,
                                .probe = name_probe,
                                .stack = name_stack,
                                .address_space = name_address_space,
                                .last_thread_name = last_thread_name,
                                .has_tail_calls = has_tail_calls,
                                .only_space = only_space};
}
