#include "engine/inproc/region_place.h"

#include "abi/region.h"
#include "base/text.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/random.h>

/* x86-64: just below where position-independent programs are loaded. The kernel hands out addresses from either end,
 * and comes here only after 40 TB; the sanitizers, which reserve most of the rest, leave it to the program. */
#define QUIET_START UINT64_C(0x550000000000)
#define QUIET_END UINT64_C(0x555000000000)

static uint64_t somewhere_in(struct abi_range gap, uint64_t size) {
    uint64_t random = 0;
    if (getrandom(&random, sizeof(random), GRND_NONBLOCK) < 0)
        random = (uintptr_t)&random;
    return align_down(gap.start + random % (gap.end - gap.start - size + 1), ABI_PAGE);
}

static struct abi_range widest_gap(const mapping_vector *mappings, uint64_t start, uint64_t end) {
    struct abi_range widest = {0};
    for (size_t i = 0; i <= mappings->count; i++) {
        uint64_t bottom = MAX(start, i ? mappings->items[i - 1].end : 0);
        uint64_t top = MIN(end, i < mappings->count ? mappings->items[i].start : end);
        if (top > bottom && top - bottom > widest.end - widest.start)
            widest = (struct abi_range){bottom, top};
    }
    return widest;
}

/* 0 if there is no room. */
static uint64_t choose_address(const mapping_vector *mappings, uint64_t size) {
    struct abi_range gap = widest_gap(mappings, QUIET_START, QUIET_END);
    if (gap.end - gap.start < size) {
        gap = widest_gap(mappings, UINT64_C(1) << 32, UINT64_C(0x7f0000000000));
        uint64_t margin = align_down((gap.end - gap.start) / 4, ABI_PAGE);
        gap = (struct abi_range){gap.start + margin, gap.end - margin};
    }
    return gap.end - gap.start < size ? 0 : somewhere_in(gap, size);
}

/* The header goes in before the slower steps, so that the next dowse finds whatever a killed one leaves. */
bool region_place(const struct process *process, struct injector *injector, const mapping_vector *mappings,
                  uint64_t size, uint64_t code_size, uint64_t *region, struct error *err) {
    const struct abi_mapping_header header = {.magic = ABI_REGION_MAGIC, .size = size};
    uint64_t address = choose_address(mappings, size);
    if (!address)
        return error_set(err, "it has no %zu MB of free addresses in a row", (size_t)(size >> 20));
    if (!inject_map(injector, &address, code_size, PROT_READ | PROT_EXEC, err))
        return false;
    if (process_write(process, address, &header, sizeof(header))) {
        *region = address;
        return true;
    }
    inject_unmap(injector, address, code_size, err);
    return error_set(err, "its memory cannot be written; it may have ended or called exec");
}

static bool is_part(const struct mapping *mapping, uint64_t region) {
    uint64_t offset = mapping->start - region;
    if (mapping->shared)
        return string_starts_with(mapping->path, "/memfd:dowse") && mapping->offset + ABI_SHARED_AT == offset;
    return !mapping->path[0] &&
           (offset == 0 || offset == ABI_CONFIG_AT || offset == ABI_PROCESS_AT || offset == ABI_PENDING_AT);
}

void region_unmap(struct injector *injector, const mapping_vector *mappings, uint64_t region, uint64_t size) {
    struct error ignored;
    struct abi_range run = {0}; /* of parts with nothing else between them */
    for (size_t i = mappings->count; i-- > 0;) {
        const struct mapping *mapping = &mappings->items[i];
        if (mapping->start - region < size && is_part(mapping, region)) {
            run = (struct abi_range){mapping->start, run.end ?: mapping->end};
        } else if (run.end) {
            inject_unmap(injector, run.start, run.end - run.start, &ignored);
            run.end = 0;
        }
    }
    if (run.end)
        inject_unmap(injector, run.start, run.end - run.start, &ignored);
}
