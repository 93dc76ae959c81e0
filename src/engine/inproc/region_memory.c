/* Maps a target's region a little at a time. The agent grows the parts that firings fill (agent/growth.c). */
#include "engine/inproc/mapper.h"
#include "engine/inproc/region_place.h"
#include "process/limits.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define KILOBYTES(count) ((uint64_t)(count) << 10)
#define MEGABYTES(count) ((uint64_t)(count) << 20)

/* In bytes from the part's start: at first, and where a seccomp filter rules out growing. */
struct sizes {
    uint64_t first, reserve;
};

static const struct sizes own_sizes[REGION_PARTS] = {
    [REGION_CODE] = {ABI_CLAUSES_AT + KILOBYTES(32), MEGABYTES(4)},
    [REGION_GLOBALS] = {ABI_GLOBALS_AT + KILOBYTES(16), MEGABYTES(16)},
    [REGION_TABLES] = {KILOBYTES(64), MEGABYTES(64)},
};

static const struct sizes agent_sizes[ABI_PARTS] = {
    [ABI_PART_PENDING] = {offsetof(struct abi_pending, returns) + KILOBYTES(16), MEGABYTES(2)},
    [ABI_PART_STACKS] = {(sizeof(uint32_t) << ABI_STACK_BUCKET_BITS) + KILOBYTES(16), MEGABYTES(8)},
    [ABI_PART_VARIABLES] = {(sizeof(struct abi_variable_bucket) << ABI_VARIABLE_BUCKET_BITS) + KILOBYTES(16),
                            MEGABYTES(16)},
    [ABI_PART_CONTEXTS] = {KILOBYTES(32), MEGABYTES(8)},
    [ABI_PART_POOL] = {KILOBYTES(64), MEGABYTES(48)},
};

/* As offsets in the region. */
static struct abi_range bounds_of(const struct abi_layout *layout, enum region_part part) {
    if (part == REGION_CODE)
        return (struct abi_range){0, ABI_CONFIG_AT};
    if (part == REGION_GLOBALS)
        return (struct abi_range){ABI_SHARED_AT, ABI_SHARED_AT + layout->tables.offset};
    return (struct abi_range){ABI_SHARED_AT + layout->tables.offset, ABI_SHARED_AT + layout->stack_buckets.offset};
}

/* Returns by how much to divide the reserves, or 0 if the region will be able to grow. */
static uint64_t reserve_divisor(const struct target *target, const struct injector *injector) {
    enum { SHARE = 16, WHEN_LOCKED = 64 };
    if (inject_allows(injector, SYS_mremap))
        return 0;
    uint64_t total = 0, limit = process_memory_limit(&target->process, RLIMIT_AS);
    for (int part = 0; part < REGION_PARTS; part++)
        total += own_sizes[part].reserve;
    for (int part = 0; part < ABI_PARTS; part++)
        total += agent_sizes[part].reserve;
    return MAX(1 + total * SHARE / MAX(limit, 1), target->facts.locks_memory ? WHEN_LOCKED : 1);
}

static uint64_t first_end(struct abi_range bounds, struct sizes sizes, uint64_t divisor) {
    return MIN(bounds.end, align_up(bounds.start + MAX(sizes.first, divisor ? sizes.reserve / divisor : 0), ABI_PAGE));
}

static bool map_parts(const struct inproc *inproc, const struct target *target, struct injector *injector,
                      const struct abi_extent *extents, struct error *err) {
    const struct abi_layout *layout = &inproc->store.layout;
    const uint64_t shared = target->region + ABI_SHARED_AT;
    struct file_window windows[INJECT_WINDOW_LIMIT];
    size_t count = 0;
    for (int part = REGION_GLOBALS; part < REGION_PARTS; part++) {
        uint64_t start = bounds_of(layout, part).start;
        windows[count++] = (struct file_window){start - ABI_SHARED_AT, target->mapped_to[part] - start};
    }
    for (const struct abi_extent *extent = extents + ABI_PART_STACKS; extent < extents + ABI_PARTS; extent++)
        windows[count++] = (struct file_window){extent->start - shared, extent->end - extent->start};
    uint64_t data = target->region + ABI_CONFIG_AT;
    return inject_map_shared(injector, inproc->store.descriptor, shared, windows, count, err) &&
           inject_map(injector, &data, extents[ABI_PART_PENDING].end - data, PROT_READ | PROT_WRITE, err) &&
           inject_advise(injector, target->region + ABI_PROCESS_AT, ABI_PENDING_AT - ABI_PROCESS_AT, MADV_WIPEONFORK,
                         err);
}

static void unmap_parts(struct target *target, struct injector *injector, uint64_t size) {
    struct arena arena = {0};
    mapping_vector mappings = {0};
    struct error ignored;
    if (process_mappings(&target->process, &arena, &mappings, &ignored))
        region_unmap(injector, &mappings, target->region, size);
    arena_free(&arena);
    target->region = 0;
}

bool region_map(struct inproc *inproc, struct target *target, struct injector *injector, const mapping_vector *mappings,
                struct abi_config *config, struct error *err) {
    const struct abi_layout *layout = &inproc->store.layout;
    const uint64_t size = ABI_SHARED_AT + layout->size, divisor = reserve_divisor(target, injector);
    for (int part = 0; part < REGION_PARTS; part++)
        target->mapped_to[part] = first_end(bounds_of(layout, part), own_sizes[part], divisor);
    target->region = 0;
    if (!region_place(&target->process, injector, mappings, size, target->mapped_to[REGION_CODE], &target->region, err))
        return false;
    store_describe(&inproc->store, target->region, config);
    for (int part = 0; part < ABI_PARTS; part++) {
        struct abi_extent *extent = &config->extents[part];
        struct abi_range bounds = {extent->start, extent->limit};
        extent->end = first_end(bounds, agent_sizes[part], divisor);
        extent->reserve =
            part == ABI_PART_STACKS && !inproc->walks_stacks ? 0 : first_end(bounds, agent_sizes[part], 1);
    }
    if (!map_parts(inproc, target, injector, config->extents, err)) {
        unmap_parts(target, injector, size);
        return false;
    }
    /* Advice is taken for every part, though the kernel complains of the gaps. */
    struct error ignored;
    inject_advise(injector, target->region + ABI_CONFIG_AT, size - ABI_CONFIG_AT, MADV_DONTDUMP, &ignored);
    inject_advise(injector, target->region, ABI_SHARED_AT, MADV_NOHUGEPAGE, &ignored);
    for (int part = 0; part < ABI_PARTS && target->facts.locks_memory; part++) {
        const struct abi_extent *extent = &config->extents[part];
        uint64_t start = part == ABI_PART_PENDING ? target->region + ABI_CONFIG_AT : extent->start;
        inject_unlock(injector, start, extent->end - start, &ignored);
    }
    inproc->collector.is_barrier_slow |= !inject_register_membarrier(injector, &ignored);
    return true;
}

/* A child may have been forked at any moment of its parent's growing. */
static bool measure_parts(const struct abi_layout *layout, struct target *target, struct error *err) {
    struct arena arena = {0};
    mapping_vector mappings = {0};
    bool ok = process_mappings(&target->process, &arena, &mappings, err);
    for (int part = 0; ok && part < REGION_PARTS; part++) {
        struct abi_range bounds = bounds_of(layout, part);
        const struct mapping *mapping = mapping_at(&mappings, target->region + bounds.start);
        ok = mapping || error_set(err, "it has unmapped dowse's memory");
        target->mapped_to[part] = mapping ? MIN(bounds.end, mapping->end - target->region) : 0;
    }
    arena_free(&arena);
    return ok;
}

bool region_make_room(struct inproc *inproc, struct target *target, struct mapper *mapper, struct error *err) {
    const struct abi_layout *layout = &inproc->store.layout;
    size_t code_size = 0;
    firing_code(inproc->compiler, &code_size);
    /* A string is copied in whole words, which may go past its end. */
    const uint64_t needs[REGION_PARTS] = {[REGION_CODE] = ABI_CLAUSES_AT + code_size,
                                          [REGION_GLOBALS] = ABI_GLOBALS_AT + inproc->layout.globals_size + ABI_PAGE,
                                          [REGION_TABLES] = inproc->store.tables_used + inproc->layout.string_size + 8};
    if (!target->mapped_to[REGION_TABLES] && !measure_parts(layout, target, err))
        return false;
    for (int part = 0; part < REGION_PARTS; part++) {
        struct abi_range bounds = bounds_of(layout, part);
        if (bounds.start + needs[part] <= target->mapped_to[part])
            continue;
        uint64_t end = MIN(bounds.end, align_up(bounds.start + needs[part] + needs[part] / 8, ABI_PAGE));
        if (!mapper_extend(mapper, target->region + bounds.start, target->region + target->mapped_to[part],
                           target->region + end, err)) {
            target->mapped_to[REGION_TABLES] = 0; /* a thread that was slow to answer may yet have done it */
            return false;
        }
        target->mapped_to[part] = end;
    }
    return true;
}

void region_tell_of_refusals(struct inproc *inproc) {
    static const struct {
        enum abi_refusal refusal;
        const char *cause, *remedy;
    } reasons[] = {
        {ABI_REFUSED_ADDRESS_LIMIT,
         "its limit on address space (ulimit -v, RLIMIT_AS), most of which dowse leaves to it",
         "raise that limit, or record less"},
        {ABI_REFUSED_DATA_LIMIT, "its limit on data (ulimit -d, RLIMIT_DATA)", "raise that limit"},
        {ABI_REFUSED_LOCK_LIMIT, "its limit on locked memory (ulimit -l, RLIMIT_MEMLOCK)", "raise that limit"},
        {ABI_REFUSED_FILTER, "its seccomp filter", "record less, or run the program without its sandbox"},
        {ABI_REFUSED_NO_ROOM, "a mapping of its own in the way, or a lack of memory", "run dowse again"},
    };
    uint32_t refusals = __atomic_load_n(&inproc->store.shared->refusals, __ATOMIC_RELAXED);
    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (refusals & reasons[i].refusal)
            notice(
                &inproc->once,
                "dowse's memory in a traced program could not grow, because of %s; what did not fit was dropped\n  %s",
                reasons[i].cause, reasons[i].remedy);
    if ((refusals & ABI_REFUSED_FULL) && inproc->store.limited_by)
        notice(&inproc->once,
               "dowse's memory is full, since its own `%s` keeps that small; what did not fit was dropped\n  raise "
               "that limit",
               inproc->store.limited_by);
}
