#include "engine/notices.h"

#include <inttypes.h>

static void say_once(void *self, const char *text) {
    struct told_notices *told = self;
    if (map_get_string(&told->texts, text))
        return;
    map_put_string(&told->texts, text, told);
    notice(told->out, "%s", text);
}

struct notices notices_once(struct told_notices *told, const struct notices *out) {
    told->out = out;
    return (struct notices){say_once, told};
}

void notice_unarmed(const struct notices *notices, const struct probe_name *probe, const char *reason) {
    notice(notices, "cannot arm %s:%s:%s:%s: %s", probe->provider, probe->module, probe->function, probe->name, reason);
}

void notice_cut_strings(const struct notices *notices, uint64_t count, uint32_t string_size) {
    if (count)
        notice(notices, "%" PRIu64 " %s cut to %" PRIu32 " bytes; raise -x strsize to see more", count,
               count == 1 ? "string was" : "strings were", string_size - 1);
}
