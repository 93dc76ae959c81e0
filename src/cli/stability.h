/* cli/stability.h: what -v prints: how far a script can rely on its probes, in DTrace's terms. */
#pragma once

#include "base/text.h"
#include "session/session.h"

/* The attributes of a probe's description and of its arguments. */
void stability_describe_probe(const struct engine_probe *probe, struct text *out);
/* The lowest attributes among the descriptions, and among the statements, of one script. */
void stability_describe_script(const struct session *session, size_t script, struct text *out);
