/* consume/margin.h: what stands before a record's data: the CPU and the probe, or the arrows of `flowindent`.
 * Of several clauses on one probe, the first shows the arrow in and the last the arrow out. */
#pragma once

#include "consume/print.h"

/* A zeroed margin is ready. */
struct margin {
    bool has_heading;
    struct map threads;
};

/* Whether the record's margin depends on the record after it. */
bool margin_needs_next(const struct printer *printer, const struct trace_firing *firing);
/* `next` is the firing of the record after this one, or NULL. */
void margin_print(struct margin *margin, const struct printer *printer, const struct trace_firing *firing,
                  const struct trace_firing *next);
void margin_free(struct margin *margin);
