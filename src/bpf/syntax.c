#include "bpf/syntax.h"

#include "base/text.h"

#include <ctype.h>
#include <linux/bpf.h>

/* cmake/bpf.cmake joins the files of bpf/runtime. */
__asm__(".pushsection .rodata\n"
        "ebpf_runtime_text: .incbin \"" EBPF_RUNTIME_PATH "\"\n"
        ".byte 0\n"
        ".popsection");
extern const char ebpf_runtime_text[] __attribute__((visibility("hidden")));

/* The longer of two that start alike comes first. */
static const struct binary_operator operators[] = {
    {"||", 1, OPERATOR_OR, 0, 0},
    {"&&", 2, OPERATOR_AND, 0, 0},
    {"==", 3, OPERATOR_COMPARISON, BPF_JEQ, BPF_JNE},
    {"!=", 3, OPERATOR_COMPARISON, BPF_JNE, BPF_JEQ},
    {"<<", 7, OPERATOR_ARITHMETIC, BPF_LSH, 0},
    {">>", 7, OPERATOR_ARITHMETIC, BPF_RSH, 0},
    {"<=", 3, OPERATOR_COMPARISON, BPF_JSLE, BPF_JSGT},
    {">=", 3, OPERATOR_COMPARISON, BPF_JSGE, BPF_JSLT},
    {"<", 3, OPERATOR_COMPARISON, BPF_JSLT, BPF_JSGE},
    {">", 3, OPERATOR_COMPARISON, BPF_JSGT, BPF_JSLE},
    {"|", 4, OPERATOR_ARITHMETIC, BPF_OR, 0},
    {"^", 5, OPERATOR_ARITHMETIC, BPF_XOR, 0},
    {"&", 6, OPERATOR_ARITHMETIC, BPF_AND, 0},
    {"+", 8, OPERATOR_ARITHMETIC, BPF_ADD, 0},
    {"-", 8, OPERATOR_ARITHMETIC, BPF_SUB, 0},
    {"*", 9, OPERATOR_ARITHMETIC, BPF_MUL, 0},
    {"/", 9, OPERATOR_ARITHMETIC, BPF_DIV, 0},
    {"%", 9, OPERATOR_ARITHMETIC, BPF_MOD, 0},
};

struct reader {
    struct arena *arena;
    struct routine *routine;
    const char *next;
    const char *mistake; /* where the first one is */
};

static bool is_name_character(char character) {
    return isalnum((unsigned char)character) || character == '_' || character == '.' || character == '@';
}

static const char *peek(struct reader *reader) {
    for (reader->next += strspn(reader->next, " \n"); *reader->next == '#'; reader->next += strspn(reader->next, " \n"))
        reader->next += strcspn(reader->next, "\n");
    return reader->next;
}

static bool accept(struct reader *reader, const char *text) {
    size_t length = strlen(text);
    if (strncmp(peek(reader), text, length) != 0 ||
        (is_name_character(*text) && is_name_character(reader->next[length])))
        return false;
    reader->next += length;
    return true;
}

static void note_mistake(struct reader *reader) {
    reader->mistake = reader->mistake ? reader->mistake : reader->next;
    reader->next = "";
}

static void expect(struct reader *reader, const char *text) {
    if (!accept(reader, text))
        note_mistake(reader);
}

static const char *read_name(struct reader *reader) {
    const char *start = peek(reader);
    while (is_name_character(*reader->next))
        reader->next++;
    const char *name = arena_strndup(reader->arena, start, (size_t)(reader->next - start));
    if (!*name)
        note_mistake(reader);
    return name;
}

static struct term *new_term(struct reader *reader, struct term term) {
    return arena_copy(reader->arena, &term, sizeof(term));
}

static const struct binary_operator *operator_at(const char *text) {
    for (size_t i = 0; i < COUNT_OF(operators); i++)
        if (*text == *operators[i].text && string_starts_with(text, operators[i].text))
            return &operators[i];
    return NULL;
}

static struct term *read_quoted(struct reader *reader) {
    char quote = *reader->next++;
    uint64_t word = 0;
    for (unsigned shift = 0; *reader->next && *reader->next != quote && shift < 64; shift += 8)
        word |= (uint64_t)(uint8_t)*reader->next++ << shift;
    expect(reader, quote == '"' ? "\"" : "'");
    return new_term(reader, (struct term){TERM_NUMBER, .value = (int64_t)word});
}

static struct term *read_expression(struct reader *reader, int least_precedence);

/* named: NAME | NAME '[' expression ']' | NAME '(' expressions ')' */
static struct term *read_named(struct reader *reader) {
    struct term *term = new_term(reader, (struct term){TERM_NAME, .name = read_name(reader)});
    if (accept(reader, "[")) {
        term->kind = TERM_MEMORY;
        term->value = strtol(term->name + 1, NULL, 10) / 8;
        term->first = read_expression(reader, 0);
        expect(reader, "]");
    } else if (accept(reader, "(")) {
        struct term head = {0};
        for (struct term *last = &head; !reader->mistake && !accept(reader, ")"); accept(reader, ","))
            last = last->next = read_expression(reader, 0);
        term->kind = TERM_CALL;
        term->first = head.next;
    }
    return term;
}

/* operand: '(' expression ')' | '!' operand | '-' operand | '&' NAME | NUMBER | QUOTED | named */
static struct term *read_operand(struct reader *reader) {
    if (accept(reader, "(")) {
        struct term *inner = read_expression(reader, 0);
        expect(reader, ")");
        return inner;
    }
    if (accept(reader, "!"))
        return new_term(reader, (struct term){TERM_NOT, .first = read_operand(reader)});
    if (accept(reader, "-"))
        return new_term(reader, (struct term){TERM_BINARY, .binary = operator_at("-"),
                                              .first = new_term(reader, (struct term){.kind = TERM_NUMBER}),
                                              .second = read_operand(reader)});
    if (accept(reader, "&"))
        return new_term(reader, (struct term){TERM_ADDRESS, .name = read_name(reader)});
    if (*reader->next == '"' || *reader->next == '\'')
        return read_quoted(reader);
    if (isdigit((unsigned char)*reader->next))
        return new_term(reader, (struct term){TERM_NUMBER, .value = (int64_t)strtoull(read_name(reader), NULL, 0)});
    return read_named(reader);
}

static struct term *read_expression(struct reader *reader, int least_precedence) {
    struct term *left = read_operand(reader);
    for (;;) {
        const struct binary_operator *binary = operator_at(peek(reader));
        if (!binary || binary->precedence < least_precedence || reader->next[strlen(binary->text)] == '=')
            return left;
        reader->next += strlen(binary->text);
        struct term *right = read_expression(reader, binary->precedence + 1);
        left = new_term(reader, (struct term){TERM_BINARY, .binary = binary, .first = left, .second = right});
    }
}

/* simple: expression | expression OPERATOR? '=' expression */
static struct term *read_simple(struct reader *reader) {
    struct term *target = read_expression(reader, 0);
    const struct binary_operator *binary = operator_at(peek(reader));
    reader->next += binary ? strlen(binary->text) : 0;
    if (!accept(reader, "="))
        return target;
    struct term *value = read_expression(reader, 0);
    if (binary)
        value = new_term(reader, (struct term){TERM_BINARY, .binary = binary, .first = target, .second = value});
    if (target->kind == TERM_NAME && !strchr(target->name, '.'))
        VECTOR_PUSH_IN(reader->arena, &reader->routine->assigned, target->name);
    return new_term(reader, (struct term){TERM_ASSIGN, .first = target, .second = value});
}

static struct term *read_statement(struct reader *reader) {
    struct term *term = new_term(reader, (struct term){.kind = TERM_BLOCK});
    bool is_loop = accept(reader, "while");
    if (is_loop || accept(reader, "if")) {
        term->kind = is_loop ? TERM_WHILE : TERM_IF;
        term->first = read_operand(reader);
        term->second = read_statement(reader);
        term->third = !is_loop && accept(reader, "else") ? read_statement(reader) : NULL;
        return term;
    }
    if (accept(reader, "{")) {
        struct term head = {0};
        for (struct term *last = &head; !reader->mistake && !accept(reader, "}");)
            last = last->next = read_statement(reader);
        term->first = head.next;
        return term;
    }
    if (accept(reader, "break"))
        term->kind = TERM_BREAK;
    else if (accept(reader, "continue"))
        term->kind = TERM_CONTINUE;
    else if (accept(reader, "return"))
        *term = (struct term){TERM_RETURN, .first = *peek(reader) == ';' ? NULL : read_expression(reader, 0)};
    else
        term = read_simple(reader);
    expect(reader, ";");
    return term;
}

void routines_index(struct routines *routines) {
    for (const char *line = ebpf_runtime_text; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        if (!string_starts_with(line, "routine ") && !string_starts_with(line, "inline "))
            continue;
        struct reader reader = {.arena = &routines->arena, .next = strchr(line, ' ')};
        struct routine *routine = ARENA_NEW(&routines->arena, struct routine);
        routine->name = read_name(&reader);
        routine->is_inline = *line == 'i';
        routine->text = reader.next;
        map_put_string(&routines->by_name, routine->name, routine);
    }
}

const struct routine *routines_find(struct routines *routines, const char *name, struct error *err) {
    struct routine *routine = map_get_string(&routines->by_name, name);
    if (!routine)
        error_set(err, "internal error: there is no routine %s", name);
    if (!routine || routine->body)
        return routine;
    struct reader reader = {&routines->arena, routine, routine->text, NULL};
    for (expect(&reader, "("); !reader.mistake && !accept(&reader, ")"); accept(&reader, ","))
        VECTOR_PUSH_IN(reader.arena, &routine->parameters, read_name(&reader));
    const struct term *body = read_statement(&reader);
    if (reader.mistake) {
        error_set(err, "internal error: routine %s is malformed at '%.30s'", name, reader.mistake);
        return NULL;
    }
    routine->body = body;
    return routine;
}

void routines_free(struct routines *routines) {
    map_free(&routines->by_name);
    arena_free(&routines->arena);
}
