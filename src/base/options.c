#include "base/options.h"

#include "base/clock.h"
#include "base/suggest.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum option_kind { OPTION_FLAG, OPTION_NUMBER, OPTION_SIZE, OPTION_RATE, OPTION_CHOICE, OPTION_TEXT };

/* The last moment at which an option may be set. */
enum option_stage { UNTIL_SCRIPT, UNTIL_START, UNTIL_END };

struct option {
    const char *name;
    enum option_kind kind;
    enum option_stage stage;
    size_t offset; /* in struct options, or IGNORED */
    uint64_t least, greatest;
    bool resizable;      /* a greater value waits for options_settle() */
    const char *choices; /* separated by spaces, in the order of their enum; `-` for a value with no name */
};

#define IGNORED SIZE_MAX
#define FIELD(field, its_kind, its_stage)                                                                              \
    .name = #field, .kind = (its_kind), .stage = (its_stage), .offset = offsetof(struct options, field)
#define CHECKED(its_name, its_kind) .name = (its_name), .kind = (its_kind), .stage = UNTIL_START, .offset = IGNORED
#define OUTSIDE(its_name, its_kind) .name = (its_name), .kind = (its_kind), .stage = UNTIL_SCRIPT, .offset = IGNORED

static const struct option known_options[] = {
    {FIELD(strsize, OPTION_SIZE, UNTIL_START), .least = 1, .greatest = STRSIZE_LIMIT},
    {FIELD(ustackframes, OPTION_NUMBER, UNTIL_START), .least = 1, .greatest = STACKFRAMES_LIMIT},
    {FIELD(stackframes, OPTION_NUMBER, UNTIL_START), .least = 1, .greatest = STACKFRAMES_LIMIT},
    {FIELD(argref, OPTION_FLAG, UNTIL_START)},
    {FIELD(defaultargs, OPTION_FLAG, UNTIL_START)},
    {FIELD(destructive, OPTION_FLAG, UNTIL_START)},
    {FIELD(empty, OPTION_FLAG, UNTIL_START)},
    {FIELD(errtags, OPTION_FLAG, UNTIL_START)},
    {FIELD(nolibs, OPTION_FLAG, UNTIL_START)},
    {FIELD(unspec, OPTION_FLAG, UNTIL_START)},
    {FIELD(zdefs, OPTION_FLAG, UNTIL_START)},
    {FIELD(cpp, OPTION_FLAG, UNTIL_START)},

    {FIELD(engine, OPTION_CHOICE, UNTIL_START), .choices = "auto inproc kernel"},
    {FIELD(bufpolicy, OPTION_CHOICE, UNTIL_START), .choices = "switch fill ring wait"},
    {FIELD(bufresize, OPTION_CHOICE, UNTIL_START), .choices = "auto manual"},
    {FIELD(bufsize, OPTION_SIZE, UNTIL_START), .greatest = BUFFER_SIZE_LIMIT},
    {FIELD(aggsize, OPTION_SIZE, UNTIL_START), .greatest = BUFFER_SIZE_LIMIT, .resizable = true},
    {FIELD(dynvarsize, OPTION_SIZE, UNTIL_START), .greatest = BUFFER_SIZE_LIMIT, .resizable = true},
    {FIELD(specsize, OPTION_SIZE, UNTIL_START), .greatest = BUFFER_SIZE_LIMIT, .resizable = true},
    {FIELD(scratchsize, OPTION_SIZE, UNTIL_START), .greatest = SCRATCHSIZE_LIMIT},
    {FIELD(nspec, OPTION_NUMBER, UNTIL_START), .greatest = NSPEC_LIMIT},
    {FIELD(switchrate, OPTION_RATE, UNTIL_END)},
    {FIELD(aggrate, OPTION_RATE, UNTIL_END)},
    {FIELD(follow, OPTION_FLAG, UNTIL_START)},

    {FIELD(oformat, OPTION_CHOICE, UNTIL_START), .choices = "text json"},
    {FIELD(encoding, OPTION_CHOICE, UNTIL_START), .choices = "- ascii utf8"},
    {FIELD(droptags, OPTION_FLAG, UNTIL_START)},
    {FIELD(noerror, OPTION_FLAG, UNTIL_START)},
    {FIELD(quiet, OPTION_FLAG, UNTIL_END)},
    {FIELD(flowindent, OPTION_FLAG, UNTIL_END)},
    {FIELD(rawbytes, OPTION_FLAG, UNTIL_END)},
    {FIELD(stacksymbols, OPTION_FLAG, UNTIL_END)},
    {FIELD(aggsortkey, OPTION_FLAG, UNTIL_END)},
    {FIELD(aggsortrev, OPTION_FLAG, UNTIL_END)},
    {FIELD(aggpack, OPTION_FLAG, UNTIL_END)},
    {FIELD(agghist, OPTION_FLAG, UNTIL_END)},
    {FIELD(aggzoom, OPTION_FLAG, UNTIL_END)},
    {FIELD(aggsortpos, OPTION_NUMBER, UNTIL_END), .greatest = INT32_MAX},
    {FIELD(aggsortkeypos, OPTION_NUMBER, UNTIL_END), .greatest = INT32_MAX},
    {FIELD(stackindent, OPTION_NUMBER, UNTIL_END), .greatest = 1024},

    /* These belong to the command line, which acts on them itself. */
    {OUTSIDE("cpphdrs", OPTION_FLAG)},
    {OUTSIDE("cpppath", OPTION_TEXT)},
    {OUTSIDE("define", OPTION_TEXT)},
    {OUTSIDE("incdir", OPTION_TEXT)},
    {OUTSIDE("undef", OPTION_TEXT)},
    {OUTSIDE("setenv", OPTION_TEXT)},
    {OUTSIDE("unsetenv", OPTION_TEXT)},

    /* These tune parts of DTrace that dowse does not have. Scripts set them, so they are checked and accepted. */
    {CHECKED("aggpercpu", OPTION_FLAG)},
    {CHECKED("amin", OPTION_TEXT)},
    {CHECKED("arch", OPTION_TEXT)},
    {CHECKED("archlibdir", OPTION_TEXT)},
    {CHECKED("buflimit", OPTION_NUMBER), .least = 1, .greatest = 100},
    {CHECKED("cleanrate", OPTION_RATE)},
    {CHECKED("core", OPTION_FLAG)},
    {CHECKED("cpu", OPTION_NUMBER), .greatest = INT32_MAX},
    {CHECKED("ctypes", OPTION_TEXT)},
    {CHECKED("debug", OPTION_FLAG)},
    {CHECKED("disallow_dsym", OPTION_FLAG)},
    {CHECKED("dtypes", OPTION_TEXT)},
    {CHECKED("evaltime", OPTION_CHOICE), .choices = "exec preinit postinit main"},
    {CHECKED("grabanon", OPTION_FLAG)},
    {CHECKED("iregs", OPTION_NUMBER), .least = 1, .greatest = INT32_MAX},
    {CHECKED("jstackframes", OPTION_NUMBER), .greatest = INT32_MAX},
    {CHECKED("jstackstrsize", OPTION_SIZE), .greatest = INT64_MAX},
    {CHECKED("kdefs", OPTION_FLAG)},
    {CHECKED("knodefs", OPTION_FLAG)},
    {CHECKED("late", OPTION_CHOICE), .choices = "dynamic static"},
    {CHECKED("lazyload", OPTION_FLAG)},
    {CHECKED("ldpath", OPTION_TEXT)},
    {CHECKED("libdir", OPTION_TEXT)},
    {CHECKED("linkmode", OPTION_CHOICE), .choices = "kernel primary dynamic static"},
    {CHECKED("linktype", OPTION_CHOICE), .choices = "elf dof"},
    {CHECKED("mangled", OPTION_FLAG)},
    {CHECKED("nojtanalysis", OPTION_FLAG)},
    {CHECKED("pgmax", OPTION_NUMBER), .greatest = INT32_MAX},
    {CHECKED("preallocate", OPTION_SIZE), .greatest = INT64_MAX},
    {CHECKED("pspec", OPTION_FLAG)},
    {CHECKED("statusrate", OPTION_RATE)},
    {CHECKED("stdc", OPTION_CHOICE), .choices = "a c s t"},
    {CHECKED("strip", OPTION_FLAG)},
    {CHECKED("syslibdir", OPTION_TEXT)},
    {CHECKED("temporal", OPTION_FLAG)},
    {CHECKED("tree", OPTION_NUMBER), .least = 1, .greatest = INT32_MAX},
    {CHECKED("tregs", OPTION_NUMBER), .least = 1, .greatest = INT32_MAX},
    {CHECKED("udefs", OPTION_FLAG)},
    {CHECKED("unodefs", OPTION_FLAG)},
    {CHECKED("verbose", OPTION_FLAG)},
    {CHECKED("version", OPTION_TEXT)},
};

struct options options_default(void) {
    return (struct options){
        .strsize = 256,
        .ustackframes = 100,
        .stackframes = 20,
        .bufsize = 16 << 20,
        .aggsize = 64 << 20,
        .dynvarsize = 64 << 20,
        .scratchsize = 64 << 10,
        .nspec = 1,
        .specsize = 32 << 10,
        .switchrate = 20 * MILLISECOND,
        .aggrate = SECOND,
        .stacksymbols = true,
        .stackindent = 14,
    };
}

/* The position of `word` among words that are separated by spaces, or -1. */
static int find_word(const char *words, const char *word) {
    size_t length = strlen(word);
    for (int position = 0; *words; position++) {
        size_t span = strcspn(words, " ");
        if (span == length && *words != '-' && strncasecmp(words, word, length) == 0)
            return position;
        words += span + (words[span] == ' ');
    }
    return -1;
}

/* Reads a number that is at most INT64_MAX. Returns what follows it, or NULL. */
static const char *parse_number(const char *text, int base, uint64_t *number) {
    if (!isdigit((unsigned char)*text))
        return NULL;
    char *end = NULL;
    *number = strtoull(text, &end, base);
    return *number <= INT64_MAX ? end : NULL;
}

static bool scale(uint64_t *number, uint64_t unit) {
    return !__builtin_mul_overflow(*number, unit, number) && *number <= INT64_MAX;
}

static bool parse_plain_number(const char *text, uint64_t *number) {
    const char *rest = parse_number(text, 0, number);
    return rest && !*rest;
}

bool options_parse_size(const char *text, uint64_t *size) {
    const char *suffix = parse_number(text, 0, size);
    if (!suffix || !*suffix)
        return suffix != NULL;
    int power = find_word("k m g t", suffix);
    return power >= 0 && scale(size, UINT64_C(1024) << (10 * power));
}

static bool parse_flag(const char *text, uint64_t *flag) {
    *flag = !text || find_word("yes enable enabled true on set", text) >= 0;
    return *flag || !*text || find_word("no disable disabled false off unset", text) >= 0 ||
           parse_plain_number(text, flag);
}

bool options_parse_interval(const char *text, uint64_t *nanoseconds) {
    static const struct {
        const char *names;
        uint64_t nanoseconds;
    } units[] = {
        {"ns nsec", 1},         {"us usec", MICROSECOND},  {"ms msec", MILLISECOND},  {"s sec", SECOND},
        {"m min", 60 * SECOND}, {"h hour", 3600 * SECOND}, {"d day", 86400 * SECOND},
    };
    const char *suffix = parse_number(text, 10, nanoseconds);
    if (!suffix || *nanoseconds == 0)
        return false;
    if (!*suffix || strcasecmp(suffix, "hz") == 0) {
        *nanoseconds = MAX(1, SECOND / *nanoseconds);
        return true;
    }
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (find_word(units[i].names, suffix) >= 0)
            return scale(nanoseconds, units[i].nanoseconds);
    return false;
}

static bool parse_value(const struct option *option, const char *text, uint64_t *value) {
    if (option->kind == OPTION_FLAG)
        return parse_flag(text, value);
    if (!text)
        return false;
    switch (option->kind) {
    case OPTION_NUMBER:
        return parse_plain_number(text, value);
    case OPTION_SIZE:
        return options_parse_size(text, value);
    case OPTION_RATE:
        return options_parse_interval(text, value);
    case OPTION_CHOICE: {
        int position = find_word(option->choices, text);
        *value = (uint64_t)position;
        return position >= 0;
    }
    default:
        return *text != '\0';
    }
}

static bool is_in_range(const struct option *option, uint64_t value) {
    return !option->greatest || (value >= option->least && (value <= option->greatest || option->resizable));
}

static void describe_size(struct text *out, uint64_t size) {
    const char *suffix = "\0\0k\0m\0g\0t";
    for (; size >= 1024 && size % 1024 == 0 && *suffix != 't'; size /= 1024)
        suffix += 2;
    text_printf(out, "%" PRIu64 "%s", size, suffix);
}

static void describe_values(struct text *out, const struct option *option) {
    switch (option->kind) {
    case OPTION_FLAG:
        text_append_string(out, "no value, or yes or no");
        break;
    case OPTION_NUMBER:
        text_printf(out, "a number from %" PRIu64 " to %" PRIu64, option->least, option->greatest);
        break;
    case OPTION_SIZE:
        text_append_string(out, "a size such as 512 or 4k, of at most ");
        describe_size(out, option->greatest);
        break;
    case OPTION_RATE:
        text_append_string(out, "an interval such as 100ms, or a frequency such as 10hz");
        break;
    case OPTION_CHOICE:
        text_printf(out, "one of: %s", option->choices + strspn(option->choices, "- "));
        break;
    case OPTION_TEXT:
        text_append_string(out, "a value");
        break;
    }
}

static bool fail_value(const struct option *option, struct error *err) {
    struct text values = {0};
    describe_values(&values, option);
    error_set(err, "Invalid value for specified option");
    error_remedy(err, "%s takes %s", option->name, text_string(&values));
    text_free(&values);
    err->cause = EINVAL;
    return false;
}

static bool fail_name(const char *name, struct error *err) {
    struct suggestions near = {.wanted = name};
    for (size_t i = 0; i < COUNT_OF(known_options); i++)
        suggestions_offer(&near, known_options[i].name);
    struct text hint = {0};
    suggestions_describe(&near, &hint);
    error_set(err, "Invalid option name");
    error_remedy(err, "%s", text_string(&hint));
    text_free(&hint);
    err->cause = ENOENT;
    return false;
}

static bool fail_stage(const struct option *option, struct error *err) {
    if (option->stage == UNTIL_SCRIPT) {
        error_set(err, "Option cannot be used from within a D program");
        error_remedy(err, "give it on the command line, as -x %s", option->name);
    } else {
        error_set(err, "Operation illegal when tracing is active");
        error_remedy(err, "set it with -x %s or #pragma D option", option->name);
    }
    err->cause = EINVAL;
    return false;
}

static void store(struct options *options, const struct option *option, uint64_t value) {
    if (option->offset == IGNORED)
        return;
    void *field = (char *)options + option->offset;
    if (option->kind == OPTION_FLAG)
        *(bool *)field = value != 0;
    else if (option->kind == OPTION_CHOICE)
        *(unsigned *)field = (unsigned)value;
    else
        *(uint64_t *)field = value;
}

static bool set_at(struct options *options, enum option_stage now, const char *name, const char *text,
                   struct error *err) {
    for (const struct option *option = known_options; option < known_options + COUNT_OF(known_options); option++) {
        if (!string_equals(option->name, name))
            continue;
        if (option->stage < now)
            return fail_stage(option, err);
        uint64_t value = 0;
        if (!parse_value(option, text, &value) || !is_in_range(option, value))
            return fail_value(option, err);
        store(options, option, value);
        options->given |= option->offset == IGNORED ? 0 : UINT64_C(1) << option->offset / sizeof(uint64_t);
        return true;
    }
    return fail_name(name, err);
}

bool options_set(struct options *options, const char *name, const char *value, struct error *err) {
    return set_at(options, UNTIL_SCRIPT, name, value, err);
}

bool options_set_in_script(struct options *options, const char *name, const char *value, struct error *err) {
    return set_at(options, UNTIL_START, name, value, err);
}

bool options_set_while_tracing(struct options *options, const char *name, const char *value, struct error *err) {
    return set_at(options, UNTIL_END, name, value, err);
}

bool options_settle(struct options *options, const struct notices *notices, struct error *err) {
    for (const struct option *option = known_options; option < known_options + COUNT_OF(known_options); option++) {
        if (!option->resizable)
            continue;
        uint64_t *size = (void *)((char *)options + option->offset);
        if (*size <= option->greatest)
            continue;
        if (options->bufresize == RESIZE_MANUAL) {
            fail_value(option, err);
            return error_wrap(err, "%s is too large", option->name);
        }
        *size = option->greatest;
        struct text limit = {0};
        describe_size(&limit, *size);
        notice(notices, "%s lowered to %s", option->name, text_string(&limit));
        text_free(&limit);
    }
    return true;
}
