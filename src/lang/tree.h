/* lang/tree.h: the checked script. Every name is resolved, every conversion is a node, and constants are folded.
 * An inline's nodes are shared by all its uses, so a node never changes once it is built. */
#pragma once

#include "base/format.h"
#include "base/probe_name.h"
#include "lang/builtins.h"
#include "lang/syntax.h"

typedef VECTOR(struct type *) type_vector;

struct variable {
    const char *name;
    enum variable_scope scope;
    struct type *type;
    type_vector keys; /* of an associative array */
    bool is_declared;
    bool is_counted, is_formatted; /* so far: added to, and given to a %d */
    size_t index;                  /* in the unit's variables */
};

/* As in DTrace, `last = 0` makes an int that still holds all of a later `last = timestamp`. */
static inline bool variable_keeps_64_bits(const struct variable *variable) {
    return !variable->is_declared && type_is(variable->type, TYPE_INTEGER) && type_size(variable->type) == 4;
}

struct aggregation {
    const char *name;
    const struct builtin_function *function;
    struct span span; /* of its first assignment */
    type_vector keys;
    int64_t shape[4];       /* lquantize(): base, limit and step; llquantize(): factor, low, high and steps */
    VECTOR(int64_t) bounds; /* between the buckets of those two */
    size_t index;           /* in the unit's aggregations */
};

/* Of a prototype, an inline or a translator. */
struct parameter {
    const char *name; /* NULL if it has none */
    struct type *type;
    struct span span;
    size_t index; /* tells the parameters of all inlines and translators apart */
};

typedef VECTOR(struct parameter) parameter_vector;

struct translated_member {
    struct member member;
    struct node *value;
};

struct translator {
    struct type *output;
    struct parameter input;
    VECTOR(struct translated_member) members;
};

enum node_kind {
    NODE_UNKNOWN,
    NODE_CONSTANT,  /* `value`: an integer or a pointer */
    NODE_STRING,    /* `text` */
    NODE_VARIABLE,  /* `variable`; the operands are its keys */
    NODE_BUILTIN,   /* `builtin` */
    NODE_ARGUMENT,  /* the probe's argument location `value` */
    NODE_REGISTER,  /* uregs[`value`] */
    NODE_PARAMETER, /* `parameter` */
    NODE_BIND,      /* the last operand, with the others as the values of `parameter` and those after it */
    NODE_TRANSLATE, /* the struct that `translator` makes of the operand; or, if its type is dynamic, a pointer to it */
    NODE_CONVERT,
    NODE_ARITHMETIC, /* by `operation`, in the node's type */
    NODE_COMPARE,    /* by `operation`: two scalars of one signedness, or two strings */
    NODE_AND,
    NODE_OR,
    NODE_CONDITIONAL,
    NODE_COMMA,
    NODE_ASSIGN,
    NODE_UPDATE, /* target `operation`= value, worked out in `working_type`; yields the old value if `is_postfix` */
    NODE_MEMBER, /* `member` of a struct or union */
    NODE_INDEX,  /* an element of an array or a string */
    NODE_DEREFERENCE,
    NODE_ADDRESS,
    NODE_CALL,        /* `function`, and perhaps `format`, which is not among the operands */
    NODE_AGGREGATION, /* names `aggregation` */
    NODE_AGGREGATE,   /* updates `aggregation`: the keys, the value and the increment */
    NODE_BLOCK,
    NODE_IF,
};

struct node {
    enum node_kind kind;
    struct type *type;
    struct span span;
    struct node **operands;
    size_t count;
    union {
        int64_t value;
        const char *text;
        struct variable *variable;
        const struct builtin_variable *builtin;
        const struct parameter *parameter;
        const struct translator *translator;
        const struct member *member;
        struct aggregation *aggregation;
        struct {
            enum operation operation;
            struct type *working_type;
            bool is_postfix;
        };
        struct {
            const struct builtin_function *function;
            const struct format *format;
        };
    };
    /* These take in the operands. */
    uint32_t depth, weight;
    bool assigns, mentions_process, is_destructive;
};

struct description {
    struct probe_name name;
    const char *text;
    struct span span;
};

struct clause {
    uint32_t script; /* its index in the request */
    VECTOR(struct description) descriptions;
    const struct syntax *predicate_syntax, *body_syntax;
    const struct node *predicate; /* NULL if it has none */
    const struct node *body;      /* a block */
    bool uses_args;
};

/* `probe name(arguments) : (translated);` */
struct probe_declaration {
    const char *name; /* as written: `__` is not yet `-` */
    struct span span;
    parameter_vector arguments;
    bool is_translated;
    parameter_vector translated; /* `index` is the argument that each is made from */
};

struct provider_declaration {
    const char *name;
    struct span span;
    VECTOR(struct probe_declaration) probes;
};
