/* Marks from the roots, as a conservative garbage collector does. The roots are the threads' registers and all
 * writable memory, less the blocks themselves, the dead parts of stacks, the allocator's memory and dowse's. */
#include "recording/natives/reach.h"

#include "recording/natives/pages.h"

enum { PAGE = PAGES_SIZE, WORD = PAGES_WORD, LARGEST_GUARD = 64 * PAGE, RED_ZONE = 128 };
/* glibc's heaps for threads are aligned to their greatest size, and its chunks to two words. */
enum { ARENA_HEAP_SIZE = 64 << 20, CHUNK_ALIGNMENT = 16 };

/* Where AddressSanitizer notes which bytes may be used: terabytes with no pointer in them. x86-64 */
#define SHADOW_START UINT64_C(0x7fff8000)
#define HIGH_SHADOW_START UINT64_C(0x2008fff7000)
#define SHADOW_END UINT64_C(0x10007fff8000)

struct marker {
    const struct reach_request *request;
    reach_block_vector *blocks;
    address_vector starts; /* of the blocks: a denser copy to search */
    uint64_t highest;
    struct pages pages;
    range_vector excluded;
    VECTOR(size_t) pending;           /* blocks whose reach has risen since they were read */
    enum reach level;                 /* of the memory being read */
    const struct reach_block *leader; /* while lost blocks are sorted out: the one that the others hang from */
    bool is_in_libc;
};

static uint64_t end_of(const struct reach_block *block) {
    return block->event.key + (uint64_t)block->event.weight;
}

static uint64_t read_word(struct marker *marker, uint64_t address) {
    return pages_word(&marker->pages, address);
}

/* A pointer into the middle that is a block's rightful handle: `new T[n]` skips its count, and some allocators built
 * on malloc, such as SQLite's, skip a length. */
static bool skips_header(struct marker *marker, const struct reach_block *block, uint64_t offset) {
    uint64_t header = offset == WORD ? read_word(marker, block->event.key) : 0;
    return header && ((uint64_t)block->event.weight - WORD) % header == 0;
}

/* glibc's lists point to chunk headers, whose first word is also the last of the block before. */
static bool is_next_chunk(const struct reach_block *block, uint64_t offset) {
    return offset % CHUNK_ALIGNMENT == 0 && (uint64_t)block->event.weight - offset <= WORD;
}

static void follow(struct marker *marker, uint64_t pointer) {
    if (pointer < marker->starts.items[0] || pointer > marker->highest)
        return;
    size_t index = addresses_lower_bound(&marker->starts, pointer + 1) - 1;
    struct reach_block *block = &marker->blocks->items[index];
    uint64_t offset = pointer - block->event.key;
    if (block->reach >= marker->level || block == marker->leader ||
        (offset && (pointer >= end_of(block) || (marker->is_in_libc && is_next_chunk(block, offset)))))
        return;
    enum reach reach =
        offset == 0 || skips_header(marker, block, offset) ? marker->level : MIN(marker->level, REACH_POSSIBLY_LOST);
    if (reach > block->reach) {
        block->reach = reach;
        VECTOR_PUSH(&marker->pending, index);
    }
}

static void read_range(struct marker *marker, uint64_t start, uint64_t end) {
    const struct pages *pages = &marker->pages;
    for (size_t run = pages_run_from(pages, start); run < pages->starts.count && pages->starts.items[run] < end; run++)
        for (uint64_t at = MAX(pages->starts.items[run], align_up(start, WORD));
             at + WORD <= MIN(pages->ends.items[run], end); at += WORD)
            follow(marker, read_word(marker, at));
}

static void read_pending(struct marker *marker) {
    while (marker->pending.count) {
        const struct reach_block *block = &marker->blocks->items[marker->pending.items[--marker->pending.count]];
        marker->level = MAX(block->reach, REACH_INDIRECTLY_LOST);
        read_range(marker, block->event.key, end_of(block));
    }
}

static void exclude(struct marker *marker, uint64_t start, uint64_t end) {
    VECTOR_PUSH(&marker->excluded, {start, end});
}

static bool is_thread_stack(const struct marker *marker, const struct mapping *mapping) {
    return !*mapping->path && mapping > marker->pages.mappings.items && mapping[-1].end == mapping->start &&
           !mapping[-1].readable && mapping[-1].end - mapping[-1].start <= LARGEST_GUARD;
}

/* A stack that the C library keeps for reuse ends in a thread's descriptor, whose first and third words point to it. */
static uint64_t descriptor_in(struct marker *marker, const struct mapping *stack) {
    enum { ALIGNMENT = 64 };
    for (uint64_t at = stack->end - PAGE; at < stack->end; at += ALIGNMENT)
        if (read_word(marker, at) == at && read_word(marker, at + 2 * (uint64_t)WORD) == at)
            return at;
    return 0;
}

static uint64_t stack_floor(const struct marker *marker, const struct held_thread *thread) {
    const struct reach_thread *exiting = marker->request->exiting;
    return exiting && exiting->tid == thread->tid ? exiting->stack_pointer
                                                  : thread->registers.rsp - RED_ZONE; /* x86-64 */
}

static void exclude_dead_stack(struct marker *marker, const struct mapping *stack) {
    uint64_t floor = stack->end;
    bool has_thread = false;
    VECTOR_EACH (thread, &marker->request->hold->threads) {
        if (mapping_at(&marker->pages.mappings, stack_floor(marker, thread)) == stack)
            floor = MIN(floor, stack_floor(marker, thread));
        has_thread |= mapping_at(&marker->pages.mappings, thread->registers.fs_base) == stack; /* x86-64 */
    }
    if (floor == stack->end) /* a thread that runs on another stack for now still needs all of its own */
        floor = has_thread || *stack->path ? 0 : descriptor_in(marker, stack);
    if (floor)
        exclude(marker, stack->start, floor);
}

/* Such a heap starts with its arena, the heap before it, and its size. */
static void exclude_arena_heaps(struct marker *marker, const struct mapping *mapping) {
    for (uint64_t at = align_up(mapping->start, ARENA_HEAP_SIZE); at < mapping->end; at += ARENA_HEAP_SIZE) {
        uint64_t arena = read_word(marker, at), size = read_word(marker, at + 2 * (uint64_t)WORD);
        if (arena && arena % ARENA_HEAP_SIZE < PAGE && size && size % PAGE == 0 && size <= ARENA_HEAP_SIZE)
            exclude(marker, at, MIN(at + ARENA_HEAP_SIZE, mapping->end));
    }
}

static void exclude_parts_of(struct marker *marker, const struct mapping *mapping) {
    bool is_whole = marker->request->knows_every_block;
    if (string_equals(mapping->path, "[stack]") || is_thread_stack(marker, mapping))
        exclude_dead_stack(marker, mapping);
    if (is_whole && string_equals(mapping->path, "[heap]"))
        exclude(marker, mapping->start, mapping->end);
    else if (is_whole && !*mapping->path)
        exclude_arena_heaps(marker, mapping);
}

/* Data that was made read-only after start-up lies just before the rest of its file's data. */
static bool was_writable(const mapping_vector *mappings, const struct mapping *mapping) {
    const struct mapping *next = mapping + 1;
    return mapping->inode && !mapping->executable && next < mappings->items + mappings->count &&
           next->start == mapping->end && next->inode == mapping->inode && next->writable;
}

static bool is_root(const mapping_vector *mappings, const struct mapping *mapping) {
    bool is_device = string_starts_with(mapping->path, "/dev/") && !string_starts_with(mapping->path, "/dev/zero") &&
                     !string_starts_with(mapping->path, "/dev/shm/");
    return mapping->readable && (mapping->writable || was_writable(mappings, mapping)) && !is_device &&
           !string_equals(mapping->path, "/memfd:dowse");
}

/* With every block known, the rest of a page that holds one is free memory, whichever the allocator. */
static void find_exclusions(struct marker *marker) {
    uint64_t grain = marker->request->knows_every_block ? PAGE : 1;
    VECTOR_EACH (block, marker->blocks) {
        const struct mapping *mapping = mapping_at(&marker->pages.mappings, block->event.key);
        if (!mapping) /* it was released in some way that was not seen */
            block->reach = REACH_REACHABLE;
        else
            exclude(marker, align_down(block->event.key, grain), align_up(end_of(block), grain));
    }
    VECTOR_EACH (mapping, &marker->pages.mappings)
        if (is_root(&marker->pages.mappings, mapping))
            exclude_parts_of(marker, mapping);
    VECTOR_EACH (range, marker->request->allocator)
        if (marker->request->knows_every_block)
            exclude(marker, range->start, range->end);
    VECTOR_SORT_BY_ADDRESS(&marker->excluded);
}

static void read_memory_roots(struct marker *marker) {
    const struct address_range *gap = marker->excluded.items, *last = gap + marker->excluded.count;
    uint64_t at = 0;
    VECTOR_EACH (mapping, &marker->pages.mappings) {
        marker->is_in_libc = string_starts_with(path_basename(mapping->path), "libc.so");
        for (at = MAX(at, mapping->start); is_root(&marker->pages.mappings, mapping) && at < mapping->end;) {
            bool has_gap = gap != last && gap->start < mapping->end;
            uint64_t stop = has_gap ? gap->start : mapping->end;
            if (at < stop)
                read_range(marker, at, stop);
            at = MAX(at, has_gap ? gap->end : stop);
            gap += has_gap;
        }
    }
    marker->is_in_libc = false;
}

static void read_registers(struct marker *marker) {
    const struct reach_thread *exiting = marker->request->exiting;
    VECTOR_EACH (thread, &marker->request->hold->threads) {
        if (exiting && exiting->tid == thread->tid) {
            VECTOR_EACH (word, &exiting->words)
                follow(marker, *word);
            continue;
        }
        uint64_t words[sizeof(thread->registers) / WORD];
        memcpy(words, &thread->registers, sizeof(words));
        for (size_t i = 0; i < COUNT_OF(words); i++)
            follow(marker, words[i]);
    }
}

/* Each block that is still definitely lost takes in all that hangs from it, earlier such blocks too. */
static void sort_out_lost(struct marker *marker) {
    VECTOR_EACH (block, marker->blocks) {
        if (block->reach != REACH_DEFINITELY_LOST)
            continue;
        marker->leader = block;
        VECTOR_PUSH(&marker->pending, (size_t)(block - marker->blocks->items));
        read_pending(marker);
    }
}

static bool holds_a_block(const struct marker *marker, const struct mapping *mapping) {
    size_t before = addresses_lower_bound(&marker->starts, mapping->end);
    return before && end_of(&marker->blocks->items[before - 1]) > mapping->start;
}

static void find_pages(struct marker *marker, const mapping_vector *mappings) {
    const struct mapping *shadow = mapping_at(mappings, HIGH_SHADOW_START);
    bool is_sanitized = shadow && shadow->start == HIGH_SHADOW_START;
    VECTOR_EACH (mapping, mappings) {
        bool is_shadow = is_sanitized && mapping->start >= SHADOW_START && mapping->end <= SHADOW_END;
        pages_add(&marker->pages, mapping,
                  (is_root(mappings, mapping) && !is_shadow) || holds_a_block(marker, mapping));
    }
}

static void tell_of_unreadable_pages(const struct hold *hold, address_vector *pages) {
    addresses_sort(pages);
    if (pages->count)
        notice(
            hold->notices,
            "%zu page%s of process %d could not be read, the first at 0x%zx, so a block that is called lost may have "
            "a pointer there\n  run the program without the protection that it gives them",
            pages->count, pages->count == 1 ? "" : "s", hold->process->pid, (size_t)pages->items[0]);
}

static void mark(struct marker *marker, const mapping_vector *mappings) {
    VECTOR_SORT_BY_ADDRESS(marker->blocks);
    VECTOR_EACH (block, marker->blocks) {
        VECTOR_PUSH(&marker->starts, block->event.key);
        marker->highest = MAX(marker->highest, end_of(block));
    }
    find_pages(marker, mappings);
    find_exclusions(marker);
    marker->level = REACH_REACHABLE;
    read_registers(marker);
    read_memory_roots(marker);
    read_pending(marker);
    sort_out_lost(marker);
}

bool reach_classify(const struct reach_request *request, reach_block_vector *blocks, struct error *err) {
    const struct process *process = request->hold->process;
    struct marker marker = {.request = request, .blocks = blocks};
    struct arena arena = {0};
    mapping_vector mappings = {0};
    bool is_mapped = process_mappings(process, &arena, &mappings, err);
    if (is_mapped && blocks->count) {
        pages_open(&marker.pages, process);
        mark(&marker, &mappings);
        if (process_is_alive(process))
            tell_of_unreadable_pages(request->hold, &marker.pages.unreadable);
        pages_close(&marker.pages);
    }
    VECTOR_FREE(&marker.starts);
    VECTOR_FREE(&marker.excluded);
    VECTOR_FREE(&marker.pending);
    arena_free(&arena);
    return is_mapped && (process_is_alive(process) || error_set(err, "it ended during the scan"));
}
