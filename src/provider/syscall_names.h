/* provider/syscall_names.h: the names of x86-64 Linux's system calls, as strace spells them. Both engines use them. */
#pragma once

#include "abi/events.h"

#include <stdbool.h>

/* For each number below ABI_SYSCALL_COUNT; else NULL. One that Linux has not named, as far as dowse knows, is like
 * `syscall_600`, and ABI_SYSCALL_OTHER is `syscall_other`. */
const char *syscall_name(int number);
bool syscall_is_named(int number);
/* The name that `syscall_N` stands for, so that a script outlives the naming of its call. Anything else stays. */
const char *syscall_by_number(const char *function);
/* What programs on Linux mostly call in place of an older or foreign name such as `open`; else NULL. */
const char *syscall_successors(const char *name);
