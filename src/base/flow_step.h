/* base/flow_step.h: where control can go from one instruction, as a decoder tells it to those who know no CPU. */
#pragma once

#include "base/vector.h"

struct flow_step {
    uint64_t address;
    uint64_t next;   /* the instruction that it can run on into, or 0 */
    uint64_t target; /* where it can jump to, perhaps in another function, or 0 */
    bool is_call;
    bool is_packed;  /* it computes on several values at once */
    bool leaves;     /* it returns, or jumps through a pointer */
    bool is_switch;  /* it jumps to some step of its function that `is_entered` */
    bool is_entered; /* control can arrive with no branch in sight */
};

typedef VECTOR(struct flow_step) flow_step_vector;
