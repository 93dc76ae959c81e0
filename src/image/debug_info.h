/* image/debug_info.h: what DWARF tells of an image: inlined calls, source lines, and typed parameters.
 * Opening it can take tens of milliseconds, so only `debug_info_survey` is cheap. Units are read as they are needed.
 * All results belong to the image. */
#pragma once

#include "abi/location.h"
#include "base/foreign_type.h"
#include "image/image.h"

struct debug_survey {
    uint64_t size;     /* of the unpacked .debug_info; 0 if there is no DWARF */
    bool is_installed; /* it is a distribution's, not from the user's own build */
    bool is_packed;
};

struct debug_survey debug_info_survey(struct image *image);

/* The code of a function, or of one inlined call of it. */
struct debug_scope {
    const char *name;   /* demangled */
    const char *symbol; /* mangled, where the language does that */
    const struct address_range *ranges;
    size_t range_count;
    const struct debug_scope *caller; /* NULL unless it is inlined */
};

typedef VECTOR(const struct debug_scope *) scope_vector;

/* The innermost one, or NULL. */
const struct debug_scope *debug_scope_at(struct image *image, uint64_t address);
bool debug_scope_holds(const struct debug_scope *scope, uint64_t address);

static inline const struct debug_scope *debug_scope_outermost(const struct debug_scope *scope) {
    while (scope && scope->caller)
        scope = scope->caller;
    return scope;
}

/* Appends the inlined calls of the unit that holds `address`, or of every unit if that is 0. */
void debug_inlined_calls(struct image *image, uint64_t address, scope_vector *calls);
/* Appends where an inlined call begins: in several places, if its code was duplicated. Returns whether the compiler
 * marked them; if not, the one address is the lowest of its code. */
bool debug_inlined_entries(struct image *image, const struct debug_scope *call, address_vector *entries);

struct source_position {
    const char *file; /* NULL if it is not known */
    uint32_t line;
};

struct source_position debug_position_at(struct image *image, uint64_t address);
struct source_position debug_call_position(const struct debug_scope *call);

/* Appends where statements begin within one function's code. Gives none from a distribution's debug file, or where much
 * would have to be unpacked. */
void debug_statements_within(struct image *image, struct address_range range, address_vector *starts);

/* Where the first statement of a line begins. */
struct line_start {
    uint64_t address;
    struct source_position position;
    const struct debug_scope *scope;
    bool is_optimised;
    const struct statement *row; /* NULL unless the compiler marked every statement */
};

typedef VECTOR(struct line_start) line_start_vector;

struct line_filter {
    bool (*wants_file)(void *self, const char *path);
    bool (*wants_line)(void *self, uint32_t line);
    void *self;
};

void debug_line_starts(struct image *image, const struct line_filter *filter, line_start_vector *starts);

enum earlier_statement { EARLIER_NONE, EARLIER_SAME, EARLIER_OTHER };

/* On a walk back from a marked start: whether the last statement that begins at `address` is at the same line and
 * column, as all those of one macro are. The statements of functions that it calls do not count. */
enum earlier_statement debug_earlier_statement(struct image *image, const struct line_start *start, uint64_t address);

/* A struct or array is located by its address. */
struct debug_value {
    const struct foreign_type *type;
    struct abi_location location;
};

enum { DEBUG_PARAMETER_LIMIT = ABI_ARGUMENT_LIMIT - ABI_PLAIN_ARGUMENTS };

struct debug_parameters {
    struct debug_value items[DEBUG_PARAMETER_LIMIT];
    size_t count;
    bool is_variadic; /* then the other items are its further arguments, with no type, as if all were integers */
    struct debug_value result; /* at the function's exits; its type is NULL if it returns nothing */
    bool may_drop_result;      /* the compiler computes it only if some caller reads it */
};

/* Where the scope's parameters are just before the instruction at `address`. Fails for assembly, which has none. */
bool debug_parameters_at(struct image *image, const struct debug_scope *scope, uint64_t address,
                         struct debug_parameters *parameters);
/* The same for whichever variable has that name there: a local, a parameter, or one at the unit's file scope. */
bool debug_variable_at(struct image *image, const struct debug_scope *scope, uint64_t address, const char *name,
                       struct debug_value *value);
