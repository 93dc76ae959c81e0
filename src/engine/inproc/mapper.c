#include "engine/inproc/mapper.h"

#include "process/limits.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>

static int64_t protect(const struct mapper *mapper, const struct mapping *code, int protection) {
    const int64_t call[7] = {SYS_mprotect, (int64_t)code->start, (int64_t)(code->end - code->start), protection};
    return request_syscall(mapper->target, mapper->request, call);
}

static bool will_be_written(const struct target_plan *plan, const struct mapping *code) {
    for (const struct module_plan *module = plan->modules; module < plan->modules + plan->module_count; module++) {
        struct address_range extent = module->loaded->module.extent;
        if (module->patches && code->start < extent.end && code->end > extent.start)
            return true;
    }
    return code->start <= plan->target->region && plan->target->region < code->end;
}

/* The code stays executable, since other threads may be running it, and dowse may die before it is locked again. */
static bool unlock_code(struct mapper *mapper, const struct target_plan *plan, const mapping_vector *mappings) {
    mapper->unlocks = true;
    VECTOR_EACH (code, mappings) {
        if (!code->executable || code->writable || code->shared || !will_be_written(plan, code))
            continue;
        if (protect(mapper, code, PROT_READ | PROT_WRITE | PROT_EXEC) != 0)
            return false;
        VECTOR_PUSH(&mapper->unlocked, *code);
    }
    return true;
}

static bool writes_code(const struct target_plan *plan) {
    size_t size = 0;
    firing_code(plan->inproc->compiler, &size);
    bool has_patches = false;
    for (size_t i = 0; i < plan->module_count; i++)
        has_patches |= plan->modules[i].patches != NULL;
    return has_patches || size != plan->target->code_size;
}

static bool hold_asker(struct mapper *mapper, const struct notices *notices, const mapping_vector *mappings,
                       struct error *err) {
    const struct process *process = &mapper->target->process;
    pid_t tid = find_thread(process->pid, (pid_t)mapper->request->inner_tid);
    if (process_check_untraced(tid ?: process->pid, err) && hold_one(&mapper->hold, process, tid, notices, err))
        mapper->injector = inject_open(&mapper->hold, mappings, err);
    if (!mapper->injector)
        hold_release(&mapper->hold);
    return mapper->injector != NULL;
}

bool mapper_open(struct mapper *mapper, struct target_plan *plan, struct abi_request *request, struct error *err) {
    const struct target *target = plan->target;
    mapping_vector mappings = {0};
    *mapper = (struct mapper){.target = target, .request = request};
    if (!writes_code(plan) || process_overrides_protection(&target->process, target->region))
        return true;
    if (!process_mappings(&target->process, &plan->arena, &mappings, err))
        return false;
    return hold_asker(mapper, plan->inproc->notices, &mappings, err) || unlock_code(mapper, plan, &mappings) ||
           error_wrap(err, "it may not make its own code writable, and this kernel lets only a ptracer write there");
}

void mapper_close(struct mapper *mapper) {
    inject_close(mapper->injector);
    hold_release(&mapper->hold);
    VECTOR_EACH (code, &mapper->unlocked)
        protect(mapper, code, PROT_EXEC | (code->readable ? PROT_READ : 0));
    VECTOR_FREE(&mapper->unlocked);
}

static bool refused(const struct mapper *mapper, const char *call, int64_t result, struct error *err) {
    error_from_errno(err, result < 0 ? (int)-result : EEXIST, "%s", call);
    return process_blame_memory_limit(&mapper->target->process, err);
}

bool mapper_map(struct mapper *mapper, uint64_t address, uint64_t size, struct error *err) {
    if (mapper->injector)
        return inject_map(mapper->injector, &address, size, PROT_READ | PROT_EXEC, err);
    const int protection = PROT_READ | PROT_EXEC | (mapper->unlocks ? PROT_WRITE : 0);
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
    const int64_t call[] = {SYS_mmap, (int64_t)address, (int64_t)size, protection, flags, -1, 0};
    int64_t result = request_syscall(mapper->target, mapper->request, call);
    if (result != (int64_t)address)
        return refused(mapper, "mmap", result, err);
    if (mapper->unlocks)
        VECTOR_PUSH(&mapper->unlocked, {.start = address, .end = address + size, .readable = true});
    return true;
}

bool mapper_extend(struct mapper *mapper, uint64_t start, uint64_t end, uint64_t new_end, struct error *err) {
    if (mapper->injector) {
        inject_unlock(mapper->injector, start, end - start, err);
        return inject_extend(mapper->injector, end, new_end, err);
    }
    const int64_t last_page = (int64_t)end - ABI_PAGE;
    const int64_t unlock[7] = {SYS_munlock, (int64_t)start, (int64_t)(end - start)};
    const int64_t extend[7] = {SYS_mremap, last_page, ABI_PAGE, (int64_t)new_end - last_page};
    request_syscall(mapper->target, mapper->request, unlock);
    int64_t result = request_syscall(mapper->target, mapper->request, extend);
    if (result != last_page)
        return refused(mapper, "mremap", result, err);
    VECTOR_EACH (code, &mapper->unlocked)
        if (code->end == end)
            code->end = new_end;
    return true;
}
