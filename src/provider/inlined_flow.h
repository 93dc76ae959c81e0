/* provider/inlined_flow.h: finds the instructions that stand for an inlined call's entry and return.
 * Optimised code mixes the call's instructions with its caller's, so each answer is checked against the control flow,
 * and there is none where a probe would fire more or less often than the call was made. */
#pragma once

#include "image/debug_info.h"
#include "provider/flow_graph.h"

struct inlined_call {
    const struct debug_scope *scope;
    address_vector entries;
    bool is_marked; /* by the compiler */
};

/* `all_entries`, sorted, are those of every inlined call of the same function. */
bool inlined_entries_are_exact(const struct flow_graph *graph, const struct inlined_call *call,
                               const address_vector *all_entries);

/* Whether it computes on vectors in a loop, where one pass may stand for several calls. */
bool inlined_may_be_vectorised(struct flow_graph *graph, const struct inlined_call *call);

struct inlined_exit {
    uint64_t address;
    enum site_order order; /* late at the call's last instruction, early at the one after it */
};

typedef VECTOR(struct inlined_exit) inlined_exit_vector;

/* Appends exits of which control passes exactly one after each entry, or fails. */
bool inlined_find_exits(struct flow_graph *graph, const struct inlined_call *call, inlined_exit_vector *exits);
