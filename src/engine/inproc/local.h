/* engine/inproc/local.h: the agent inside dowse itself, for the clauses of BEGIN, END and ticks.
 * It shares globals and arrays with the targets, but has a heap and a tree of stacks of its own, so no pointer that it
 * follows is theirs. */
#pragma once

#include "engine/inproc/store.h"
#include "x86/firing.h"

struct local {
    char *region;
    size_t size, code_size;
    struct abi_config *config;
};

/* `config` is what the targets get too, but for the pointers and the process's own facts. */
bool local_open(struct local *local, const struct store *store, const struct abi_config *config, struct error *err);
void local_close(struct local *local);
/* Takes in the code compiled since the last call. */
bool local_load(struct local *local, const struct firing_compiler *compiler, struct error *err);
void local_fire(const struct local *local, uint32_t probe, uint32_t routine, bool is_first,
                const uint64_t arguments[ABI_ARGUMENT_LIMIT]);
