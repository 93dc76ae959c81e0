/* lang/script.h: what the compiler is asked to read, and what it needs to know of the world outside. */
#pragma once

#include "base/foreign_type.h"
#include "base/options.h"
#include "base/probe_name.h"
#include "base/vector.h"

/* In bytes, before and after the preprocessor. */
enum { SCRIPT_SIZE_LIMIT = 16 << 20 };

/* The flag that gave a script. It decides which field a short probe description ends with. */
enum script_origin {
    SCRIPT_FILE,     /* -s */
    SCRIPT_NAME,     /* -n */
    SCRIPT_PROVIDER, /* -P */
    SCRIPT_MODULE,   /* -m */
    SCRIPT_FUNCTION, /* -f */
    SCRIPT_ID,       /* -i */
};

/* No address, and no number that a function is apt to return. */
#define SCRIPT_UNSEEN UINT64_C(0xd0d0dead5ee40001)

/* An action that the caller adds to a script's language. It is recorded as an IR_ACTION_EVENT. */
struct script_action {
    const char *name;
    /* A letter for each: l an integer or a pointer, d a float, s a string or its address, A an address to name. */
    const char *parameters;
    string_vector extra_values; /* D expressions that are recorded after the arguments */
    uint32_t tag;
    uint32_t
        optional; /* a bit for each parameter where a bare `arg1` that was not seen gives SCRIPT_UNSEEN, not ERROR */
};

struct script {
    const char *name; /* for diagnostics: the file's path, or a flag such as "-n" */
    const char *text;
    size_t length;
    enum script_origin origin;
    const char *preprocessed; /* the compiler's own; start with NULL */
    VECTOR(struct script_action) actions;
    bool stacks_printf; /* each printf() follows an IR_ACTION_EVENT with IR_TAG_STACK, whose one value is the stack */
};

struct compile_request {
    VECTOR(struct script) scripts;
    string_vector arguments;       /* $0, the name of dowse or of the #! script; then $1 and up */
    string_vector cpp_arguments;   /* whole words, such as "-DDEBUG=1"; files are preprocessed if `options->cpp` */
    string_vector library_folders; /* -L */
    struct options *options;       /* pragmas change it */
    string_vector fixed_options;   /* the names that the command line set, which pragmas leave alone */

    /* In a draft `$target` is a placeholder, 1, and `args[]` has an unknown type that raises no errors. The program
     * is then good only for its descriptions. A description that has `$target` keeps that word in its `text`. */
    bool draft;
    bool has_target; /* -c, -p or -W was given; without it `$target` is an error */
    int target;
    /* As engine_signature. It may be NULL, and is not called for a draft. */
    const struct foreign_signature *(*signature)(void *self, const struct probe_name *description, struct error *err);
    /* As probe_ids_find. It may be NULL too; in a draft an id stands for every probe. */
    const struct probe_name *(*probe_by_id)(void *self, uint64_t id, struct arena *arena);
    void *self;
    bool only_checks; /* the program will not run (-e, -l, -h, -G), so destructive actions need no -w */

    bool separates_scripts; /* each has its own variables, types and aggregations */
    bool keeps_definitions; /* in the unit, as words */

    string_vector warnings; /* the compiler's own: those given so far */
};
