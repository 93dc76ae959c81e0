/* consume/spool.h: writes dowse's output and messages, and runs its commands, in order and off the thread that traces.
 * So a pager, a full pipe or Ctrl-S never keeps dowse from answering a program. Like the streams, it is the whole
 * process's. While it is closed, everything is done at once; while it is open, only one thread may use it. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>

enum { SPOOL_CONGESTED = 256 << 10, SPOOL_FULL = 32 << 20 };

/* Once `*abandoned` is set, nothing more is waited for. */
void spool_open(const volatile sig_atomic_t *abandoned);
/* Waits for all that is left. */
void spool_close(void);

/* `*failure`, unless NULL, gets an errno value then or later; once it has one, the bytes are dropped. This never waits
 * until twice SPOOL_FULL bytes are queued. */
void spool_write(int descriptor, const char *bytes, size_t size, _Atomic int *failure);
/* `run` returns 0 or an errno value, and frees its argument. It counts as half of SPOOL_CONGESTED. */
void spool_call(int (*run)(void *self), void *self, _Atomic int *failure);

/* Waits until no more than this many bytes are queued. */
void spool_await(size_t backlog);
void spool_await_calls(void);
bool spool_is_empty(void);
/* True while more than SPOOL_CONGESTED bytes are queued. */
const _Atomic bool *spool_congestion(void);
