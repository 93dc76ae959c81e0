/* What a script's syscall, proc and profile probes mean for the whole trace. */
#include "engine/inproc/inproc.h"
#include "engine/own_probes.h"
#include "provider/syscall_names.h"

#include <stdio.h>

static bool is_system_wide(const struct probe_name *description) {
    const char *provider = description->provider;
    if (!provider[0])
        return string_starts_with(description->name, "profile-") || string_starts_with(description->name, "blocked-");
    return string_equals(provider, "syscall") || string_equals(provider, "proc") ||
           (string_equals(provider, "profile") && !own_probes_claim(description));
}

static bool may_name_syscall(const struct probe_name *description) {
    if (!probe_field_matches(description->provider, "syscall"))
        return string_starts_with(description->provider, "syscall") && lookup_pid_is_certain(description);
    bool is_named = string_equals(description->provider, "syscall");
    if (!probe_field_matches(description->module, "") ||
        !(probe_field_matches(description->name, "entry") || probe_field_matches(description->name, "return")))
        return is_named;
    for (int number = 0; number < ABI_SYSCALL_COUNT && !is_named; number++)
        is_named = probe_field_matches(description->function, syscall_name(number));
    return is_named;
}

bool system_probes_fire_at_syscalls(const struct probe_name *description) {
    return may_name_syscall(description) || string_equals(description->provider, "proc");
}

static uint32_t builtins_read(const struct ir_clause *clause) {
    uint32_t builtins = 0;
    VECTOR_EACH (instruction, &clause->instructions)
        if (instruction->opcode == IR_BUILTIN)
            builtins |= UINT32_C(1) << instruction->id;
    return builtins;
}

void system_probes_note_needs(struct inproc *inproc, const struct ir_program *program) {
    bool needs_libraries = program->clauses.count == 0, fires_in_loader = false;
    inproc->watches_methods |= program->clauses.count == 0;
    VECTOR_EACH (clause, &program->clauses) {
        uint32_t builtins = builtins_read(clause);
        inproc->builtins_read |= builtins;
        VECTOR_EACH (description, &clause->descriptions) {
            const struct probe_name *name = &description->name;
            if (own_probes_claim(name))
                continue;
            inproc->watches_methods |= objc_is_described(name);
            needs_libraries |= !is_system_wide(name);
            fires_in_loader = fires_in_loader || is_system_wide(name) || may_name_syscall(name);
            bool sets_errno = string_equals(name->provider, "syscall") && string_equals(name->name, "return");
            inproc->keeps_errno |= !sets_errno && (builtins >> IR_BUILTIN_ERRNO & 1);
        }
    }
    /* A probe's id stands for any probe at the launch, and the command is held to what was decided then. */
    inproc->watches_loader |= needs_libraries && fires_in_loader;
    inproc->arms_before_loader = !needs_libraries && !inproc->watches_loader;
}

static bool names_syscall(const struct ir_program *program, const char *name) {
    VECTOR_EACH (clause, &program->clauses)
        VECTOR_EACH (description, &clause->descriptions)
            if (string_equals(description->name.provider, "syscall") &&
                probe_field_matches(description->name.function, name))
                return true;
    return false;
}

static void hint_at_successors(const struct inproc *inproc, const char *name) {
    const char *successors = syscall_successors(name);
    char first[32];
    if (!successors)
        return;
    snprintf(first, sizeof(first), "%.*s", (int)strcspn(successors, " ,"), successors);
    if (!names_syscall(inproc->program, first))
        notice(&inproc->once, "most programs on Linux call %s, not %s; try syscall::%s:%s", successors, name, first,
               string_equals(first, "openat") ? "entry, where the path is arg1" : "");
}

void system_probes_advise(const struct inproc *inproc) {
    bool is_unlimited = false;
    VECTOR_EACH (clause, &inproc->program->clauses) {
        VECTOR_EACH (description, &clause->descriptions) {
            is_unlimited |= is_system_wide(&description->name) && !ir_limits_itself(inproc->program, clause);
            if (string_equals(description->name.provider, "syscall"))
                hint_at_successors(inproc, description->name.function);
        }
    }
    if (is_unlimited && inproc->targets.count > 0 && !inproc->request.answer) /* a recording is only ever of these */
        notice(inproc->notices, "syscall, proc and profile probes fire only in the processes named%s",
               inproc->follows_children ? ", and in their children" : "");
}
