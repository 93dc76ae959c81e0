/* process/orphans.h: keeps the daemons that a launched command makes within dowse's reach.
 * Under Yama's scope 1 a user may trace only descendants, and a daemon is its parent's no longer. So dowse stands in
 * for init. Unlike PR_SET_PTRACER, that changes no setting of the program's, and lets none of its peers in. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Returns whether that is needed, and so done. */
bool orphans_adopt(void);
/* Collects the calling thread's children that have ended, up to the first that `is_launched`. */
void orphans_reap(bool (*is_launched)(void *self, pid_t pid), void *self);
