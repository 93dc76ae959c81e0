/* Keeps steps of input in the file, and says when each is due in a replay. */
#include "recording/input/steps.h"

#include "process/usage.h"
#include "recording/wire.h"

#include <inttypes.h>

/* A new build may print something else. Its output is given up on once the program has been idle for twice as long as
 * the recorded one took, and this much more; or, if it keeps busy, after the second limit. */
#define IDLE_PATIENCE SECOND
#define BUSY_PATIENCE (10 * SECOND)
#define MEASURING_INTERVAL (200 * MILLISECOND) /* each time reads all of /proc */
#define LONGEST_PAUSE (UINT64_C(1) << 56)

enum { IDLE_FACTOR = 2, BUSY_FACTOR = 10 };

const char *const input_device_words[INPUT_DEVICES] = {"terminal", "x11"};

static bool read_step(struct wire *wire, struct step *step) {
    step->kind = (enum step_kind)wire_get_below(wire, STEP_KINDS);
    step->pause = wire_get_below(wire, LONGEST_PAUSE);
    step->first = wire_get(wire);
    step->second = wire_get(wire);
    struct wire bytes = wire_get_bytes(wire);
    step->bytes = (const char *)bytes.next;
    step->size = wire_left(&bytes);
    return !wire->has_failed;
}

bool steps_parse(struct arena *arena, const char *bytes, size_t size, step_vector *steps) {
    struct wire wire = wire_of(bytes, size);
    for (struct step step; wire_left(&wire) && read_step(&wire, &step);)
        VECTOR_PUSH_IN(arena, steps, step);
    return !wire.has_failed;
}

void input_open(struct input *input, struct recorder *recorder, enum input_device device) {
    const struct input_scripts *scripts = recorder_request_of(recorder)->native_argument;
    *input = (struct input){.recorder = recorder,
                            .device = device,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .script = scripts ? scripts->of[device] : NULL};
}

bool input_start(struct input *input, struct error *err) {
    static const struct track_shape shape = {.name = "input",
                                             .kind = TRACK_POINT,
                                             .columns = {{"kind", COLUMN_STRING}, {"detail", COLUMN_STRING}},
                                             .column_count = 2,
                                             .begin_count = 2,
                                             .key_column = NO_COLUMN,
                                             .name_column = 0,
                                             .weight_column = NO_COLUMN};
    static const struct recording_instrument described[INPUT_DEVICES] = {
        {INPUT_INSTRUMENT "-terminal", "Terminal Input", "Input", "What was typed.", "", 0},
        {INPUT_INSTRUMENT "-x11", "X11 Input", "Input", "The display's keys, buttons and pointer.", "", 0}};
    struct writer *writer = recorder_writer(input->recorder);
    input->track = writer_add_track(writer, writer_add_instrument(writer, &described[input->device]), &shape);
    input->target = engine_target(recorder_engine(input->recorder));
    input->waiting_since = input->quiet_since = recorder_now(input->recorder);
    return input->track || error_set(err, "a recording has at most %d tracks", TRACK_LIMIT);
}

void input_add(struct input *input, struct step step, uint64_t time) {
    pthread_mutex_lock(&input->lock);
    time = MAX(time, input->latest);
    WIRE_PUT(&input->unsaved, step.kind, time - input->latest, step.first, step.second);
    wire_put_bytes(&input->unsaved, step.bytes, step.size);
    input->latest = time;
    pthread_mutex_unlock(&input->lock);
}

static void describe_typing(struct text *detail, const struct step *step) {
    for (size_t i = 0; i < step->size; i++) {
        unsigned char byte = (unsigned char)step->bytes[i];
        if (byte < ' ' || byte == 0x7f)
            text_printf(detail, "^%c", byte ^ 0x40);
        else
            text_append_char(detail, (char)byte);
    }
}

static void add_event(struct input *input, const struct step *step) {
    static const char *const names[STEP_KINDS] = {NULL, NULL, "typed", "resize", "key", "button", "move"};
    if (!names[step->kind])
        return;
    struct text detail = {0};
    if (step->kind == STEP_TYPE && step->first)
        text_append_string(&detail, "(hidden)");
    else if (step->kind == STEP_TYPE)
        describe_typing(&detail, step);
    else if (step->kind == STEP_KEY || step->kind == STEP_BUTTON)
        text_printf(&detail, "%" PRIu64 " %s", step->first, step->second ? "down" : "up");
    else
        text_printf(&detail, "%" PRIu64 ", %" PRIu64, step->first, step->second);
    struct event_input event = {.time = input->saved_until,
                                .thread = recorder_thread(input->recorder, input->target, input->target),
                                .values =
                                    (struct datum[]){{.text = names[step->kind]}, {.text = text_string(&detail)}}};
    track_add(input->track, &event, 0);
    text_free(&detail);
}

void input_save(struct input *input) {
    pthread_mutex_lock(&input->lock);
    struct text steps = input->unsaved;
    input->unsaved = (struct text){0};
    if (input->wants_stop)
        recorder_stop(input->recorder);
    pthread_mutex_unlock(&input->lock);
    if (steps.length == 0)
        return;
    struct wire wire = wire_of(steps.bytes, steps.length);
    for (struct step step; wire_left(&wire) && read_step(&wire, &step);) {
        input->saved_until += step.pause;
        add_event(input, &step);
    }
    struct text name = {0};
    text_printf(&name, INPUT_INSTRUMENT "/%s", input_device_words[input->device]);
    writer_attach(recorder_writer(input->recorder), name.bytes, steps.bytes, steps.length);
    text_free(&name);
    text_free(&steps);
}

static void note_process(void *self, pid_t pid) {
    (void)pid;
    *(bool *)self = true;
}

static size_t count_unplayed(const struct input *input) {
    size_t count = 0;
    for (size_t i = input->next; input->script && i < input->script->count; i++) {
        const struct step *step = &input->script->items[i];
        count += step->kind == STEP_TYPE || ((step->kind == STEP_KEY || step->kind == STEP_BUTTON) && step->second);
    }
    return count;
}

void input_stop(struct input *input) {
    const struct notices *notices = recorder_notices(input->recorder);
    bool is_running = false;
    engine_processes(recorder_engine(input->recorder), note_process, &is_running);
    if (is_running)
        input_add(input, (struct step){.kind = STEP_STOP}, recorder_now(input->recorder));
    input_save(input);
    if (input->missed)
        notice(notices, "the output before %zu of the inputs was not as recorded; each was sent after a wait",
               input->missed);
    if (count_unplayed(input))
        notice(notices, "the run ended with %zu of the recorded inputs unsent", count_unplayed(input));
}

void input_close(struct input *input) {
    text_free(&input->unsaved);
}

/* A wrapper script uses no time of its own while it waits for the program that it started. */
static uint64_t family_time(pid_t target) {
    uint64_t time = usage_process_time(target);
    pid_vector descendants = {0};
    find_descendants(target, &descendants);
    VECTOR_EACH (pid, &descendants)
        time += usage_process_time(*pid);
    VECTOR_FREE(&descendants);
    return time;
}

static bool is_overdue(struct input *input, const struct step *step, uint64_t now) {
    if (now - MAX(input->measured_at, input->waiting_since) < MEASURING_INTERVAL)
        return false;
    uint64_t cpu_time = family_time(input->target);
    if (cpu_time != input->cpu_time)
        input->quiet_since = now;
    input->cpu_time = cpu_time;
    input->measured_at = now;
    return now - MAX(input->quiet_since, input->waiting_since) > IDLE_FACTOR * step->pause + IDLE_PATIENCE ||
           now - input->waiting_since > BUSY_FACTOR * step->pause + BUSY_PATIENCE;
}

const struct step *input_due(struct input *input, input_output_test *has_come, void *self) {
    while (input->script && input->next < input->script->count) {
        const struct step *step = &input->script->items[input->next];
        uint64_t now = recorder_now(input->recorder);
        bool is_await = step->kind == STEP_AWAIT, has_output = is_await && has_come(self, step);
        if (is_await ? !has_output && !is_overdue(input, step, now) : now - input->waiting_since < step->pause)
            return NULL;
        input->next++;
        /* Counting from when a step was due keeps many short pauses from adding up to a delay. */
        input->waiting_since = is_await ? now : input->waiting_since + step->pause;
        input->missed += is_await && !has_output;
        if (step->kind == STEP_STOP) {
            pthread_mutex_lock(&input->lock);
            input->wants_stop = true;
            pthread_mutex_unlock(&input->lock);
        } else if (!has_output) {
            return step;
        }
    }
    return NULL;
}
