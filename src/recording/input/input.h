/* recording/input/input.h: records what the user types or clicks, and runs a recording again.
 * No instrument can ask for input to be recorded: only these calls do. */
#pragma once

#include "recording/recorder.h"

enum input_device { INPUT_TERMINAL, INPUT_X11, INPUT_DEVICES };

extern const char *const input_device_words[INPUT_DEVICES];

/* Makes the request record that device. `arena` outlives the recorder. */
void input_record(struct recorder_request *request, enum input_device device, struct arena *arena);

/* Completes the request from the recording at `path`: its command unless the request has one, its instruments but
 * for those that the request has, its settings, and its input, which is played back and recorded anew. */
bool input_replay(struct recorder_request *request, const char *path, struct arena *arena, struct error *err);
