/* process/detours.c: finds the stubs, sequels and errands that held threads have yet to come back from. */
#include "process/errand.h"
#include "process/mappings.h"
#include "process/sequel.h"
#include "process/stub.h"

#include <stddef.h>
#include <string.h>
#include <ucontext.h>

/* A long stub starts its page, and short ones are counted back from a page's end. */
static uint64_t stub_exit(const struct process *process, uint64_t pc) {
    char bytes[STUB_LONG_SIZE];
    uint64_t offset = pc % PAGE_BYTES;
    size_t size = offset < STUB_LONG_SIZE ? STUB_LONG_SIZE - offset : (PAGE_BYTES - offset - 1) % STUB_SHORT_SIZE + 1;
    const char *mark =
        process_read(process, pc, bytes, size) ? memmem(bytes, size, STUB_MARK, sizeof(STUB_MARK)) : NULL;
    return mark ? pc + (uint64_t)(mark - bytes) - STUB_EXIT_TO_MARK : 0;
}

static bool add_once(address_vector *exits, uint64_t exit) {
    VECTOR_EACH (known, exits)
        if (*known == exit)
            return false;
    VECTOR_PUSH(exits, exit);
    return true;
}

/* Where a thread will carry on. */
struct destination {
    uint64_t pc, sp;
    uint64_t rcx_slot; /* where a signal frame keeps that register; else 0 */
};

typedef VECTOR(struct destination) destination_vector;

static uint64_t word_at(const struct process *process, uint64_t address) {
    uint64_t word = 0;
    process_read(process, address, &word, sizeof(word));
    return word;
}

/* x86-64 */
static struct destination interrupted_by_signal(const struct process *process, uint64_t pc_slot) {
    uint64_t registers = pc_slot - REG_RIP * sizeof(greg_t);
    return (struct destination){word_at(process, pc_slot), word_at(process, registers + REG_RSP * sizeof(greg_t)),
                                registers + REG_RCX * sizeof(greg_t)};
}

static struct destination after_errand(const struct process *process, const struct errand_trace *errand) {
    return (struct destination){word_at(process, errand->exit), errand->stack_pointer, 0};
}

bool hold_detours(const struct hold *hold, const mapping_vector *mappings, const address_vector *frames,
                  address_vector *exits) {
    const struct process *process = hold->process;
    destination_vector destinations = {0};
    errand_trace_vector errands = {0};
    bool has_stub = false;
    VECTOR_EACH (thread, &hold->threads)
        VECTOR_PUSH(&destinations, {thread->registers.rip, thread->registers.rsp, 0});
    VECTOR_EACH (slot, frames)
        VECTOR_PUSH(&destinations, interrupted_by_signal(process, *slot));
    errand_find_all(process, mappings, &errands);
    VECTOR_EACH (errand, &errands)
        if (!errand->is_done && add_once(exits, errand->exit))
            VECTOR_PUSH(&destinations, after_errand(process, errand));
    /* One may lead to another, so the list grows. */
    for (size_t i = 0; i < destinations.count; i++) {
        struct destination at = destinations.items[i];
        enum sequel_place place = sequel_place_of(process, at.pc);
        uint64_t exit = place == SEQUEL_OUTSIDE ? stub_exit(process, at.pc) : 0;
        has_stub |= exit != 0;
        if (exit && add_once(exits, exit))
            VECTOR_PUSH(&destinations, {word_at(process, exit), at.sp, 0});
        if (place != SEQUEL_OUTSIDE && (place != SEQUEL_LEAVING || at.rcx_slot))
            add_once(exits, place == SEQUEL_LEAVING ? at.rcx_slot : at.sp + offsetof(struct sequel_header, pc));
        VECTOR_EACH (errand, &errands)
            if (at.pc - errand->code < PAGE_BYTES && add_once(exits, errand->exit))
                VECTOR_PUSH(&destinations, after_errand(process, errand));
    }
    VECTOR_FREE(&errands);
    VECTOR_FREE(&destinations);
    return has_stub;
}

bool hold_is_finishing_call(const struct hold *hold, uint64_t pc) {
    return sequel_place_of(hold->process, pc) != SEQUEL_OUTSIDE;
}
