/* Marks from the roots, as a conservative garbage collector does. The roots are the threads' registers and all
 * writable memory, less the blocks themselves, the dead parts of stacks, the allocator's memory and dowse's. */
#include "recording/natives/reach.h"

#include <fcntl.h>
#include <unistd.h>

enum { PAGE = 4096, WORD = 8, WINDOW_PAGES = 64, CACHED_PAGES = 1024, RED_ZONE = 128 };
/* glibc's heaps for threads are aligned to their greatest size, and its chunks to two words. */
enum { ARENA_HEAP_SIZE = 64 << 20, CHUNK_ALIGNMENT = 16 };

struct page {
    uint64_t address;
    uint64_t words[PAGE / WORD];
};

struct marker {
    const struct reach_request *request;
    const struct process *process;
    reach_block_vector *blocks;
    address_vector starts; /* of the blocks: a denser copy to search */
    uint64_t highest;
    mapping_vector mappings;
    range_vector excluded;
    VECTOR(size_t) pending;           /* blocks whose reach has risen since they were read */
    enum reach level;                 /* of the memory being read */
    const struct reach_block *leader; /* while lost blocks are sorted out: the one that the others hang from */
    bool is_in_libc;
    int page_map;
    struct page *cache;
    struct arena arena;
};

static uint64_t end_of(const struct reach_block *block) {
    return block->event.key + (uint64_t)block->event.weight;
}

/* What cannot be read holds no pointer. */
static const struct page *read_page(struct marker *marker, uint64_t address) {
    struct page *page = &marker->cache[address / PAGE % CACHED_PAGES];
    if (page->address != address && !process_read(marker->process, address, page->words, PAGE))
        memset(page->words, 0, PAGE);
    page->address = address;
    return page;
}

static uint64_t read_word(struct marker *marker, uint64_t address) {
    return read_page(marker, align_down(address, PAGE))->words[address % PAGE / WORD];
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

/* Reading a page that was never touched would give the process page tables for it, and take long in a large
 * reservation. */
static void find_used_pages(const struct marker *marker, uint64_t first, bool is_used[WINDOW_PAGES]) {
    enum { SWAPPED_BIT = 62 }; /* the next is "present" */
    uint64_t entries[WINDOW_PAGES];
    bool is_known = pread(marker->page_map, entries, sizeof(entries), (off_t)(first / PAGE * WORD)) == sizeof(entries);
    for (size_t i = 0; i < WINDOW_PAGES; i++)
        is_used[i] = !is_known || entries[i] >> SWAPPED_BIT;
}

static void read_range(struct marker *marker, uint64_t start, uint64_t end) {
    bool is_large = end - start > (uint64_t)WINDOW_PAGES * PAGE;
    bool is_used[WINDOW_PAGES];
    for (uint64_t page = align_down(start, PAGE), count = 0; page < end; page += PAGE, count++) {
        if (is_large && count % WINDOW_PAGES == 0)
            find_used_pages(marker, page, is_used);
        if (is_large && !is_used[count % WINDOW_PAGES])
            continue;
        for (uint64_t at = MAX(page, align_up(start, WORD)); at + WORD <= MIN(page + PAGE, end); at += WORD)
            follow(marker, read_word(marker, at));
    }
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
    return !*mapping->path && mapping > marker->mappings.items && mapping[-1].end == mapping->start &&
           !mapping[-1].readable && mapping[-1].end - mapping[-1].start <= (uint64_t)WINDOW_PAGES * PAGE;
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
        if (mapping_at(&marker->mappings, stack_floor(marker, thread)) == stack)
            floor = MIN(floor, stack_floor(marker, thread));
        has_thread |= mapping_at(&marker->mappings, thread->registers.fs_base) == stack; /* x86-64 */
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
static bool was_writable(const struct marker *marker, const struct mapping *mapping) {
    const struct mapping *next = mapping + 1;
    return mapping->inode && !mapping->executable && next < marker->mappings.items + marker->mappings.count &&
           next->start == mapping->end && next->inode == mapping->inode && next->writable;
}

static bool is_root(const struct marker *marker, const struct mapping *mapping) {
    bool is_device = string_starts_with(mapping->path, "/dev/") && !string_starts_with(mapping->path, "/dev/zero") &&
                     !string_starts_with(mapping->path, "/dev/shm/");
    return mapping->readable && (mapping->writable || was_writable(marker, mapping)) && !is_device &&
           !string_equals(mapping->path, "/memfd:dowse");
}

/* With every block known, the rest of a page that holds one is free memory, whichever the allocator. */
static void find_exclusions(struct marker *marker) {
    uint64_t grain = marker->request->knows_every_block ? PAGE : 1;
    VECTOR_EACH (block, marker->blocks) {
        const struct mapping *mapping = mapping_at(&marker->mappings, block->event.key);
        if (!mapping) /* it was released in some way that was not seen */
            block->reach = REACH_REACHABLE;
        else
            exclude(marker, align_down(block->event.key, grain), align_up(end_of(block), grain));
    }
    VECTOR_EACH (mapping, &marker->mappings)
        if (is_root(marker, mapping))
            exclude_parts_of(marker, mapping);
    VECTOR_EACH (range, marker->request->allocator)
        if (marker->request->knows_every_block)
            exclude(marker, range->start, range->end);
    VECTOR_SORT(&marker->excluded, compare_leading_address);
}

static void read_memory_roots(struct marker *marker) {
    const struct address_range *gap = marker->excluded.items, *last = gap + marker->excluded.count;
    uint64_t at = 0;
    VECTOR_EACH (mapping, &marker->mappings) {
        marker->is_in_libc = string_starts_with(path_basename(mapping->path), "libc.so");
        for (at = MAX(at, mapping->start); is_root(marker, mapping) && at < mapping->end;) {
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

static void mark(struct marker *marker) {
    VECTOR_SORT(marker->blocks, compare_leading_address);
    VECTOR_EACH (block, marker->blocks) {
        VECTOR_PUSH(&marker->starts, block->event.key);
        marker->highest = MAX(marker->highest, end_of(block));
    }
    find_exclusions(marker);
    marker->level = REACH_REACHABLE;
    read_registers(marker);
    read_memory_roots(marker);
    read_pending(marker);
    sort_out_lost(marker);
}

bool reach_classify(const struct reach_request *request, reach_block_vector *blocks, struct error *err) {
    struct marker marker = {.request = request, .process = request->hold->process, .blocks = blocks};
    bool is_mapped = process_mappings(marker.process, &marker.arena, &marker.mappings, err);
    if (is_mapped && blocks->count) {
        pid_t tid = request->hold->threads.items[0].tid;
        marker.page_map = open(arena_printf(&marker.arena, "/proc/%d/pagemap", tid), O_RDONLY | O_CLOEXEC);
        marker.cache = memory_alloc(CACHED_PAGES, sizeof(*marker.cache));
        mark(&marker);
        free(marker.cache);
        if (marker.page_map >= 0)
            close(marker.page_map);
    }
    VECTOR_FREE(&marker.starts);
    VECTOR_FREE(&marker.excluded);
    VECTOR_FREE(&marker.pending);
    arena_free(&marker.arena);
    return is_mapped && (process_is_alive(marker.process) || error_set(err, "it ended during the scan"));
}
