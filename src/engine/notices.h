/* engine/notices.h: what both engines tell the user. */
#pragma once

#include "base/error.h"
#include "base/map.h"
#include "base/probe_name.h"

/* Zero it first, and free `texts` last. */
struct told_notices {
    const struct notices *out;
    struct map texts;
};

/* Notices that reach `out` only the first time. */
struct notices notices_once(struct told_notices *told, const struct notices *out);
void notice_unarmed(const struct notices *notices, const struct probe_name *probe, const char *reason);
/* Says nothing if there were none. */
void notice_cut_strings(const struct notices *notices, uint64_t count, uint32_t string_size);
