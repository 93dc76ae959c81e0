/* recording/natives/reach.h: finds which blocks of a held process's heap can still be reached.
 * Any aligned word counts as a pointer, so a stale one can hide a leak; but a block that is called lost has none. */
#pragma once

#include "image/image.h"
#include "process/hold.h"
#include "recording/writer.h"

/* From the worst to the best; the names are valgrind's. */
enum reach {
    REACH_DEFINITELY_LOST, /* nothing points to it, but for its own cycle */
    REACH_INDIRECTLY_LOST, /* only lost blocks do */
    REACH_POSSIBLY_LOST,   /* every way to it has a pointer into the middle of a block */
    REACH_REACHABLE,
};

struct reach_block {
    struct open_event event; /* its key is the address, and its weight the size */
    enum reach reach;
};

typedef VECTOR(struct reach_block) reach_block_vector;

/* A thread's roots: its stack from `stack_pointer` up, and these words. */
struct reach_thread {
    pid_t tid;
    uint64_t stack_pointer;
    address_vector words;
};

typedef VECTOR(struct address_range) range_vector;

struct reach_request {
    const struct hold *hold;
    const struct reach_thread *exiting; /* NULL, or what counts for that thread in place of its present state */
    const range_vector *allocator;      /* what a replacement allocator has mapped */
    bool knows_every_block;             /* if not, the rest of the heap may be in use, and is a root */
};

/* Sorts the blocks by address, and sets how each is reached. */
bool reach_classify(const struct reach_request *request, reach_block_vector *blocks, struct error *err);
