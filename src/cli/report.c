/* cli/report.c: dowse report. */
#include "base/clock.h"
#include "base/file.h"
#include "cli/console.h"
#include "cli/cprobes.h"
#include "cli/progress.h"
#include "cli/recordings.h"
#include "cli/words.h"
#include "recording/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static const char help[] =
    "Usage: dowse report FILE [OPTION...]\n"
    "Prints or exports a recording.\n"
    "\n"
    "  -i, --instrument NAME    only this instrument, or INSTRUMENT/TRACK; it may be repeated\n"
    "      --format FORMAT      text, json, csv, opml, folded, pprof or perfetto\n"
    "      --view VIEW          summary, top-down, bottom-up, flat or events\n"
    "  -o, --output FILE        write to a file\n"
    "  -f, --force              replace the file if it exists\n"
    "      --verify             check every checksum, also of a large file\n"
    "\n"
    "Filters:\n"
    "      --from TIME          since the recording's start, such as 1.5s\n"
    "      --to TIME            and until then\n"
    "      --thread TID         events of this thread\n"
    "      --text TEXT          events that have this in their name, columns or stack\n"
    "      --name NAME          events of exactly this name, class or state\n"
    "      --depth N            this many levels of a tree\n"
    "      --min-duration TIME  events that last at least this long\n"
    "\n"
    "Trees:\n"
    "      --by-thread          a tree for each thread\n"
    "      --by-stack           place calls and intervals by their stacks, not by the recorded calls around them\n"
    "      --hide-system        charge system libraries to their callers\n"
    "      --focus FUNCTION     only what lies under this function\n"
    "      --measure WHAT       total, count, or for allocations live or growth\n"
    "\n"
    "Events:\n"
    "      --sort COLUMN        time, duration, thread, name or a column; -COLUMN reverses the order\n"
    "      --stacks             show each event's stack\n"
    "  -n, --limit N            this many events or rows\n"
    "\n"
    "Examples:\n"
    "  dowse report before.dowse\n"
    "  dowse report before.dowse -i allocations --view bottom-up --measure live\n"
    "  dowse report before.dowse --format perfetto -o before.pftrace\n"
    "\n";

enum { FORMAT = WORD_LONG_ONLY, VIEW, VERIFY, FROM, TO, THREAD, TEXT, NAME, DEPTH, MIN_DURATION };
enum { BY_THREAD = MIN_DURATION + 1, BY_STACK, HIDE_SYSTEM, FOCUS, MEASURE, SORT, STACKS };

static const struct word_option options[] = {{"instrument", 'i', true},
                                             {"format", FORMAT, true},
                                             {"view", VIEW, true},
                                             {"output", 'o', true},
                                             {"force", 'f', false},
                                             {"verify", VERIFY, false},
                                             {"from", FROM, true},
                                             {"to", TO, true},
                                             {"thread", THREAD, true},
                                             {"text", TEXT, true},
                                             {"name", NAME, true},
                                             {"depth", DEPTH, true},
                                             {"min-duration", MIN_DURATION, true},
                                             {"by-thread", BY_THREAD, false},
                                             {"by-stack", BY_STACK, false},
                                             {"hide-system", HIDE_SYSTEM, false},
                                             {"focus", FOCUS, true},
                                             {"measure", MEASURE, true},
                                             {"sort", SORT, true},
                                             {"stacks", STACKS, false},
                                             {"limit", 'n', true},
                                             {"help", 'h', false},
                                             {NULL, 0, false}};

struct report_command {
    struct report_request request;
    const char *path, *output_path;
    bool overwrites, verifies, helps;
    struct progress_line progress;
    uint64_t next_progress;
    struct arena arena;
};

static bool read_small_count(const char *option, const char *value, uint32_t *count, struct error *err) {
    uint64_t wide = 0;
    bool is_read = words_read_count(option, value, INT32_MAX, &wide, err);
    *count = (uint32_t)wide;
    return is_read;
}

static bool take_choice(struct report_request *request, int id, const char *value, struct error *err) {
    static const char *const measures[] = {"total", "count", "live", "growth"};
    int choice = 0;
    bool is_read = false;
    if (id == FORMAT) {
        is_read = words_read_choice("format", value, report_format_words, REPORT_FORMATS, &choice, err);
        request->format = choice;
    } else if (id == VIEW) {
        is_read = words_read_choice("view", value, report_view_words + 1, REPORT_VIEWS - 1, &choice, err);
        request->view = choice + 1;
    } else {
        is_read = words_read_choice("measure", value, measures, COUNT_OF(measures), &choice, err);
        request->tree.measure = choice;
    }
    return is_read;
}

static bool take_value(struct report_command *command, int id, const char *value, struct error *err) {
    struct report_request *request = &command->request;
    struct query *query = &request->query;
    switch (id) {
    case WORD_OPERAND:
        if (command->path)
            return error_set(err, "a report is of one recording, but '%s' follows '%s'", value, command->path);
        command->path = value;
        return true;
    case FORMAT:
    case VIEW:
    case MEASURE:
        return take_choice(request, id, value, err);
    case FROM:
        return words_read_time("from", value, &query->from, err);
    case TO:
        return words_read_time("to", value, &query->to, err) &&
               (query->to || error_set(err, "--to must be more than 0"));
    case MIN_DURATION:
        return words_read_time("min-duration", value, &query->least_duration, err);
    case THREAD:
        return read_small_count("thread", value, &query->tid, err);
    case DEPTH:
        return read_small_count("depth", value, &query->depth, err);
    case 'n':
        return words_read_count("limit", value, INT64_MAX, &request->limit, err);
    default:
        return true;
    }
}

static bool take_option(void *self, int id, const char *value, struct error *err) {
    struct report_command *command = self;
    struct report_request *request = &command->request;
    const struct {
        int id;
        const char **place;
    } texts[] = {{'o', &command->output_path},
                 {TEXT, &request->query.text},
                 {NAME, &request->query.name},
                 {FOCUS, &request->tree.focus},
                 {SORT, &request->sort}};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (texts[i].id == id)
            *texts[i].place = value;
    if (id == 'i')
        VECTOR_PUSH_IN(&command->arena, &request->instruments, value);
    command->overwrites |= id == 'f';
    command->verifies |= id == VERIFY;
    command->helps |= id == 'h';
    request->tree.by_thread |= id == BY_THREAD;
    request->tree.by_stack |= id == BY_STACK;
    request->tree.hides_system |= id == HIDE_SYSTEM;
    request->shows_stacks |= id == STACKS;
    return take_value(command, id, value, err);
}

/* An option that only one view obeys chooses that view. */
static void imply_view(struct report_request *request) {
    const struct tree_request *tree = &request->tree;
    if (request->view != VIEW_DEFAULT || request->format > REPORT_OPML)
        return;
    if (request->sort)
        request->view = VIEW_EVENTS;
    else if (tree->by_thread || tree->by_stack || tree->hides_system || tree->focus)
        request->view = VIEW_TOP_DOWN;
}

static bool show_progress(void *self, uint64_t done, uint64_t total) {
    struct report_command *command = self;
    uint64_t now = clock_now();
    if (now >= command->next_progress) {
        progress_show(&command->progress, "reading events: %u%%", (unsigned)(100 * done / total));
        command->next_progress = now + 100 * MILLISECOND;
    }
    return true;
}

/* A file that is replaced is cut to size only afterwards, so that a request that makes no sense leaves it whole. */
static int open_output(const struct report_command *command, struct error *err) {
    const char *path = command->output_path;
    if (!path && command->request.format >= REPORT_PPROF && isatty(STDOUT_FILENO)) {
        error_set(err, "the %s format is binary, and the output is a terminal",
                  report_format_words[command->request.format]);
        error_remedy(err, "name a file with -o");
        return -1;
    }
    if (!path)
        return STDOUT_FILENO;
    if (file_is_same(path, command->path)) {
        error_set(err, "%s is the recording itself", path);
        return -1;
    }
    if (!writer_check_path(path, command->overwrites, err))
        return -1;
    int descriptor = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY, 0666);
    if (descriptor < 0)
        error_from_errno(err, errno, "cannot create %s", path);
    return descriptor;
}

static int write_report(struct report_command *command) {
    struct error err, write_error;
    const char *path = command->output_path;
    bool is_new = path && access(path, F_OK) != 0;
    int descriptor = open_output(command, &err);
    if (descriptor < 0)
        return console_fail(&err);
    struct output output;
    output_open(&output, descriptor, NULL);
    command->request.query.progress = show_progress;
    command->request.query.self = command;
    command->next_progress = clock_now() + SECOND / 2;
    bool is_done = report_write(&command->request, &output, &err);
    bool is_misused = !is_done && err.cause == EINVAL;
    progress_clear(&command->progress);
    if (!recordings_close_output(&output, path, &write_error) && is_done) {
        err = write_error;
        is_done = false;
    }
    if (path && !is_new && !is_misused && ftruncate(descriptor, lseek(descriptor, 0, SEEK_CUR)) != 0 && errno == EIO)
        is_done = error_from_errno(&err, errno, "cannot write to %s", path);
    if (path)
        close(descriptor);
    if (is_new && !is_done)
        unlink(path);
    if (is_done)
        return STATUS_OK;
    return is_misused ? console_fail_usage("report", &err) : console_fail(&err);
}

/* Only text and JSON have a place for notes. */
static void repeat_losses(const struct report_command *command) {
    const struct recording_contents *contents = recording_contents(command->request.query.recording);
    size_t count = 0;
    VECTOR_EACH (note, &contents->notes)
        count += note->kind != NOTE_NOTICE;
    if (count && command->request.format > REPORT_JSON)
        notice(&console_notices, "%s lacks some events, because of drops or faults; its text report says which",
               command->path);
}

static int run(struct report_command *command, char **argv) {
    struct error err;
    if (!words_parse(argv, options, take_option, command, NULL, &err))
        return console_fail_usage("report", &err);
    if (command->helps)
        return console_print_help(help) || console_print_help(log_report_help);
    if (!command->path) {
        error_set(&err, "give the recording to report on");
        return console_fail_usage("report", &err);
    }
    imply_view(&command->request);
    command->request.query.recording = recordings_open(command->path, command->verifies, &err);
    if (!command->request.query.recording)
        return console_fail(&err);
    repeat_losses(command);
    return write_report(command);
}

int report_main(int argc, char **argv) {
    if (log_report_is_asked(argc, argv))
        return log_report_main(argc, argv);
    struct report_command command = {0};
    int status = run(&command, argv);
    recording_close(command.request.query.recording);
    arena_free(&command.arena);
    return status;
}
