/* consume/actions.h: carries out a record's actions: prints its data, and acts on totals, options and the output. */
#pragma once

#include "consume/losses.h"
#include "consume/margin.h"

struct action_context {
    struct printer printer;
    struct options *options; /* the printer's, for setopt() to change */
    struct totals *totals;   /* for each aggregation */
    struct losses losses;
    struct margin margin;
};

/* `next` is as for margin_print. */
void actions_perform(struct action_context *context, const struct record *record, const struct trace_firing *next);
/* The same in two steps, for a record that acts on totals now and is shown later, if at all. */
void actions_perform_into(struct action_context *context, const struct record *record, struct text *shown);
void actions_show(struct action_context *context, const struct trace_firing *firing, const char *shown, size_t length);
/* Only what it does to totals and options, for a record that is not shown. */
void actions_control(struct action_context *context, const struct record *record);
/* Prints each aggregation that no printa() has shown. */
void actions_print_remaining(struct action_context *context);
