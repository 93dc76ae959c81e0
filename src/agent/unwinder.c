/* agent/unwinder.c: answers the program's unwinder when it asks about an address in dowse's code.
 * Each hook returns whether it has answered, in `result`, for the function that it is at. */
#include "abi/eh_frame.h"
#include "agent/agent.h"

extern const struct abi_frame_index agent_frame_index;

static const struct abi_frame_index *index_at(uint64_t pc) {
    if (pc - (uint64_t)agent_region < ABI_CLAUSES_AT)
        return &agent_frame_index;
    if (pc - (uint64_t)agent_region < ABI_CONFIG_AT) {
        const uint64_t *word = (const uint64_t *)(pc & ~UINT64_C(7));
        while (word < (const uint64_t *)(agent_region + ABI_CONFIG_AT) && *word != ABI_FRAME_INDEX_MARK)
            word++;
        return word < (const uint64_t *)(agent_region + ABI_CONFIG_AT) ? (const void *)(word + 1) : NULL;
    }
    const struct abi_module *module = agent_module_at(pc);
    return module && module->frame_index ? (const void *)(module->start + module->frame_index) : NULL;
}

/* libgcc's _Unwind_Find_FDE. `bases` are those of text, of data and of the function. */
int agent_on_find_frame(uint64_t pc, uint64_t bases[3], uint64_t *result) {
    const struct abi_frame_index *index = index_at(pc);
    uint32_t low = 0;
    for (uint32_t high = index ? index->count : 0; low < high;) {
        uint32_t middle = (low + high) / 2;
        if ((uint64_t)index + (uint64_t)(int64_t)index->entries[middle].start <= pc)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == 0)
        return false;
    bases[0] = bases[1] = 0;
    bases[2] = (uint64_t)index + (uint64_t)(int64_t)index->entries[low - 1].start;
    *result = (uint64_t)index + (uint64_t)(int64_t)index->entries[low - 1].frame;
    return true;
}

/* glibc's _dl_find_object, which serves the unwinders that are linked into stripped files. */
int agent_on_find_object(uint64_t pc, uint64_t object[5], uint64_t *result) {
    enum { FLAGS, MAP_START, MAP_END, LINK_MAP, INDEX };
    const struct abi_frame_index *index = index_at(pc);
    if (!index || index->count == 0)
        return false;
    object[FLAGS] = object[LINK_MAP] = 0;
    object[MAP_START] = (uint64_t)index + (uint64_t)(int64_t)index->entries[0].start;
    object[MAP_END] = (uint64_t)&index->entries[index->count];
    object[INDEX] = (uint64_t)index;
    *result = 0;
    return true;
}
