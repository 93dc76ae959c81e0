/* lang/unit.h: one compilation: all the scripts of a request, which share their names.
 *
 * The passes: source (line endings, cpp), then lexer and parser, which carry out declarations and pragmas as they meet
 * them; then the checker, on each clause in turn. A syntax error ends the reading; the checker reports and goes on.
 * A name is sought among the script's own, then the built-ins, then the library, whose names a script may reuse. */
#pragma once

#include "lang/script.h"
#include "lang/tree.h"

enum symbol_kind { SYMBOL_TYPE, SYMBOL_VARIABLE, SYMBOL_INLINE };

struct symbol {
    enum symbol_kind kind;
    bool is_library;
    struct type *type;
    struct variable *variable;
    struct node *value; /* of an inline or an enumerator */
    parameter_vector parameters;
};

struct scope {
    struct map symbols;
    struct map tags; /* to types, from "struct x" */
};

/* A name that `#pragma D attributes` or `binding` spoke of, which must be declared somewhere. */
struct pragma_subject {
    const char *name;
    struct span span;
};

/* `#pragma D attributes ATTRIBUTES provider NAME PART`, as written. */
struct provider_attributes {
    const char *provider, *part, *attributes;
};

/* The names of one script, while another's are in use. */
struct parked_names {
    struct scope script;
    struct map thread_variables, firing_variables, aggregation_names, assigned_names;
};

/* A declaration, inline or translator at the top level of a script, or of a header that it includes. */
struct definition {
    string_vector words;
    string_vector names; /* that it declares, other than tags */
    bool is_in_header;
};

struct unit {
    struct arena *arena;
    struct compile_request *request;
    struct diagnostics diagnostics;
    struct types types;

    /* The result. */
    VECTOR(struct clause) clauses;
    VECTOR(struct variable *) variables;
    VECTOR(struct aggregation *) aggregations;
    VECTOR(struct provider_declaration) providers;
    VECTOR(struct provider_attributes) provider_attributes;
    VECTOR(struct definition) definitions; /* only if the request keeps them */
    size_t parameter_count;
    bool uses_strtok;
    bool has_unknowns; /* a draft met args[], so its clauses cannot be lowered */

    /* What the passes keep meanwhile. */
    struct scope script, library;
    bool in_library; /* what is being read sees and fills only the library's scope */
    struct map thread_variables, firing_variables, aggregation_names;
    struct map assigned_names; /* type names that the script uses as variables */
    struct map loaded;         /* library files, and providers' declarations */
    unsigned library_depth;
    uint64_t node_count;
    VECTOR(struct translator *) translators;
    VECTOR(struct pragma_subject) pragma_subjects;
    const bool *is_wide; /* by index, as the last check found: the variables that need 64 bits */
    size_t wide_count;
    bool has_widened;
    bool *arguments_used;
    uint32_t current_script;
    struct parked_names *parked; /* for each script, if they are separate */
};

/* Reads and checks the request's scripts. Whatever it returns, close the unit; `arena` owns the result. */
bool unit_open(struct unit *unit, struct arena *arena, struct compile_request *request, struct text *errors);
void unit_close(struct unit *unit);
/* What is read or checked from now on belongs to that script. */
void unit_enter_script(struct unit *unit, uint32_t index);

/* Each of these gives NULL for an unknown name. */
struct symbol *unit_find_symbol(struct unit *unit, const char *name);
struct type *unit_find_type(struct unit *unit, const char *name);
struct type *unit_find_tag(struct unit *unit, const char *tag);
struct variable *unit_find_variable(struct unit *unit, enum variable_scope scope, const char *name);

/* Where declarations go. */
struct scope *unit_scope(struct unit *unit);
struct symbol *unit_add_symbol(struct unit *unit, const char *name, enum symbol_kind kind, struct type *type);
struct variable *unit_add_variable(struct unit *unit, enum variable_scope scope, const char *name, struct type *type);
/* Has the scripts checked again, with that variable an int64_t from its first assignment on. */
void unit_widen_variable(struct unit *unit, struct variable *variable);
/* The names of a scope's variables; for the global one, inlines too. */
const struct map *unit_variable_names(const struct unit *unit, enum variable_scope scope);
/* "self->", "this->" or "". */
const char *scope_prefix(enum variable_scope scope);
