/* cli/cprobes.c: `dowse cc`, `dowse run`, and `dowse report` of a log. */
#include "cli/cprobes.h"

#include "base/text.h"
#include "cli/console.h"
#include "consume/spool.h"
#include "cprobe/cprobe.h"

#include <getopt.h>

static const char cc_help[] =
    "Usage: dowse cc [OPTION...] FILE...\n"
    "Compiles probes in C (.apc), with any .c, .o and .a files, into a library for dowse run.\n\n"
    "  -o FILE      the library; by default the first file's name, with .so\n"
    "  -x PROGRAM   give $1, $return and $name the types that this program's DWARF has; else they are long\n"
    "  -I, -D, -U, -L, -l, -O, -W, -f, -m, -g, -std=, -pthread  go to the compiler, which is $CC or cc\n"
    "\n"
    "Examples:\n"
    "  dowse cc probes.apc\n"
    "  dowse cc -x ./app -o checks.so checks.apc helpers.c -lm\n";

static const char run_help[] =
    "Usage: dowse run -u PROBES [-p PARAMETERS] [-u ...] [OPTION...] (-- COMMAND... | --pid PID)\n"
    "Runs a program under probes in C, or attaches them to one until Ctrl-C.\n\n"
    "  -u PROBES      a library from dowse cc, an .apc file, or trace, profile or coverage\n"
    "  -p PARAMETERS  ap_UalArgv for the probes before it\n"
    "  -d FILE        where log() writes; by default PROGRAM.apd\n"
    "  -s SIZE        the size of that file; by default 16m\n"
    "  -n COUNT       make it a ring of this many files\n"
    "  --pid PID      attach to a running process\n"
    "\n"
    "Examples:\n"
    "  dowse run -u probes.so -d ls.apd -- ls -l\n"
    "  dowse run -u probes.so --pid PID\n";

const char log_report_help[] = "Usage: dowse report LOG [OPTION...]\n"
                               "Formats what probes in C have logged.\n\n"
                               "  -u PROBES         where the probes with the format routines are now\n"
                               "  -p PARAMETERS     ap_UalArgv for the probes before it\n"
                               "  -t, --time        start each record with its time and its thread\n"
                               "  --raw             show the plain values, and load no format routine\n"
                               "  --recording FILE  make a recording that has the log as a track\n"
                               "\n"
                               "Examples:\n"
                               "  dowse report ls.apd --time\n";

enum { DEFAULT_LOG_SIZE = 16 << 20, OPTION_PID = 256, OPTION_RAW, OPTION_RECORDING, OPTION_HELP };

static bool read_cc_flag(struct cprobe_build *build, struct arena *arena, char ***at, struct error *err) {
    const char *word = **at, *value = word + 2;
    if (!word[1] || !strchr("oxIDULlOWfmgsp", word[1]))
        return error_set(err, "unknown option %s", word);
    if (!*value && strchr("oxIDULl", word[1]) && !(value = *++*at))
        return error_set(err, "%s needs a value", word);
    if (word[1] == 'o')
        build->output = value;
    else if (word[1] == 'x')
        build->program = value;
    else if (word[1] == 'l' || word[1] == 'L' || string_starts_with(word, "-Wl,"))
        VECTOR_PUSH_IN(arena, &build->linker_flags, arena_printf(arena, "%.2s%s", word, value));
    else
        VECTOR_PUSH_IN(arena, &build->compiler_flags, arena_printf(arena, "%.2s%s", word, value));
    return true;
}

static int compile(struct arena *arena, char **argv) {
    struct cprobe_build build = {0};
    struct error err;
    for (char **at = argv + 1; *at; at++) {
        if (string_equals(*at, "--help"))
            return console_print_help(cc_help);
        if (**at != '-')
            VECTOR_PUSH_IN(arena, &build.inputs, *at);
        else if (!read_cc_flag(&build, arena, &at, &err))
            return console_fail_usage("cc", &err);
    }
    if (build.inputs.count == 0) {
        error_set(&err, "no file to compile");
        return console_fail_usage("cc", &err);
    }
    const char *name = path_basename(build.inputs.items[0]), *dot = strrchr(name, '.');
    build.output =
        build.output ?: arena_printf(arena, "%.*s.so", (int)(dot ? (size_t)(dot - name) : strlen(name)), name);
    VECTOR_EACH (input, &build.inputs) {
        if (string_equals(*input, build.output)) {
            error_set(&err, "%s is both an input and the output", *input);
            return console_fail_usage("cc", &err);
        }
    }
    return cprobe_compile(&build, &err) ? STATUS_OK : console_fail(&err);
}

int cc_main(int argc, char **argv) {
    (void)argc;
    struct arena arena = {0};
    int status = compile(&arena, argv);
    arena_free(&arena);
    return status;
}

/* -u and -p, and what getopt found wrong. */
static bool read_library_option(int option, char **argv, struct arena *arena, cprobe_library_vector *libraries,
                                struct error *err) {
    if (option == 'u') {
        VECTOR_PUSH_IN(arena, libraries, {optarg, NULL});
        return true;
    }
    if (option != 'p')
        return error_set(err, option == ':' ? "%s needs a value" : "unknown option %s", argv[optind - 1]);
    if (libraries->count == 0 || libraries->items[libraries->count - 1].parameters) {
        error_set(err, "-p gives parameters to the -u just before it");
        return error_remedy(err, "to attach to a process, use --pid");
    }
    libraries->items[libraries->count - 1].parameters = optarg;
    return true;
}

static bool read_number(const char *flag, const char *suffixes, uint64_t limit, uint64_t *number, struct error *err) {
    char *end;
    *number = strtoull(optarg, &end, 10);
    const char *suffix = *end && !end[1] ? strchr(suffixes, *end | ' ') : NULL;
    unsigned shift = suffix ? 10 * (unsigned)(suffix - suffixes + 1) : 0;
    if ((*end && !suffix) || *number == 0 || *number > limit >> shift)
        return error_set(err, "%s cannot be '%s'", flag, optarg);
    *number <<= shift;
    return true;
}

static int run(struct arena *arena, int argc, char **argv) {
    static const struct option options[] = {
        {"pid", required_argument, NULL, OPTION_PID}, {"help", no_argument, NULL, OPTION_HELP}, {0}};
    struct cprobe_request request = {.log_size = DEFAULT_LOG_SIZE, .log_count = 1, .notices = &console_notices};
    struct error err;
    uint64_t pid = 0;
    bool ok = true;
    for (int option; ok && (option = getopt_long(argc, argv, "+:u:p:d:s:n:", options, NULL)) != -1;) {
        if (option == OPTION_HELP)
            return console_print_help(run_help);
        if (option == 'd')
            request.log_path = optarg;
        else if (option == 's')
            ok = read_number("-s", "kmg", UINT64_C(1) << 40, &request.log_size, &err);
        else if (option == 'n')
            ok = read_number("-n", "", INT32_MAX, &request.log_count, &err);
        else if (option == OPTION_PID)
            ok = read_number("--pid", "", INT32_MAX, &pid, &err);
        else
            ok = read_library_option(option, argv, arena, &request.libraries, &err);
    }
    request.command = optind < argc ? argv + optind : NULL;
    request.pid = (pid_t)pid;
    ok = ok && (request.libraries.count > 0 || error_set(&err, "no probes: name them with -u")) &&
         (!request.command != !pid || error_set(&err, "give either a command after --, or --pid"));
    if (!ok)
        return console_fail_usage("run", &err);
    request.interruption = console_catch_signals();
    spool_open(&request.interruption->repeated);
    int status = STATUS_OK;
    return cprobe_run(&request, &status, &err) ? status : console_fail(&err);
}

int run_main(int argc, char **argv) {
    struct arena arena = {0};
    int status = run(&arena, argc, argv);
    arena_free(&arena);
    return status;
}

bool log_report_is_asked(int argc, char **argv) {
    for (int i = 1; i < argc; i++)
        if (cprobe_is_log(argv[i]))
            return true;
    return false;
}

static int report_log(struct arena *arena, int argc, char **argv) {
    static const struct option options[] = {{"time", no_argument, NULL, 't'},
                                            {"raw", no_argument, NULL, OPTION_RAW},
                                            {"recording", required_argument, NULL, OPTION_RECORDING},
                                            {"help", no_argument, NULL, OPTION_HELP},
                                            {0}};
    struct cprobe_report report = {.notices = &console_notices};
    struct error err;
    for (int option; (option = getopt_long(argc, argv, ":u:p:t", options, NULL)) != -1;) {
        if (option == OPTION_HELP)
            return console_print_help(log_report_help);
        if (option == 't')
            report.shows_time = true;
        else if (option == OPTION_RAW)
            report.is_raw = true;
        else if (option == OPTION_RECORDING)
            report.recording = optarg;
        else if (!read_library_option(option, argv, arena, &report.libraries, &err))
            return console_fail_usage("report", &err);
    }
    if (optind + 1 != argc) {
        error_set(&err, "give one log");
        return console_fail_usage("report", &err);
    }
    report.path = argv[optind];
    return cprobe_report(&report, &err) ? STATUS_OK : console_fail(&err);
}

int log_report_main(int argc, char **argv) {
    struct arena arena = {0};
    int status = report_log(&arena, argc, argv);
    arena_free(&arena);
    return status;
}

command_main *aprobe_command(const char *path) {
    const char *name = path ? path_basename(path) : "";
    if (string_equals(name, "apc"))
        return cc_main;
    if (string_equals(name, "aprobe"))
        return run_main;
    return string_equals(name, "apformat") ? log_report_main : NULL;
}
