/* process/process.h: another process, read and written without stopping it. */
#pragma once

#include "base/error.h"
#include "base/vector.h"

#include <sys/types.h>

/* A remedy for every subcommand that can attach. */
#define START_IT_INSTEAD "let dowse start the program (-c COMMAND, or -- COMMAND in a subcommand)"

struct process {
    pid_t pid;
    int pidfd;  /* so that a reused pid is never mistaken for it */
    int memory; /* /proc/PID/mem; stale after an exec, until `process_reopen` */
    int root;   /* its root folder */
};

/* Fails if /proc is that of another pid namespace, where each of dowse's pids would name some other process. */
bool process_check_proc(struct error *err);
/* A pid that is gone, a zombie, a kernel thread, someone else's, 32-bit, or out of reach under Yama gets the cause and
 * the remedy. */
bool process_open(struct process *process, pid_t pid, struct error *err);
bool process_reopen(struct process *process, struct error *err);
void process_close(struct process *process);
bool process_is_alive(const struct process *process);
/* By job control. */
bool process_is_stopped(const struct process *process);
/* All or nothing. Writing works on read-only code too, for which some kernels make it hold a thread if none is. */
bool process_read(const struct process *process, uint64_t address, void *bytes, size_t size);
bool process_write(const struct process *process, uint64_t address, const void *bytes, size_t size);
/* Whether code can be written with no thread held. It rewrites a byte, which is read-only and never changes. */
bool process_overrides_protection(const struct process *process, uint64_t address);
/* Fails at once if a debugger has the thread. */
bool process_check_untraced(pid_t tid, struct error *err);

struct process_facts {
    char name[256]; /* `execname`: the base name of what was run */
    char arguments[256];
    pid_t parent;
    pid_t inner_pid; /* in its own pid namespace */
    pid_t tracer;
    uid_t uid;
    bool locks_memory;
    uint64_t stack_limit;
    uint64_t first_stack; /* the address of argc, which the pointers of argv and of the environment follow */
    /* From the auxiliary vector; 0 if absent. */
    uint64_t loader_base, program_headers, entry, vdso;
    bool is_started_by_loader; /* as by `ld.so ./program`: `entry` is the loader's, and `loader_base` is set too */
};

bool process_facts(const struct process *process, struct process_facts *facts, struct error *err);

struct mapping {
    uint64_t start, end, offset;
    dev_t device;
    ino_t inode;
    bool readable, writable, executable, shared;
    bool deleted;
    const char *path; /* without " (deleted)"; "" if anonymous; "[stack]" and the like */
};

typedef VECTOR(struct mapping) mapping_vector;

/* By address; owned by `arena`. */
bool process_mappings(const struct process *process, struct arena *arena, mapping_vector *mappings, struct error *err);
const struct mapping *mapping_at(const mapping_vector *mappings, uint64_t address);
/* A page-aligned free range of `size` bytes within 2 GiB of all of [start, end), or 0. It keeps clear of where the
 * heap and the main stack will grow. */
uint64_t mapping_find_gap(const mapping_vector *mappings, uint64_t start, uint64_t end, uint64_t size);
/* Opens the very file that is mapped, through the process's own root, even if it was deleted or replaced where the
 * kernel allows. Never returns another file. Returns -1 with `err` set. */
int process_open_mapped_file(const struct process *process, const struct mapping *mapping, struct error *err);
