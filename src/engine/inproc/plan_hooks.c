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
    {SYS_setns, true, NULL},
    {SYS_exit_group, false, NULL},
    {SYS_sigaltstack, false, NULL},
    {CODE_SYSCALL_UNKNOWN, true, NULL},
};

static bool add_hook(struct target_plan *plan, struct module_plan *module, struct patch_point point, const char *what,
                     enum abi_entry_point gate, struct error *err) {
    struct point_use use = {.kind = what ? USE_HOOK : USE_CARRIER, .hook = what};
    return plan_add_point(plan, module, point, use, plan_gate(gate), err);
}

/* Does nothing unless the module has the function. */
static bool hook_function(struct target_plan *plan, struct module_plan *module, const char *name,
                          struct patch_point point, const char *what, enum abi_entry_point gate, struct error *err) {
    struct module_file *file = module->loaded->module.file;
    point.address = image_symbol(file->image, name);
    const struct image_function *function = point.address ? image_function_at(file->image, point.address) : NULL;
    if (!function)
        return true;
    point.function = module_file_index(file, function);
    return add_hook(plan, module, point, what, gate, err);
}

static bool hook_loader(struct target_plan *plan, struct module_plan *module, struct error *err) {
    const struct module *loader = &module->loaded->module;
    if (!loader->is_loader && (!loader->is_executable || plan->target->facts.loader_base))
        return true;
    return hook_function(plan, module, "_dl_debug_state", (struct patch_point){.moment = PATCH_BEFORE},
                         "libraries that are loaded later", ABI_AGENT_LOADER_GATE, err);
}

static bool hook_stacks(struct target_plan *plan, struct module_plan *module, struct error *err) {
    const char *unwinding = "exceptions and cancellations that pass through a probe";
    const struct patch_point entry = {.moment = PATCH_ENTRY};
    const struct patch_point stand_in = {.moment = PATCH_ENTRY, .may_return = true};
    return hook_function(plan, module, "makecontext", entry, "the stacks of fibres", ABI_AGENT_NEW_STACK_GATE, err) &&
           hook_function(plan, module, "_Unwind_Find_FDE", stand_in, unwinding, ABI_AGENT_FIND_FRAME_GATE, err) &&
           hook_function(plan, module, "_dl_find_object", stand_in, unwinding, ABI_AGENT_FIND_OBJECT_GATE, err);
}

/* Other libraries go through these, and reading every function of a large one for nothing would be slow. */
static bool may_make_syscalls(const struct module_plan *module) {
    const struct module *loaded = &module->loaded->module;
    const char *name = module_name(loaded);
    return !loaded->is_vdso && (loaded->is_executable || loaded->is_loader || module->enabled.count > 0 ||
                                string_starts_with(name, "libc.") || string_starts_with(name, "libc-") ||
                                string_starts_with(name, "libpthread") || image_facts(loaded->file->image)->is_go);
}

/* Code that the program maps or unprotects itself. Go never does, and glibc's loader has its own hook. */
static bool hook_code_changes(struct target_plan *plan, struct module_plan *module, const struct code_syscall *syscall,
                              struct error *err) {
    const struct module *loaded = &module->loaded->module;
    if (image_facts(loaded->file->image)->is_go || string_starts_with(module_name(loaded), "ld-linux"))
        return true;
    bool is_mmap = syscall->number == SYS_mmap;
    struct patch_point point = {syscall->address, syscall->function, .moment = is_mmap ? PATCH_AFTER : PATCH_BEFORE};
    return plan_add_point(plan, module, point, (struct point_use){.kind = USE_CARRIER},
                          plan_gate(is_mmap ? ABI_AGENT_MMAP_GATE : ABI_AGENT_SYSCALL_ENTRY_GATE), err);
}

static bool hook_syscall(struct target_plan *plan, struct module_plan *module, const struct code_syscall *syscall,
                         struct error *err) {
    if (syscall->number == SYS_mmap || syscall->number == SYS_mprotect)
        return hook_code_changes(plan, module, syscall, err);
    for (const struct hooked_syscall *hooked = hooked_syscalls; hooked < hooked_syscalls + COUNT_OF(hooked_syscalls);
         hooked++) {
        if (hooked->number != syscall->number || syscall->is_cancellable)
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
    bool ok = hook_loader(plan, module, err) && (plan->is_loader_only || hook_stacks(plan, module, err));
    if (plan->is_loader_only || !may_make_syscalls(module))
        return ok;
    code_syscall_vector syscalls = {0};
    code_syscalls(module_file_code(module->loaded->module.file), &syscalls);
    VECTOR_EACH (syscall, &syscalls)
        ok = ok && hook_syscall(plan, module, syscall, err);
    VECTOR_FREE(&syscalls);
    return ok;
}
