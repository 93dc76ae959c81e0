#include "process/quiet.h"

#include "process/mappings.h"

#include <sys/random.h>

/* x86-64: just below where position-independent programs are loaded. The kernel hands out addresses from either end,
 * and comes here only after 40 TB; the sanitizers, which reserve most of the rest, leave it to the program. */
#define QUIET_START UINT64_C(0x550000000000)
#define QUIET_END UINT64_C(0x555000000000)

struct gap {
    uint64_t start, end;
};

static uint64_t somewhere_in(struct gap gap, uint64_t size) {
    uint64_t random = 0;
    if (getrandom(&random, sizeof(random), GRND_NONBLOCK) < 0)
        random = (uintptr_t)&random;
    return align_down(gap.start + random % (gap.end - gap.start - size + 1), PAGE_BYTES);
}

static struct gap widest_gap(const mapping_vector *mappings, uint64_t start, uint64_t end) {
    struct gap widest = {0};
    for (size_t i = 0; i <= mappings->count; i++) {
        uint64_t bottom = MAX(start, i ? mappings->items[i - 1].end : 0);
        uint64_t top = MIN(end, i < mappings->count ? mappings->items[i].start : end);
        if (top > bottom && top - bottom > widest.end - widest.start)
            widest = (struct gap){bottom, top};
    }
    return widest;
}

uint64_t quiet_addresses(const mapping_vector *mappings, uint64_t size, struct error *err) {
    struct gap gap = widest_gap(mappings, QUIET_START, QUIET_END);
    if (gap.end - gap.start < size) {
        gap = widest_gap(mappings, UINT64_C(1) << 32, UINT64_C(0x7f0000000000));
        uint64_t margin = align_down((gap.end - gap.start) / 4, PAGE_BYTES);
        gap = (struct gap){gap.start + margin, gap.end - margin};
    }
    if (gap.end - gap.start >= size)
        return somewhere_in(gap, size);
    error_set(err, "it has no %zu MB of free addresses in a row", (size_t)(size >> 20));
    return 0;
}
