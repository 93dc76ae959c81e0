/* provider/inlined.h: makes a function's entry and return probes cover its inlined calls too. */
#pragma once

#include "provider/function_names.h"
#include "provider/typed.h"

/* Gives each name its inlined calls as `detail`, and adds the functions that exist only inlined.
 * It leaves DWARF alone where reading it would slow an ordinary start. */
void inlined_match(const struct provider_query *query, probed_name_vector *names);
/* Adds their sites to an entry or return probe, and says which it had to leave out. */
void inlined_add_sites(const struct provider_query *query, const struct probed_name *probed,
                       struct provider_probe *probe, struct common_types *types);
