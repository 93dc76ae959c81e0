/* provider/syscall_names.h: the names of x86-64 Linux's system calls, as strace spells them. Both engines use them. */
#pragma once

enum { SYSCALL_NUMBER_LIMIT = 512 };

/* NULL if no call has that number. */
const char *syscall_name(int number);
/* What programs on Linux mostly call in place of an older or foreign name such as `open`; else NULL. */
const char *syscall_successors(const char *name);
