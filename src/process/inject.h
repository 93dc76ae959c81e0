/* process/inject.h: makes a held thread carry out system calls, without running any of the program's code.
 * dowse never holds the only copy of the thread's registers: it writes a stub that ends by restoring them, and enters
 * it with one register write. Killed at any step, dowse leaves the thread, its signal mask and the process's
 * descriptors as they were. The thread's stack is not touched. */
#pragma once

#include "process/hold.h"

/* Checks that no thread's seccomp filter would punish the calls below, and finds spare executable bytes for the stub.
 * Otherwise fails with the reason, and the process untouched. The hold outlives the injector. */
struct injector *inject_open(struct hold *hold, const mapping_vector *mappings, struct error *err);
/* Leaves the thread held as it was found, and the spare bytes as they were. */
void inject_close(struct injector *injector);

/* Maps private anonymous memory, with MAP_NORESERVE, at `*address` if that is free, or anywhere if it is 0; stores
 * where. A taken address fails with `err->cause` EEXIST. */
bool inject_map(struct injector *injector, uint64_t *address, uint64_t size, int protection, struct error *err);
bool inject_protect(struct injector *injector, uint64_t address, uint64_t size, int protection, struct error *err);
bool inject_advise(struct injector *injector, uint64_t address, uint64_t size, int advice, struct error *err);
bool inject_unmap(struct injector *injector, uint64_t address, uint64_t size, struct error *err);
/* Lengthens the mapping that ends at `end`, where it is. */
bool inject_extend(struct injector *injector, uint64_t end, uint64_t new_end, struct error *err);
bool inject_unlock(struct injector *injector, uint64_t address, uint64_t size, struct error *err);

struct file_window {
    uint64_t offset, size;
};

enum { INJECT_WINDOW_LIMIT = 6 };

/* Maps parts of one of dowse's own files, shared and writable, each at `address` plus its offset if that is free. Some
 * may be mapped though it fails. It works across users and namespaces. */
bool inject_map_shared(struct injector *injector, int descriptor, uint64_t address, const struct file_window *windows,
                       size_t count, struct error *err);
/* Registers the process for MEMBARRIER_CMD_GLOBAL_EXPEDITED. */
bool inject_register_membarrier(struct injector *injector, struct error *err);

/* Whether every thread's seccomp filters, if any, let a system call through whatever its arguments. Where the filters
 * cannot be read, only a process that has the same ones as dowse passes. Valid after `inject_open`. */
bool inject_allows(const struct injector *injector, int number);
