/* consume/symbols.h: names addresses and stacks, each only once. What it returns lives until `symbols_free`. */
#pragma once

#include "base/map.h"
#include "image/address_space.h"
#include "ir/output.h"
#include "ir/trace.h"

/* Set `names`, and zero the rest. */
struct symbols {
    const struct trace_names *names;
    struct map addresses, frames, stacks;
    struct map first_stacks, stacks_by_place; /* to the ids of `symbols_first_stack` */
    struct map texts[IR_SYMBOL_MODULE + 1];   /* by style */
    struct arena arena;
};

struct symbol {
    const char *text;
    /* The address space and address of the first symbol that had this text, so that keys that print alike merge. */
    uint64_t canonical[2];
};

struct stack_frame {
    const char *text; /* module`function+offset */
    uint64_t address;
    struct address_name name;
};

struct named_stack {
    VECTOR(const struct stack_frame *) frames; /* innermost first, with inlined calls */
    bool cut_short;
};

const struct symbol *symbols_name(struct symbols *symbols, uint64_t space, uint64_t address,
                                  enum ir_symbol_style style);
/* An unknown id gives a stack that has no frames and is cut short. */
const struct named_stack *symbols_stack(struct symbols *symbols, uint64_t id);
/* The first stack that had the same places in the same files, wherever those were loaded. It names nothing yet. */
const uint64_t *symbols_first_stack(struct symbols *symbols, uint64_t id);
/* An unknown id gives a name of question marks. */
const struct probe_name *symbols_probe(const struct symbols *symbols, uint32_t id);
void symbols_free(struct symbols *symbols);
