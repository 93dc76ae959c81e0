/* process/timeouts.h: the timeouts of the waits that the kernel would start again in full. Private to this folder. */
#pragma once

#include "process/blocked.h"

enum timeout_form {
    TIMEOUT_NONE,
    TIMEOUT_MILLISECONDS, /* in the argument itself */
    TIMEOUT_TIMESPEC,     /* that the argument points to */
    TIMEOUT_RING,         /* a timespec, by way of the structure of io_uring's that the argument points to */
};

enum { RING_WORDS = 3, RING_TIMEOUT_WORD = 2 };

struct timeout {
    enum timeout_form form;
    int argument;
    uint64_t address; /* of the timespec */
    uint64_t length;
};

struct timeout timeout_of(const struct process *process, const struct call *call);
/* Rounded up, since no wait may end early. */
uint64_t timeout_in_milliseconds(uint64_t length);

struct sleep {
    uint64_t since; /* 0 if the kernel does not tell */
    uint64_t count; /* of the thread's sleeps so far, this one included */
};

/* When a blocked thread fell asleep; never too early. It moves the caller to that thread's processor, for good. */
struct sleep timeout_sleep_of(pid_t tid);
/* Whether the thread, now stopped, has slept in nothing else since. */
bool timeout_is_same_sleep(pid_t tid, const struct sleep *sleep);
