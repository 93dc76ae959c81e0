/* process/stacks.c: searches the live parts of held threads' stacks. */
#include "process/hold.h"

#include "base/text.h"
#include "process/guards.h"
#include "process/sequel.h"
#include "process/signal_frame.h"
#include "process/suspended.h"

/* A stack that was carved out of a heap has no known top. */
#define UNBOUNDED_STACK_LIMIT (UINT64_C(8) << 20)

enum { STACKS_PER_THREAD = 16 };

struct stack {
    uint64_t start;
    uint64_t *words;
    size_t count;
};

struct search {
    const struct hold *hold;
    const mapping_vector *mappings;
    address_vector *slots;        /* NULL, or where to add the signal frames' program counters */
    const address_vector *bounds; /* NULL, or the ranges to look for */
    bool found;
};

static bool in_ranges(const address_vector *bounds, uint64_t address) {
    if (bounds->count == 0 || address < bounds->items[0] || address >= bounds->items[bounds->count - 1])
        return false;
    return addresses_lower_bound(bounds, address + 1) % 2 == 1;
}

/* Several stacks may share a mapping. The C library keeps a thread's descriptor on top of its own. */
static struct stack read_stack(const struct search *search, const struct held_thread *thread, uint64_t pointer) {
    struct stack stack = {.start = align_down(pointer, sizeof(uint64_t))};
    const struct mapping *mapping = mapping_at(search->mappings, stack.start);
    /* A stack that has overflowed into a guard of the older kind goes on in the next mapping. */
    if (mapping && !mapping->readable && mapping_at(search->mappings, mapping->end)) {
        stack.start = mapping->end;
        mapping++;
    }
    uint64_t end = mapping ? mapping->end : 0;
    /* The main stack may have grown since the mappings were read. */
    for (size_t i = 0; !mapping && i < search->mappings->count; i++) {
        const struct mapping *above = &search->mappings->items[i];
        if (above->start > stack.start && string_equals(above->path, "[stack]"))
            end = above->end;
    }
    if (end == 0)
        return stack;
    uint64_t descriptor = align_down(thread->registers.fs_base, sizeof(uint64_t));
    if (!mapping || !string_equals(mapping->path, "[stack]"))
        end = MIN(descriptor > stack.start ? MIN(end, descriptor) : end, stack.start + UNBOUNDED_STACK_LIMIT);
    stack.words = memory_resize(NULL, end - stack.start, 1);
    stack.count = (end - stack.start) / sizeof(uint64_t);
    guards_read_around(search->hold->process, stack.start, stack.words, end - stack.start);
    return stack;
}

/* Returns the stack pointer that a signal frame saved, if that lies on another stack; else 0. */
static uint64_t search_stack(struct search *search, const struct stack *stack) {
    for (size_t i = 0; i < stack->count; i++) {
        const uint64_t *words = &stack->words[i];
        uint64_t address = stack->start + i * sizeof(uint64_t);
        search->found |= search->bounds && in_ranges(search->bounds, *words);
        if (i + WORD_FPU >= stack->count || !is_signal_context(words, address))
            continue;
        if (search->slots)
            VECTOR_PUSH(search->slots, address + WORD_PC * sizeof(uint64_t));
        /* The outermost frame on an alternate stack: what lies above it is not stack. */
        if (is_on_alternate_stack(words, address) && !is_on_alternate_stack(words, words[WORD_SP])) {
            search->found |= search->bounds && in_ranges(search->bounds, words[WORD_PC]);
            return words[WORD_SP];
        }
    }
    return 0;
}

/* What lies between a sequel's frame and the program's stack pointer is stale. */
static uint64_t live_stack_of(struct search *search, const struct held_thread *thread) {
    const struct process *process = search->hold->process;
    enum sequel_place place = sequel_place_of(process, thread->registers.rip);
    struct sequel_header header;
    if (place == SEQUEL_OUTSIDE || place == SEQUEL_LEAVING ||
        !process_read(process, thread->registers.rsp, &header, sizeof(header)))
        return thread->registers.rsp;
    search->found |= search->bounds && in_ranges(search->bounds, header.pc);
    return header.sp;
}

static void search_threads(struct search *search) {
    VECTOR_EACH (thread, &search->hold->threads) {
        uint64_t pointer = live_stack_of(search, thread);
        for (int i = 0; i < STACKS_PER_THREAD && pointer != 0 && !search->found; i++) {
            struct stack stack = read_stack(search, thread, pointer);
            pointer = search_stack(search, &stack);
            free(stack.words);
        }
    }
}

void hold_signal_frames(const struct hold *hold, const mapping_vector *mappings, address_vector *slots) {
    address_vector found = {0};
    search_threads(&(struct search){.hold = hold, .mappings = mappings, .slots = &found});
    addresses_sort(&found); /* stacks in one heap are read more than once */
    VECTOR_EACH (slot, &found)
        VECTOR_PUSH(slots, *slot);
    VECTOR_FREE(&found);
}

bool hold_refers_to(const struct hold *hold, const mapping_vector *mappings, const address_vector *bounds) {
    VECTOR_EACH (thread, &hold->threads)
        if (in_ranges(bounds, thread->registers.rip) || in_ranges(bounds, hold_resume_address(thread)))
            return true;
    struct search search = {.hold = hold, .mappings = mappings, .bounds = bounds};
    search_threads(&search);
    address_vector slots = {0};
    suspended_find_frames(hold, mappings, &slots);
    VECTOR_EACH (slot, &slots) {
        uint64_t pc = 0;
        search.found |= process_read(hold->process, *slot, &pc, sizeof(pc)) && in_ranges(bounds, pc);
    }
    VECTOR_FREE(&slots);
    return search.found;
}
