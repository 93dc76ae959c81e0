/* process/seccomp.h: tells, without trying it, whether a process's seccomp filters let a system call through.
 * Private to this folder. */
#pragma once

#include "process/hold.h"

#include <linux/filter.h>

struct seccomp_filter {
    const struct sock_filter *code;
    size_t length;
};

/* The distinct filters of all the threads. */
struct seccomp_filters {
    struct arena arena;
    VECTOR(struct seccomp_filter) filters;
};

struct seccomp_call {
    int number;
    uint64_t arguments[6];
    unsigned known; /* bit i is set if `arguments[i]` is known */
};

/* Fails, with the reason, where a thread has filters that are neither readable nor those that dowse runs under. */
bool seccomp_read(const struct hold *hold, struct seccomp_filters *filters, struct error *err);
void seccomp_free(struct seccomp_filters *filters);
/* True only if the call runs whatever its unknown arguments are. */
bool seccomp_filter_allows(const struct seccomp_filter *filter, const struct seccomp_call *call);
bool seccomp_allows(const struct seccomp_filters *filters, const struct seccomp_call *call);
