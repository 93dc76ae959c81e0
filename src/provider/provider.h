/* provider/provider.h: turns a probe description into probes, each with its sites in one module.
 * A provider names sites; it never decodes or patches code. Addresses are the file's own. */
#pragma once

#include "abi/events.h"
#include "abi/location.h"
#include "base/flow_step.h"
#include "base/foreign_type.h"
#include "base/probe_name.h"
#include "base/suggest.h"
#include "image/objc.h"

#include <sys/types.h>

enum site_kind {
    SITE_ENTRY,       /* each call of `function` */
    SITE_EXITS,       /* each way out of `function` */
    SITE_INSTRUCTION, /* each time the instruction at `address` is about to run */
    SITE_NOP,         /* the same, where a static probe's nop must be */
    /* The rest name no instruction: the engine finds where `event` shows. */
    SITE_EVENT,       /* an abi_event, at whichever system calls of the module cause it */
    SITE_LOCK,        /* an abi_lock_event of `function`, whose abi_lock_operation is `operation` */
    SITE_NIL_MESSAGE, /* each call of `function` with nil for a receiver, which is behind a pointer if `operation` is 1
                       */
};

/* Among the sites at one instruction. One inlined call may end just where the next begins, or where it began itself. */
enum site_order { SITE_EARLY = -1, SITE_ORDINARY, SITE_LATE };

struct site {
    enum site_kind kind;
    const struct image_function *function; /* NULL only at a nop outside every known function */
    uint64_t address;
    const struct abi_location *arguments;
    uint32_t argument_count;
    uint64_t semaphore; /* a 16-bit counter to raise while the probe is on, or 0 */
    enum site_order order;
    /* Functions that are only a jump to this one, and whose calls an entry or exit site must not count. */
    const struct image_function *const *folded;
    size_t folded_count;
    uint32_t event, operation;
};

struct provider_probe {
    struct probe_name name;
    const struct site *sites;
    size_t site_count;
    const char *refusal;                       /* NULL, or why it cannot be armed; then it has no site */
    const struct foreign_signature *signature; /* NULL if it has none, or if types were not asked for */
    /* More semaphores that must be raised before the program reaches the sites. */
    const uint64_t *prerequisites;
    size_t prerequisite_count;
    bool is_shared; /* it stands for several functions, so a clause that names two of them runs once */
};

/* What only a decoder can tell. Each appends sorted addresses. */
struct code_reader {
    void *self;
    void (*instructions)(void *self, const struct image_function *function, address_vector *starts);
    /* The functions that an IFUNC resolver may return. */
    void (*ifunc_choices)(void *self, const struct image_function *resolver, address_vector *entries);
    void (*steps)(void *self, const struct image_function *function, flow_step_vector *steps);
    /* Whether a caller may read it. `heirs` gets, in no order, the entries of those that only return it in turn. */
    bool (*result_is_read)(void *self, uint64_t entry, bool is_float, address_vector *heirs);
};

struct provider_query {
    const struct probe_name *description; /* its provider field has no pid */
    struct image *image;
    bool is_executable;
    const char *command;             /* NULL, or the name that the executable was run by */
    struct objc_added_methods added; /* if there are any, the query is about these alone */
    pid_t pid;                       /* for the probes' provider names; 0 for a file that is not running */
    bool with_types;
    bool names_pid; /* the description's provider field had one */
    const struct code_reader *code;
    /* NULL for a file that is not running. Reads a word of the loaded module, and takes the load bias off it. */
    uint64_t (*read_pointer)(const void *memory, uint64_t address);
    const void *memory;
    const struct notices *notices;
    struct arena *arena; /* owns what is found */
    /* Called once for each probe. */
    void (*found)(void *self, const struct provider_probe *probe);
    void *self;
};

struct provider {
    const char *name;
    bool only_by_name;  /* an empty provider field, or `*`, does not ask for its probes */
    bool needs_symbols; /* stripping a file takes the names of its probes away */
    bool lists_added;   /* it answers a query about added methods */
    /* Whether a description's provider field, without its pid, can name probes of this provider. */
    bool (*serves)(const char *provider_field);
    void (*list_probes)(const struct provider_query *query);
    /* After no match: offers this module's names for the first field that matched nothing, and returns that field,
     * or PROBE_FIELDS if it has no opinion. `suggestions` has an element for each field. */
    enum probe_field (*suggest)(const struct provider_query *query, struct suggestions *suggestions);
};

/* Ends with NULL. */
extern const struct provider *const providers[];
