/* engine/inproc/inproc.h: the state of the in-process engine, and what its files ask of one another. */
#pragma once

#include "engine/backend.h"
#include "engine/inproc/collector.h"
#include "engine/inproc/lease.h"
#include "engine/inproc/local.h"
#include "engine/lookup.h"
#include "engine/own_probes.h"
#include "process/find.h"
#include "process/inject.h"

/* A probe of one module, and the clauses that it runs. */
struct enabled_probe {
    uint32_t id;
    struct provider_probe probe;
    VECTOR(uint32_t) clauses;
};

/* A module as one target has it. A forked child gets a copy. */
struct loaded {
    struct module module;
    bool is_armed, is_unloaded;
    struct lease *lease;
    uint32_t came_at, went_at; /* as the `serial` of an identity; the second is 0 while it is there */
    uint64_t trampolines, trampolines_size;
    uint32_t first_slot, slot_count;                               /* its entries among the config's modules */
    uint32_t first_semaphore, semaphore_count;                     /* likewise */
    struct abi_module published[2];                                /* those entries: its code, and any trampolines */
    const struct objc_added_method *added_methods, *armed_methods; /* a list, and the end of it that is armed */
    address_vector landings; /* sorted entries of the functions that fire pending returns */
};

enum target_state {
    TARGET_WATCHED, /* nothing of dowse's is in it: not yet, or no probe needs it, or it got away */
    TARGET_LOADING, /* its loader has yet to finish, and only hooks and system calls are armed */
    TARGET_READY,   /* it has the agent, and waits to be armed */
    TARGET_ARMED,
    TARGET_GONE,
};

/* The parts of a region that dowse grows. */
enum region_part { REGION_CODE, REGION_GLOBALS, REGION_TABLES, REGION_PARTS };

struct target {
    struct process process;
    struct process_facts facts;
    struct subject subject;
    enum target_state state;
    bool is_launched, has_run;
    bool is_named; /* by the user, rather than found */
    struct abi_identity identity;
    struct hold hold;                 /* of a launched static program, until it is armed */
    struct abi_request *held_request; /* of a launched dynamic one */
    struct target *scout;             /* NULL, or a copy that has the libraries which this has yet to load */
    uint64_t region;
    uint64_t mapped_to[REGION_PARTS]; /* offsets in it; 0 if not known, as in a forked child */
    size_t code_size;                 /* of compiled clauses, copied to it so far */
    int32_t tid_word;
    uint32_t least_module_count;            /* covers the entries of `arm_part` */
    uint32_t events;                        /* as in its config */
    uint32_t module_count, semaphore_count; /* in its config */
    bool has_computed_tails;
    bool writes_code; /* it has changed the protection of some */
    VECTOR(struct loaded) modules;
    VECTOR(struct loaded) unloaded; /* the last few */
    uint32_t remembers_from;        /* the serial since which those are all */
    struct text space_key;          /* the modules that its address space has */
};

enum { DEPARTED_LIMIT = 32 };

struct inproc {
    struct engine engine;
    struct engine_request request;
    const struct options *options;
    const struct notices *notices;
    struct arena arena;
    bool needs_processes; /* some description may match in one */
    bool follows_children, had_targets, is_started, is_detached;

    struct probe_table probes;
    struct module_files files;
    VECTOR(struct address_space *) spaces; /* by id, from 1 */
    struct map idle_spaces;
    VECTOR(struct target *) targets;
    /* The last few programs to end, as they were: a child that one forked may still have to ask to be followed. */
    struct target departed[DEPARTED_LIMIT];
    size_t departures;
    module_vector listed_files;
    pid_vector searched; /* every process that there was, when `provider*:::` was last looked for */
    uint32_t last_token, last_serial;
    struct told_notices told;
    struct notices once;
    uint64_t earlier_children, children_followed;
    bool adopts_orphans;
    uint64_t unanswered;  /* requests that programs gave up on */
    uint64_t catch_up_at; /* when to look again for what they did then; 0 for never */

    const struct ir_program *program;
    struct firing_compiler *compiler;
    struct abi_program layout;
    bool reads_probe_names, walks_stacks, names_addresses;
    struct store store;
    struct cycle_clock clock;
    struct local local;
    struct collector collector;
    own_firing_vector own_firings;
    struct leases leases;
    struct map overwritten;        /* by the names of functions */
    struct map tables;             /* those of plan_table, by their contents */
    bool arms_before_loader;       /* no description needs to see a library first */
    bool watches_loader;           /* some do, and others want the system calls or samples of its loading */
    bool watches_methods;          /* for those added at run time */
    bool keeps_errno;              /* a clause reads it outside a system call's return */
    struct abi_firing exit_firing; /* proc:::exit, for a process that is killed */
    uint32_t builtins_read;        /* a bit for each ir_builtin */
    struct sampler *sampler;       /* NULL if no probe samples */
    uint64_t snapshot_at, checked_at, counted_at;
};

static inline bool inproc_is_interrupted(const struct inproc *inproc) {
    return interruption_has_come(inproc->request.interruption);
}

/* targets.c: processes coming and going. */
struct target *target_add(struct inproc *inproc, const struct process *process, struct subject subject);
struct target *target_by_pid(const struct inproc *inproc, pid_t pid);
const struct target *targets_departed(const struct inproc *inproc, uint32_t token);
void target_remove(struct inproc *inproc, struct target *target);
/* The target is held before the first instruction of a program. Gives it the agent and lets its loader run. */
bool target_begin_program(struct inproc *inproc, struct target *target, struct hold *hold, struct error *err);
/* Forgets the program that it ran, after an exec or its end. */
void target_end_program(struct inproc *inproc, struct target *target);
/* Its loader has finished: what was armed for that is to be planned again, with the rest. */
void target_finish_loading(struct target *target);
bool target_has_loaded(const struct target *target);
bool target_attach(struct inproc *inproc, struct target *target, struct error *err);
/* Notices those that have ended. Returns whether any is left. */
bool targets_check(struct inproc *inproc);
/* Whether a child that is to be followed has yet to ask, as when a daemon forks and its parent ends at once. */
bool targets_expect_child(struct inproc *inproc);
/* Kills a command that has yet to start, and that would run untraced if it were let go or its probes fell silent. */
void target_forestall(const struct target *target);
void targets_silence(struct inproc *inproc);
void targets_detach(struct inproc *inproc);
void targets_close(struct inproc *inproc);

/* target_modules.c */
struct loaded *target_module_at(const struct target *target, uint64_t address);
void target_add_module(struct inproc *inproc, struct target *target, const struct module *module);
/* Brings its address space and its agent up to date with them. */
void target_announce_modules(struct inproc *inproc, struct target *target);
/* Reads its mappings into `arena`, adds the modules that are new, and marks those that were unloaded. */
bool target_scan(struct inproc *inproc, struct target *target, struct arena *arena, mapping_vector *mappings,
                 struct error *err);
/* Appends the address and size of each one's trampolines, unless `trampolines` is NULL. */
void target_drop_unloaded(struct inproc *inproc, struct target *target, address_vector *trampolines);
/* Both of those. */
bool target_refresh(struct inproc *inproc, struct target *target, struct error *err);
/* Gives a child the modules that its parent had at the fork. Fails if that is too long ago. */
bool target_inherit_modules(struct inproc *inproc, struct target *child, const struct target *parent);
void target_forget_modules(struct inproc *inproc, struct target *target);

/* spaces.c */
void spaces_update(struct inproc *inproc, struct target *target);
void spaces_leave(struct inproc *inproc, struct target *target);
void spaces_close(struct inproc *inproc);

/* overwritten.c: notes, for the summary, the probes that have gone from the modules in a range, or from all. */
void overwritten_find(struct inproc *inproc, const struct target *target, struct address_range range);
void overwritten_find_all(struct inproc *inproc, bool only_suspects);

/* discover.c */
bool targets_open(struct inproc *inproc, struct error *err);
bool targets_start(struct inproc *inproc, struct error *err);

/* scout.c. `*result` is NULL for a program that loads nothing. */
bool scout_open(struct inproc *inproc, char **argv, struct target **result, struct error *err);
void scout_close(struct inproc *inproc, struct target *scout);

/* region.c: the agent in a target. */
/* Every thread is held. */
bool region_install(struct inproc *inproc, struct target *target, struct hold *hold, struct error *err);
bool region_write(const struct target *target, uint64_t offset, const void *bytes, size_t size, struct error *err);
#define REGION_SET(target, field, pointer, err)                                                                        \
    region_write(target, ABI_CONFIG_AT + offsetof(struct abi_config, field), pointer,                                  \
                 sizeof(((struct abi_config *)0)->field), err)
/* Copies the script's layout, and the code compiled since the last call. */
bool region_update(struct inproc *inproc, struct target *target, struct error *err);
bool region_add_module(struct target *target, const struct abi_module *module, struct error *err);
bool region_raise_semaphore(struct target *target, uint64_t address, struct error *err);
void region_forget_module(struct target *target, const struct loaded *loaded);
/* Gives a forked child, or a new program, the name that the target has now. */
bool region_identify(const struct target *target, struct error *err);

/* region_memory.c: how much of the region is mapped. */
struct mapper;
/* Finds a place for it, maps the start of each part, and describes those in `config`. */
bool region_map(struct inproc *inproc, struct target *target, struct injector *injector, const mapping_vector *mappings,
                struct abi_config *config, struct error *err);
/* Maps the code, globals and tables that there are by now. */
bool region_make_room(struct inproc *inproc, struct target *target, struct mapper *mapper, struct error *err);
/* Says why the targets' memory could not grow, if it could not. */
void region_tell_of_refusals(struct inproc *inproc);

/* runtime.c: what differs between glibc, musl and Go. */
int32_t runtime_tid_word(const struct target *target, const struct hold *hold);
uint32_t runtime_goroutine_id(const struct target *target);
/* Sorted addresses where goroutines that the runtime preempted will resume, among others. */
void runtime_parked_goroutines(const struct target *target, const struct hold *hold, const mapping_vector *mappings,
                               const struct module *module, address_vector *addresses);

/* match.c: descriptions and probes. */
typedef VECTOR(struct enabled_probe) enabled_vector;

/* The module's probes that the script enables. */
void match_module(struct inproc *inproc, const struct target *target, const struct module *module, struct arena *arena,
                  enabled_vector *enabled);
const struct foreign_signature *match_signature(struct engine *engine, const struct probe_name *description,
                                                struct error *err);
bool match_list(struct engine *engine, const struct probe_name *description, bool with_types,
                void (*visit)(void *self, const struct engine_probe *probe), void *self, struct error *err);
/* Counts each clause's probes, and sets up those that fire in dowse. */
bool match_program(struct inproc *inproc, uint32_t *matched, struct error *err);
/* Whether the description has a probe in the target. */
bool match_any(const struct target *target, const struct probe_name *description);
/* Makes the names of all probes so far readable by clauses, if the script reads any. */
bool match_publish_names(struct inproc *inproc, struct error *err);

/* arm.c. Each arms the target's modules that are not armed yet. */
/* `hold` is NULL, or empty, or has every thread; it is released. */
bool arm_target(struct inproc *inproc, struct target *target, struct hold *hold, struct error *err);
/* More probes in a module that is armed already, in code that it left alone. `part` is not among the target's modules.
 */
bool arm_part(struct inproc *inproc, struct target *target, struct loaded *part, struct error *err);
/* Only the loader's hook and any system calls, and only until `arm_target`. */
bool arm_loader(struct inproc *inproc, struct target *target, struct hold *hold, struct error *err);
/* For libraries whose code has not run yet; the thread that made the request maps the trampolines. If it has
 * gone on, they are left for `catch_up`. */
bool arm_for_request(struct inproc *inproc, struct target *target, struct abi_request *request, struct error *err);

/* requests.c */
void requests_serve(struct inproc *inproc);
/* Frees the slots of threads that ended while they waited. */
void requests_forget(struct inproc *inproc, const struct target *target);
void request_answer(struct abi_request *request);
/* Keeps the thread waiting, and dowse from stopping, until `request_let_go`. Fails if it has gone on. */
bool request_keep(struct abi_request *request);
void request_let_go(struct abi_request *request);
/* Where the process has this run's region; 0 if nowhere. */
uint64_t requests_find_region(const struct inproc *inproc, const struct process *process);
/* Says that a child could not be opened. */
void requests_lose_child(struct inproc *inproc, pid_t pid, struct error *err);
/* Has a thread that is kept make a system call. Returns its result, or minus errno. */
int64_t request_syscall(const struct target *target, struct abi_request *request, const int64_t values[7]);
/* Answers what the agent cannot look up itself. `self` is a struct inproc. */
void request_answer_locally(void *self, struct abi_request *request);

/* catch_up.c: what programs did while dowse was away. */
void catch_up(struct inproc *inproc);
struct abi_missed catch_up_missed(const struct process *process, uint64_t region);
void catch_up_libraries(struct inproc *inproc, struct target *target);

/* system_probes.c: syscall, proc and profile, which under DTrace fire in every process. */
void system_probes_note_needs(struct inproc *inproc, const struct ir_program *program);
/* Whether it may name a probe that fires at a system call. */
bool system_probes_fire_at_syscalls(const struct probe_name *description);
/* Says where they will do less than the script may expect. */
void system_probes_advise(const struct inproc *inproc);

/* sampler.c. Each does nothing unless the script has a profile probe. */
bool sampler_enable(struct inproc *inproc, struct error *err);
/* Starts sampling the launched targets before they run, or else the others once they are armed. */
void sampler_start(struct inproc *inproc, bool only_launched);
/* Shortens a sleep. */
uint64_t sampler_timeout(const struct inproc *inproc, uint64_t timeout);
void sampler_poll(struct inproc *inproc);
/* Fires the samples taken so far. Call it before a target's modules change. */
void sampler_drain(struct inproc *inproc);
void sampler_report_drops(struct inproc *inproc);
void sampler_close(struct inproc *inproc);

/* proxy.c: fires proc:::exit for a target that ended without doing so itself. */
void proxy_fire_exit(struct inproc *inproc, const struct target *target, int status);

/* objc_live.c: methods that a program adds at run time. */
bool objc_is_described(const struct probe_name *description);
/* Where the runtime keeps the names of selectors; 0 if this module is not the runtime. */
uint64_t objc_selector_names(const struct module *runtime);
void objc_find_added(struct inproc *inproc, struct target *target);
void objc_arm_added(struct inproc *inproc, struct target *target);
void objc_serve(struct inproc *inproc, struct target *target, enum abi_request_kind kind,
                const struct abi_request *request);

/* names.c */
struct trace_names names_of(struct inproc *inproc);

/* summary.c: says what went untraced. */
void summary_give(struct inproc *inproc);
