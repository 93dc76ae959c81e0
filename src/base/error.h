/* base/error.h: failures that end an operation, and notices that do not.
 * The function that knows the cause sets it and gives the remedy; each caller wraps it with what it was doing.
 * Every error_ call returns false, so that a failing function can return its result. */
#pragma once

#include "base/memory.h"

struct error {
    char message[1024];
    char remedy[512]; /* empty if there is none */
    int cause;        /* an errno value, or 0 */
};

/* Running out of descriptors or memory makes much else seem missing or broken, so it adds a limit that is that near. */
bool error_set(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
/* The message, then ": " and the text of `cause`, then any limit of dowse's that would explain it. */
bool error_from_errno(struct error *err, int cause, const char *format, ...) PRINTF_LIKE(3, 4);
/* The same for starting a process or a thread, where EAGAIN comes from a limit too. */
bool error_from_spawn(struct error *err, int cause, const char *format, ...) PRINTF_LIKE(3, 4);
bool error_remedy(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
/* Puts the text and ": " before the message. */
bool error_wrap(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);

/* Where the lower layers send what the user must hear. A notice has no program name and no final newline. */
struct notices {
    void (*say)(void *self, const char *notice);
    void *self;
};

void notice(const struct notices *notices, const char *format, ...) PRINTF_LIKE(2, 3);
/* Says an error, with its remedy, that dowse carries on from. */
void notice_error(const struct notices *notices, const struct error *err);
