#include "consume/record.h"

struct action_origin *record_origins(const struct ir_program *program) {
    struct action_origin *origins = memory_alloc(program->actions.count + 1, sizeof(*origins));
    VECTOR_EACH (clause, &program->clauses) {
        VECTOR_EACH (instruction, &clause->instructions) {
            if (instruction->opcode != IR_RECORD)
                continue;
            const struct ir_action *action = &program->actions.items[instruction->id];
            struct action_origin origin = {clause, instruction->operands, 0};
            for (uint32_t i = 0; i < action->value_count; i++)
                origin.declared_size += value_declared_size(&action->values[i], program->string_size);
            origins[instruction->id] = origin;
        }
    }
    return origins;
}

/* Branches go forward only, so a record has each action at most once. */
static size_t most_values(const struct ir_program *program) {
    size_t count = 0;
    VECTOR_EACH (action, &program->actions)
        count += action->value_count;
    return count;
}

static bool read_action(struct record *record, struct value_reader *reader, size_t *value_count) {
    uint64_t id = *reader->next++;
    if (id >= record->program->actions.count)
        return false;
    const struct ir_action *action = &record->program->actions.items[id];
    const struct action_origin *origin = &record->origins[id];
    if (!origin->clause || origin->clause->id != record->firing.clause ||
        action->value_count > record->value_limit - *value_count)
        return false;
    struct value *values = record->values + *value_count;
    for (uint32_t i = 0; i < action->value_count; i++)
        if (!value_read(reader, &action->values[i], &values[i]))
            return false;
    *value_count += action->value_count;
    record->declared_size += origin->declared_size;
    VECTOR_PUSH(&record->actions, {action, origin, values});
    return true;
}

bool record_decode(struct record *record, const struct trace_record *raw) {
    if (!record->values) {
        record->value_limit = most_values(record->program);
        record->values = memory_alloc(record->value_limit + 1, sizeof(*record->values));
    }
    record->firing = raw->firing;
    record->actions.count = 0;
    record->declared_size = RECORD_HEADER_SIZE;
    struct value_reader reader = {raw->words, raw->word_count ? raw->words + raw->word_count : raw->words};
    for (size_t value_count = 0; reader.next != reader.end;)
        if (!read_action(record, &reader, &value_count))
            return false;
    return raw->firing.clause < record->program->clauses.count;
}

void record_free(struct record *record) {
    VECTOR_FREE(&record->actions);
    free(record->values);
    record->values = NULL;
}

size_t record_tracemem_length(const struct record_action *step) {
    uint64_t wanted = step->action->value_count > 1 ? step->values[1].words[0] : 0;
    return wanted == 0 ? step->values[0].length : MIN(wanted, step->values[0].length);
}
