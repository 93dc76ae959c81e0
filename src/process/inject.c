#include "process/inject.h"

#include "process/injector.h"
#include "process/limits.h"
#include "process/mappings.h"
#include "process/refusal.h"
#include "process/spare.h"
#include "process/tracee.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum { GET_DISPATCH_CONFIGURATION = 0x4211, USER_CODE_SEGMENT = 0x33 };

struct dispatch_configuration {
    uint64_t mode, selector, offset, length;
};

/* Not io_uring's workers, which never enter user space, nor a thread whose system calls are turned into signals, as
 * Wine's are. Before Linux 6.4 the latter shows only when the stub faults. */
static bool can_make_calls(const struct held_thread *thread) {
    struct dispatch_configuration dispatch = {0};
    tracee_request(GET_DISPATCH_CONFIGURATION, thread->tid, sizeof(dispatch), (uintptr_t)&dispatch);
    return thread->registers.rip != 0 && thread->registers.cs == USER_CODE_SEGMENT && dispatch.mode == 0;
}

static bool choose_thread(struct injector *injector, struct error *err) {
    VECTOR_EACH (thread, &injector->hold->threads) {
        if (can_make_calls(thread)) {
            injector->thread = thread;
            return true;
        }
    }
    if (injector->hold->threads.count == 0 || injector->hold->threads.items[0].registers.cs == 0)
        return refusal_ended(err);
    error_set(err, "it intercepts its own system calls, or is running 32-bit code");
    return error_remedy(err, "use -x engine=kernel as root");
}

/* Each call is checked again with its real arguments. These are the ones without which it is pointless to begin. */
static bool check_essential_calls(const struct injector *injector, struct error *err) {
    enum { ALL_BUT_SECOND = 0x0d, PROTECTION_AND_FLAGS = 0x3c };
    const uint64_t flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    const struct seccomp_call unblock = {SYS_rt_sigprocmask, {SIG_SETMASK, 0, 0, sizeof(uint64_t)}, ALL_BUT_SECOND};
    const struct seccomp_call map = {SYS_mmap, {0, 0, PROT_READ | PROT_EXEC, flags, UINT64_MAX}, PROTECTION_AND_FLAGS};
    if (!seccomp_allows(&injector->filters, &unblock))
        error_set(err, "its seccomp filter forbids the rt_sigprocmask call that tracing needs");
    else if (!seccomp_allows(&injector->filters, &map))
        error_set(err, "its seccomp filter forbids the executable mappings that tracing needs");
    else
        return true;
    err->cause = EPERM;
    return error_remedy(err, "run the program without its sandbox, or use -x engine=kernel as root");
}

static bool claim_spare_bytes(struct injector *injector, const mapping_vector *mappings, struct error *err) {
    const struct process *process = injector->hold->process;
    injector->spare = spare_find(injector->hold, mappings);
    if (injector->spare && process_read(process, injector->spare, injector->spare_bytes, sizeof(injector->spare_bytes)))
        return true;
    char byte;
    if (!process_read(process, injector->thread->registers.rip, &byte, 1))
        return refusal_ended(err);
    error_set(err, "none of its code leaves %d spare bytes in its last page", STUB_SHORT_SIZE);
    return error_remedy(err, "use -x engine=kernel as root");
}

static void injector_free(struct injector *injector) {
    seccomp_free(&injector->filters);
    free(injector);
}

struct injector *inject_open(struct hold *hold, const mapping_vector *mappings, struct error *err) {
    struct injector *injector = memory_alloc(1, sizeof(*injector));
    injector->hold = hold;
    if (choose_thread(injector, err) && seccomp_read(hold, &injector->filters, err) &&
        check_essential_calls(injector, err) && claim_spare_bytes(injector, mappings, err))
        return injector;
    injector_free(injector);
    return NULL;
}

void inject_close(struct injector *injector) {
    if (!injector)
        return;
    if (!injector->lost)
        process_write(injector->hold->process, injector->spare, injector->spare_bytes, sizeof(injector->spare_bytes));
    injector_free(injector);
}

static bool call(struct injector *injector, struct stub_call call, uint64_t *result, struct error *err) {
    struct sequence sequence = {.calls = {call}, .count = 1, .address = injector->spare};
    if (!injector_run(injector, &sequence, err))
        return false;
    if (result)
        *result = (uint64_t)sequence.results[0];
    return true;
}

static bool advise_on_memory(const struct injector *injector, int protection, struct error *err) {
    process_blame_memory_limit(injector->hold->process, err);
    if ((err->cause == EACCES || err->cause == EPERM) && (protection & PROT_EXEC) && !err->remedy[0])
        return error_remedy(err, "a security policy forbids it new executable memory: use -x engine=kernel as root");
    return false;
}

bool inject_map(struct injector *injector, uint64_t *address, uint64_t size, int protection, struct error *err) {
    uint64_t flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (*address ? MAP_FIXED_NOREPLACE : 0);
    return call(injector, STUB_CALL(mmap, *address, size, (uint64_t)protection, flags, UINT64_MAX), address, err) ||
           advise_on_memory(injector, protection, err);
}

bool inject_protect(struct injector *injector, uint64_t address, uint64_t size, int protection, struct error *err) {
    return call(injector, STUB_CALL(mprotect, address, size, (uint64_t)protection), NULL, err) ||
           advise_on_memory(injector, protection, err);
}

bool inject_extend(struct injector *injector, uint64_t end, uint64_t new_end, struct error *err) {
    uint64_t last_page = end - PAGE_BYTES;
    return call(injector, STUB_CALL(mremap, last_page, PAGE_BYTES, new_end - last_page), NULL, err) ||
           advise_on_memory(injector, PROT_NONE, err);
}

bool inject_unlock(struct injector *injector, uint64_t address, uint64_t size, struct error *err) {
    return call(injector, STUB_CALL(munlock, address, size), NULL, err);
}

bool inject_advise(struct injector *injector, uint64_t address, uint64_t size, int advice, struct error *err) {
    return call(injector, STUB_CALL(madvise, address, size, (uint64_t)advice), NULL, err);
}

bool inject_unmap(struct injector *injector, uint64_t address, uint64_t size, struct error *err) {
    return call(injector, STUB_CALL(munmap, address, size), NULL, err);
}

bool inject_register_membarrier(struct injector *injector, struct error *err) {
    return call(injector, STUB_CALL(membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED), NULL, err);
}

bool inject_allows(const struct injector *injector, int number) {
    return seccomp_allows(&injector->filters, &(struct seccomp_call){.number = number});
}
