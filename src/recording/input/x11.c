/* X11 input: the RECORD extension reports the whole display's keys, buttons and pointer, and XTEST plays them back.
 * The output that a replay waits for is the windows that had been shown before each input. */
#include "recording/input/steps.h"
#include "recording/input/xlib.h"

enum { CODES = 256 };

struct x11 {
    struct input input;
    struct xlib xlib;
    struct x_display *control, *data; /* the second only carries what is recorded */
    unsigned long context;
    bool has_begun, is_stopped;
    uint32_t first_server_time; /* in ms, at `first_time` */
    uint64_t first_time;
    uint64_t windows, noted_windows, window_at;
    bool is_down[2][CODES]; /* the keys and the buttons that the replay holds */
};

static void add_step(struct x11 *x11, struct step step, uint64_t time) {
    if (x11->windows != x11->noted_windows)
        input_add(&x11->input, (struct step){STEP_AWAIT, .first = x11->windows}, x11->window_at);
    x11->noted_windows = x11->windows;
    input_add(&x11->input, step, time);
}

/* An event is its type, its key or button, and from byte 20 the pointer's place on the screen. */
static void take_event(struct x11 *x11, const unsigned char *event, uint64_t time) {
    int type = event[0] & 0x7f;
    uint16_t place[2];
    memcpy(place, event + 20, sizeof(place));
    if (type == X_MOTION)
        add_step(x11, (struct step){STEP_MOVE, .first = place[0], .second = place[1]}, time);
    else if (type == X_KEY_PRESS || type == X_KEY_RELEASE)
        add_step(x11, (struct step){STEP_KEY, .first = event[1], .second = type == X_KEY_PRESS}, time);
    else if (type == X_BUTTON_PRESS || type == X_BUTTON_RELEASE)
        add_step(x11, (struct step){STEP_BUTTON, .first = event[1], .second = type == X_BUTTON_PRESS}, time);
}

static void intercept(void *self, struct x_intercept *data) {
    enum { EVENT_WORDS = 8 };
    struct x11 *x11 = self;
    uint64_t now = recorder_now(x11->input.recorder);
    if (data->category == X_START_OF_DATA) {
        x11->has_begun = true;
        x11->first_server_time = (uint32_t)data->server_time;
        x11->first_time = now;
    }
    uint64_t time = MIN(x11->first_time + ((uint32_t)data->server_time - x11->first_server_time) * MILLISECOND, now);
    if (data->category == X_FROM_CLIENT) {
        x11->windows++;
        x11->window_at = time;
        x11->input.quiet_since = now;
    } else if (data->category == X_FROM_SERVER && data->words >= EVENT_WORDS && !x11->is_stopped) {
        take_event(x11, data->data, time);
    }
    x11->xlib.XRecordFreeData(data);
}

static bool have_windows_come(void *self, const struct step *step) {
    return ((struct x11 *)self)->windows >= step->first;
}

static void press(struct x11 *x11, bool is_button, unsigned code, bool is_down) {
    (is_button ? x11->xlib.XTestFakeButtonEvent : x11->xlib.XTestFakeKeyEvent)(x11->control, code, is_down, 0);
    x11->is_down[is_button][code] = is_down;
}

static void x11_poll(void *self) {
    struct x11 *x11 = self;
    x11->xlib.XRecordProcessReplies(x11->data);
    for (const struct step *step; (step = input_due(&x11->input, have_windows_come, x11));) {
        if (step->kind == STEP_MOVE)
            x11->xlib.XTestFakeMotionEvent(x11->control, -1, (int16_t)step->first, (int16_t)step->second, 0);
        else if (step->kind == STEP_KEY || step->kind == STEP_BUTTON)
            press(x11, step->kind == STEP_BUTTON, (uint8_t)step->first, step->second != 0);
    }
    /* The server holds back what it has recorded until it has something else to send. */
    x11->xlib.XSync(x11->control, false);
    input_save(&x11->input);
}

/* Xlib's own handler would exit, as when a recorded button does not exist here. */
static int ignore_error(struct x_display *display, void *event) {
    (void)display;
    (void)event;
    return 0;
}

static void x11_close(void *self) {
    struct x11 *x11 = self;
    x11->is_stopped = true;
    for (unsigned i = 0; i < 2 * CODES; i++)
        if (x11->is_down[i / CODES][i % CODES])
            press(x11, i / CODES, i % CODES, false);
    if (x11->context)
        x11->xlib.XRecordDisableContext(x11->control, x11->context);
    if (x11->control)
        x11->xlib.XCloseDisplay(x11->control);
    if (x11->data)
        x11->xlib.XCloseDisplay(x11->data);
    input_close(&x11->input);
    free(x11);
}

static bool connect_display(struct x11 *x11, struct error *err) {
    const struct xlib *xlib = &x11->xlib;
    const char *name = getenv("DISPLAY");
    x11->control = name && *name ? xlib->XOpenDisplay(name) : NULL;
    x11->data = x11->control ? xlib->XOpenDisplay(name) : NULL;
    if (!x11->data) {
        error_set(err, "cannot open the X display '%s'", name ? name : "");
        return error_remedy(err, "set DISPLAY; xvfb-run gives a command a display of its own");
    }
    int unused;
    struct x_range range = {.core_requests = {X_MAP_WINDOW, X_MAP_WINDOW}, .device_events = {X_KEY_PRESS, X_MOTION}};
    xlib->XSetErrorHandler(ignore_error);
    if (xlib->XRecordQueryVersion(x11->control, &unused, &unused) &&
        xlib->XTestQueryExtension(x11->control, &unused, &unused, &unused, &unused))
        x11->context = xlib->XRecordCreateContext(x11->control, X_WITH_SERVER_TIME, &(unsigned long){X_ALL_CLIENTS}, 1,
                                                  &(struct x_range *){&range}, 1);
    xlib->XSync(x11->control, false);
    if (x11->context)
        return true;
    error_set(err, "the X display '%s' lacks the RECORD or the XTEST extension", name);
    return error_remedy(err, "start its server with +extension RECORD +extension XTEST");
}

static bool x11_open(void **self, struct recorder *recorder, const struct instrument *instrument,
                     struct engine_request *targets, struct error *err) {
    (void)instrument;
    (void)targets;
    struct x11 *x11 = memory_alloc(1, sizeof(*x11));
    input_open(&x11->input, recorder, INPUT_X11);
    if (xlib_load(&x11->xlib, err) && connect_display(x11, err)) {
        *self = x11;
        return true;
    }
    x11_close(x11);
    return false;
}

/* Where the pointer starts decides which window gets the first keys. */
static void note_pointer(struct x11 *x11) {
    unsigned long window;
    int x = 0, y = 0, unused;
    x11->xlib.XQueryPointer(x11->control, x11->xlib.XDefaultRootWindow(x11->control), &window, &window, &x, &y, &unused,
                            &unused, &(unsigned){0});
    add_step(x11, (struct step){STEP_MOVE, .first = (uint16_t)x, .second = (uint16_t)y}, 0);
}

static bool x11_start(void *self, struct error *err) {
    struct x11 *x11 = self;
    if (!input_start(&x11->input, err))
        return false;
    if (!x11->input.script) {
        notice(recorder_notices(x11->input.recorder),
               "all that you type or click on this display goes into the recording, in any window, passwords too");
        note_pointer(x11);
    }
    if (!x11->xlib.XRecordEnableContextAsync(x11->data, x11->context, intercept, x11) || !x11->has_begun)
        return error_set(err, "the X server refuses to record");
    return true;
}

static void x11_stopping(void *self) {
    struct x11 *x11 = self;
    x11->xlib.XRecordDisableContext(x11->control, x11->context);
    x11->xlib.XSync(x11->control, false);
    x11->xlib.XSync(x11->data, false);
    x11->xlib.XRecordProcessReplies(x11->data);
    x11->is_stopped = true;
    input_stop(&x11->input);
}

const struct recorder_native x11_native = {.name = "x11",
                                           .open = x11_open,
                                           .start = x11_start,
                                           .poll = x11_poll,
                                           .stopping = x11_stopping,
                                           .close = x11_close};
