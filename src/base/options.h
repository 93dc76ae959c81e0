/* base/options.h: the settings of `-x`, `#pragma D option` and setopt(). Sizes are bytes, rates are intervals in ns. */
#pragma once

#include "base/error.h"

/* The last has no name, and is a recording's default: it waits for a dowse that is busy, but not one that is away. */
enum buffer_policy { BUFFER_SWITCH, BUFFER_FILL, BUFFER_RING, BUFFER_WAIT, BUFFER_WAIT_IF_BUSY };
enum engine_choice { ENGINE_AUTOMATIC, ENGINE_INPROC, ENGINE_KERNEL };
enum output_format { OUTPUT_TEXT, OUTPUT_JSON };
enum buffer_resize { RESIZE_AUTO, RESIZE_MANUAL };
enum output_encoding { ENCODING_DEFAULT, ENCODING_ASCII, ENCODING_UTF8 };

/* The greatest value of each option. */
enum {
    STRSIZE_LIMIT = 1 << 20,
    BUFFER_SIZE_LIMIT = 1 << 30, /* bufsize, aggsize, dynvarsize and specsize */
    SCRATCHSIZE_LIMIT = 1 << 20,
    STACKFRAMES_LIMIT = 1024,
    NSPEC_LIMIT = 1 << 16,
};

struct options {
    /* The compiler's. */
    uint64_t strsize;
    uint64_t ustackframes, stackframes;
    bool argref, defaultargs, destructive, empty, errtags, nolibs, unspec, zdefs, cpp;

    /* The engine's. */
    enum engine_choice engine;
    enum buffer_policy bufpolicy;
    enum buffer_resize bufresize;
    uint64_t bufsize;     /* records that one thread may have waiting */
    uint64_t aggsize;     /* aggregation entries that one thread may add between two snapshots */
    uint64_t dynvarsize;  /* all associative arrays together */
    uint64_t scratchsize; /* alloca() and copyin() in one firing */
    uint64_t nspec, specsize;
    uint64_t switchrate, aggrate;
    bool follow;

    /* The consumer's. */
    enum output_format oformat;
    enum output_encoding encoding;
    bool quiet, flowindent, droptags, rawbytes, noerror, stacksymbols;
    bool aggsortkey, aggsortrev, aggpack, agghist, aggzoom;
    uint64_t aggsortpos, aggsortkeypos, stackindent;

    uint64_t given; /* see OPTION_IS_GIVEN */
};

/* Whether the user set a size, a number or a rate, so that an engine may have a default of its own. */
#define OPTION_IS_GIVEN(all, field) ((all)->given >> offsetof(struct options, field) / sizeof(uint64_t) & 1)
_Static_assert(sizeof(struct options) <= 64 * sizeof(uint64_t), "a bit for each word");

struct options options_default(void);
/* `value` is NULL for a bare name. An unknown name fails with `err->cause` ENOENT, a bad value with EINVAL. */
bool options_set(struct options *options, const char *name, const char *value, struct error *err);
/* The same for `#pragma D option`, which comes too late to set the preprocessor or a command's environment. */
bool options_set_in_script(struct options *options, const char *name, const char *value, struct error *err);
/* The same for setopt(), which may change only what can change while tracing. */
bool options_set_while_tracing(struct options *options, const char *name, const char *value, struct error *err);
/* Once all are set: lowers a size that is past its limit and says so, or fails under `bufresize=manual`. */
bool options_settle(struct options *options, const struct notices *notices, struct error *err);
/* Reads "4096", "64k" or "1g". */
bool options_parse_size(const char *text, uint64_t *size);
/* Reads "100ms", "5s" or "997hz" as an interval; a bare number is a frequency. */
bool options_parse_interval(const char *text, uint64_t *nanoseconds);
