/* The program as a whole: its storage, its aggregations, and its clauses statement by statement. */
#include "ir/lower.h"

#include "lang/script_limits.h"

#include <assert.h>

enum { WORD = 8 };

static const struct ir_value_type *lower_keys(struct lowering *lowering, const type_vector *keys) {
    struct ir_value_type *types = ARENA_ARRAY(lowering->arena, struct ir_value_type, keys->count);
    for (size_t i = 0; i < keys->count; i++)
        types[i] = lower_type(keys->items[i]);
    return types;
}

static void place_variables(struct lowering *lowering) {
    struct unit *unit = lowering->unit;
    struct ir_program *program = lowering->program;
    uint64_t globals = 0;
    uint64_t firing = unit->uses_strtok ? ir_string_capacity(program) : 0;
    lowering->strtok_rest = (struct ir_operand){IR_FRAME, (uint32_t)firing, 0};
    VECTOR_EACH (each, &unit->variables) {
        const struct variable *variable = *each;
        const struct type *type = variable_keeps_64_bits(variable) ? unit->types.int64 : variable->type;
        if (variable->scope == SCOPE_THREAD || variable->keys.count > 0) {
            lowering->slots[variable->index] = (uint32_t)program->variables.count;
            VECTOR_PUSH_IN(lowering->arena, &program->variables,
                           {variable->name, variable->scope == SCOPE_THREAD, lower_type(type),
                            lower_keys(lowering, &variable->keys), (uint32_t)variable->keys.count});
            continue;
        }
        uint64_t *size = variable->scope == SCOPE_GLOBAL ? &globals : &firing;
        lowering->slots[variable->index] = (uint32_t)*size;
        *size += align_up(type_size(type), WORD);
    }
    if (globals > GLOBALS_LIMIT)
        lowering_exceed(lowering, "the global variables", GLOBALS_LIMIT >> 20, "MiB");
    if (firing > FRAME_LIMIT)
        lowering_exceed(lowering, "the this-> variables", FRAME_LIMIT >> 20, "MiB");
    program->globals_size = (uint32_t)globals;
    program->frame_size = program->firing_storage_size = (uint32_t)firing;
}

static struct ir_aggregation lower_aggregation(struct lowering *lowering, const struct aggregation *aggregation) {
    static const struct {
        enum ir_aggregating_function function;
        uint32_t words; /* besides one for each bound */
    } meanings[] = {
        [CALL_COUNT] = {IR_COUNT, 1},
        [CALL_SUM] = {IR_SUM, 1},
        [CALL_MIN] = {IR_MIN, 1},
        [CALL_MAX] = {IR_MAX, 1},
        [CALL_AVG] = {IR_AVG, 3},
        [CALL_STDDEV] = {IR_STDDEV, 6},
        [CALL_QUANTIZE] = {IR_QUANTIZE, IR_QUANTIZE_BUCKETS},
        [CALL_LQUANTIZE] = {IR_LQUANTIZE, 1},
        [CALL_LLQUANTIZE] = {IR_LLQUANTIZE, 1},
    };
    enum builtin_function_id id = aggregation->function->id;
    return (struct ir_aggregation){.name = aggregation->name,
                                   .function = meanings[id].function,
                                   .keys = lower_keys(lowering, &aggregation->keys),
                                   .key_count = (uint32_t)aggregation->keys.count,
                                   .word_count = meanings[id].words + (uint32_t)aggregation->bounds.count,
                                   .bounds = aggregation->bounds.items,
                                   .step = id == CALL_LQUANTIZE ? aggregation->shape[2] : 0};
}

static void lower_block(struct lowering *lowering, const struct node *block);

static void lower_if(struct lowering *lowering, const struct node *node) {
    int otherwise = lowering_label(lowering);
    int done = lowering_label(lowering);
    lower_branch(lowering, node->operands[0], false, otherwise);
    lowering->condition_depth++;
    lower_block(lowering, node->operands[1]);
    if (node->count == 3)
        ir_emit_jump(lowering, done);
    ir_emit_label(lowering, otherwise);
    if (node->count == 3)
        lower_block(lowering, node->operands[2]);
    ir_emit_label(lowering, done);
    lowering->condition_depth--;
}

static void start_statement(struct lowering *lowering, const struct node *node) {
    lowering->frame_top = lowering->program->firing_storage_size;
    lowering->span = node->span;
}

/* To DTrace, the statements between one `if` or `else` and the next are a clause of their own; so after exit(),
 * those run to their end and the rest do not run. */
static void lower_block(struct lowering *lowering, const struct node *block) {
    bool exits = false;
    for (size_t i = 0; i < block->count && !(exits && block->operands[i]->kind == NODE_IF); i++) {
        const struct node *statement = block->operands[i];
        exits |= statement->kind == NODE_CALL && statement->function->id == CALL_EXIT && lowering->end_label >= 0;
        lowering->statement++;
        start_statement(lowering, statement);
        if (statement->kind == NODE_IF)
            lower_if(lowering, statement);
        else if (statement->kind == NODE_CALL && statement->function->flags == FUNCTION_RECORDS)
            lower_trace(lowering, statement);
        else
            lower_value(lowering, statement);
    }
    if (exits && lowering->condition_depth > 0)
        ir_emit_jump(lowering, lowering->end_label);
}

static void lower_statements(struct lowering *lowering, const struct clause *clause) {
    /* A part that is unknown without an error would silently do nothing. */
    assert(clause->body->kind == NODE_BLOCK && (!clause->predicate || type_is_scalar(clause->predicate->type)));
    lowering->statement = 0;
    if (clause->predicate) {
        start_statement(lowering, clause->predicate);
        lower_branch(lowering, clause->predicate, false, LABEL_SKIP);
    }
    int end = lowering->end_label = lowering_label(lowering);
    VECTOR_EACH (description, &clause->descriptions)
        if (string_equals(description->name.name, "END"))
            lowering->end_label = -1;
    lower_block(lowering, clause->body);
    ir_emit_label(lowering, end);
}

static void lower_clause(struct lowering *lowering, const struct clause *clause) {
    struct span span = clause->descriptions.items[0].span;
    struct ir_clause lowered = {.id = (uint32_t)lowering->program->clauses.count,
                                .source = clause->script,
                                .source_name = span.file,
                                .line = span.line,
                                .records = clause->body_syntax->children.count == 0,
                                .uses_args = clause->uses_args,
                                .mentions_process = clause->predicate && clause->predicate->mentions_process};
    VECTOR_EACH (description, &clause->descriptions)
        VECTOR_PUSH_IN(lowering->arena, &lowered.descriptions, {description->name, description->text});
    if (!lowering->unit->has_unknowns) {
        lowering->clause = &lowered;
        lower_statements(lowering, clause);
        lowering->clause = NULL;
    }
    if (!lowering->failed)
        prune_clause(&lowered);
    VECTOR_PUSH_IN(lowering->arena, &lowering->program->clauses, lowered);
}

struct ir_program *lower_unit(struct unit *unit) {
    struct arena *arena = unit->arena;
    struct ir_program *program = ARENA_NEW(arena, struct ir_program);
    program->string_size = (uint32_t)unit->types.string->count;
    if (unit->clauses.count == 0)
        return program;
    struct lowering lowering = {.unit = unit,
                                .arena = arena,
                                .program = program,
                                .slots = ARENA_ARRAY(arena, uint32_t, unit->variables.count),
                                .bindings = ARENA_ARRAY(arena, struct value, unit->parameter_count),
                                .span = unit->clauses.items[0].descriptions.items[0].span};
    place_variables(&lowering);
    VECTOR_EACH (aggregation, &unit->aggregations)
        VECTOR_PUSH_IN(arena, &program->aggregations, lower_aggregation(&lowering, *aggregation));
    VECTOR_EACH (clause, &unit->clauses)
        lower_clause(&lowering, clause);
    if (!lowering.failed)
        find_stopwatches(program);
    program->constants = arena_copy(arena, lowering.constants.bytes, lowering.constants.length);
    program->constants_size = (uint32_t)lowering.constants.length;
    text_free(&lowering.constants);
    map_free(&lowering.strings);
    return lowering.failed ? NULL : program;
}
