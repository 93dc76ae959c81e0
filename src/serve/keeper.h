/* serve/keeper.h: the process that stays with one run, whatever becomes of the server. It is the recorder's parent and
 * the other end of a launched program's terminal. serve/runs.h describes the files that it keeps. */
#pragma once

#include "base/error.h"

#include <signal.h>

/* It is started as `dowse ui --keep FOLDER WORD...`, with the control FIFO as this descriptor. */
#define KEEPER_FLAG "--keep"
enum { KEEPER_CONTROL = 3 };

/* Forks, and returns at once in the parent. The child runs `dowse WORD...` and returns when that has ended.
 * Setting `interrupted` stops the recording. */
bool keeper_run(const char *folder, char **words, const volatile sig_atomic_t *interrupted, struct error *err);
