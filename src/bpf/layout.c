#include "bpf/layout.h"

#include <inttypes.h>
#include <string.h>

enum {
    CACHE_LINE = 64,
    PAGE_BYTES = 4096,
    MEMORY_LIMIT = 256 << 20, /* the verifier takes no variable offset of twice this */
    LARGEST_FIXED_STATE = 128,
    STACK_COPY_SIZE = 128 << 10,
    MANY_CPUS = 32,
    NAME_SIZE = 256,
    MAPLE_NODE_SIZE = 256,
};

uint64_t ebpf_packed_size(const struct ir_program *program, const struct ir_value_type *type) {
    switch (type->kind) {
    case IR_VALUE_STRING:
        return ir_string_capacity(program);
    case IR_VALUE_BYTES:
        return align_up(type->size, 8);
    case IR_VALUE_SYMBOL:
        return 16;
    default:
        return 8;
    }
}

static uint64_t packed_sizes(const struct ir_program *program, const struct ir_value_type *types, uint32_t count) {
    uint64_t size = 0;
    for (uint32_t i = 0; i < count; i++)
        size += ebpf_packed_size(program, &types[i]);
    return size;
}

uint64_t ebpf_variable_key_size(const struct ir_program *program, const struct ir_variable *variable) {
    return MAX(8, (variable->per_thread ? 8 : 0) + packed_sizes(program, variable->keys, variable->key_count));
}

static const struct ir_operand *operand_or_result(const struct ir_instruction *instruction, uint32_t index) {
    return index < instruction->operand_count ? &instruction->operands[index] : &instruction->result;
}

uint32_t ebpf_assign_registers(const struct ir_clause *clause, uint32_t *slots) {
    const struct ir_instruction **last_uses = memory_alloc(clause->register_count + 1, sizeof(void *));
    VECTOR(uint32_t) spare = {0};
    uint32_t count = 0;
    memset(slots, 0xff, clause->register_count * sizeof(*slots));
    VECTOR_EACH (instruction, &clause->instructions)
        for (uint32_t i = 0; i <= instruction->operand_count; i++)
            if (operand_or_result(instruction, i)->kind == IR_REGISTER)
                last_uses[operand_or_result(instruction, i)->value] = instruction;
    VECTOR_EACH (instruction, &clause->instructions) {
        for (uint32_t i = 0; i <= instruction->operand_count; i++) {
            const struct ir_operand *operand = operand_or_result(instruction, i);
            if (operand->kind == IR_REGISTER && slots[operand->value] == UINT32_MAX)
                slots[operand->value] = spare.count ? spare.items[--spare.count] : count++;
        }
        for (uint32_t i = 0; i <= instruction->operand_count; i++) {
            const struct ir_operand *operand = operand_or_result(instruction, i);
            if (operand->kind == IR_REGISTER && last_uses[operand->value] == instruction) {
                last_uses[operand->value] = NULL;
                VECTOR_PUSH(&spare, slots[operand->value]);
            }
        }
    }
    VECTOR_FREE(&spare);
    free((void *)last_uses);
    return count;
}

struct needs {
    uint64_t key_size, record_size;
    bool has_scratch, has_pool;
};

static void survey_clause(struct ebpf_layout *layout, const struct ir_clause *clause, struct needs *needs) {
    const struct ir_program *program = layout->wishes.program;
    uint32_t *slots = memory_alloc(clause->register_count + 1, sizeof(*slots));
    uint32_t register_count = ebpf_assign_registers(clause, slots);
    uint64_t record_size = 0;
    free(slots);
    layout->register_count = MAX(layout->register_count, register_count);
    layout->description_count += (uint32_t)clause->descriptions.count;
    VECTOR_EACH (instruction, &clause->instructions) {
        if (instruction->opcode == IR_RECORD) {
            const struct ir_action *action = &program->actions.items[instruction->id];
            record_size += 8 + packed_sizes(program, action->values, action->value_count);
        }
        layout->walks_user_stacks |= instruction->opcode == IR_USER_STACK;
        layout->walks_kernel_stacks |= instruction->opcode == IR_KERNEL_STACK;
        layout->names_addresses |= instruction->opcode == IR_BUILTIN && instruction->id == IR_BUILTIN_ADDRESS_SPACE;
        layout->reads_cpu_time |= instruction->opcode == IR_BUILTIN && instruction->id == IR_BUILTIN_VTIMESTAMP;
        needs->has_scratch |= instruction->opcode == IR_CALL && instruction->id == ABI_SUBROUTINE_ALLOCA;
    }
    layout->names_addresses |= layout->walks_user_stacks;
    needs->record_size = MAX(needs->record_size, record_size);
}

static bool survey_aggregations(struct ebpf_layout *layout, struct arena *arena, struct needs *needs,
                                struct error *err) {
    const struct ir_program *program = layout->wishes.program;
    uint64_t *offsets = ARENA_ARRAY(arena, uint64_t, program->aggregations.count + 1);
    VECTOR_EACH (aggregation, &program->aggregations) {
        uint64_t key_size = packed_sizes(program, aggregation->keys, aggregation->key_count);
        if (key_size / 8 > UINT16_MAX || program->aggregations.count > UINT16_MAX)
            return error_set(err, "the keys of @%s are too large for the kernel engine", aggregation->name);
        needs->key_size = MAX(needs->key_size, key_size);
        if (aggregation->key_count || aggregation->word_count > LARGEST_FIXED_STATE) {
            needs->has_pool = true;
            continue;
        }
        offsets[aggregation - program->aggregations.items] = layout->shard_size + 8;
        layout->shard_size += 8 + 8 * (uint64_t)aggregation->word_count;
    }
    layout->total_offsets = offsets;
    return true;
}

static uint64_t take(uint64_t *end, uint64_t size) {
    uint64_t start = *end;
    *end = align_up(start + size, CACHE_LINE);
    return start;
}

/* Packing writes a word past what it packs, and a routine may read a word past a string. */
static void plan_context(struct ebpf_layout *layout, const struct needs *needs) {
    const struct ir_program *program = layout->wishes.program;
    uint64_t capacity = ir_string_capacity(program);
    uint64_t end = align_up(sizeof(struct ebpf_context), CACHE_LINE);
    layout->scratch_size = needs->has_scratch ? layout->wishes.scratch_size : 0;
    if (layout->walks_user_stacks)
        layout->stack_copy_size = layout->wishes.cpu_count > MANY_CPUS ? STACK_COPY_SIZE / 2 : STACK_COPY_SIZE;
    layout->registers = take(&end, 8 * layout->register_count);
    layout->frame = take(&end, program->frame_size);
    layout->key = take(&end, needs->key_size + 24);
    layout->totals = take(&end, 2 * layout->shard_size);
    layout->record = take(&end, sizeof(struct ebpf_event) + needs->record_size + 32);
    layout->details = take(&end, 8 * (uint64_t)EBPF_DETAIL_WORDS + MAX(capacity, NAME_SIZE));
    layout->path = take(&end, MAX(EBPF_PATH_SIZE, capacity) + 2 * (uint64_t)NAME_SIZE);
    layout->event = take(&end, sizeof(struct ebpf_event) + sizeof(struct ebpf_stack_copy) +
                                   MAX(layout->stack_copy_size, EBPF_PATH_SIZE));
    layout->next_frames = take(&end, 8 * (uint64_t)EBPF_KERNEL_FRAMES);
    layout->leaf = take(&end, MAPLE_NODE_SIZE);
    layout->scratch = take(&end, layout->scratch_size);
    layout->context_size = end;
}

static uint64_t plan_memory(struct ebpf_layout *layout, struct arena *arena, const struct needs *needs) {
    const struct ebpf_wishes *wishes = &layout->wishes;
    const struct ir_program *program = wishes->program;
    uint64_t *bounds = ARENA_ARRAY(arena, uint64_t, program->aggregations.count + 1);
    uint64_t end = align_up(sizeof(struct ebpf_shared), CACHE_LINE);
    layout->bounds = bounds;
    layout->probe_size = sizeof(struct ebpf_probe) + align_up(layout->description_count, 64) / 8;
    layout->context_count = (uint64_t)wishes->cpu_count * wishes->contexts_per_cpu + 1;
    layout->globals = take(&end, program->globals_size);
    layout->constants = take(&end, program->constants_size);
    VECTOR_EACH (aggregation, &program->aggregations)
        *bounds++ = aggregation->bounds ? take(&end, 8 * (uint64_t)aggregation->word_count) : 0;
    layout->speculations = take(&end, 8 * wishes->speculation_count);
    layout->syscalls = take(&end, 2 * sizeof(uint32_t) * ABI_SYSCALL_COUNT);
    layout->caches = take(&end, sizeof(uint64_t) * EBPF_CACHES * EBPF_CACHE_SLOTS);
    layout->owners = take(&end, layout->has_thread_variables ? EBPF_OWNER_SLOTS : 0);
    layout->probes = take(&end, layout->probe_size * wishes->probe_limit);
    layout->table = take(&end, wishes->table_size);
    layout->contexts = take(&end, layout->context_size * layout->context_count);
    layout->buckets = take(&end, needs->has_pool ? 2 * sizeof(uint32_t) * EBPF_BUCKETS : 0);
    layout->pools = end;
    return end;
}

static bool too_large(const struct ebpf_layout *layout, struct error *err) {
    error_set(err,
              "the script's variables and aggregations need more than the %d MB that the kernel engine can address",
              MEMORY_LIMIT >> 20);
    return error_remedy(err, "lower -x aggsize or -x scratchsize; each of %" PRIu64 " contexts takes %" PRIu64 " KB",
                        layout->context_count, layout->context_size >> 10);
}

bool ebpf_layout_plan(struct ebpf_layout *layout, const struct ebpf_wishes *wishes, struct arena *arena,
                      struct error *err) {
    const struct ir_program *program = wishes->program;
    struct needs needs = {0};
    *layout = (struct ebpf_layout){.wishes = *wishes};
    if (program->string_size - 1 > EBPF_STRSIZE_LIMIT) {
        error_set(err, "the kernel engine's strings hold at most %d bytes", EBPF_STRSIZE_LIMIT);
        return error_remedy(err, "lower -x strsize");
    }
    VECTOR_EACH (clause, &program->clauses)
        survey_clause(layout, clause, &needs);
    VECTOR_EACH (variable, &program->variables) {
        needs.key_size = MAX(needs.key_size, ebpf_variable_key_size(program, variable));
        layout->has_thread_variables |= variable->per_thread && variable->key_count == 0;
    }
    if (!survey_aggregations(layout, arena, &needs, err))
        return false;
    plan_context(layout, &needs);
    uint64_t end = plan_memory(layout, arena, &needs);
    layout->slack = MAX(layout->context_size, MAX(program->globals_size, program->constants_size)) + CACHE_LINE;
    if (end > MEMORY_LIMIT / 2)
        return too_large(layout, err);
    /* The mask wants a power of two, which the pools fill: they get between half and all of their wish. */
    uint64_t wished = needs.has_pool ? MIN(wishes->pool_size, MEMORY_LIMIT / 2) : 0;
    uint64_t power = UINT64_C(2) << (63 - __builtin_clzll(end + wished - 1));
    layout->pool_size = align_down(MIN(wished, (power - end) / 2), 8);
    layout->mask = power - 1;
    layout->size = align_up(power + layout->slack + CACHE_LINE, PAGE_BYTES);
    return true;
}

void ebpf_layout_fill(const struct ebpf_layout *layout, char *memory) {
    const struct ir_program *program = layout->wishes.program;
    if (program->constants_size)
        memcpy(memory + layout->constants, program->constants, program->constants_size);
    for (size_t i = 0; i < program->aggregations.count; i++) {
        const struct ir_aggregation *aggregation = &program->aggregations.items[i];
        if (aggregation->bounds)
            memcpy(memory + layout->bounds[i], aggregation->bounds, 8 * ((size_t)aggregation->word_count - 1));
    }
}
