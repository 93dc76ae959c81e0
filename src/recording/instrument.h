/* recording/instrument.h: instruments, which are D files with a head, and the library of them.
 * docs/instruments.md gives the format. An arena owns each instrument and all that it points to. */
#pragma once

#include "base/error.h"
#include "base/vector.h"
#include "lang/script.h"
#include "recording/track.h"

enum instrument_origin { INSTRUMENT_BUILT_IN, INSTRUMENT_USER, INSTRUMENT_SYMBOLS };

struct instrument {
    const char *id; /* what -i takes: the file's name without .d */
    const char *name, *category, *description;
    const char *path;   /* for diagnostics */
    const char *source; /* the whole file */
    const char *native; /* NULL, or the name of the code in dowse that adds to it: see recording/native.h */
    const char *needs;  /* NULL, or the id of an instrument that is recorded along with it */
    enum instrument_origin origin;
    bool has_no_stacks;
    bool needs_target;     /* it uses `$target`, so --all alone cannot record it */
    string_vector symbols; /* those that it was made for */
    VECTOR(struct track_shape) tracks;
};

typedef VECTOR(const struct instrument *) instrument_vector;

/* Reads the head; the compiler reads the rest later. An error starts with "PATH:LINE: ". */
struct instrument *instrument_parse(struct arena *arena, const char *path, const char *source, struct error *err);
/* Compiles it with no process. Errors go to `diagnostics` as "PATH:LINE:COLUMN: error: ..." with the line after. */
bool instrument_check(const struct instrument *instrument, struct text *diagnostics);

/* `name` is a path if it has a slash or ends in .d; else the user's folder is tried, then the built-in ones. */
const struct instrument *instrument_find(struct arena *arena, const char *name, struct error *err);
/* NULL if none has that id. */
const struct instrument *instrument_among(const instrument_vector *instruments, const char *id);
/* All of them, by category and then by id. A file that does not parse is a notice. */
instrument_vector instrument_library(struct arena *arena, const struct notices *notices);
/* $XDG_CONFIG_HOME/dowse/instruments, which need not exist; NULL if there is no home. */
const char *instrument_user_folder(struct arena *arena);

/* Trace Symbol. Each is "function", "module:function" or "-[Class selector]", with wildcards. */
struct instrument *instrument_for_symbols(struct arena *arena, const char *const *symbols, size_t count,
                                          struct error *err);
/* The probes of one symbol, without their name: "pid$target:libc:malloc". Add ":entry" to list or count them. */
const char *instrument_symbol_probes(struct arena *arena, const char *symbol, struct error *err);
/* NULL, or the further probes that stand for the same methods in categories. */
const char *instrument_category_probes(struct arena *arena, const char *probes);

/* The rest is for the recorder. */
enum event_verb {
    EVENT_POINT,  /* all columns */
    EVENT_BEGIN,  /* the columns before `begin_count` */
    EVENT_END,    /* the key, if there is one, then the columns from `begin_count` on */
    EVENT_ENDED,  /* a duration, then all columns */
    EVENT_UNWIND, /* a stack pointer: the calls below it are over; or the key of a block that is being resized */
    EVENT_VERBS
};

struct instrument_use {
    uint32_t first_track; /* an action's tag is (first_track + its track) * EVENT_VERBS + its verb */
    bool with_stacks;
};

/* The script that the compiler takes. An action's values are its arguments, a call's stack pointer, and its stack. */
struct script instrument_script(struct arena *arena, const struct instrument *instrument, struct instrument_use use);
/* The hidden instrument of --under: one track of calls. */
struct instrument *instrument_for_under(struct arena *arena, const char *symbol, struct error *err);
/* The column that each argument of an action fills: NO_COLUMN for a duration or a stack pointer. Returns how many. */
size_t event_arguments(const struct track_shape *shape, enum event_verb verb, int columns[COLUMN_LIMIT + 1]);
