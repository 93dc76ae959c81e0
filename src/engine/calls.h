/* engine/calls.h: makes a process call functions of its own at chosen points, by the patches that D's probes use and
 * with the same record for undoing them. x86/patch.h says what a handler finds, and what it must keep. */
#pragma once

#include "engine/modules.h"
#include "x86/patch.h"

/* What has been done to a module. */
struct call_module {
    enum { CALLS_NEW, CALLS_ARMED, CALLS_UNLOADED } state;
    uint64_t trampolines, trampolines_size;
    uint64_t frame_index, relay_index; /* as in a struct patch_code, but addresses; 0 if there are none */
};

/* Addresses here are the process's. */
struct call_point {
    size_t module;
    const struct image_function *function;
    uint64_t instruction; /* 0 for the function's entry */
    uint64_t handler;
    uint32_t site;
    struct patch_guard guard;
    bool may_return;
    bool with_exits;     /* its exits too, and those of the functions that it leaves by jumping to */
    const char *refusal; /* set by `calls_arm`, unless it is armed */
};

/* A way out of a function other than a `ret`. */
struct call_jump {
    size_t module;
    const struct image_function *function;
    bool is_computed; /* the handler is given its destination, which may lie inside the function */
    bool lands;       /* on `destination` it leads only to functions whose exits are armed */
    uint64_t destination;
};

struct calls {
    const struct process *process;
    const module_vector *modules;
    struct call_module *states; /* one for each module; points lie only in the new ones */
    const struct notices *notices;
    struct arena *arena; /* owns the vectors and the refusals */
    /* A file whose first word is a robust futex that this thread holds. It keeps another dowse out.
     * It is -1 after the first arming. */
    int owner;
    uint64_t return_handler, jump_handler;
    struct patch_guard return_guard;
    uint32_t first_jump_site; /* the jumps are numbered from here */
    VECTOR(struct call_point) points;
    bool (*make_room)(void *self, struct error *err); /* called once the jumps are known, before any patch */
    void *self;
    /* Set by `calls_arm`. */
    VECTOR(struct call_jump) jumps;
    address_vector landings; /* the entries of the functions whose exits are armed */
};

/* Fails if another dowse is tracing the process, and takes out what a killed one left. */
bool calls_make_way(const struct process *process, const struct notices *notices, struct error *err);
bool calls_arm(struct calls *calls, struct error *err);
/* Whether the module has been unloaded, and loaded again in the same place. */
bool calls_are_lost(const struct process *process, const struct call_module *module);
/* Appends the places in it that have lost their patches. */
void calls_find_overwritten(const struct process *process, const struct call_module *module, address_vector *places);
/* Drops the record of a module that has been unloaded. The next arming unmaps its trampolines. */
void calls_forget(const struct process *process, struct call_module *module);
/* Restores the code. The trampolines stay mapped, since a handler may still return to one. */
bool calls_remove(const struct process *process, const struct notices *notices, struct error *err);
