/* Arms the syscall and proc probes around a module's `syscall` instructions.
 * An ordinary call with a constant number gets a compiled handler. The rest go through agent/syscall.c,
 * which looks the probe up in the process's table of events. */
#include "engine/inproc/plan.h"
#include "provider/syscall_names.h"

#include <sys/syscall.h>

struct syscall_plan {
    struct target_plan *plan;
    struct module_plan *module;
    const struct enabled_probe *probes[ABI_EVENT_COUNT];
    bool has_entries, has_returns, has_proc;
    bool is_go;
    code_syscall_vector found;
};

bool plan_firing(struct target_plan *plan, const struct enabled_probe *probe, struct abi_firing *firing,
                 struct error *err) {
    struct firing routine = {FIRING_ROUTINE, probe->clauses.items, .clause_count = probe->clauses.count};
    firing->probe = probe->id;
    return firing_compile(plan->inproc->compiler, &routine, &firing->routine, err);
}

bool plan_table(struct target_plan *plan, const void *bytes, size_t size, uint32_t *offset, struct error *err) {
    struct map_entry *entry = map_insert(&plan->inproc->tables, bytes, size);
    *offset = (uint32_t)(uintptr_t)entry->value;
    if (!*offset && !store_add_table(&plan->inproc->store, bytes, size, offset, err))
        return false;
    entry->value = (void *)(uintptr_t)*offset;
    return true;
}

static void gather_probes(struct syscall_plan *syscalls) {
    VECTOR_EACH (enabled, &syscalls->module->enabled) {
        const struct site *site = enabled->probe.sites;
        if (enabled->probe.site_count == 0 || site->kind != SITE_EVENT)
            continue;
        syscalls->probes[site->event] = enabled;
        syscalls->has_entries |= site->event < ABI_EVENT_SYSCALL_RETURN;
        syscalls->has_returns |= site->event >= ABI_EVENT_SYSCALL_RETURN && site->event < ABI_EVENT_CREATE;
        syscalls->has_proc |= site->event >= ABI_EVENT_CREATE;
    }
}

static bool publish_events(const struct syscall_plan *syscalls, struct error *err) {
    struct target_plan *plan = syscalls->plan;
    struct abi_firing firings[ABI_EVENT_COUNT] = {0};
    for (int event = 0; event < ABI_EVENT_COUNT; event++) {
        const struct enabled_probe *probe = syscalls->probes[event];
        bool keeps_errno = plan->inproc->keeps_errno && event >= ABI_EVENT_SYSCALL_RETURN && event < ABI_EVENT_CREATE;
        if ((probe || keeps_errno) && !plan_firing(plan, probe ?: &(struct enabled_probe){0}, &firings[event], err))
            return false;
    }
    if (firings[ABI_EVENT_EXIT].routine)
        plan->inproc->exit_firing = firings[ABI_EVENT_EXIT];
    return plan_table(plan, firings, sizeof(firings), &plan->target->events, err);
}

/* One site that cannot be armed leaves the others of its probe alone, and is reported by its address. */
static bool add_point(const struct syscall_plan *syscalls, const struct code_syscall *syscall, bool is_return,
                      struct abi_site site, uint32_t handler, struct error *err) {
    struct patch_point point = {syscall->address, syscall->function, .moment = is_return ? PATCH_AFTER : PATCH_BEFORE};
    point.tells_arrivals = is_return && syscall->number == CODE_SYSCALL_UNKNOWN;
    const char *name = syscall_name(syscall->number);
    bool is_asked_for = !name || syscalls->has_proc || (is_return && syscalls->plan->inproc->keeps_errno) ||
                        syscalls->probes[ABI_EVENT_SYSCALL_ENTRY + syscall->number] ||
                        syscalls->probes[ABI_EVENT_SYSCALL_RETURN + syscall->number];
    struct point_use use = {.kind = is_asked_for ? USE_HOOK : USE_CARRIER, .site = site};
    use.hook = arena_printf(&syscalls->plan->arena, "the %s of %s", is_return ? "return" : "entry",
                            name ? name : "a system call");
    use.site.syscall = syscall->number;
    return plan_add_point(syscalls->plan, syscalls->module, point, use, handler, err);
}

/* With no probe, a return's handler only sets `errno`. */
static bool add_handler(const struct syscall_plan *syscalls, const struct code_syscall *syscall, bool is_return,
                        struct error *err) {
    struct target_plan *plan = syscalls->plan;
    const struct enabled_probe *probe =
        syscalls->probes[(is_return ? ABI_EVENT_SYSCALL_RETURN : ABI_EVENT_SYSCALL_ENTRY) + syscall->number];
    struct firing firing = {FIRING_HANDLER, .tid_word = plan->target->tid_word, .follows_syscall = is_return};
    if (probe) {
        firing.clauses = probe->clauses.items;
        firing.clause_count = probe->clauses.count;
        firing.arguments = probe->probe.sites->arguments;
        firing.argument_count = probe->probe.sites->argument_count;
    } else if (!is_return || !plan->inproc->keeps_errno) {
        return true;
    }
    uint32_t handler = 0;
    return firing_compile(plan->inproc->compiler, &firing, &handler, err) &&
           add_point(syscalls, syscall, is_return, (struct abi_site){.probe = probe ? probe->id : 0}, handler, err);
}

static bool add_gates(const struct syscall_plan *syscalls, const struct code_syscall *syscall, bool has_return,
                      struct error *err) {
    struct abi_site entry = {.flags = has_return && syscall->number == CODE_SYSCALL_UNKNOWN ? ABI_SITE_REMEMBERS : 0};
    return add_point(syscalls, syscall, false, entry, plan_gate(ABI_AGENT_EVENT_ENTRY_GATE), err) &&
           (!has_return ||
            add_point(syscalls, syscall, true, (struct abi_site){0}, plan_gate(ABI_AGENT_EVENT_RETURN_GATE), err));
}

/* glibc's clone has no unwind rule at its system call, which returns on two stacks. On the parent's the return address
 * is on top. The child fires from a site of its own, named in `ranges`. */
static bool add_clone(const struct syscall_plan *syscalls, const struct code_syscall *syscall, struct error *err) {
    const struct module *module = &syscalls->module->loaded->module;
    if (syscalls->is_go || image_unwind_rule_at(module->file->image, syscall->address).kind != ABI_UNWIND_UNKNOWN)
        return add_gates(syscalls, syscall, true, err);
    struct abi_site site = {.flags = ABI_SITE_NO_FRAME};
    struct abi_site child = {.pc = syscall->address + module->bias, .syscall = syscall->number};
    return plan_add_site(syscalls->plan, syscalls->module->loaded, &child, &site.ranges, err) &&
           add_point(syscalls, syscall, false, site, plan_gate(ABI_AGENT_EVENT_ENTRY_GATE), err) &&
           add_point(syscalls, syscall, true, site, plan_gate(ABI_AGENT_EVENT_RETURN_GATE), err);
}

/* In musl's stub there is no room after the `syscall`. Other ways to this place find no open call, and fire nothing. */
static bool add_return_in_caller(const struct syscall_plan *syscalls, const struct code_cancellable_call *call,
                                 struct error *err) {
    struct patch_point point = {call->returns_to, call->function, .moment = PATCH_BEFORE};
    struct point_use use = {
        .kind = USE_HOOK, .hook = "the return of a system call", .site.syscall = CODE_SYSCALL_UNKNOWN};
    return plan_add_point(syscalls->plan, syscalls->module, point, use, plan_gate(ABI_AGENT_EVENT_RETURN_GATE), err);
}

static bool add_cancellable(const struct syscall_plan *syscalls, const struct code_syscall *syscall, bool has_return,
                            struct error *err) {
    code_cancellable_vector calls = {0};
    code_cancellable_calls(module_file_code(syscalls->module->loaded->module.file), syscall, &calls);
    bool ok = true, returns_in_stub = false;
    VECTOR_EACH (call, &calls) {
        struct code_syscall stand_in = {call->address, call->function, .number = CODE_SYSCALL_UNKNOWN};
        struct abi_site site = {.flags =
                                    (has_return ? ABI_SITE_REMEMBERS : 0) | (call->is_jump ? ABI_SITE_NO_FRAME : 0),
                                .destination = call->cancelled_bits};
        ok = ok && add_point(syscalls, &stand_in, false, site, plan_gate(ABI_AGENT_CANCELLABLE_ENTRY_GATE), err) &&
             (!has_return || call->is_jump || add_return_in_caller(syscalls, call, err));
        returns_in_stub |= has_return && call->is_jump;
    }
    VECTOR_FREE(&calls);
    return ok && (!returns_in_stub || add_point(syscalls, syscall, true, (struct abi_site){0},
                                                plan_gate(ABI_AGENT_EVENT_RETURN_GATE), err));
}

static bool gives_up_stack(const struct syscall_plan *syscalls, const struct code_syscall *syscall) {
    VECTOR_EACH (later, &syscalls->found)
        if (later->stack_given_up_at == syscall->address)
            return true;
    return false;
}

static bool add_syscall(const struct syscall_plan *syscalls, const struct code_syscall *syscall, struct error *err) {
    int number = syscall->number;
    bool needs_returns = syscalls->has_returns || syscalls->has_proc || syscalls->plan->inproc->keeps_errno;
    if (syscall->stack_given_up_at) /* the hook at that place fires its probes */
        return true;
    if (number == SYS_munmap && gives_up_stack(syscalls, syscall))
        return add_handler(syscalls, syscall, false, err);
    if (syscall->is_cancellable)
        return add_cancellable(syscalls, syscall, needs_returns, err);
    if (number == CODE_SYSCALL_UNKNOWN)
        return add_gates(syscalls, syscall, needs_returns, err);
    bool has_entry = syscalls->probes[ABI_EVENT_SYSCALL_ENTRY + number];
    bool has_return = syscalls->probes[ABI_EVENT_SYSCALL_RETURN + number];
    switch (number) {
    case SYS_rt_sigreturn:
        return true;
    case SYS_execve:
    case SYS_execveat:
        return add_gates(syscalls, syscall, true, err);
    case SYS_fork:
    case SYS_vfork:
    case SYS_clone:
    case SYS_clone3:
        return !(has_entry || has_return || syscalls->has_proc) || add_clone(syscalls, syscall, err);
    case SYS_exit:
    case SYS_exit_group:
        return !(has_entry || syscalls->has_proc) || add_gates(syscalls, syscall, false, err);
    case SYS_kill:
    case SYS_tkill:
    case SYS_tgkill:
    case SYS_rt_sigqueueinfo:
    case SYS_rt_tgsigqueueinfo:
    case SYS_pidfd_send_signal:
        if (syscalls->probes[ABI_EVENT_SIGNAL_SEND])
            return add_gates(syscalls, syscall, false, err) && add_handler(syscalls, syscall, true, err);
        break;
    default:
        break;
    }
    return add_handler(syscalls, syscall, false, err) && add_handler(syscalls, syscall, true, err);
}

/* The first instruction that a new program runs. Where that has passed, the loader's hook stands in. */
static bool add_program_start(const struct syscall_plan *syscalls, struct error *err) {
    const struct module *module = &syscalls->module->loaded->module;
    if (syscalls->plan->target->facts.loader_base ? !module->is_loader : !module->is_executable)
        return true;
    struct patch_point point = {image_facts(module->file->image)->entry, PATCH_NO_FUNCTION, .moment = PATCH_BEFORE};
    return plan_add_point(syscalls->plan, syscalls->module, point, (struct point_use){.kind = USE_CARRIER},
                          plan_gate(ABI_AGENT_PROGRAM_START_GATE), err);
}

/* glibc makes a call before its loader tells debuggers of it. The loader makes this one once it has mapped glibc.
 * The wait for dowse comes before the call's own probes, so that it is not in the call's time. */
static bool add_early_look(const struct syscall_plan *syscalls, const struct code_syscall *syscall, struct error *err) {
    if (syscall->number != SYS_set_tid_address || !syscalls->module->loaded->module.is_loader)
        return true;
    struct patch_point point = {syscall->address, syscall->function, .moment = PATCH_BEFORE};
    return plan_add_point(syscalls->plan, syscalls->module, point, (struct point_use){.kind = USE_CARRIER},
                          plan_gate(ABI_AGENT_MAPPED_GATE), err);
}

bool plan_syscalls(struct target_plan *plan, struct module_plan *module, struct error *err) {
    struct syscall_plan syscalls = {
        .plan = plan, .module = module, .is_go = image_facts(module->loaded->module.file->image)->is_go};
    gather_probes(&syscalls);
    if (plan->is_loader_only || module->loaded->module.is_vdso ||
        !(syscalls.has_entries || syscalls.has_returns || syscalls.has_proc || plan->inproc->keeps_errno))
        return true;
    code_syscalls(module_file_code(module->loaded->module.file), &syscalls.found);
    bool ok = syscalls.found.count == 0 || (publish_events(&syscalls, err) && add_program_start(&syscalls, err));
    VECTOR_EACH (syscall, &syscalls.found)
        ok = ok && add_early_look(&syscalls, syscall, err) && add_syscall(&syscalls, syscall, err);
    VECTOR_FREE(&syscalls.found);
    return ok;
}
