/* process/ending.h: brings a launched command to its end, when tracing has ended first.
 * The signal that stopped dowse reaches the command exactly once, and the command may take as long as it likes. With no
 * such signal it gets SIGTERM and a bounded time, since nobody may be watching. The user's next signal kills it. */
#pragma once

#include "base/interruption.h"
#include "process/process.h"

/* Start with the first three set, and the rest zero. */
struct ending {
    const struct process *process;
    const struct interruption *interruption; /* may be NULL */
    const struct notices *notices;
    uint64_t asked_at;
    bool is_users_wish, has_said, has_killed;
};

typedef VECTOR(struct ending) ending_vector;

/* Takes the step that is due. Call it often, until the command has ended. */
void ending_advance(struct ending *ending);
/* Returns once they have all ended, and leaves them unreaped. */
void ending_finish(ending_vector *endings);
