/* process/witness.h: tells a signal that was sent to dowse's process group from one that was sent to dowse alone.
 * The two look the same to a handler, so an idle child stays in the group with every signal blocked. It runs a program
 * of its own, so that no search for dowse by name, words or file finds it. Private to this folder. */
#pragma once

#include <stdbool.h>

/* Begins to start it, unless there is one. It ends once each start has had its stop, or with the calling thread. */
void witness_start(void);
/* Waits until it no longer shares dowse's memory. */
void witness_await(void);
/* False too if the system would not start one. */
bool witness_has_had(int signal);
void witness_stop(void);
