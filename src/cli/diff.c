/* cli/diff.c: dowse diff. As with diff(1), 1 is a verdict, and trouble is 2. */
#include "cli/console.h"
#include "cli/recordings.h"
#include "cli/words.h"

#include <ctype.h>
#include <string.h>
#include <unistd.h>

static const char help[] =
    "Usage: dowse diff BEFORE AFTER [OPTION...]\n"
    "Compares the counts, times and bytes of two recordings, by function.\n"
    "\n"
    "  -i, --instrument NAME    only this instrument, or INSTRUMENT/TRACK; it may be repeated\n"
    "      --threshold PERCENT  fail if anything grew by more than this, such as 10%\n"
    "      --measure WHAT       apply the threshold only to count, time or bytes; it may be repeated\n"
    "      --format FORMAT      text or json\n"
    "  -n, --limit N            this many rows of each track\n"
    "\n"
    "The exit status is 1 past the threshold or if an assertion fired in AFTER, 2 for trouble, and else 0.\n"
    "\n"
    "Examples:\n"
    "  dowse diff before.dowse after.dowse\n"
    "  dowse diff before.dowse after.dowse --threshold 10% --measure bytes\n";

enum { THRESHOLD = WORD_LONG_ONLY, MEASURE, FORMAT };

static const struct word_option options[] = {
    {"instrument", 'i', true}, {"threshold", THRESHOLD, true}, {"measure", MEASURE, true},
    {"format", FORMAT, true},  {"limit", 'n', true},           {"help", 'h', false},
    {NULL, 0, false}};

struct diff_command {
    struct diff_request request;
    string_vector paths;
    bool helps;
    struct arena arena;
};

static bool read_threshold(const char *value, double *threshold, struct error *err) {
    char *end = NULL;
    *threshold = strtod(value, &end) / 100;
    return (end != value && end == value + strspn(value, "0123456789.") && (!*end || string_equals(end, "%"))) ||
           error_set(err, "--threshold takes a percentage, such as 10%%, not '%s'", value);
}

static bool take_option(void *self, int id, const char *value, struct error *err) {
    static const char *const measures[] = {"count", "time", "bytes"};
    struct diff_command *command = self;
    struct diff_request *request = &command->request;
    int choice = 0;
    bool is_read = true;
    if (id == WORD_OPERAND || id == 'i') {
        VECTOR_PUSH_IN(&command->arena, id == 'i' ? &request->instruments : &command->paths, value);
    } else if (id == THRESHOLD) {
        is_read = read_threshold(value, &request->threshold, err);
    } else if (id == MEASURE) {
        is_read = words_read_choice("measure", value, measures, COUNT_OF(measures), &choice, err);
        request->measures |= 1U << choice;
    } else if (id == FORMAT) {
        is_read = words_read_choice("format", value, report_format_words, REPORT_JSON + 1, &choice, err);
        request->is_json = choice == REPORT_JSON;
    } else if (id == 'n') {
        is_read = words_read_count("limit", value, INT32_MAX, &request->limit, err);
    }
    command->helps |= id == 'h';
    return is_read;
}

static struct recording *open_side(const char *path, struct error *err) {
    struct recording *recording = recordings_open(path, false, err);
    if (recording && query_lacks_events(&(struct query){.recording = recording}))
        notice(&console_notices, "%s lacks some events, so its figures are too low; its report says why", path);
    return recording;
}

static bool compare(struct diff_command *command, bool *has_regressed, struct error *err) {
    struct diff_request *request = &command->request;
    request->measures = request->measures ? request->measures : DIFF_COUNT | DIFF_TIME | DIFF_BYTES;
    request->before = open_side(command->paths.items[0], err);
    request->after = request->before ? open_side(command->paths.items[1], err) : NULL;
    if (!request->after)
        return false;
    if (request->threshold >= 0 && !recording_contents(request->after)->is_complete) {
        error_set(err, "%s is not whole, so it cannot be held to a threshold", command->paths.items[1]);
        return error_remedy(err, "record it again, or leave out --threshold to compare what it has");
    }
    struct output output;
    struct error ignored;
    output_open(&output, STDOUT_FILENO, NULL);
    bool is_done = diff_write(request, &output, has_regressed, err);
    return recordings_close_output(&output, NULL, is_done ? err : &ignored) && is_done;
}

static int run(struct diff_command *command, char **argv) {
    struct error err;
    if (!words_parse(argv, options, take_option, command, NULL, &err))
        return console_fail_usage("diff", &err);
    if (command->helps)
        return console_print_help(help);
    if (command->paths.count != 2) {
        error_set(&err, "give two recordings to compare");
        return console_fail_usage("diff", &err);
    }
    bool has_regressed = false;
    if (compare(command, &has_regressed, &err))
        return has_regressed ? STATUS_FAILED : STATUS_OK;
    console_fail(&err);
    return STATUS_USAGE;
}

int diff_main(int argc, char **argv) {
    (void)argc;
    struct diff_command command = {.request.threshold = -1};
    int status = run(&command, argv);
    recording_close(command.request.before);
    recording_close(command.request.after);
    arena_free(&command.arena);
    return status;
}
