/* agent/pure.h: the D subroutines that need only their arguments.
 * They run in the traced program, on its stack: no libc, no statics, no recursion, and under 120 bytes of stack.
 * Each measures a string once and then keeps within that length, since another thread may be changing it. */
#pragma once

#include "abi/subroutines.h"

#define X(constant, name, ...) uint64_t agent_##name(struct abi_call *call);
ABI_PURE_SUBROUTINES(X)
#undef X
