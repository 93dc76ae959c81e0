/* recording/input/steps.h: input as a list of steps, which a recording keeps as the attachment "input/DEVICE".
 * A step is five wire values: its kind, its pause, two numbers and some bytes. */
#pragma once

#include "base/clock.h"
#include "recording/input/input.h"
#include "recording/native.h"

#include <pthread.h>

#define INPUT_INSTRUMENT "input"

/* These numbers are part of the file format. */
enum step_kind {
    STEP_AWAIT,  /* output: on a terminal `bytes`, `first` times over; under X, `first` windows shown in all */
    STEP_STOP,   /* the recording was stopped while the program ran */
    STEP_TYPE,   /* `bytes`; `first` is 1 if the terminal hid them */
    STEP_RESIZE, /* rows and columns */
    STEP_KEY,    /* its code, and 1 for a press */
    STEP_BUTTON, /* likewise */
    STEP_MOVE,   /* x and y */
    STEP_KINDS
};

struct step {
    enum step_kind kind;
    uint64_t pause; /* since the step before; for STEP_AWAIT, how long the output took */
    uint64_t first, second;
    const char *bytes;
    size_t size;
};

typedef VECTOR(struct step) step_vector;

/* The steps point into `bytes`. False if they are damaged. */
bool steps_parse(struct arena *arena, const char *bytes, size_t size, step_vector *steps);

/* What the devices share. One other thread than the recorder's may add and play steps. */
struct input {
    struct recorder *recorder;
    enum input_device device;
    struct track_writer *track;
    pthread_mutex_t lock; /* over the next four */
    struct text unsaved;
    uint64_t latest, saved_until; /* the times of the last step added, and of the last one saved */
    bool wants_stop;

    const step_vector *script; /* NULL unless this is a replay */
    size_t next;
    uint64_t waiting_since, quiet_since;
    uint64_t cpu_time, measured_at; /* of the target and its descendants */
    size_t missed;                  /* awaited outputs that never came */
    pid_t target;
};

/* The request's `native_argument` holds a script for each device. */
struct input_scripts {
    const step_vector *of[INPUT_DEVICES];
};

void input_open(struct input *input, struct recorder *recorder, enum input_device device);
bool input_start(struct input *input, struct error *err);
/* Works out the step's pause from `time`. */
void input_add(struct input *input, struct step step, uint64_t time);
/* Puts the steps so far into the file. */
void input_save(struct input *input);
/* Once no other thread uses it. */
void input_stop(struct input *input);
void input_close(struct input *input);

/* Whether the output that a step awaits has come. */
typedef bool input_output_test(void *self, const struct step *step);
/* The next step of the replay if it is time for it, else NULL. It is never STEP_STOP, and is STEP_AWAIT only if that
 * output is given up on. */
const struct step *input_due(struct input *input, input_output_test *has_come, void *self);

extern const struct recorder_native terminal_native, x11_native;
