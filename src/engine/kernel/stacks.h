/* engine/kernel/stacks.h: takes in the ring of stacks: unwinds programs' stacks, and keeps them and the kernel's.
 * Stacks that are the same places in the same files have one id, whichever processes they came from. */
#pragma once

#include "bpf/layout.h"
#include "engine/kernel/symbols.h"
#include "engine/modules.h"

struct code_space {
    module_vector modules;
    struct address_space *names; /* NULL until asked for */
    pid_t pid;                   /* until its generated code has been seen */
};

/* What finds a process's perf map. */
struct map_owner {
    const struct process *process;
    pid_t inner_pid;
};

/* Set `files`, and zero the rest. */
struct stacks {
    struct module_files *files;
    struct arena arena;
    VECTOR(struct code_space) spaces; /* by id */
    VECTOR(struct map_owner) owners;  /* those that were named, whose maps can be read after their end */
    struct kernel_symbols symbols;
    struct map rules, user_ids, kernel_stacks;
    VECTOR(const struct kept_stack *) user_stacks; /* by id, from 1 */
    struct recent_stack *recent;                   /* by serial number */
    address_vector frames, places;
    uint64_t forgotten;
};

void stacks_close(struct stacks *stacks);
/* `process` outlives `stacks`. */
void stacks_keep_process(struct stacks *stacks, const struct process *process);
struct mapping stacks_mapping(const struct ebpf_mapping *sent);
/* `self` is a struct stacks. */
void stacks_take(void *self, const struct ebpf_event *event, size_t size);
/* The id for what a clause's ustack() or stack() returned. */
uint64_t stacks_id(struct stacks *stacks, uint64_t serial);
bool stacks_frames(struct stacks *stacks, uint64_t id, struct trace_stack *stack);
struct address_space *stacks_address_space(struct stacks *stacks, uint32_t id);
