/* Finds the readings of `timestamp` that only time something on one thread, as in `timestamp - self->start`, and has
 * them read a clock that stands still while the thread waits for dowse.
 *
 * Values that are copied to, compared with or subtracted from one another form a class. A class may change its clock
 * only if nothing else can tell: all its values are readings or 0, and none is used in any other way. */
#include "ir/lower.h"

enum { WORD = 8, MOST_FRAME_WORDS = 1024 };

struct class_member {
    uint32_t parent;
    bool is_observed, has_variable;
};

/* The members are the variables, the words of `this->` variables, and then each clause's registers. */
struct classes {
    struct ir_program *program;
    struct class_member *members;
    uint32_t first_word, word_count, first_register;
};

static struct class_member *class_of(const struct classes *classes, uint32_t index) {
    struct class_member *members = classes->members;
    while (members[index].parent != index)
        index = members[index].parent = members[members[index].parent].parent;
    return &members[index];
}

static uint32_t register_member(const struct classes *classes, struct ir_operand operand) {
    return classes->first_register + (uint32_t)operand.value;
}

static void observe(const struct classes *classes, struct ir_operand operand) {
    if (operand.kind == IR_REGISTER)
        class_of(classes, register_member(classes, operand))->is_observed = true;
    if (operand.kind != IR_FRAME)
        return;
    for (int64_t word = operand.value / WORD; word < classes->word_count && word * WORD < operand.value + operand.size;
         word++)
        class_of(classes, classes->first_word + (uint32_t)word)->is_observed = true;
}

static void join(const struct classes *classes, uint32_t index, struct ir_operand operand) {
    struct class_member *kept = class_of(classes, index);
    if (operand.kind != IR_REGISTER) {
        kept->is_observed |= operand.kind != IR_IMMEDIATE || operand.value != 0;
        return observe(classes, operand);
    }
    struct class_member *other = class_of(classes, register_member(classes, operand));
    kept->is_observed |= other->is_observed;
    kept->has_variable |= other->has_variable;
    other->parent = kept->parent;
}

static bool is_frame_word(const struct classes *classes, struct ir_operand place) {
    return place.kind == IR_FRAME && place.size == WORD && place.value % WORD == 0 &&
           place.value / WORD < classes->word_count;
}

static bool reads_timestamp(const struct ir_instruction *instruction) {
    return instruction->opcode == IR_BUILTIN && instruction->id == IR_BUILTIN_TIMESTAMP;
}

/* Returns false for an instruction that may tell one clock from another. */
static bool join_operands(const struct classes *classes, const struct ir_instruction *instruction) {
    const struct ir_operand *operands = instruction->operands, result = instruction->result;
    enum ir_opcode opcode = instruction->opcode;
    if (opcode == IR_VARIABLE_LOAD || opcode == IR_VARIABLE_STORE) {
        uint32_t key_count = classes->program->variables.items[instruction->id].key_count;
        for (uint32_t i = 0; i < key_count; i++)
            observe(classes, operands[i]);
        join(classes, instruction->id, opcode == IR_VARIABLE_LOAD ? result : operands[key_count]);
    } else if ((opcode == IR_LOAD || opcode == IR_STORE) && is_frame_word(classes, operands[0])) {
        join(classes, classes->first_word + (uint32_t)(operands[0].value / WORD),
             opcode == IR_LOAD ? result : operands[1]);
    } else if (opcode == IR_MOVE) {
        join(classes, register_member(classes, result), operands[0]);
    } else if ((opcode == IR_COMPARE || opcode == IR_BRANCH || opcode == IR_SKIP ||
                (opcode == IR_SUBTRACT && operands[1].kind == IR_REGISTER)) &&
               operands[0].kind == IR_REGISTER) {
        join(classes, register_member(classes, operands[0]), operands[1]);
        observe(classes, result);
    } else {
        return reads_timestamp(instruction);
    }
    return true;
}

/* Its `timestamp` is that of a sample, which does not know how long the thread had waited. */
static bool may_be_sampled(const struct ir_clause *clause) {
    VECTOR_EACH (description, &clause->descriptions) {
        const char *name = description->name.name;
        if (string_starts_with(name, "profile-") || string_starts_with(name, "blocked-") ||
            string_equals(description->name.provider, "profile"))
            return true;
    }
    return false;
}

static void classify(const struct classes *classes, const struct ir_clause *clause) {
    bool is_sampled = may_be_sampled(clause);
    VECTOR_EACH (instruction, &clause->instructions) {
        if (instruction->opcode == IR_VARIABLE_ADD)
            class_of(classes, instruction->id)->is_observed = true;
        if (join_operands(classes, instruction) && !(is_sampled && reads_timestamp(instruction)))
            continue;
        observe(classes, instruction->result);
        for (uint32_t i = 0; i < instruction->operand_count; i++)
            observe(classes, instruction->operands[i]);
    }
}

static void change_clocks(const struct classes *classes, struct ir_clause *clause) {
    VECTOR_EACH (instruction, &clause->instructions) {
        if (!reads_timestamp(instruction))
            continue;
        const struct class_member *class = class_of(classes, register_member(classes, instruction->result));
        if (class->has_variable && !class->is_observed) {
            instruction->id = IR_BUILTIN_STOPWATCH;
            classes->program->has_stopwatches = true;
        }
    }
}

void find_stopwatches(struct ir_program *program) {
    struct classes classes = {.program = program,
                              .first_word = (uint32_t)program->variables.count,
                              .word_count = MIN(program->firing_storage_size / WORD, MOST_FRAME_WORDS)};
    uint32_t count = classes.first_word + classes.word_count;
    VECTOR_EACH (clause, &program->clauses)
        count += clause->register_count;
    classes.members = memory_alloc(count + 1, sizeof(*classes.members));
    for (uint32_t i = 0; i < count; i++)
        classes.members[i].parent = i;
    for (uint32_t i = 0; i < classes.first_word; i++) {
        const struct ir_variable *variable = &program->variables.items[i];
        classes.members[i].has_variable = true;
        classes.members[i].is_observed = !variable->per_thread || variable->type.size != WORD;
    }
    for (int pass = 0; pass < 2; pass++) {
        classes.first_register = classes.first_word + classes.word_count;
        VECTOR_EACH (clause, &program->clauses) {
            if (pass == 0)
                classify(&classes, clause);
            else
                change_clocks(&classes, clause);
            classes.first_register += clause->register_count;
        }
    }
    free(classes.members);
}
