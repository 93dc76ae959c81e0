/* bpf/syntax.h: reads the routines of bpf/runtime, which are what a clause calls to do its work.
 *
 * They are in a small language of their own, because C compiled ahead of time could not take in the running kernel's
 * structures or the script's sizes, and would leave it to luck what each kernel's verifier accepts. It looks like C:
 *
 *     routine NAME(PARAMETERS) { ... }    a global function; `inline` instead expands at each call
 *     x = e;  x += e;  if, else, while, break, continue, return;  # comments
 *
 * Every value is a 64-bit word, and a variable exists once it is assigned. Comparisons are signed; /, % and >> are
 * not. 'c' is a character, and "text" is up to eight of them in one word.
 *
 *     u8[e] u16[e] u32[e] u64[e]     the script's memory at an offset
 *     this.NAME  shared.NAME         words of bpf/layout.h; with & before them, their offsets
 *     CAPITALS                       a constant; a condition made of those leaves no code for the other branch
 *     @task_struct.pid               a member's offset in the running kernel; followed by (address), its value
 *
 * bpf/intrinsics.c lists the functions that are not routines. */
#pragma once

#include "base/error.h"
#include "base/map.h"

enum term_kind {
    TERM_NUMBER,
    TERM_NAME,
    TERM_ADDRESS,
    TERM_MEMORY, /* `value` bytes at `first` */
    TERM_CALL,   /* its arguments start at `first` */
    TERM_NOT,
    TERM_BINARY,
    TERM_ASSIGN,
    TERM_BLOCK,
    TERM_IF,
    TERM_WHILE,
    TERM_BREAK,
    TERM_CONTINUE,
    TERM_RETURN,
};

enum operator_kind { OPERATOR_ARITHMETIC, OPERATOR_COMPARISON, OPERATOR_AND, OPERATOR_OR };

struct binary_operator {
    const char *text;
    int precedence;
    enum operator_kind kind;
    int code, opposite; /* eBPF's operation, or its jumps for true and for false */
};

struct term {
    enum term_kind kind;
    const char *name;
    int64_t value;
    const struct binary_operator *binary;
    const struct term *first, *second, *third;
    struct term *next; /* argument or statement */
};

struct routine {
    const char *name;
    bool is_inline;
    const char *text; /* from its parameters on */
    /* Once it is parsed. */
    string_vector parameters;
    string_vector assigned; /* the variables, and the parameters that it changes */
    const struct term *body;
};

struct routines {
    struct arena arena;
    struct map by_name;
};

/* Parses a routine when it is first asked for. Returns NULL, with `err` set, for an unknown or malformed one. */
const struct routine *routines_find(struct routines *routines, const char *name, struct error *err);
/* Of all the routines. */
void routines_index(struct routines *routines);
void routines_free(struct routines *routines);
