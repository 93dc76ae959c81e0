/* engine/inproc/proxy.h: fires probes in dowse on behalf of a target's thread: for a sample, or for its death.
 * Their stacks go in a tree of dowse's own, since a target could scribble on the shared one's links. */
#pragma once

#include "engine/inproc/inproc.h"
#include "process/snapshot.h"

/* What a thread keeps from one such firing to the next. */
struct proxy_thread {
    char *variables;
    uint64_t key;
};

/* Fills in all of `sample` but its arguments. It points into `snapshot`. */
void proxy_prepare(struct inproc *inproc, const struct target *target, const struct snapshot *snapshot,
                   struct proxy_thread thread, struct abi_sample *sample);
void proxy_fire(struct inproc *inproc, const struct target *target, struct abi_sample *sample,
                struct abi_firing firing);
