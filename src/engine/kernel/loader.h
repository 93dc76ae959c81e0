/* engine/kernel/loader.h: the system calls that put maps and programs in the kernel, and attach them.
 * Everything is held by a descriptor and nothing is pinned, so however dowse ends, nothing stays loaded. Each function
 * that returns a descriptor returns -1 with `err` set. */
#pragma once

#include "bpf/program.h"

#include <sys/types.h>

typedef VECTOR(int) descriptor_vector;

void descriptors_close(descriptor_vector *descriptors);
/* Whether the kernel engine can run here. */
bool loader_check(struct error *err);
uint32_t loader_cpu_count(void);
int loader_map(enum bpf_map_type type, uint32_t key_size, uint32_t value_size, uint32_t count, struct error *err);

struct program_kind {
    enum bpf_prog_type type;
    int attach_type;
    uint32_t attach_id; /* in the kernel's BTF */
    const char *argument_type;
};

int loader_program(const struct ebpf_code *code, const struct program_kind *kind, struct error *err);
/* Runs a raw tracepoint's program here and now. */
bool loader_run(int program, const uint64_t arguments[3], struct error *err);
/* How often the kernel did not run it, because it was already running on that CPU. */
uint64_t loader_misses(int program);
/* `name` is NULL for a program that was loaded for one tracepoint. */
int loader_attach_tracepoint(int program, const char *name, struct error *err);
/* Appends a descriptor for each CPU. */
bool loader_attach_samples(int program, uint64_t interval, descriptor_vector *links, struct error *err);

/* Offsets are in the file. */
struct uprobe {
    uint64_t offset, semaphore, cookie;
};

/* The attach type of a program for uprobes: for one link to many where the kernel has that, and else 0. */
int loader_uprobe_attach_type(void);
/* All or none. `pid` is 0 for every process. Of those at one offset, the last fires first. */
bool loader_attach_uprobes(int program, int attach_type, int file, pid_t pid, const struct uprobe *uprobes,
                           size_t count, descriptor_vector *links, struct error *err);
/* Closes them side by side, since the kernel waits for every CPU at each. */
void loader_detach(descriptor_vector *links);
