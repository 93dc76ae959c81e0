/* lang/check.h: syntax to a checked tree. No check returns NULL: a mistake is reported once and becomes a node of
 * unknown type, which makes whatever is built on it unknown too, without a further word. */
#pragma once

#include "lang/unit.h"

/* Checks every clause. One that uses args[] becomes a clause for each of its descriptions, whose types may differ. */
void check_clauses(struct unit *unit);

struct checker {
    struct unit *unit;
    const struct description *description; /* NULL outside a clause */
    const struct parameter *parameters;    /* of the inline or translator that is being defined */
    size_t parameter_count;
    bool is_trial;      /* the errors may be taken back, so a mistake must leave no trace */
    bool met_undefined; /* a variable was read before anything gave it a type */
    bool met_args;
    bool is_updating; /* in the target of += or the like */
};

/* node.c */
struct node *node_new(struct unit *unit, enum node_kind kind, struct type *type, struct span span,
                      struct node *const *operands, size_t count);
/* The same, with the operands as further arguments. */
#define NODE_OF(unit, kind, type, span, ...)                                                                           \
    node_new(unit, kind, type, span, (struct node *[]){__VA_ARGS__},                                                   \
             sizeof((struct node *[]){__VA_ARGS__}) / sizeof(struct node *))
/* Counts work towards the limit on a script's size. Past it, there is an error and every new node is unknown. */
bool node_spend(struct unit *unit, uint64_t count, struct span span);
struct node *node_unknown(struct unit *unit, struct span span);
struct node *node_constant(struct unit *unit, struct type *type, int64_t value, struct span span);
struct node *node_string(struct unit *unit, const char *text, struct span span);
/* These two fold constants. The operands already have the type that the operation is done in. */
struct node *node_arithmetic(struct unit *unit, enum operation operation, struct type *type, struct span span,
                             struct node *left, struct node *right);
struct node *node_compare(struct unit *unit, enum operation operation, struct span span, struct node *left,
                          struct node *right);
/* The NODE_TRANSLATE that the node yields, or NULL. */
const struct node *node_translation(const struct node *node);
/* Its type's name, for a message. */
const char *node_describe(struct unit *unit, const struct node *node);
bool node_is_lvalue(const struct node *node);
/* Reports an error, and returns an unknown node. */
struct node *check_fail(struct checker *checker, struct span span, const char *tag, const char *format, ...)
    PRINTF_LIKE(4, 5);

static inline bool node_is_unknown(const struct node *node) {
    return type_is(node->type, TYPE_UNKNOWN);
}

static inline bool node_is_integer_constant(const struct node *node) {
    return node->kind == NODE_CONSTANT && type_is(node->type, TYPE_INTEGER);
}

static inline bool node_is_positive_constant(const struct node *node) {
    return node_is_integer_constant(node) && (node->value > 0 || (node->value < 0 && !node->type->real->is_signed));
}

static inline bool node_is_action(const struct node *node) {
    return node->kind == NODE_CALL && (node->function->flags & FUNCTION_ACTS);
}

/* convert.c. The first two return NULL if there is no such conversion. */
struct node *convert_implicitly(struct unit *unit, struct node *node, struct type *type);
struct node *convert_by_cast(struct unit *unit, struct node *node, struct type *type);
/* Between scalars, which always works. */
struct node *convert_scalar(struct unit *unit, struct node *node, struct type *type);
/* An array or a string as a pointer to its first element; anything else as it is. */
struct node *convert_to_pointer(struct unit *unit, struct node *node);
/* 0, or a C header's NULL. */
bool node_is_null(const struct node *node);
bool pointers_are_compatible(const struct type *a, const struct type *b);

/* check_expression.c */
struct node *check_expression(struct checker *checker, const struct syntax *syntax);
/* The same for what is assigned to: a variable that does not exist yet is made, with `new_type`. */
struct node *check_target(struct checker *checker, const struct syntax *syntax, struct type *new_type);
/* Checks the children from `first` on. The array has room for two more. */
struct node **check_children(struct checker *checker, const struct syntax *syntax, size_t first);

/* check_operator.c */
struct node *check_unary(struct checker *checker, const struct syntax *syntax);
struct node *check_binary(struct checker *checker, const struct syntax *syntax);
struct node *check_conditional(struct checker *checker, const struct syntax *syntax);
struct node *check_assignment(struct checker *checker, const struct syntax *syntax);
struct node *check_step(struct checker *checker, const struct syntax *syntax);
struct node *check_dereference(struct checker *checker, struct node *pointer, struct span span);
struct node *check_element(struct checker *checker, struct node *array, struct node *index, struct span span);

/* check_variable.c. `new_type` is NULL where the variable must exist. */
struct node *check_name(struct checker *checker, const struct syntax *syntax, struct type *new_type);
struct node *check_index(struct checker *checker, const struct syntax *syntax, struct type *new_type);
/* Converts the keys to the signature; an empty signature is filled from them if `is_new`. */
bool check_keys(struct checker *checker, const char *name, struct span span, type_vector *signature, bool is_new,
                bool is_declared, struct node **keys, size_t count);
struct node *check_inline_use(struct checker *checker, const struct symbol *symbol, const char *name,
                              const struct syntax *syntax, size_t first);

/* check_member.c */
struct node *check_member(struct checker *checker, const struct syntax *syntax);
struct node *check_offsetof(struct checker *checker, const struct syntax *syntax);
/* `type` is a struct or union, or a pointer to one. The first gives NULL if there is no translator. */
const struct translator *translator_find(struct unit *unit, struct node *input, const struct type *type);
struct node *translator_apply(struct unit *unit, const struct translator *translator, struct node *input,
                              bool as_pointer, struct span span);

/* check_arguments.c: args[index] */
struct node *check_typed_argument(struct checker *checker, int64_t index, struct span span);

/* check_call.c */
struct node *check_call(struct checker *checker, const struct syntax *syntax);
struct node *node_call(struct unit *unit, const struct builtin_function *function, struct span span,
                       struct node *const *arguments, size_t count);

/* check_event.c: the actions that the caller added to the script. NULL if the call is none of them. */
struct node *check_event(struct checker *checker, const struct syntax *syntax);
void check_suggest_events(const struct checker *checker, struct suggestions *suggestions);

/* check_format.c. Each takes a call whose first operand may be a format, and gives one that has it parsed. */
struct node *check_printf(struct checker *checker, const struct node *call);
struct node *check_printa(struct checker *checker, const struct node *call);

/* check_aggregation.c */
bool syntax_names_aggregation(const struct syntax *syntax);
struct node *check_aggregation(struct checker *checker, const struct syntax *syntax);
struct node *check_aggregate(struct checker *checker, const struct syntax *assignment);
