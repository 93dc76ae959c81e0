/* engine/lookup.h: asks the providers which probes a description names in a module of a process. */
#pragma once

#include "engine/modules.h"

/* A process as descriptions name it. */
struct subject {
    pid_t pid;    /* in its probes' names: its own, or that of the ancestor that it is traced for; 0 for a file */
    pid_t target; /* `$target`, if that stands for this process too; else 0 */
    const struct process *process; /* NULL, or where to read what the loader has decided */
    const char *command;           /* NULL, or the name that its program was run by */
};

struct lookup {
    const struct probe_name *description;
    struct subject subject;
    bool with_types;
    const struct notices *notices;
    struct arena *arena;
    void (*found)(void *self, const struct provider_probe *probe);
    void *self;
};

/* The pid that ends a description's provider, or 0. */
pid_t lookup_pid_in(const struct probe_name *description);
/* Whether what comes before that pid is one of dowse's own providers, as in pid123. */
bool lookup_pid_is_certain(const struct probe_name *description);
/* Whether the module has a static provider of just that name, digits and all. */
bool lookup_has_provider(const struct probe_name *description, const struct module *module);
/* `postgresql*:::` names every process that has such a probe. */
bool lookup_names_every_process(const struct probe_name *description);
void lookup_probes(const struct lookup *lookup, const struct module *module);

/* Gathers the nearest names to a description that matched nothing. */
struct near_names {
    struct suggestions fields[PROBE_FIELDS];
    int furthest;         /* the last field that some module got as far as, plus one */
    const char *stripped; /* the executable, or the module that was named, if it has lost its symbols */
};

void lookup_near_names(const struct lookup *lookup, const struct module *module, struct near_names *near);
/* Sets `err` as `engine_enable` promises, and returns false. */
bool lookup_fail(const struct probe_name *description, const struct near_names *near, bool has_processes,
                 struct error *err);

/* Feed it each probe of a description to learn their common signature. */
struct signature_finder {
    const struct foreign_signature *signature;
    size_t count;
    bool differs;
};

void signature_finder_add(void *self, const struct provider_probe *probe);
const struct foreign_signature *signature_finder_result(const struct signature_finder *finder, struct error *err);

/* Whether a probe that a second description has found should replace what the first found. */
bool lookup_improves(const struct provider_probe *found, const struct provider_probe *known, bool with_types);
