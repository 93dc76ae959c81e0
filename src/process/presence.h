/* process/presence.h: dowse's side of abi/presence.h, by which programs know whether to wait for it. */
#pragma once

#include "abi/presence.h"

/* Gives signs of life there, for the calling thread, until `presence_end`. Both are called at most once. */
void presence_begin(struct abi_presence *presence);
/* Afterwards the memory may be unmapped. Fine without a beginning. */
void presence_end(void);

/* For the thread that traces to call as it works, in case dowse could start no other. */
static inline void presence_show(struct abi_presence *presence) {
    __atomic_store_n(&presence->silence, 0, __ATOMIC_RELAXED);
}
