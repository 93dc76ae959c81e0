/* engine/inproc/mapper.h: maps trampolines in a target, and sees to it that they and its code can be written. */
#pragma once

#include "engine/inproc/plan.h"

/* Works through a held thread, or else through one that waits for an answer. */
struct mapper {
    const struct target *target;
    struct injector *injector;
    struct abi_request *request;
    struct hold hold;        /* of the thread that waits, if the kernel lets only a ptracer write to code */
    bool unlocks;            /* it cannot be held either, so it makes the code writable for the while */
    mapping_vector unlocked; /* as they were */
};

/* For the thread that made the request. Call `mapper_close` even if it fails. */
bool mapper_open(struct mapper *mapper, struct target_plan *plan, struct abi_request *request, struct error *err);
void mapper_close(struct mapper *mapper);
bool mapper_map(struct mapper *mapper, uint64_t address, uint64_t size, struct error *err);
/* Lengthens the mapping [start, end) where it is. It no longer counts as locked memory. */
bool mapper_extend(struct mapper *mapper, uint64_t start, uint64_t end, uint64_t new_end, struct error *err);
