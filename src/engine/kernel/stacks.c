#include "engine/kernel/stacks.h"

#include "image/unwinder.h"

#include <sys/sysmacros.h>

enum { RECENT_STACKS = 1 << 20, LIMIT_BITS = 0x7ff, DEVICE_MINOR_BITS = 20 };

#define EXACT_BIT (UINT64_C(1) << 63)

struct kept_stack {
    uint32_t space, count;
    bool cut_short;
    uint64_t frames[];
};

struct recent_stack {
    uint32_t serial, id;
};

void stacks_close(struct stacks *stacks) {
    VECTOR_EACH (space, &stacks->spaces) {
        VECTOR_FREE(&space->modules);
        address_space_close(space->names);
    }
    VECTOR_FREE(&stacks->spaces);
    VECTOR_FREE(&stacks->user_stacks);
    VECTOR_FREE(&stacks->frames);
    VECTOR_FREE(&stacks->places);
    kernel_symbols_close(&stacks->symbols);
    map_free(&stacks->rules);
    map_free(&stacks->user_ids);
    map_free(&stacks->kernel_stacks);
    arena_free(&stacks->arena);
    free(stacks->recent);
}

static struct code_space *space_of(struct stacks *stacks, uint64_t id) {
    while (stacks->spaces.count <= id)
        VECTOR_PUSH(&stacks->spaces, {0});
    return &stacks->spaces.items[id];
}

static const struct module *module_at(const struct code_space *space, uint64_t address) {
    VECTOR_EACH (module, &space->modules)
        if (address >= module->extent.start && address < module->extent.end)
            return module;
    return NULL;
}

struct mapping stacks_mapping(const struct ebpf_mapping *sent) {
    dev_t device = makedev(sent->device >> DEVICE_MINOR_BITS, sent->device % (1 << DEVICE_MINOR_BITS));
    return (struct mapping){sent->start, sent->end, sent->offset, device, sent->inode, .path = sent->path};
}

static void take_mapping(struct stacks *stacks, pid_t pid, const struct ebpf_mapping *sent) {
    struct code_space *space = space_of(stacks, sent->space);
    struct mapping mapping = stacks_mapping(sent);
    struct module module;
    space->pid = pid;
    if (!module_at(space, sent->start) && modules_open_reported(stacks->files, pid, &mapping, &module))
        VECTOR_PUSH(&space->modules, module);
}

static struct kept_stack *keep(struct stacks *stacks, uint32_t space, const uint64_t *frames, size_t count) {
    struct kept_stack *kept = arena_alloc(&stacks->arena, sizeof(*kept) + count * sizeof(*frames));
    kept->space = space;
    kept->count = (uint32_t)count;
    memcpy(kept->frames, frames, count * sizeof(*frames));
    return kept;
}

/* The rows also cover code that has no table, such as a loader's start; but making them takes time. */
static struct abi_unwind_rule flattened_rule(struct image *image, uint64_t address) {
    struct image_unwind_rows rows = image_unwind_rows(image);
    size_t low = 0;
    for (size_t high = rows.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (rows.items[middle].address <= address - image_facts(image)->extent.start)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? rows.items[low - 1].rule : (struct abi_unwind_rule){.kind = ABI_UNWIND_UNKNOWN};
}

/* Generated code has no tables, and often keeps frame pointers. */
static struct abi_unwind_rule rule_at(struct stacks *stacks, const struct module *module, uint64_t pc) {
    static const struct abi_unwind_rule frame_pointer = {16, -16, ABI_UNWIND_SAME, ABI_UNWIND_REGISTER, ABI_RBP};
    if (!module)
        return frame_pointer;
    const uint64_t key[] = {(uintptr_t)module->file, pc - module->bias};
    struct map_entry *entry = map_insert(&stacks->rules, key, sizeof(key));
    if (!entry->value) {
        struct abi_unwind_rule rule = image_unwind_rule_at(module->file->image, key[1]);
        if (rule.kind == ABI_UNWIND_UNKNOWN)
            rule = flattened_rule(module->file->image, key[1]);
        if (rule.kind == ABI_UNWIND_UNKNOWN && image_facts(module->file->image)->is_go)
            rule = frame_pointer;
        entry->value = arena_copy(&stacks->arena, &rule, sizeof(rule));
    }
    return *(const struct abi_unwind_rule *)entry->value;
}

void stacks_keep_process(struct stacks *stacks, const struct process *process) {
    struct process_facts facts;
    struct error ignored;
    if (process_facts(process, &facts, &ignored))
        VECTOR_PUSH_IN(&stacks->arena, &stacks->owners, {process, facts.inner_pid});
}

/* Only for a process that needs it, since the names then hold a descriptor. */
static void name_generated_code(struct stacks *stacks, uint32_t id) {
    struct process process;
    struct process_facts facts;
    struct error ignored;
    pid_t pid = stacks->spaces.items[id].pid;
    stacks->spaces.items[id].pid = 0;
    VECTOR_EACH (owner, &stacks->owners)
        if (owner->process->pid == pid)
            return address_space_use_perf_map(stacks_address_space(stacks, id), owner->process->root, owner->inner_pid);
    if (!pid || !process_open(&process, pid, &ignored))
        return;
    if (process_facts(&process, &facts, &ignored))
        address_space_use_perf_map(stacks_address_space(stacks, id), process.root, facts.inner_pid);
    process_close(&process);
}

/* Fills `frames` and `places`. Returns whether it reached the outermost frame or the limit. */
static bool unwind(struct stacks *stacks, const struct ebpf_stack_copy *copy, size_t size) {
    const struct code_space *space = space_of(stacks, copy->space);
    struct unwinder walk = {copy->pc, copy->sp, copy->rbp, copy->rbx, true, copy->sp, copy->bytes, size};
    for (;;) {
        const struct module *module = module_at(space, walk.pc - !walk.is_exact);
        if (!module)
            name_generated_code(stacks, (uint32_t)copy->space);
        VECTOR_PUSH(&stacks->frames, walk.pc | (walk.is_exact ? EXACT_BIT : 0));
        VECTOR_PUSH(&stacks->places, module ? (uintptr_t)module->file : copy->space);
        VECTOR_PUSH(&stacks->places, walk.pc - (module ? module->bias : 0));
        struct abi_unwind_rule rule = rule_at(stacks, module, walk.pc - !walk.is_exact);
        if (stacks->frames.count >= MIN(copy->frame_limit, TRACE_STACK_LIMIT) || rule.kind == ABI_UNWIND_END ||
            (rule.cfa_register == ABI_RBP && !walk.rbp))
            return true;
        if (!unwinder_step(&walk, &rule))
            return false;
    }
}

static void take_user_stack(struct stacks *stacks, const struct ebpf_stack_copy *copy, size_t size) {
    stacks->frames.count = stacks->places.count = 0;
    if (copy->is_in_kernel) {
        VECTOR_PUSH(&stacks->frames, ADDRESS_MARK_KERNEL | EXACT_BIT);
        VECTOR_PUSH(&stacks->places, ADDRESS_MARK_KERNEL);
    }
    bool is_whole = !copy->pc || stacks->frames.count >= copy->frame_limit || unwind(stacks, copy, size);
    VECTOR_PUSH(&stacks->places, is_whole);
    struct map_entry *entry =
        map_insert(&stacks->user_ids, stacks->places.items, stacks->places.count * sizeof(uint64_t));
    if (!entry->value) {
        struct kept_stack *kept = keep(stacks, (uint32_t)copy->space, stacks->frames.items, stacks->frames.count);
        kept->cut_short = !is_whole;
        VECTOR_PUSH(&stacks->user_stacks, kept);
        entry->value = (void *)(uintptr_t)stacks->user_stacks.count;
    }
    if (!stacks->recent)
        stacks->recent = memory_alloc(RECENT_STACKS, sizeof(*stacks->recent));
    stacks->recent[copy->serial % RECENT_STACKS] =
        (struct recent_stack){(uint32_t)copy->serial, (uint32_t)(uintptr_t)entry->value};
}

void stacks_take(void *self, const struct ebpf_event *event, size_t size) {
    struct stacks *stacks = self;
    size -= sizeof(*event);
    if (event->kind == EBPF_EVENT_MAPPING)
        take_mapping(stacks, (pid_t)event->pid, (const struct ebpf_mapping *)event->words);
    else if (event->kind == EBPF_EVENT_USER_STACK)
        take_user_stack(stacks, (const struct ebpf_stack_copy *)event->words, size - sizeof(struct ebpf_stack_copy));
    else if (!map_get(&stacks->kernel_stacks, event->words, sizeof(uint64_t)))
        map_put(&stacks->kernel_stacks, event->words, sizeof(uint64_t),
                keep(stacks, TRACE_KERNEL_SPACE, event->words + 1, size / 8 - 1));
}

uint64_t stacks_id(struct stacks *stacks, uint64_t serial) {
    if (serial & EBPF_KERNEL_STACK_BIT)
        return serial;
    const struct recent_stack *recent = stacks->recent ? &stacks->recent[serial % RECENT_STACKS] : NULL;
    if (serial && recent && recent->serial == (uint32_t)serial)
        return recent->id;
    stacks->forgotten += serial != 0;
    return 0;
}

static bool is_of_tracing(struct stacks *stacks, uint64_t address) {
    static const char *const prefixes[] = {"bpf_prog_", "bpf_trace_run", "__bpf_trace_", "__traceiter_",
                                           "bpf_get_stack"};
    const char *function = kernel_symbols_name(&stacks->symbols, address).function;
    for (size_t i = 0; function && i < COUNT_OF(prefixes); i++)
        if (string_starts_with(function, prefixes[i]))
            return true;
    return !function && stacks->symbols.sorted.count;
}

static bool kernel_frames(struct stacks *stacks, uint64_t id, struct trace_stack *stack) {
    const struct kept_stack *kept = map_get(&stacks->kernel_stacks, &id, sizeof(id));
    if (!kept)
        return false;
    uint32_t first = 0;
    while (first + 1 < kept->count && is_of_tracing(stacks, kept->frames[first]))
        first++;
    for (uint32_t i = first; i < kept->count && stack->count < (id & LIMIT_BITS); i++)
        stack->frames[stack->count++] = (struct trace_frame){kept->frames[i], i > 0};
    return true;
}

bool stacks_frames(struct stacks *stacks, uint64_t id, struct trace_stack *stack) {
    stack->address_space = TRACE_KERNEL_SPACE;
    stack->count = 0;
    stack->cut_short = false;
    if (id & EBPF_KERNEL_STACK_BIT)
        return kernel_frames(stacks, id, stack);
    if (id == 0 || id > stacks->user_stacks.count)
        return id == 0;
    const struct kept_stack *kept = stacks->user_stacks.items[id - 1];
    stack->address_space = kept->space;
    stack->cut_short = kept->cut_short;
    for (; stack->count < kept->count; stack->count++)
        stack->frames[stack->count] =
            (struct trace_frame){kept->frames[stack->count] & ~EXACT_BIT, !(kept->frames[stack->count] & EXACT_BIT)};
    return true;
}

struct address_space *stacks_address_space(struct stacks *stacks, uint32_t id) {
    if (id != TRACE_KERNEL_SPACE && id >= stacks->spaces.count)
        return NULL;
    struct code_space *space = space_of(stacks, id);
    if (space->names)
        return space->names;
    space->names = address_space_open();
    if (id == TRACE_KERNEL_SPACE)
        address_space_use_namer(space->names, kernel_symbols_name, &stacks->symbols);
    VECTOR_EACH (module, &space->modules)
        address_space_add(space->names, module->file->image, module->bias);
    return space->names;
}
