/* provider/typed.h: `args[]` for the pid provider, from DWARF. */
#pragma once

#include "image/debug_info.h"
#include "provider/common.h"

/* A site within a function whose arguments, plain and typed, are the parameters of `scope` as DWARF locates them. */
struct site typed_site_in_scope(const struct provider_query *query, const struct debug_scope *scope, uint64_t address);

/* The leading types that all the sites of a probe agree on. A zeroed one has seen none. */
struct common_types {
    struct debug_parameters parameters;
    bool has_any, lacks_some;
};

void common_types_add(const struct provider_query *query, struct common_types *types, const struct debug_scope *scope);
/* Adds the typed locations to the site of a real function's entry, exits or instruction, and its types to `types`. */
void typed_extend_site(const struct provider_query *query, struct common_types *types, struct site *site);
/* NULL if there are none. A return probe has the offset, then the result. */
const struct foreign_signature *common_types_signature(const struct provider_query *query,
                                                       const struct common_types *types, bool is_return);
/* The arguments of an inlined call's return: the offset, and a result that nothing can locate. */
void typed_set_lost_result(const struct provider_query *query, struct site *site);
