/* lang/script_limits.h: what a script may not exceed. Together they bound the compiler's stack, time and memory.
 * docs/language.md lists them. */
#pragma once

enum {
    NESTING_LIMIT = 1000,       /* levels of an expression, a statement or a type, with inlines expanded */
    EXPRESSION_LIMIT = 100000,  /* operators and operands in one expression, likewise */
    NODE_LIMIT = 2000000,       /* operators and operands in all clauses, with inlines counted once */
    MEMBER_LIMIT = 4096,        /* of a struct or union; also probes of a provider, translators, and the like */
    KEY_LIMIT = 32,             /* of an associative array or an aggregation */
    BUCKET_LIMIT = 65535,       /* of lquantize() and llquantize(), without the two that catch the rest */
    TRACEMEM_LIMIT = 1 << 16,   /* bytes */
    TYPE_SIZE_LIMIT = 1 << 30,  /* bytes */
    GLOBALS_LIMIT = 16 << 20,   /* bytes of all global variables that are not associative; also of string constants */
    FRAME_LIMIT = 16 << 20,     /* bytes of all this-> variables and one statement's temporaries */
    INSTRUCTION_LIMIT = 500000, /* of the IR, in all clauses */
};
