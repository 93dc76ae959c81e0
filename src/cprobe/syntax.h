/* cprobe/syntax.h: an .apc file after the preprocessor: its tokens, and the probes among them.
 * C is left to the compiler. The translator knows only brackets, where statements end, and what declarations name. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "base/vector.h"
#include "image/image.h"

#include <aprobe.h>

enum apc_token_kind { APC_END, APC_WORD, APC_STRING, APC_DIRECTIVE, APC_OTHER };

struct apc_token {
    enum apc_token_kind kind;
    const char *text;
    const char *file; /* in quotes, as the preprocessor gave it */
    uint32_t line, column;
    bool is_system;
    const struct apc_token *partner; /* of a bracket */
};

/* Up to, and without, `end`. */
struct apc_span {
    const struct apc_token *start, *end;
};

/* The tokens end with an APC_END, and one comes before the first too. NULL if brackets do not match. */
const struct apc_token *apc_tokenize(struct arena *arena, const char *text, struct error *err);
bool apc_fail(const struct apc_token *at, struct error *err, const char *format, ...) PRINTF_LIKE(3, 4);

static inline bool apc_is(const struct apc_token *token, const char *text) {
    return string_equals(token->text, text);
}

/* The next token, past the whole of a bracketed group. */
static inline const struct apc_token *apc_skip(const struct apc_token *token) {
    return token->kind == APC_END ? token : (token->partner > token ? token->partner : token) + 1;
}

/* `words` has a space before and after each. */
bool apc_is_among(const struct apc_token *token, const char *words);
/* The first of `words` outside brackets; else the end of the span, or the bracket that closes around it. */
const struct apc_token *apc_find(struct apc_span span, const char *words);
bool apc_starts_declaration(const struct apc_token *token);
/* What one declarator, with any specifiers before it, declares; NULL if nothing. */
const struct apc_token *apc_declared_name(struct apc_span declarator);

struct apc_target {
    const struct apc_token *function, *module, *file; /* strings; `file` may be `extern`. Any may be NULL */
};

struct apc_object {
    const struct apc_token *at, *name;
    const struct apc_probe *type;
    struct apc_target target;
};

struct apc_member {
    const struct apc_token *name;
    struct apc_span initialiser;
};

struct apc_action {
    const struct apc_token *at;
    int32_t place; /* as in struct ap_Variable */
    struct apc_span body;
};

/* The file is a probe too, with no parent. */
struct apc_probe {
    const struct apc_token *at, *name;
    struct apc_probe *parent;
    enum ap_ProbeKind kind;
    uint32_t number;
    bool is_nofloat;
    struct apc_target target;
    VECTOR(struct apc_span) declarations; /* of its data */
    VECTOR(struct apc_member) members;
    VECTOR(struct apc_object) objects;
    VECTOR(struct apc_action) actions;
    /* In order: nested probes, and C that goes to file scope. */
    VECTOR(struct apc_item {
        struct apc_probe *probe;
        struct apc_span code;
        bool is_function;
    })
    items;
};

struct apc_probe *apc_parse(struct arena *arena, const struct apc_token *tokens, struct error *err);
const struct apc_token *apc_statement_end(const struct apc_token *start);
/* The probe type of that name that is visible from `scope` at `name`, or NULL. */
const struct apc_probe *apc_type_named(const struct apc_probe *scope, const struct apc_token *name);
/* Preprocessed text to C. `program` may be NULL. The C needs AP_UNIT defined, from which it numbers its probes. */
bool apc_translate(const char *text, struct image *program, struct text *out, struct error *err);
