/* process/detours.c: finds the stubs and errands that held threads have yet to come back from. */
#include "process/errand.h"
#include "process/mappings.h"
#include "process/stub.h"

#include <string.h>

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

static void add_destination(const struct process *process, uint64_t slot, address_vector *pcs) {
    uint64_t pc = 0;
    if (process_read(process, slot, &pc, sizeof(pc)))
        VECTOR_PUSH(pcs, pc);
}

bool hold_detours(const struct hold *hold, const mapping_vector *mappings, const address_vector *frames,
                  address_vector *exits) {
    const struct process *process = hold->process;
    address_vector pcs = {0};
    errand_trace_vector errands = {0};
    bool has_stub = false;
    VECTOR_EACH (thread, &hold->threads)
        VECTOR_PUSH(&pcs, thread->registers.rip);
    VECTOR_EACH (slot, frames)
        add_destination(process, *slot, &pcs);
    errand_find_all(process, mappings, &errands);
    VECTOR_EACH (errand, &errands)
        if (!errand->is_done && add_once(exits, errand->exit))
            add_destination(process, errand->exit, &pcs);
    /* One may lead to another, so the list grows. */
    for (size_t i = 0; i < pcs.count; i++) {
        uint64_t exit = stub_exit(process, pcs.items[i]);
        has_stub |= exit != 0;
        VECTOR_EACH (errand, &errands)
            if (pcs.items[i] - errand->code < PAGE_BYTES)
                exit = errand->exit;
        if (exit && add_once(exits, exit))
            add_destination(process, exit, &pcs);
    }
    VECTOR_FREE(&errands);
    VECTOR_FREE(&pcs);
    return has_stub;
}
