/* consume/record.h: splits a record into its actions and their values, and checks it against the script. */
#pragma once

#include "consume/value.h"
#include "ir/ir.h"
#include "ir/trace.h"

/* What each record costs besides its values. */
enum { RECORD_HEADER_SIZE = 16 };

/* What the script says about one action. */
struct action_origin {
    const struct ir_clause *clause; /* NULL if nothing records it */
    const struct ir_operand *operands;
    uint64_t declared_size;
};

/* One for each action of the program; release with free(). */
struct action_origin *record_origins(const struct ir_program *program);

struct record_action {
    const struct ir_action *action;
    const struct action_origin *origin;
    const struct value *values;
};

/* Set the first two members, and use it for one record after another. It points into the last record's words. */
struct record {
    const struct ir_program *program;
    const struct action_origin *origins;
    struct trace_firing firing;
    VECTOR(struct record_action) actions;
    struct value *values;
    size_t value_limit;
    uint64_t declared_size; /* with the header */
};

/* False if no clause of the script could have made these words. */
bool record_decode(struct record *record, const struct trace_record *raw);
void record_free(struct record *record);
/* How many of its bytes a tracemem() shows. */
size_t record_tracemem_length(const struct record_action *step);
