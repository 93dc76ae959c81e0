/* base/interruption.h: the user's signals to dowse, as their handler notes them. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

struct interruption {
    volatile sig_atomic_t requested;    /* the first signal that asked dowse to stop */
    volatile sig_atomic_t is_keystroke; /* it came from the terminal, which tells the whole process group */
    volatile uint64_t requested_at;
    volatile sig_atomic_t repeated; /* another came later: the user will not wait */
};

/* `interruption` may be NULL. */
static inline bool interruption_has_come(const struct interruption *interruption) {
    return interruption && interruption->requested;
}
