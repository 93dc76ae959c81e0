/* process/refusal.h: works out why the kernel keeps dowse away from a process. Private to this folder.
 * Each call sets `err` and returns false. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

/* With `err->cause` ESRCH. */
bool refusal_ended(struct error *err);
/* `cause` is the errno of `action`, which needed the right to trace `tid`. */
bool refusal_explain(pid_t tid, int cause, const char *action, struct error *err);
/* With `err->cause` EBUSY. */
bool refusal_traced_by(pid_t tracer, struct error *err);
/* Whether Yama lets dowse trace its descendants and no others. */
bool refusal_spares_only_descendants(void);
