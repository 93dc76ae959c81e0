/* cli/main.c: a first word names a subcommand; anything else is a dtrace(1) command line. */
#include "base/suggest.h"
#include "cli/console.h"
#include "cli/cprobes.h"
#include "cli/dtrace.h"
#include "cli/recordings.h"
#include "cli/ui.h"
#include "cli/ulimits.h"
#include "consume/spool.h"
#include "process/launch.h"

/* Each gets the arguments from its own name on. The last entry has no name. */
static const struct subcommand {
    const char *name;
    int (*main)(int argc, char **argv);
} subcommands[] = {
    {"record", record_main}, {"report", report_main}, {"diff", diff_main}, {"cc", cc_main},
    {"run", run_main},       {"ui", ui_main},         {NULL, NULL},
};

/* Without one there is no script, so a first word cannot be a script's argument. */
static bool has_flag(char **argv) {
    for (char **word = argv + 1; *word && !string_equals(*word, "--"); word++)
        if (**word == '-')
            return true;
    return false;
}

static int fail_unknown_subcommand(const char *word) {
    struct suggestions suggestions = {.wanted = word};
    for (const struct subcommand *subcommand = subcommands; subcommand->name; subcommand++)
        suggestions_offer(&suggestions, subcommand->name);
    struct error err;
    error_set(&err, "'%s' is not a subcommand", word);
    if (suggestions.count)
        error_remedy(&err, "did you mean '%s'?", suggestions.names[0]);
    else
        error_remedy(&err, "give a script with -n 'TEXT' or -s FILE");
    return console_fail_usage(NULL, &err);
}

static int dispatch(int argc, char **argv) {
    if (aprobe_command(argv[0]))
        return aprobe_command(argv[0])(argc, argv);
    if (argc < 2) {
        struct error err;
        error_set(&err, "nothing to do: give a script with -n 'TEXT' or -s FILE");
        return console_fail_usage(NULL, &err);
    }
    for (const struct subcommand *subcommand = subcommands; subcommand->name; subcommand++)
        if (string_equals(argv[1], subcommand->name))
            return subcommand->main(argc - 1, argv + 1);
    if (argv[1][0] != '-' && !has_flag(argv))
        return fail_unknown_subcommand(argv[1]);
    return dtrace_main(argc, argv);
}

int main(int argc, char **argv) {
    launch_remember_inheritance();
    int status = ulimits_run(dispatch, argc, argv);
    spool_close();
    return status;
}
