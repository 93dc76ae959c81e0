/* Answers the program's unwinder when it asks about an address in a trampoline. */
#include "abi/eh_frame.h"
#include "cprobe/runtime/runtime.h"

int unwinder_find_frame(uint64_t pc, uint64_t *bases, uint64_t *result);
int unwinder_find_object(uint64_t pc, uint64_t *object, uint64_t *result);

static const struct abi_frame_index *index_at(uint64_t pc) {
    const struct control *control = runtime.control;
    uint32_t count = __atomic_load_n(&control->module_count, __ATOMIC_ACQUIRE);
    for (uint32_t i = 0; i < count; i++) {
        const struct abi_frame_index *relays = (const void *)control->trampolines[i].relay_index;
        if (pc >= control->trampolines[i].start && pc < control->trampolines[i].frame_index)
            return (const void *)control->trampolines[i].frame_index;
        if (abi_is_relay(relays, pc))
            return relays;
    }
    return NULL;
}

int unwinder_find_frame(uint64_t pc, uint64_t *bases, uint64_t *result) {
    return abi_find_frame(index_at(pc), pc, bases, result);
}

int unwinder_find_object(uint64_t pc, uint64_t *object, uint64_t *result) {
    return abi_find_object(index_at(pc), pc, object, result);
}
