/* process/inheritance.h: what dowse was started with, and so what a launched command gets. Private to this folder. */
#pragma once

#include <stdbool.h>

/* In a forked child, just before its exec. Safe although other threads held locks at the fork. */
void inheritance_restore(void);
/* Whether dowse was started with the signal ignored. */
bool inheritance_ignores(int signal);
