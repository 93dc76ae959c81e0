/* engine/kernel/kernel.h: the state of the kernel engine, and what its files ask of one another. */
#pragma once

#include "engine/backend.h"
#include "engine/kernel/catalog.h"
#include "engine/kernel/loader.h"
#include "engine/kernel/ring.h"
#include "engine/kernel/stacks.h"
#include "engine/own_probes.h"
#include "process/hold.h"

/* One eBPF program, and where it is attached. */
struct hook {
    const struct hook_kind *kind;
    const struct tracepoint *tracepoint;
    uint32_t probe; /* 0 if it serves many */
    uint64_t interval;
    VECTOR(struct ebpf_step) steps;
    int program, attach_type;
};

/* A process that the user named. */
struct named_process {
    struct process process;
    struct subject subject;
    struct hold hold; /* of a launched one, until the probes are armed */
    bool is_launched, has_ended;
};

/* A module in which to look for probes: in one process, or in all that load its file. */
struct probed_module {
    struct module module;
    struct subject subject;
    int descriptor; /* of the file; -1 once it is armed, or if it is only listed */
};

/* A system call's number, or a description's, that goes with a probe. */
struct enabling {
    uint32_t probe, description;
    int32_t syscall; /* as in struct kernel_probe, or -1 */
};

struct kernel {
    struct engine engine;
    struct engine_request request;
    const struct options *options;
    const struct notices *notices;
    struct notices once;
    struct told_notices told;
    struct arena arena;
    struct probe_table probes;
    struct kernel_types types;
    struct module_files files;
    struct stacks stacks;

    VECTOR(struct named_process *) processes;
    VECTOR(struct probed_module) modules;
    struct map known_modules;
    bool probes_programs, searches_all;

    const struct ir_program *program;
    const struct trace_sink *sink;
    own_firing_vector own_firings;
    VECTOR(struct enabling) enablings;
    VECTOR(struct hook) hooks;
    struct routines routines;
    struct ebpf_layout layout;
    struct ebpf_setup setup;
    descriptor_vector descriptors, links; /* maps and programs; and attachments */
    int *own_programs;                    /* by clause */
    int first_program;                    /* learns dowse's pid namespace */
    char *memory;
    struct ebpf_shared *shared;
    uint64_t table_used;
    struct map argument_lists; /* to their offsets in the table */
    int events;                /* an epoll descriptor for the rings and the processes */
    struct ring records, stack_ring;

    address_vector words;
    bool is_draining;
    uint32_t latest_tid; /* of the record that the sink is being given */
    char latest_name[16];
    uint64_t last_time, snapshot_at, counted_at, scan_at;
};

static inline bool kernel_has_exited(const struct kernel *kernel) {
    return __atomic_load_n(kernel->shared->exit_status, __ATOMIC_ACQUIRE) != 0;
}

/* processes.c */
bool kernel_processes_open(struct kernel *kernel, struct error *err);
/* Adds the modules that are new since the last call. */
void kernel_processes_scan(struct kernel *kernel);
/* Adds the file of an EBPF_EVENT_PROGRAM or EBPF_EVENT_LIBRARY, if it is new. */
void kernel_processes_note_file(struct kernel *kernel, const struct ebpf_event *event);
void kernel_processes_visit(struct engine *engine, void (*visit)(void *self, pid_t pid), void *self);
void kernel_processes_release(struct kernel *kernel);
/* Whether there were some, and all have ended. */
bool kernel_processes_are_gone(struct kernel *kernel);
void kernel_processes_close(struct kernel *kernel);

/* match.c */
/* Whether the description may have probes in a program's code. */
bool kernel_may_probe_programs(const struct probe_name *description);
/* Like `lookup_probes`, without the providers that the kernel has itself. */
void kernel_lookup(struct kernel *kernel, struct lookup *lookup, const struct probed_module *module);
const struct foreign_signature *kernel_signature(struct engine *engine, const struct probe_name *description,
                                                 struct error *err);
bool kernel_list(struct engine *engine, const struct probe_name *description, bool with_types,
                 void (*visit)(void *self, const struct engine_probe *probe), void *self, struct error *err);
/* Counts each clause's probes, and notes the hooks and the enablings. Stores how many sites programs have. */
bool kernel_match(struct kernel *kernel, uint32_t *matched, uint64_t *site_count, struct error *err);

/* install.c */
/* Makes the maps, and loads every program. */
bool kernel_install(struct kernel *kernel, uint64_t site_count, struct error *err);
/* Copies into the table in the shared memory. Returns the offset there, or 0 once that is full. */
uint64_t kernel_publish(struct kernel *kernel, const void *bytes, size_t size);
/* Lets a probe's firings run the clause that has this description. Fails once the tables are full. */
bool kernel_enable_probe(struct kernel *kernel, uint32_t probe, uint32_t description);
bool kernel_attach(struct kernel *kernel, struct error *err);

/* uprobes.c */
/* Arms the modules that are not armed yet. */
bool kernel_arm_modules(struct kernel *kernel, bool is_late, struct error *err);

/* collect.c */
void kernel_drain(struct kernel *kernel);
void kernel_snapshot(struct kernel *kernel);
/* Waits for the firings that began before the call. */
void kernel_settle(struct kernel *kernel);
void kernel_report_drops(struct kernel *kernel);
void kernel_summarise(struct kernel *kernel);
