/* process/parking.h: gets threads out of the calls that a stop breaks, before dowse stops them. Private to this folder.
 * Between a stop and its mending, the tracer must not die. So a short-lived process that shares dowse's memory does
 * both, and goes on if dowse is killed. It leaves each thread in a brief wait that a stop does not break. The hold ends
 * that wait, or else it ends by itself, and the thread takes up its call again. */
#pragma once

#include "process/find.h"
#include "process/hold.h"

/* Where the system refuses, the threads stay as they were. */
void parking_move(const struct process *process, const pid_vector *tids, const struct notices *notices);
