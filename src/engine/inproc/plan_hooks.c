/* The points that dowse arms for its own sake; agent/hooks.c says what happens at them. */
#include "engine/inproc/plan.h"

#include <sys/syscall.h>

static const struct hooked_syscall {
    int number;
    bool has_return;
    const char *what;
} hooked_syscalls[] = {
    {SYS_fork, true, "a child"},
    {SYS_vfork, true, "a child"},
    {SYS_clone, true, "a child"},
    {SYS_clone3, true, "a child"},
    {SYS_execve, false, "an exec"},
    {SYS_execveat, false, "an exec"},
    {SYS_exit, false, "the end of a thread"},
    {SYS_seccomp, false, "a seccomp filter"},
    {SYS_prctl, false, "a seccomp filter"},
    {SYS_exit_group, false, NULL},
    {CODE_SYSCALL_UNKNOWN, true, NULL},
};

static bool add_hook(struct target_plan *plan, struct module_plan *module, struct patch_point point, const char *what,
                     enum abi_entry_point gate, struct error *err) {
    struct point_use use = {.kind = what ? USE_HOOK : USE_CARRIER, .hook = what};
    return plan_add_point(plan, module, point, use, plan_gate(gate), err);
}

static bool hook_loader(struct target_plan *plan, struct module_plan *module, struct error *err) {
    const struct module *loader = &module->loaded->module;
    if (!loader->is_loader && (!loader->is_executable || plan->target->facts.loader_base))
        return true;
    uint64_t address = image_symbol(loader->file->image, "_dl_debug_state");
    const struct image_function *function = address ? image_function_at(loader->file->image, address) : NULL;
    if (!function)
        return true;
    struct patch_point point = {address, module_file_index(loader->file, function), PATCH_BEFORE, .group = 0};
    return add_hook(plan, module, point, "libraries that are loaded later", ABI_AGENT_LOADER_GATE, err);
}

/* Other libraries go through these, and reading every function of a large one for nothing would be slow. */
static bool may_make_syscalls(const struct module_plan *module) {
    const struct module *loaded = &module->loaded->module;
    const char *name = module_name(loaded);
    return !loaded->is_vdso && (loaded->is_executable || loaded->is_loader || module->enabled.count > 0 ||
                                string_starts_with(name, "libc.") || string_starts_with(name, "libc-") ||
                                string_starts_with(name, "libpthread") || image_facts(loaded->file->image)->is_go);
}

static bool hook_syscall(struct target_plan *plan, struct module_plan *module, const struct code_syscall *syscall,
                         struct error *err) {
    for (const struct hooked_syscall *hooked = hooked_syscalls; hooked < hooked_syscalls + COUNT_OF(hooked_syscalls);
         hooked++) {
        if (hooked->number != syscall->number)
            continue;
        struct patch_point point = {syscall->address, syscall->function, PATCH_BEFORE, .group = 0};
        if (syscall->stack_given_up_at) {
            point.address = syscall->stack_given_up_at;
            return add_hook(plan, module, point, hooked->what, ABI_AGENT_THREAD_END_GATE, err);
        }
        if (!add_hook(plan, module, point, hooked->what, ABI_AGENT_SYSCALL_ENTRY_GATE, err))
            return false;
        point.moment = PATCH_AFTER;
        return !hooked->has_return || add_hook(plan, module, point, NULL, ABI_AGENT_SYSCALL_RETURN_GATE, err);
    }
    return true;
}

bool plan_hooks(struct target_plan *plan, struct module_plan *module, struct error *err) {
    bool ok = hook_loader(plan, module, err);
    if (plan->is_loader_only || !may_make_syscalls(module))
        return ok;
    code_syscall_vector syscalls = {0};
    code_syscalls(module_file_code(module->loaded->module.file), &syscalls);
    VECTOR_EACH (syscall, &syscalls)
        ok = ok && hook_syscall(plan, module, syscall, err);
    VECTOR_FREE(&syscalls);
    return ok;
}
