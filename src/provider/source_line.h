/* provider/source_line.h: the pid provider's probes on lines of source, named `util.c@120`. */
#pragma once

#include "provider/provider.h"

bool source_line_is_asked(const struct probe_name *description);
void source_line_list_probes(const struct provider_query *query);
/* Offers the nearest lines that have code, and the files of a like name. */
void source_line_suggest(const struct provider_query *query, struct suggestions *suggestions);
