#include "engine/inproc/region_place.h"

#include "abi/region.h"
#include "base/text.h"
#include "process/quiet.h"

#include <sys/mman.h>

/* The header goes in before the slower steps, so that the next dowse finds whatever a killed one leaves. */
bool region_place(const struct process *process, struct injector *injector, const mapping_vector *mappings,
                  uint64_t size, uint64_t code_size, uint64_t *region, struct error *err) {
    const struct abi_mapping_header header = {.magic = ABI_REGION_MAGIC, .size = size};
    uint64_t address = quiet_addresses(mappings, size, err);
    if (!address || !inject_map(injector, &address, code_size, PROT_READ | PROT_EXEC, err))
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
