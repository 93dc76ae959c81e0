/* base/thread.h: threads that help the main one. */
#pragma once

#include <stdbool.h>

/* Starts one that nobody joins, with a small stack and every signal blocked. Fails if the user may have no more. */
bool thread_start(void *(*run)(void *self), void *self);
