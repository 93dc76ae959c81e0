/* bpf/program.h: compiles the clauses of one hook, with the routines that they call, into one eBPF program. */
#pragma once

#include "bpf/assembler.h"
#include "bpf/layout.h"
#include "bpf/syntax.h"

#include <sys/types.h>

struct ebpf_member {
    uint32_t offset, size;
    bool is_signed;
};

struct ebpf_constant {
    const char *name;
    int64_t value;
};

/* What all of a script's programs have in common. Maps are given by their descriptors. */
struct ebpf_setup {
    const struct ebpf_layout *layout;
    struct routines *routines;
    const struct notices *notices;
    int memory, records, stacks;
    const int *variables;
    uint64_t records_size, stacks_size; /* how much may wait in each ring */
    uint64_t control_room; /* how much more, for the records of clauses with trunc(), commit() or the like */
    bool in_root_namespace, has_target, is_recording;
    uint64_t named, named_count; /* the offset of a word for each process that the user named */
    pid_t recorder;              /* dowse's pid if it records every process, else 0 */
    const uint32_t *error_clauses;
    size_t error_clause_count;
    /* Finds "task_struct.se.sum_exec_runtime", or a whole structure, in the running kernel. */
    bool (*find_member)(void *self, const char *path, struct ebpf_member *member);
    void *self;
};

/* A clause, and the description of it that matched: its number among all of the script's. */
struct ebpf_step {
    uint32_t clause, description;
};

enum ebpf_dispatch {
    EBPF_RUN_ALL,     /* the hook has one probe, or one step */
    EBPF_RUN_ENABLED, /* those steps that the table of probes has for the one that fires */
    EBPF_RUN_ONE,     /* in dowse: its arguments are the probe, the clause, and whether a firing starts */
    EBPF_FORGET,      /* no steps: frees the `self->` variables of the thread that is its argument */
};

struct ebpf_hook {
    const char *routine; /* gathers the arguments, and returns the probe that fires or 0 */
    const char *filter;  /* NULL, or a routine without variables that tells at less cost whether any can */
    enum ebpf_dispatch dispatch;
    const char *argument_type; /* the kernel's name for what the program is given; NULL if only `routine` needs it */
    uint32_t probe;            /* if it has but one */
    uint32_t argument_count;   /* of a tracepoint */
    bool is_uprobe, is_about_next_thread;
    bool is_in_lock; /* it may fire while a helper holds a lock */
    const struct ebpf_step *steps;
    size_t step_count;
    uint64_t interval; /* between samples; 0 for any other hook */
};

/* `arena` owns the code. Each function's `source` is the clause that it was made from, or NULL. */
bool ebpf_compile(const struct ebpf_setup *setup, const struct ebpf_hook *hook, struct arena *arena,
                  struct ebpf_code *code, struct error *err);
