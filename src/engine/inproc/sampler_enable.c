/* Finds the script's profile probes, and refuses a clause that would read what a sample cannot tell. */
#include "engine/inproc/sampler.h"
#include "engine/own_probes.h"

#include <inttypes.h>

static struct sampled_probe *add_clause(struct inproc *inproc, const struct profile_probe *profile, uint32_t clause) {
    if (!inproc->sampler)
        inproc->sampler = memory_alloc(1, sizeof(*inproc->sampler));
    struct sampler *sampler = inproc->sampler;
    uint32_t id = probe_table_add(&inproc->probes, &profile->name);
    size_t at = 0;
    while (at < sampler->probes.count && sampler->probes.items[at].firing.probe != id)
        at++;
    if (at == sampler->probes.count)
        VECTOR_PUSH(&sampler->probes, {*profile, .firing.probe = id});
    VECTOR_PUSH_IN(&inproc->arena, &sampler->probes.items[at].clauses, clause);
    return &sampler->probes.items[at];
}

static const struct ir_variable *thread_variable(const struct ir_program *program,
                                                 const struct ir_instruction *instruction) {
    bool is_variable = instruction->opcode == IR_VARIABLE_LOAD || instruction->opcode == IR_VARIABLE_STORE ||
                       instruction->opcode == IR_VARIABLE_ADD;
    const struct ir_variable *variable = is_variable ? &program->variables.items[instruction->id] : NULL;
    return variable && variable->per_thread ? variable : NULL;
}

static bool fires_in_program(const struct ir_clause *clause) {
    bool does = false;
    VECTOR_EACH (description, &clause->descriptions) {
        const char *name = description->name.name;
        does |= !own_probes_claim(&description->name) && !string_equals(description->name.provider, "profile") &&
                !string_starts_with(name, "profile-") && !string_starts_with(name, "blocked-");
    }
    return does;
}

/* The first clause that uses a variable inside the program, or NULL. */
static const struct ir_clause *user_in_program(const struct ir_program *program, const struct ir_variable *variable) {
    VECTOR_EACH (clause, &program->clauses)
        VECTOR_EACH (instruction, &clause->instructions)
            if (thread_variable(program, instruction) == variable && fires_in_program(clause))
                return clause;
    return NULL;
}

static const char *unknowable(const struct ir_instruction *instruction) {
    uint32_t id = instruction->id;
    if (instruction->opcode == IR_BUILTIN)
        return id == IR_BUILTIN_VTIMESTAMP ? "vtimestamp" : id == IR_BUILTIN_ERRNO ? "errno" : NULL;
    if (instruction->opcode != IR_CALL)
        return NULL;
    bool is_file = id == ABI_SUBROUTINE_FD_PATH || id == ABI_SUBROUTINE_FD_FLAGS || id == ABI_SUBROUTINE_FD_OFFSET;
    return is_file ? "fds[]" : id == ABI_SUBROUTINE_CWD ? "cwd" : NULL;
}

/* By the time that the clause runs, the thread has moved on. */
static const char *why_not_shared(const struct inproc *inproc, const struct ir_instruction *instruction,
                                  const struct ir_variable *variable) {
    if (instruction->opcode != IR_VARIABLE_LOAD)
        return "it would be set some milliseconds late";
    if (variable->key_count > 0)
        return "dowse keeps no history of an array";
    VECTOR_EACH (target, &inproc->targets)
        if (sampler_has_goroutines(*target))
            return "a sample does not tell which goroutine was running";
    return NULL;
}

static void share(struct sampler *sampler, struct abi_range place) {
    VECTOR_EACH (known, &sampler->shared_variables)
        if (known->start == place.start)
            return;
    VECTOR_PUSH(&sampler->shared_variables, place);
}

static bool check_clause(struct inproc *inproc, struct sampler *sampler, struct sampled_probe *probe,
                         const struct ir_clause *clause, struct error *err) {
    VECTOR_EACH (instruction, &clause->instructions) {
        if (unknowable(instruction)) {
            error_set(err, "%s:%" PRIu32 ": a sample does not record %s", clause->source_name, instruction->line,
                      unknowable(instruction));
            return error_remedy(err, "read it in a pid or syscall probe; arg2 is the time that one sample stands for");
        }
        inproc->layout.samples_speculate |=
            instruction->opcode == IR_CALL && (instruction->id == ABI_SUBROUTINE_SPECULATION_TICKET ||
                                               instruction->id == ABI_SUBROUTINE_SPECULATION_RELEASE);
        const struct ir_variable *variable = thread_variable(inproc->program, instruction);
        const struct ir_clause *other = variable ? user_in_program(inproc->program, variable) : NULL;
        if (!other)
            continue;
        const char *reason = why_not_shared(inproc, instruction, variable);
        if (reason) {
            error_set(err,
                      "%s:%" PRIu32 ": a profile probe cannot share self->%s with the clause at line %" PRIu32 ": %s",
                      clause->source_name, instruction->line, variable->name, other->line, reason);
            return error_remedy(err, "only read it there, as a variable with no key; or aggregate by ustack()");
        }
        share(sampler, firing_keep_history(inproc->compiler, instruction->id));
        probe->reads_shared = true;
    }
    return true;
}

bool sampler_enable(struct inproc *inproc, struct error *err) {
    VECTOR_EACH (clause, &inproc->program->clauses) {
        profile_probe_vector found = {0};
        VECTOR_EACH (description, &clause->descriptions)
            if (inproc->targets.count > 0)
                profile_match(&description->name, &found);
        bool ok = true;
        VECTOR_EACH (profile, &found) {
            struct sampled_probe *probe = add_clause(inproc, profile, clause->id);
            ok = ok && check_clause(inproc, inproc->sampler, probe, clause, err);
        }
        VECTOR_FREE(&found);
        if (!ok)
            return false;
    }
    struct sampler *sampler = inproc->sampler;
    if (!sampler)
        return true;
    VECTOR_EACH (probe, &sampler->probes) {
        struct firing firing = {FIRING_ROUTINE, probe->clauses.items, probe->clauses.count, .is_sampled = true};
        if (!firing_compile(inproc->compiler, &firing, &probe->firing.routine, err))
            return false;
    }
    return true;
}
