/* consume/losses.h: tells the user of faults and of whatever was dropped, each with its cure.
 * A hot probe can fault millions of times a second, so after the first few faults of a clause they are only counted. */
#pragma once

#include "consume/print.h"

/* These follow the kinds of enum trace_drop. */
enum {
    LOSS_SPECULATION = TRACE_DROP_KINDS, /* a speculation was full */
    LOSS_AFTER_FILL,                     /* it came once the buffer of `bufpolicy=fill` was full */
    LOSS_DAMAGED,                        /* the program overwrote it */
    LOSS_KINDS
};

struct losses {
    const struct printer *printer;
    const struct notices *notices;
    uint64_t unreported[LOSS_KINDS];
    struct clause_faults *faults; /* for each clause */
};

void losses_open(struct losses *losses, const struct printer *printer, const struct notices *notices);
void losses_fault(struct losses *losses, const struct trace_fault *fault);
/* An action of a record could not be carried out. */
void losses_failed_action(struct losses *losses, const struct trace_firing *firing, const struct error *err);
/* Says what was counted since the last report. */
void losses_report(struct losses *losses);
void losses_close(struct losses *losses);
