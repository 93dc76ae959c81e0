/* Terminal input: the command runs on a pseudo-terminal, and a thread relays between that and dowse's own streams, so
 * that typing never waits for the recorder. Before each input it notes the last line of the output since the one
 * before. A replay waits for that line, since a program may discard what is typed before its prompt. */
#include "base/file.h"
#include "recording/input/steps.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

enum { LONGEST_CUE = 40, KEPT_OUTPUT = 1 << 20, CHUNK = 4096, TICK_MILLISECONDS = 10, LAST_CHUNKS = 256 };

struct terminal {
    struct input input;
    int master, slave; /* holding the second keeps the first from hanging up */
    char path[64];
    struct termios original;
    struct winsize size;
    bool is_raw, is_relaying, should_stop, has_input_ended, is_mid_line;
    pthread_t relay;
    struct text unsent;
    struct text recent; /* the output since the last input */
    uint64_t recent_at;
    struct text unmatched; /* of a replay: the output after the last cue that was found */
    uint64_t cues_found;
};

static void keep_tail(struct text *text, size_t size) {
    if (text->length <= size)
        return;
    memmove(text->bytes, text->bytes + text->length - size, size);
    text_truncate(text, size);
}

static void append_bounded(struct text *text, const char *bytes, size_t size) {
    if (text->length > 2 * (size_t)KEPT_OUTPUT)
        keep_tail(text, KEPT_OUTPUT);
    text_append(text, bytes, size);
}

/* Counts up to `most` of the step's cues in the text, and drops the text up to the last. */
static uint64_t take_cues(struct text *text, const struct step *step, uint64_t most) {
    const char *rest = text_string(text), *end = rest + text->length;
    uint64_t count = 0;
    for (const char *found; count < most && (found = memmem(rest, (size_t)(end - rest), step->bytes, step->size));) {
        rest = found + step->size;
        count++;
    }
    keep_tail(text, (size_t)(end - rest));
    return count;
}

static void note_cue(struct terminal *terminal) {
    struct text *recent = &terminal->recent;
    if (recent->length == 0)
        return;
    size_t start = recent->length, least = recent->length - MIN(recent->length, LONGEST_CUE);
    while (start > least && isspace((unsigned char)recent->bytes[start - 1]))
        start--;
    while (start > least && recent->bytes[start - 1] != '\n')
        start--;
    char cue[LONGEST_CUE];
    struct step step = {STEP_AWAIT, .bytes = cue, .size = recent->length - start};
    memcpy(cue, recent->bytes + start, step.size);
    step.first = take_cues(recent, &step, UINT64_MAX);
    input_add(&terminal->input, step, terminal->recent_at);
    text_truncate(recent, 0);
}

static bool has_cue_come(void *self, const struct step *step) {
    struct terminal *terminal = self;
    if (step->size)
        terminal->cues_found += take_cues(&terminal->unmatched, step, step->first - terminal->cues_found);
    if (step->size && terminal->cues_found < step->first) {
        keep_tail(&terminal->unmatched, step->size - 1);
        return false;
    }
    terminal->cues_found = 0;
    return true;
}

static void type(struct terminal *terminal, const char *bytes, size_t size) {
    struct termios modes;
    bool is_hidden = tcgetattr(terminal->slave, &modes) == 0 && (modes.c_lflag & (ICANON | ECHO)) == ICANON;
    note_cue(terminal);
    input_add(&terminal->input, (struct step){STEP_TYPE, 0, is_hidden, 0, bytes, size},
              recorder_now(terminal->input.recorder));
    text_append(&terminal->unsent, bytes, size);
}

static void resize(struct terminal *terminal, struct winsize size, uint64_t time) {
    terminal->size = size;
    ioctl(terminal->master, TIOCSWINSZ, &size);
    note_cue(terminal);
    input_add(&terminal->input, (struct step){STEP_RESIZE, .first = size.ws_row, .second = size.ws_col}, time);
}

static struct winsize size_of(const struct step *step) {
    return (struct winsize){.ws_row = (unsigned short)step->first, .ws_col = (unsigned short)step->second};
}

static struct winsize own_size(void) {
    struct winsize size;
    bool is_known = ioctl(STDIN_FILENO, TIOCGWINSZ, &size) == 0 || ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0;
    return is_known && size.ws_row ? size : (struct winsize){.ws_row = 24, .ws_col = 80};
}

static void play(struct terminal *terminal) {
    for (const struct step *step; (step = input_due(&terminal->input, has_cue_come, terminal));) {
        terminal->cues_found = 0;
        if (step->kind == STEP_TYPE)
            type(terminal, step->bytes, step->size);
        else if (step->kind == STEP_RESIZE)
            resize(terminal, size_of(step), recorder_now(terminal->input.recorder));
        else if (step->kind == STEP_AWAIT) /* what came in this cue's place must not pass for the next */
            text_truncate(&terminal->unmatched, 0);
    }
}

/* A terminal has no end of file but Ctrl-D at the start of a line. */
static void read_input(struct terminal *terminal) {
    char bytes[CHUNK];
    ssize_t size = read(STDIN_FILENO, bytes, sizeof(bytes));
    if (size > 0) {
        type(terminal, bytes, (size_t)size);
        terminal->is_mid_line = bytes[size - 1] != '\n';
    } else if (size == 0 || (errno != EINTR && errno != EAGAIN)) {
        type(terminal, "\4\4", terminal->is_mid_line ? 2 : 1);
        terminal->has_input_ended = true;
    }
}

static bool read_output(struct terminal *terminal) {
    char bytes[CHUNK];
    struct error ignored;
    ssize_t size = read(terminal->master, bytes, sizeof(bytes));
    if (size <= 0)
        return false;
    file_write_all(STDOUT_FILENO, bytes, (size_t)size, &ignored);
    append_bounded(&terminal->recent, bytes, (size_t)size);
    if (terminal->input.script)
        append_bounded(&terminal->unmatched, bytes, (size_t)size);
    terminal->input.quiet_since = terminal->recent_at = recorder_now(terminal->input.recorder);
    return true;
}

static void send_input(struct terminal *terminal) {
    ssize_t sent = write(terminal->master, terminal->unsent.bytes, terminal->unsent.length);
    if (sent > 0)
        keep_tail(&terminal->unsent, terminal->unsent.length - (size_t)sent);
}

static void follow_size(struct terminal *terminal) {
    struct winsize size = own_size();
    if (size.ws_row != terminal->size.ws_row || size.ws_col != terminal->size.ws_col)
        resize(terminal, size, recorder_now(terminal->input.recorder));
}

static void *relay(void *self) {
    struct terminal *terminal = self;
    while (!__atomic_load_n(&terminal->should_stop, __ATOMIC_ACQUIRE)) {
        if (terminal->input.script)
            play(terminal);
        else
            follow_size(terminal);
        bool has_unsent = terminal->unsent.length > 0;
        bool listens = !terminal->input.script && !terminal->has_input_ended && !has_unsent;
        struct pollfd ends[] = {{terminal->master, has_unsent ? POLLIN | POLLOUT : POLLIN, 0},
                                {listens ? STDIN_FILENO : -1, POLLIN, 0}};
        poll(ends, COUNT_OF(ends), TICK_MILLISECONDS);
        if (ends[0].revents & POLLIN)
            read_output(terminal);
        if (ends[0].revents & POLLOUT)
            send_input(terminal);
        if (ends[1].revents)
            read_input(terminal);
    }
    for (int i = 0; i < LAST_CHUNKS && read_output(terminal); i++) {
    }
    return NULL;
}

static void stop_relay(struct terminal *terminal) {
    __atomic_store_n(&terminal->should_stop, true, __ATOMIC_RELEASE);
    if (terminal->is_relaying)
        pthread_join(terminal->relay, NULL);
    if (terminal->is_raw)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &terminal->original);
    terminal->is_relaying = terminal->is_raw = false;
}

/* The command may still write while it ends. */
static void *relay_output(void *self) {
    struct terminal *terminal = self;
    while (!__atomic_load_n(&terminal->should_stop, __ATOMIC_ACQUIRE))
        if (poll(&(struct pollfd){terminal->master, POLLIN, 0}, 1, TICK_MILLISECONDS) > 0)
            read_output(terminal);
    for (int i = 0; i < LAST_CHUNKS && read_output(terminal); i++) {
    }
    return NULL;
}

static int start_relay(struct terminal *terminal, void *(*work)(void *self)) {
    sigset_t all, previous; /* signals are for the recorder's thread */
    sigfillset(&all);
    terminal->should_stop = false;
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int cause = pthread_create(&terminal->relay, NULL, work, terminal);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    terminal->is_relaying = cause == 0;
    return cause;
}

static void terminal_close(void *self) {
    struct terminal *terminal = self;
    stop_relay(terminal);
    if (terminal->slave >= 0)
        close(terminal->slave);
    if (terminal->master >= 0)
        close(terminal->master);
    input_close(&terminal->input);
    text_free(&terminal->unsent);
    text_free(&terminal->recent);
    text_free(&terminal->unmatched);
    free(terminal);
}

/* Its modes are the defaults, not the user's, so that a replay elsewhere treats the same bytes alike. */
static bool open_pair(struct terminal *terminal, struct error *err) {
    struct termios modes;
    terminal->master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
    if (terminal->master >= 0 && unlockpt(terminal->master) == 0 &&
        ptsname_r(terminal->master, terminal->path, sizeof(terminal->path)) == 0)
        terminal->slave = open(terminal->path, O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (terminal->slave < 0 || tcgetattr(terminal->slave, &modes) != 0)
        return error_from_errno(err, errno, "cannot make a terminal for the command");
    modes.c_iflag |= IUTF8;
    tcsetattr(terminal->slave, TCSANOW, &modes);
    return true;
}

static bool terminal_open(void **self, struct recorder *recorder, const struct instrument *instrument,
                          struct engine_request *targets, struct error *err) {
    (void)instrument;
    if (targets->commands.count != 1) {
        error_set(err, "terminal input can be recorded only for one command that dowse starts");
        return error_remedy(err, "give the command after --");
    }
    struct terminal *terminal = memory_alloc(1, sizeof(*terminal));
    input_open(&terminal->input, recorder, INPUT_TERMINAL);
    terminal->slave = -1;
    if (!open_pair(terminal, err)) {
        terminal_close(terminal);
        return false;
    }
    const step_vector *script = terminal->input.script;
    bool has_size = script && script->count && script->items[0].kind == STEP_RESIZE;
    resize(terminal, has_size ? size_of(&script->items[0]) : own_size(), 0);
    terminal->input.next = has_size;
    targets->terminal = terminal->path;
    *self = terminal;
    return true;
}

static bool terminal_start(void *self, struct error *err) {
    struct terminal *terminal = self;
    if (!input_start(&terminal->input, err))
        return false;
    if (!terminal->input.script && tcgetattr(STDIN_FILENO, &terminal->original) == 0) {
        notice(recorder_notices(terminal->input.recorder), "all that you type goes into the recording, passwords too");
        struct termios raw = terminal->original;
        cfmakeraw(&raw);
        terminal->is_raw = tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) == 0;
    }
    int cause = start_relay(terminal, relay);
    return cause == 0 || error_from_spawn(err, cause, "cannot start a thread for the terminal");
}

static void terminal_poll(void *self) {
    input_save(&((struct terminal *)self)->input);
}

static void terminal_stopping(void *self) {
    struct terminal *terminal = self;
    stop_relay(terminal);
    note_cue(terminal);
    input_stop(&terminal->input);
    start_relay(terminal, relay_output);
}

const struct recorder_native terminal_native = {.name = "terminal",
                                                .open = terminal_open,
                                                .start = terminal_start,
                                                .poll = terminal_poll,
                                                .stopping = terminal_stopping,
                                                .close = terminal_close};
