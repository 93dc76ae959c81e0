/* Compiles the bytes as a script, twice, as the command line does. A script either gives a message or a program that
 * keeps the promises of ir/ir.h. The D files under examples/ make good seeds. */
#include "ir/compile.h"

#include <string.h>

#define REQUIRE(condition) ((condition) ? (void)0 : abort())

static const struct foreign_type character = {.kind = FOREIGN_INTEGER, .name = "char", .size = 1, .is_signed = true};
static const struct foreign_type real = {.kind = FOREIGN_FLOAT, .name = "double", .size = 8};
static const struct foreign_type name = {.kind = FOREIGN_ARRAY, .name = "char [8]", .size = 8, .target = &character};
static const struct foreign_type node;
static const struct foreign_type link = {.kind = FOREIGN_POINTER, .name = "struct node *", .size = 8, .target = &node};
static const struct foreign_member members[] = {
    {"next", &link, 0, 0}, {"name", &name, 64, 0}, {"bits", &character, 130, 3}};
static const struct foreign_type node = {
    .kind = FOREIGN_STRUCT, .name = "struct node", .size = 24, .members = members, .member_count = 3};
static const struct foreign_type text = {.kind = FOREIGN_TEXT, .name = "label_t"};
static const struct foreign_type number = {.kind = FOREIGN_TEXT, .name = "int"};
static const struct foreign_type file = {.kind = FOREIGN_TEXT, .name = "fileinfo_t *"};

static const struct foreign_signature *signature(void *self, const struct probe_name *description, struct error *err) {
    static const struct foreign_argument arguments[] = {
        {&link, NULL, 0}, {&real, NULL, 12}, {&text, NULL, 2}, {&number, &file, 3}};
    static const struct foreign_signature typed = {arguments, COUNT_OF(arguments), "typedef const char *label_t;",
                                                   NULL};
    (void)self;
    error_set(err, "no types");
    return string_equals(description->name, "END") ? NULL : &typed;
}

struct walk {
    const struct ir_program *program;
    const struct ir_clause *clause;
    bool *assigned, *defined; /* by register, and by label */
    bool has_recorded;
};

static void check_operand(const struct walk *walk, struct ir_operand operand) {
    uint64_t end = (uint64_t)operand.value + operand.size;
    if (operand.kind == IR_REGISTER)
        REQUIRE((uint64_t)operand.value < walk->clause->register_count);
    else if (operand.kind == IR_FRAME)
        REQUIRE(operand.value >= 0 && end <= walk->program->frame_size);
    else if (operand.kind == IR_GLOBAL)
        REQUIRE(operand.value >= 0 && end <= walk->program->globals_size);
    else if (operand.kind == IR_CONSTANT)
        REQUIRE(operand.value >= 0 && end <= walk->program->constants_size);
}

static void check_values(const struct ir_instruction *instruction, const struct ir_value_type *types, size_t count) {
    REQUIRE(instruction->operand_count >= count);
    for (size_t i = 0; i < count; i++) {
        enum ir_value_kind kind = types[i].kind;
        struct ir_operand operand = instruction->operands[i];
        bool is_bytes = kind == IR_VALUE_BYTES || kind == IR_VALUE_SYMBOL;
        REQUIRE(ir_is_scalar(operand) == !(is_bytes || kind == IR_VALUE_STRING));
        REQUIRE(!is_bytes || (operand.size == types[i].size && operand.size > 0));
    }
}

static void check_instruction(struct walk *walk, const struct ir_instruction *instruction) {
    const struct ir_program *program = walk->program;
    enum ir_opcode opcode = instruction->opcode;
    uint32_t id = instruction->id;
    for (size_t i = 0; i < instruction->operand_count; i++) {
        struct ir_operand operand = instruction->operands[i];
        check_operand(walk, operand);
        REQUIRE(operand.kind != IR_NONE && (operand.kind != IR_REGISTER || walk->assigned[operand.value]));
        REQUIRE(opcode > IR_FAULT || ir_is_scalar(operand));
    }
    check_operand(walk, instruction->result);
    if (instruction->result.kind == IR_REGISTER)
        walk->assigned[instruction->result.value] = true;
    if (opcode == IR_LABEL || opcode == IR_JUMP || opcode == IR_BRANCH) {
        REQUIRE(id < walk->clause->label_count && !walk->defined[id]);
        walk->defined[id] = opcode == IR_LABEL;
    } else if (opcode == IR_RECORD) {
        REQUIRE(walk->clause->records);
        walk->has_recorded = true;
        check_values(instruction, program->actions.items[id].values, program->actions.items[id].value_count);
    } else if (opcode == IR_AGGREGATE) {
        check_values(instruction, program->aggregations.items[id].keys, program->aggregations.items[id].key_count);
    } else if (opcode == IR_VARIABLE_LOAD || opcode == IR_VARIABLE_STORE || opcode == IR_VARIABLE_ADD) {
        check_values(instruction, program->variables.items[id].keys, program->variables.items[id].key_count);
    } else if (opcode == IR_SKIP) {
        REQUIRE(!walk->has_recorded);
    } else if (opcode == IR_COPY) {
        REQUIRE(instruction->result.size == instruction->operands[0].size);
    }
}

static void check_program(struct arena *arena, const struct ir_program *program) {
    VECTOR_EACH (clause, &program->clauses) {
        struct walk walk = {program, clause, ARENA_ARRAY(arena, bool, clause->register_count),
                            ARENA_ARRAY(arena, bool, clause->label_count), false};
        VECTOR_EACH (instruction, &clause->instructions)
            check_instruction(&walk, instruction);
        VECTOR_EACH (instruction, &clause->instructions)
            REQUIRE((instruction->opcode != IR_JUMP && instruction->opcode != IR_BRANCH) ||
                    walk.defined[instruction->id]);
    }
    struct text listing = {0};
    ir_print(program, &listing);
    text_free(&listing);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *words[] = {"dowse", "-12", "name", "two words"};
    struct arena arena = {0};
    struct options options = options_default();
    options.argref = options.destructive = true;
    struct script script = {"fuzz.d", (const char *)data, size,
                            .origin = size % 8 == 7 ? SCRIPT_FUNCTION : SCRIPT_NAME};
    struct compile_request request = {.scripts = {&script, 1, 1},
                                      .arguments = {words, COUNT_OF(words), COUNT_OF(words)},
                                      .options = &options,
                                      .has_target = true,
                                      .target = 42,
                                      .signature = signature};
    for (int pass = 0; pass < 2; pass++) {
        struct text diagnostics = {0};
        request.draft = pass == 0;
        const struct ir_program *program = compile(&arena, &request, &diagnostics);
        REQUIRE(program || strstr(text_string(&diagnostics), "error: "));
        text_free(&diagnostics);
        if (!program)
            break;
        check_program(&arena, program);
    }
    arena_free(&arena);
    return 0;
}
