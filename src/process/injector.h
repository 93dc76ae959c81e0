/* process/injector.h: runs a stub in a held thread. Private to this folder.
 * Between two runs the thread is in a clean stop with its own registers and mask, so the stub may be rewritten. */
#pragma once

#include "process/inject.h"
#include "process/seccomp.h"
#include "process/stub.h"

enum { SEQUENCE_LIMIT = INJECT_WINDOW_LIMIT + 5 };

struct injector {
    struct hold *hold;
    struct held_thread *thread;
    struct seccomp_filters filters;
    uint64_t spare;
    uint8_t spare_bytes[STUB_SHORT_SIZE]; /* as they were found */
    bool lost;                            /* the thread has ended, or is still in a stub */
};

struct sequence {
    struct stub_call calls[SEQUENCE_LIMIT];
    size_t count;
    uint64_t address;                /* of executable memory for the stub */
    void (*after_first)(void *self); /* NULL, or called if the first call succeeds, before the second */
    void *self;
    int64_t results[SEQUENCE_LIMIT];
};

/* Makes every call, whatever the earlier ones return, and then fails if one did, with the first failure. If a seccomp
 * filter forbids any, it makes none. */
bool injector_run(struct injector *injector, struct sequence *sequence, struct error *err);
