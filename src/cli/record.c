/* cli/record.c: dowse record. */
#include "base/clock.h"
#include "cli/console.h"
#include "cli/progress.h"
#include "cli/recordings.h"
#include "cli/words.h"
#include "consume/spool.h"
#include "process/launch.h"
#include "recording/input/input.h"
#include "recording/recorder.h"
#include "recording/table.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

static const char help[] =
    "Usage: dowse record [OPTION...] [-- COMMAND [WORD...]]\n"
    "Records a program with instruments, into a file for 'dowse report'.\n"
    "\n"
    "What to record (each may be repeated):\n"
    "  -i, --instrument NAME  an instrument of the library, or a path to one; the default is time-profiler\n"
    "      --symbol SYMBOL    the calls of function, module:function or '-[Class selector]'; * matches any text\n"
    "      --list             show the library, and exit\n"
    "\n"
    "Whom:\n"
    "  -- COMMAND             start a command, and record it until it ends\n"
    "  -c, --command LINE     the same, quoted as for a shell\n"
    "  -p, --process PID      attach to a running process, by pid or by name, until Ctrl-C\n"
    "      --follow           record its children too\n"
    "      --all              every process, until Ctrl-C or the end of a command; it needs root\n"
    "\n"
    "How:\n"
    "  -o, --output FILE      the default is run.dowse, then run-2.dowse and so on\n"
    "  -f, --force            replace the file if it exists\n"
    "      --duration TIME    stop after this long, such as 10s\n"
    "      --under SYMBOL     record a thread only while this function runs on it\n"
    "      --no-stacks        leave out the events' stacks\n"
    "      --ring SIZE        keep only the latest events, such as 64m of them\n"
    "  -Z, --allow-unmatched  allow a symbol that only a library loaded later has\n"
    "  -x, --option NAME=V    set an option of the engine, such as strsize=1k; bufpolicy=switch drops, not waits\n"
    "  -q, --quiet            show no progress and no closing line\n"
    "\n"
    "Again:\n"
    "      --input DEVICE     also record what is typed or clicked, passwords too: terminal or x11\n"
    "      --replay FILE      repeat that recording's command, instruments and input; a command given here is run "
    "instead\n"
    "\n"
    "Examples:\n"
    "  dowse record -i allocations -i file-activity -o before.dowse -- ls -l /usr\n"
    "  dowse record --replay before.dowse -o after.dowse\n"
    "  dowse record --symbol 'libc:malloc' --duration 10s -p PID\n";

static const char every_process[] = "engine=kernel";

enum { SYMBOL = WORD_LONG_ONLY, LIST, FOLLOW, ALL, DURATION, UNDER, NO_STACKS, RING, INPUT, REPLAY };
enum { SMALLEST_RING = 4 << 10 };

static const struct word_option options[] = {
    {"instrument", 'i', true}, {"symbol", SYMBOL, true},     {"list", LIST, false},    {"command", 'c', true},
    {"process", 'p', true},    {"follow", FOLLOW, false},    {"all", ALL, false},      {"output", 'o', true},
    {"force", 'f', false},     {"duration", DURATION, true}, {"under", UNDER, true},   {"no-stacks", NO_STACKS, false},
    {"ring", RING, true},      {"input", INPUT, true},       {"replay", REPLAY, true}, {"allow-unmatched", 'Z', false},
    {"option", 'x', true},     {"quiet", 'q', false},        {"help", 'h', false},     {NULL, 0, false}};

struct record_command {
    struct recorder_request request;
    string_vector instruments, symbols;
    const char *replayed;
    bool lists, helps, is_quiet;
    struct notices notices;
    struct progress_line progress;
    struct arena arena;
};

static bool read_ring(const char *value, uint64_t *size, struct error *err) {
    return (options_parse_size(value, size) && *size >= SMALLEST_RING) ||
           error_set(err, "--ring takes a size of at least 4k, such as 64m, not '%s'", value);
}

static bool add_command(struct record_command *command, const char *line, struct error *err) {
    char **words = launch_split(&command->arena, line, err);
    if (words)
        VECTOR_PUSH_IN(&command->arena, &command->request.targets.commands, words);
    return words != NULL;
}

static bool add_input(struct record_command *command, const char *value, struct error *err) {
    int device = 0;
    if (!words_read_choice("input", value, input_device_words, INPUT_DEVICES, &device, err))
        return false;
    input_record(&command->request, (enum input_device)device, &command->arena);
    return true;
}

static string_vector *list_for(struct record_command *command, int id) {
    if (id == 'i' || id == SYMBOL)
        return id == 'i' ? &command->instruments : &command->symbols;
    return id == 'p' ? &command->request.targets.processes : &command->request.options;
}

static bool take_option(void *self, int id, const char *value, struct error *err) {
    struct record_command *command = self;
    struct recorder_request *request = &command->request;
    if (id == 'i' || id == SYMBOL || id == 'p' || id == 'x' || id == FOLLOW)
        VECTOR_PUSH_IN(&command->arena, list_for(command, id), id == FOLLOW ? "follow" : value);
    command->lists |= id == LIST;
    if (id == ALL)
        VECTOR_PUSH_IN(&command->arena, &request->options, every_process);
    request->targets.records_all |= id == ALL;
    command->helps |= id == 'h';
    command->is_quiet |= id == 'q';
    request->overwrites |= id == 'f';
    request->has_no_stacks |= id == NO_STACKS;
    request->allows_unmatched |= id == 'Z';
    switch (id) {
    case 'c':
        return add_command(command, value, err);
    case 'o':
        request->path = value;
        return *value || error_set(err, "-o needs the name of a file");
    case UNDER:
        if (request->under)
            return error_set(err, "--under can be given once; its symbol may have wildcards");
        request->under = value;
        return true;
    case DURATION:
        return words_read_time("duration", value, &request->duration, err) &&
               (request->duration || error_set(err, "--duration must be more than 0"));
    case INPUT:
        return add_input(command, value, err);
    case REPLAY:
        command->replayed = value;
        return true;
    case RING:
        return read_ring(value, &request->ring_size, err);
    default:
        return true;
    }
}

static int list_library(struct record_command *command) {
    instrument_vector library = instrument_library(&command->arena, &console_notices);
    struct output output;
    output_open(&output, STDOUT_FILENO, NULL);
    int width = 0;
    VECTOR_EACH (instrument, &library)
        width = MAX(width, (int)strlen((*instrument)->id));
    for (size_t i = 0; i < library.count; i++) {
        const struct instrument *instrument = library.items[i];
        if (i == 0 || !string_equals(instrument->category, library.items[i - 1]->category))
            output_line(&output, "%s", instrument->category);
        output_line(&output, "  %-*s  %s%s", width, instrument->id,
                    *instrument->description ? instrument->description : instrument->name,
                    instrument->origin == INSTRUMENT_USER ? " (yours)" : "");
    }
    const char *folder = instrument_user_folder(&command->arena);
    if (folder) {
        text_append_char(&output.buffer, '\n');
        output_line(&output, "Your own go in %s", folder);
    }
    struct error err;
    return recordings_close_output(&output, NULL, &err) ? STATUS_OK : console_fail(&err);
}

static bool load_instruments(struct record_command *command, struct error *err) {
    struct arena *arena = &command->arena;
    if (command->instruments.count == 0 && command->symbols.count == 0 && !command->replayed)
        VECTOR_PUSH_IN(arena, &command->instruments, "time-profiler");
    VECTOR_EACH (name, &command->instruments) {
        const struct instrument *instrument = instrument_find(arena, *name, err);
        if (!instrument)
            return false;
        VECTOR_PUSH_IN(arena, &command->request.instruments, instrument);
    }
    if (command->symbols.count == 0)
        return true;
    const struct instrument *calls = instrument_for_symbols(arena, command->symbols.items, command->symbols.count, err);
    if (calls)
        VECTOR_PUSH_IN(arena, &command->request.instruments, calls);
    return calls != NULL;
}

/* Probes in the code of every process would slow the whole machine, so `$target` never stands for them all. */
static bool check_targets(const struct recorder_request *request, struct error *err) {
    if (request->targets.commands.count || request->targets.processes.count)
        return true;
    const char *culprit = request->under ? "--under" : NULL;
    VECTOR_EACH (instrument, &request->instruments)
        if (!culprit && (*instrument)->needs_target)
            culprit = (*instrument)->origin == INSTRUMENT_SYMBOLS ? "--symbol" : (*instrument)->id;
    if (!culprit)
        return true;
    error_set(err, "%s cannot record every process: it probes the one that is named ($target)", culprit);
    return error_remedy(err, "give a command or -p in place of --all; time-profiler, syscalls, file-activity and "
                             "activity record every process");
}

static const char *unused_path(struct arena *arena) {
    struct stat status;
    const char *path = "run.dowse";
    for (unsigned number = 2; lstat(path, &status) == 0; number++)
        path = arena_printf(arena, "run-%u.dowse", number);
    return path;
}

static void describe_status(struct text *out, const struct recorder_status *status) {
    quantity_describe(out, COLUMN_INT, (int64_t)status->events);
    text_append_string(out, status->events == 1 ? " event in " : " events in ");
    quantity_describe(out, COLUMN_TIME, (int64_t)status->elapsed);
    text_append_string(out, ", ");
    quantity_describe(out, COLUMN_BYTES, (int64_t)status->bytes);
    if (status->drops)
        text_printf(out, ", %" PRIu64 " dropped", status->drops);
    if (status->assertions)
        text_printf(out, ", %" PRIu64 " failed assertion%s", status->assertions, status->assertions == 1 ? "" : "s");
}

/* A program that has the terminal to itself, such as an editor, is left alone. */
static bool show_progress(void *self, const struct recorder_status *status) {
    struct record_command *command = self;
    struct termios terminal;
    if (command->is_quiet || status->elapsed < SECOND || !spool_is_empty() ||
        tcgetattr(STDERR_FILENO, &terminal) != 0 || !(terminal.c_lflag & ICANON))
        return true;
    struct text line = {0};
    describe_status(&line, status);
    bool shares_terminal = command->request.targets.commands.count && isatty(STDOUT_FILENO);
    if (shares_terminal)
        progress_show_aside(&command->progress, line.bytes);
    else
        progress_show(&command->progress, "recording: %s; Ctrl-C stops", line.bytes);
    text_free(&line);
    return true;
}

static void say(void *self, const char *text) {
    progress_clear(&((struct record_command *)self)->progress);
    notice(&console_notices, "%s", text);
}

static int record(struct record_command *command) {
    struct recorder_request *request = &command->request;
    struct error err;
    if (!load_instruments(command, &err) ||
        (command->replayed && !input_replay(request, command->replayed, &command->arena, &err)) ||
        !check_targets(request, &err))
        return console_fail(&err);
    VECTOR_EACH (option, &request->options) /* a recording that is replayed has only this to show for --all */
        request->targets.records_all |= string_equals(*option, every_process);
    command->notices = (struct notices){say, command};
    request->notices = &command->notices;
    request->path = request->path ? request->path : unused_path(&command->arena);
    request->targets.interruption = console_catch_signals();
    spool_open(&request->targets.interruption->repeated);
    struct text text = {0};
    struct recorder *recorder = recorder_open(request, &text, &err);
    console_write(text_string(&text), text.length);
    bool is_done = recorder && recorder_run(recorder, show_progress, command, &err);
    progress_clear(&command->progress);
    struct recorder_status status = is_done ? recorder_status(recorder) : (struct recorder_status){0};
    recorder_close(recorder);
    text_truncate(&text, 0);
    describe_status(&text, &status);
    if (is_done && !command->is_quiet)
        notice(&console_notices, "recorded %s: %s", request->path, text.bytes);
    text_free(&text);
    return is_done ? status.exit_status : console_fail(&err);
}

static int run(struct record_command *command, char **argv) {
    struct engine_request *targets = &command->request.targets;
    struct error err;
    char **words = NULL;
    if (!words_parse(argv, options, take_option, command, &words, &err))
        return console_fail_usage("record", &err);
    if (command->helps)
        return console_print_help(help);
    if (command->lists)
        return list_library(command);
    if (words)
        VECTOR_PUSH_IN(&command->arena, &targets->commands, words);
    if (targets->commands.count || targets->processes.count || targets->records_all || command->replayed)
        return record(command);
    error_set(&err, "nothing to record: give a command after --, a process with -p, or --all");
    return console_fail_usage("record", &err);
}

int record_main(int argc, char **argv) {
    (void)argc;
    struct record_command command = {0};
    int status = run(&command, argv);
    arena_free(&command.arena);
    return status;
}
