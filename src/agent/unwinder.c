/* agent/unwinder.c: answers the program's unwinder when it asks about an address in dowse's code. */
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
    const struct abi_frame_index *index =
        module && module->frame_index ? (const void *)(module->start + (uint64_t)(int64_t)module->frame_index) : NULL;
    return index && (module->origin_count || abi_is_relay(index, pc)) ? index : NULL;
}

int agent_on_find_frame(uint64_t pc, uint64_t *bases, uint64_t *result) {
    return abi_find_frame(index_at(pc), pc, bases, result);
}

int agent_on_find_object(uint64_t pc, uint64_t *object, uint64_t *result) {
    return abi_find_object(index_at(pc), pc, object, result);
}
