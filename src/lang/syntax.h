/* lang/syntax.h: statements and expressions as they were written, with no name looked up yet.
 * The checker only reads them, so it can check one clause several times. */
#pragma once

#include "lang/diagnostics.h"
#include "lang/type.h"

enum operation {
    OPERATION_NONE,
    OPERATION_ADD,
    OPERATION_SUBTRACT,
    OPERATION_MULTIPLY,
    OPERATION_DIVIDE,
    OPERATION_REMAINDER,
    OPERATION_BIT_AND,
    OPERATION_BIT_OR,
    OPERATION_BIT_XOR,
    OPERATION_SHIFT_LEFT,
    OPERATION_SHIFT_RIGHT,
    OPERATION_EQUAL,
    OPERATION_NOT_EQUAL,
    OPERATION_LESS,
    OPERATION_LESS_EQUAL,
    OPERATION_GREATER,
    OPERATION_GREATER_EQUAL,
    OPERATION_AND,
    OPERATION_OR,
    OPERATION_XOR,
};

static inline bool operation_compares(enum operation operation) {
    return operation >= OPERATION_EQUAL && operation <= OPERATION_GREATER_EQUAL;
}

static inline bool operation_shifts(enum operation operation) {
    return operation == OPERATION_SHIFT_LEFT || operation == OPERATION_SHIFT_RIGHT;
}

enum variable_scope { SCOPE_GLOBAL, SCOPE_THREAD, SCOPE_FIRING };

enum syntax_kind {
    SYNTAX_INTEGER,     /* `value`, of `type` */
    SYNTAX_STRING,      /* `text` */
    SYNTAX_NAME,        /* `text`, in `scope` */
    SYNTAX_AGGREGATION, /* `text`, without the @ */
    SYNTAX_CALL,        /* `text`(children) */
    SYNTAX_INDEX,       /* the first child[the others] */
    SYNTAX_MEMBER,      /* child.`text` */
    SYNTAX_ARROW,       /* child->`text` */
    SYNTAX_UNARY,       /* `text` is one of + - ~ ! * & */
    SYNTAX_BINARY,      /* by `operation`, which `text` spells, as in the next three */
    SYNTAX_ASSIGN,
    SYNTAX_PREFIX, /* ++ or -- */
    SYNTAX_POSTFIX,
    SYNTAX_CONDITIONAL,
    SYNTAX_COMMA,
    SYNTAX_CAST,      /* to `type` */
    SYNTAX_TRANSLATE, /* likewise */
    SYNTAX_STRINGOF,
    SYNTAX_SIZEOF,   /* the child, or else `type` */
    SYNTAX_OFFSETOF, /* `type` and `text` */
    SYNTAX_BLOCK,
    SYNTAX_IF, /* a condition, a block, and perhaps another */
};

struct syntax {
    enum syntax_kind kind;
    enum operation operation;
    enum variable_scope scope;
    struct span span;
    const char *text;
    int64_t value;
    struct type *type;
    VECTOR(struct syntax *) children;
    uint32_t depth;
    bool has_effects; /* it, or something in it, assigns or calls */
};
