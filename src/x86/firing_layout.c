/* x86/firing_layout.c: gives each IR register a home, and lays out a context for the whole script. */
#include "x86/firing_private.h"

enum {
    LARGEST_FIXED_STATE = 256, /* words; a larger aggregation with no key goes in the table, to keep contexts small */
    LARGEST_CONTEXT = 64 << 20,
    LARGEST_KEY = 256 << 10,
    WORD = 8,
};

static uint64_t packed_size(const struct ir_program *program, const struct ir_value_type *types, uint32_t count) {
    uint64_t size = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (types[i].kind == IR_VALUE_STRING)
            size += ir_string_capacity(program);
        else if (types[i].kind == IR_VALUE_BYTES)
            size += align_up(types[i].size, WORD);
        else
            size += types[i].kind == IR_VALUE_SYMBOL ? 2 * WORD : WORD;
    }
    return size;
}

static struct ir_operand operand_at(const struct ir_instruction *instruction, uint32_t index) {
    return index < instruction->operand_count ? instruction->operands[index] : instruction->result;
}

/* Branches go forward, so a register is live from its first mention to its last. An instruction reads all its operands
 * before it writes its result, so the result may take the home of an operand that dies there. */
static void assign_homes(struct arena *arena, const struct ir_clause *clause, struct clause_plan *plan) {
    const uint32_t none = UINT32_MAX;
    size_t *last_mention = memory_alloc(clause->register_count, sizeof(*last_mention));
    plan->homes = ARENA_ARRAY(arena, uint32_t, clause->register_count);
    for (size_t at = 0; at < clause->instructions.count; at++) {
        const struct ir_instruction *instruction = &clause->instructions.items[at];
        for (uint32_t i = 0; i <= instruction->operand_count; i++) {
            struct ir_operand operand = operand_at(instruction, i);
            if (operand.kind == IR_REGISTER) {
                last_mention[operand.value] = at;
                plan->homes[operand.value] = none;
            }
        }
    }
    VECTOR(size_t) taken_until = {0}; /* by home */
    for (size_t at = 0; at < clause->instructions.count; at++) {
        const struct ir_instruction *instruction = &clause->instructions.items[at];
        for (uint32_t i = 0; i <= instruction->operand_count; i++) {
            struct ir_operand operand = operand_at(instruction, i);
            if (operand.kind != IR_REGISTER || plan->homes[operand.value] != none)
                continue;
            uint32_t home = 0;
            while (home < taken_until.count && taken_until.items[home] > at)
                home++;
            if (home == taken_until.count)
                VECTOR_PUSH(&taken_until, 0);
            taken_until.items[home] = last_mention[operand.value];
            plan->homes[operand.value] = home;
        }
    }
    plan->home_count = (uint32_t)taken_until.count;
    VECTOR_FREE(&taken_until);
    free(last_mention);
}

static void note_needs(const struct ir_program *program, const struct ir_instruction *instruction,
                       struct clause_plan *plan) {
    enum ir_opcode opcode = instruction->opcode;
    uint32_t id = instruction->id;
    for (uint32_t i = 0; i < instruction->operand_count; i++)
        plan->needs_probe |= instruction->operands[i].kind == IR_PROBE_FIELD;
    if (opcode == IR_BUILTIN) {
        plan->clock_reads += id == IR_BUILTIN_TIMESTAMP || id == IR_BUILTIN_WALLTIMESTAMP || id == IR_BUILTIN_STOPWATCH;
        plan->has_stopwatch |= id == IR_BUILTIN_STOPWATCH;
        plan->needs_probe |= id == IR_BUILTIN_PROBE_ID;
        plan->arguments_read |= id == IR_BUILTIN_HAS_RESULT ? 1 << 1 : 0;
        plan->needs_site |= id == IR_BUILTIN_STACK_PLACE;
        plan->needs_all_registers |= id == IR_BUILTIN_UCALLER || id == IR_BUILTIN_USTACKDEPTH;
    } else if (opcode == IR_RECORD) {
        const struct ir_action *action = &program->actions.items[id];
        plan->record_size += WORD + packed_size(program, action->values, action->value_count);
    } else if (opcode == IR_ARGUMENT) {
        plan->arguments_read |= UINT64_C(1) << MIN(id, 63);
    } else if (opcode == IR_CALL) {
        plan->allocates |= id == ABI_SUBROUTINE_ALLOCA;
        plan->needs_site |= id == ABI_SUBROUTINE_BCOPY;
    }
    plan->needs_all_registers |=
        (opcode == IR_USER_STACK && id != CALLER_FRAMES) || (opcode == IR_USER_REGISTER && id != ABI_RSP);
    plan->needs_site |=
        opcode == IR_READ || opcode == IR_READ_STRING || opcode == IR_USER_STACK || plan->needs_all_registers;
    plan->aggregates |= opcode == IR_AGGREGATE;
    plan->exits |= opcode == IR_EXIT;
}

static void find_jumps(struct arena *arena, const struct ir_clause *clause, struct clause_plan *plan) {
    uint32_t *jumps_to = memory_alloc(clause->label_count + 1, sizeof(*jumps_to));
    uint32_t open_jumps = 0;
    plan->is_jumped_over = ARENA_ARRAY(arena, bool, clause->instructions.count + 1);
    for (size_t at = 0; at < clause->instructions.count; at++) {
        const struct ir_instruction *instruction = &clause->instructions.items[at];
        if (instruction->opcode == IR_JUMP || instruction->opcode == IR_BRANCH) {
            jumps_to[instruction->id]++;
            open_jumps++;
        } else if (instruction->opcode == IR_LABEL) {
            open_jumps -= jumps_to[instruction->id];
        }
        plan->is_jumped_over[at + 1] = open_jumps > 0;
    }
    free(jumps_to);
}

static bool has_fixed_record(const struct ir_clause *clause, const struct clause_plan *plan) {
    for (size_t at = 0; at < clause->instructions.count; at++) {
        const struct ir_instruction *instruction = &clause->instructions.items[at];
        if (instruction->opcode == IR_RECORD && plan->is_jumped_over[at])
            return false;
        for (uint32_t i = 0; instruction->opcode == IR_RECORD && i < instruction->operand_count; i++)
            if (!ir_is_scalar(instruction->operands[i]))
                return false;
    }
    return !clause->omits_empty_record;
}

static void plan_clause(struct firing_compiler *compiler, const struct ir_clause *clause, struct clause_plan *plan) {
    assign_homes(&compiler->arena, clause, plan);
    plan->record_size = sizeof(struct abi_record);
    find_jumps(&compiler->arena, clause, plan);
    plan->has_fixed_record = has_fixed_record(clause, plan);
    plan->needs_probe = clause->records;
    plan->clock_reads = clause->records;
    for (size_t at = 0; at < clause->instructions.count; at++) {
        const struct ir_instruction *instruction = &clause->instructions.items[at];
        note_needs(compiler->program, instruction, plan);
        compiler->raises |= instruction->opcode == IR_CALL && instruction->id == ABI_SUBROUTINE_RAISE;
        if (instruction->opcode == IR_SKIP || (instruction->opcode == IR_LABEL && instruction->statement == 0))
            plan->body_start = at + 1;
    }
}

static uint32_t append_data(struct assembler *assembler, const void *bytes, size_t size) {
    uint32_t offset = asm_here(assembler);
    text_append(&assembler->bytes, bytes, size);
    text_repeat(&assembler->bytes, '\0', align_up(size, WORD) - size);
    return offset;
}

/* Returns the size of a shard. */
static uint64_t place_aggregations(struct firing_compiler *compiler) {
    const struct ir_program *program = compiler->program;
    compiler->shard_offsets = ARENA_ARRAY(&compiler->arena, uint32_t, program->aggregations.count);
    compiler->bounds_offsets = ARENA_ARRAY(&compiler->arena, uint32_t, program->aggregations.count);
    uint64_t size = sizeof(struct abi_shard);
    for (size_t id = 0; id < program->aggregations.count; id++) {
        const struct ir_aggregation *aggregation = &program->aggregations.items[id];
        if (aggregation->key_count == 0 && aggregation->word_count <= LARGEST_FIXED_STATE) {
            compiler->shard_offsets[id] = (uint32_t)size;
            size += WORD * (1 + (uint64_t)aggregation->word_count);
        }
        if (aggregation->function == IR_LQUANTIZE || aggregation->function == IR_LLQUANTIZE) {
            uint64_t count = aggregation->word_count - 1;
            compiler->bounds_offsets[id] = append_data(&compiler->assembler, &count, WORD);
            append_data(&compiler->assembler, aggregation->bounds, count * WORD);
        }
    }
    return size;
}

static uint64_t place_thread_variables(struct firing_compiler *compiler) {
    const struct ir_program *program = compiler->program;
    compiler->variable_offsets = ARENA_ARRAY(&compiler->arena, uint32_t, program->variables.count);
    compiler->keeps_history = ARENA_ARRAY(&compiler->arena, bool, program->variables.count);
    uint64_t size = program->has_stopwatches ? WORD : 0; /* how long the thread has waited for dowse */
    for (size_t id = 0; id < program->variables.count; id++) {
        const struct ir_variable *variable = &program->variables.items[id];
        if (variable->per_thread && variable->key_count == 0) {
            compiler->variable_offsets[id] = (uint32_t)size;
            size += packed_size(program, &variable->type, 1);
        }
    }
    return size;
}

struct abi_range firing_keep_history(struct firing_compiler *compiler, uint32_t variable) {
    uint64_t start = compiler->variable_offsets[variable];
    compiler->keeps_history[variable] = true;
    return (struct abi_range){
        start, start + packed_size(compiler->program, &compiler->program->variables.items[variable].type, 1)};
}

static uint64_t largest_key(const struct ir_program *program) {
    uint64_t size = 0;
    VECTOR_EACH (aggregation, &program->aggregations)
        size = MAX(size, packed_size(program, aggregation->keys, aggregation->key_count));
    VECTOR_EACH (variable, &program->variables)
        size = MAX(size, packed_size(program, variable->keys, variable->key_count));
    return size + 2 * WORD;
}

static uint32_t take(uint64_t *used, uint64_t size) {
    uint64_t offset = *used;
    *used += align_up(size, WORD);
    return (uint32_t)offset;
}

bool firing_plan(struct firing_compiler *compiler, struct error *err) {
    const struct ir_program *program = compiler->program;
    struct abi_program *layout = &compiler->layout;
    if (program->clauses.count > ABI_CLAUSE_LIMIT || program->aggregations.count > ABI_CLAUSE_LIMIT)
        return error_set(err, "a script may have at most %d clauses and as many aggregations", ABI_CLAUSE_LIMIT);
    uint64_t homes = 0;
    uint64_t largest_record = sizeof(struct abi_fault_record);
    compiler->plans = ARENA_ARRAY(&compiler->arena, struct clause_plan, program->clauses.count);
    VECTOR_EACH (clause, &program->clauses) {
        struct clause_plan *plan = &compiler->plans[clause->id];
        plan_clause(compiler, clause, plan);
        homes = MAX(homes, plan->home_count);
        largest_record = MAX(largest_record, plan->record_size);
    }
    layout->constants = append_data(&compiler->assembler, program->constants, program->constants_size);
    layout->constants_size = program->constants_size;
    layout->globals_size = program->globals_size;
    layout->string_size = program->string_size;
    layout->has_stopwatches = program->has_stopwatches;
    layout->frame_size = program->frame_size;
    layout->firing_storage_size = program->firing_storage_size;

    uint64_t used = sizeof(struct abi_context);
    uint64_t shard_size = place_aggregations(compiler);
    uint64_t variables_size = place_thread_variables(compiler);
    uint64_t key_size = largest_key(program);
    layout->variables = take(&used, variables_size);
    layout->variables_size = (uint32_t)variables_size;
    layout->spills = take(&used, homes * WORD);
    layout->shards[0] = take(&used, shard_size);
    layout->shards[1] = take(&used, shard_size);
    layout->frame = take(&used, program->frame_size);
    layout->key = take(&used, key_size);
    layout->discard = take(&used, largest_record + WORD);
    layout->context_size = (uint32_t)align_up(used, _Alignof(struct abi_context));
    if (used > LARGEST_CONTEXT || key_size > LARGEST_KEY || program->globals_size > ABI_GLOBALS_LIMIT) {
        error_set(err,
                  "the script needs too much memory: the limits are %d MB for a thread, %d MB for globals and %d KB "
                  "for a key",
                  LARGEST_CONTEXT >> 20, ABI_GLOBALS_LIMIT >> 20, LARGEST_KEY >> 10);
        return error_remedy(err, "use a smaller strsize, or fewer strings and arrays");
    }
    return true;
}
