/* engine/inproc/plan.h: what is to be armed in a target's new modules, from probes down to bytes.
 * Making a plan only reads the target; arm.c writes it. */
#pragma once

#include "engine/inproc/inproc.h"
#include "x86/patch.h"

enum { PLAN_CODE_AT = 64 }; /* in a mapping of trampolines, after its header */

/* What a patch point is for, beside it in the same order. */
struct point_use {
    enum { USE_PROBE, USE_HOOK, USE_CARRIER } kind;
    const struct enabled_probe *probe; /* USE_PROBE */
    const char *hook;                  /* USE_HOOK: what would go unseen without it */
    struct abi_site site;              /* its `pc` is set after planning */
    struct tail_jump *tail;            /* NULL unless it is at one */
};

struct module_plan;

struct function_place {
    struct module_plan *plan; /* NULL if the module is armed already */
    const struct loaded *loaded;
    const struct image_function *function;
};

/* A way out of a function other than a `ret`. Addresses are the process's. */
struct tail_jump {
    uint64_t destination, bound_destination;
    VECTOR(struct function_place) landings; /* the probe can wait only if all of these are armed for it */
};

/* A function whose exits are armed. */
struct exit_function {
    const struct image_function *function;
    code_exit_vector exits;
    struct tail_jump *tails; /* one for each exit */
    const char *refusal;
    uint32_t depth; /* tail jumps from a probed function */
    bool has_probe, has_tail, is_landing;
    bool is_folded;               /* only a jump to a probed method, which must tell this one's calls from its own */
    bool intrudes, has_intruders; /* it jumps into the middle of one whose returns are probed; it is such a one */
};

struct module_plan {
    struct loaded *loaded;
    enabled_vector enabled;
    struct map exit_functions; /* by entry address */
    VECTOR(struct patch_point) points;
    VECTOR(struct point_use) uses;
    struct map handler_indexes;
    address_vector handlers;
    address_vector avoid;
    struct patch_plan *patches;
    uint64_t trampolines, trampolines_size;
    struct patch_code code;
    struct text log;
};

/* Of an offset in its trampolines; 0 if it has none. */
static inline uint64_t plan_address(const struct module_plan *module, uint32_t offset) {
    return module->patches ? module->trampolines + PLAN_CODE_AT + offset : 0;
}

struct target_plan {
    struct inproc *inproc; /* NULL for engine/calls.h */
    struct target *target;
    struct arena arena;
    struct module_plan *modules;
    size_t module_count;
    uint32_t last_group;
    bool is_loader_only;
    struct loaded *part; /* NULL, or all that there is to plan: see `arm_part` */
};

/* plan.c */
bool plan_make(struct target_plan *plan, struct error *err);
/* Plans the patches again, after `avoid` has grown, and rewrites the sites. */
void plan_patches(struct target_plan *plan, struct module_plan *module);
void plan_finish_sites(struct target_plan *plan);
void plan_report_refusals(const struct target_plan *plan);
void plan_free(struct target_plan *plan);
/* `point.site` and `point.handler` are filled in here; `handler` is an offset in the region. */
bool plan_add_point(struct target_plan *plan, struct module_plan *module, struct patch_point point,
                    struct point_use use, uint32_t handler, struct error *err);
uint32_t plan_gate(enum abi_entry_point gate);

static inline bool plan_add_site(struct target_plan *plan, const struct loaded *loaded, const struct abi_site *site,
                                 uint32_t *index, struct error *err) {
    return lease_add_site(&plan->inproc->leases, &plan->inproc->store, loaded->lease, site, index, err);
}

static inline bool plan_add_table(struct target_plan *plan, const struct loaded *loaded, const void *bytes, size_t size,
                                  uint32_t *offset, struct error *err) {
    return lease_add_table(&plan->inproc->leases, &plan->inproc->store, loaded->lease, bytes, size, offset, err);
}

/* arm.c: writes a plan whose handlers are the program's own functions. Every thread is held. */
bool arm_calls(struct target_plan *plan, struct hold *hold, const mapping_vector *mappings, struct error *err);

/* plan_hooks.c */
bool plan_hooks(struct target_plan *plan, struct module_plan *module, struct error *err);

/* plan_syscalls.c */
bool plan_syscalls(struct target_plan *plan, struct module_plan *module, struct error *err);
/* Compiles a probe's clauses for the agent to call. */
bool plan_firing(struct target_plan *plan, const struct enabled_probe *probe, struct abi_firing *firing,
                 struct error *err);
/* Adds a table to the store, unless an equal one is there: most processes have the same. */
bool plan_table(struct target_plan *plan, const void *bytes, size_t size, uint32_t *offset, struct error *err);

/* plan_locks.c and plan_objc.c */
bool plan_locks(struct target_plan *plan, struct module_plan *module, struct error *err);
bool plan_objc(struct target_plan *plan, struct module_plan *module, struct error *err);

/* plan_tails.c */
struct exit_function *plan_exit_function(struct target_plan *plan, struct module_plan *module,
                                         const struct image_function *function);
/* Marks the functions that jump into this one's middle, and so leave by its exits without having called it. */
void plan_find_intruders(struct target_plan *plan, struct module_plan *module, struct exit_function *function);
/* Finds where the probed functions' tail jumps lead, and so which other functions need their exits armed. */
void plan_follow_tails(struct target_plan *plan);
/* The site of a point at a tail jump. */
bool plan_describe_tail(struct target_plan *plan, struct module_plan *module, const struct exit_function *function,
                        size_t exit, struct point_use *use, struct error *err);
bool plan_add_carriers(struct target_plan *plan, struct module_plan *module, struct error *err);
/* After the patches are planned: keeps as landings the functions that were armed whole. */
void plan_settle_landings(struct module_plan *module);
bool plan_tail_lands(const struct tail_jump *tail);
