#include "provider/usdt_operand.h"

#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct parser {
    struct arena *arena;
    const struct usdt_symbols *symbols;
    const char *next;
    const char *problem;
};

struct named_register {
    uint8_t number, size, shift;
    bool is_vector;
};

/* A number, perhaps added to one symbol's address. */
struct sum {
    uint64_t value;
    bool has_symbol;
};

static bool fail(struct parser *parser, const char *problem) {
    if (!parser->problem)
        parser->problem = problem;
    return false;
}

static bool malformed(struct parser *parser) {
    return fail(parser, "its form is not understood");
}

static bool accept(struct parser *parser, char character) {
    parser->next += strspn(parser->next, " ");
    if (*parser->next != character)
        return false;
    parser->next++;
    return true;
}

static const char *take_word(struct parser *parser) {
    const char *start = parser->next;
    while (isalnum((unsigned char)*parser->next) || (*parser->next && strchr("_.$", *parser->next)))
        parser->next++;
    return arena_strndup(parser->arena, start, (size_t)(parser->next - start));
}

static bool find_general_register(const char *name, struct named_register *found) {
    static const char *const names[][5] = {
        {"rax", "eax", "ax", "al", "ah"},
        {"rdx", "edx", "dx", "dl", "dh"},
        {"rcx", "ecx", "cx", "cl", "ch"},
        {"rbx", "ebx", "bx", "bl", "bh"},
        {"rsi", "esi", "si", "sil"},
        {"rdi", "edi", "di", "dil"},
        {"rbp", "ebp", "bp", "bpl"},
        {"rsp", "esp", "sp", "spl"},
        {"r8", "r8d", "r8w", "r8b"},
        {"r9", "r9d", "r9w", "r9b"},
        {"r10", "r10d", "r10w", "r10b"},
        {"r11", "r11d", "r11w", "r11b"},
        {"r12", "r12d", "r12w", "r12b"},
        {"r13", "r13d", "r13w", "r13b"},
        {"r14", "r14d", "r14w", "r14b"},
        {"r15", "r15d", "r15w", "r15b"},
        {"rip"},
    };
    static const uint8_t sizes[] = {8, 4, 2, 1, 1};
    for (size_t number = 0; number < COUNT_OF(names); number++) {
        for (size_t form = 0; form < COUNT_OF(sizes) && names[number][form]; form++) {
            if (string_equals(name, names[number][form])) {
                *found = (struct named_register){(uint8_t)number, sizes[form], form == 4 ? 8 : 0, false};
                return true;
            }
        }
    }
    return false;
}

/* register: '%' name; the '%' is already taken */
static bool parse_register(struct parser *parser, struct named_register *found) {
    const char *name = take_word(parser);
    if (find_general_register(name, found))
        return true;
    if (*parser->next == ':')
        return fail(parser, "it is a thread-local variable");
    if (!string_starts_with(name, "xmm") || !isdigit((unsigned char)name[3]))
        return fail(parser, "its register is not one that dowse reads");
    char *end;
    unsigned long number = strtoul(name + 3, &end, 10);
    *found = (struct named_register){(uint8_t)number, 8, 0, true};
    return (!*end && number < 16) || fail(parser, "its register is not one that dowse reads");
}

/* term: number | symbol */
static bool parse_term(struct parser *parser, bool is_negative, struct sum *sum) {
    const char *word = take_word(parser);
    if (isdigit((unsigned char)word[0])) {
        char *end;
        errno = 0;
        uint64_t number = strtoull(word, &end, 0);
        sum->value += is_negative ? -number : number;
        return (!*end && errno == 0) || malformed(parser);
    }
    if (!word[0] || is_negative || sum->has_symbol || *parser->next == '@')
        return malformed(parser);
    uint64_t address = parser->symbols->find(parser->symbols->self, word);
    sum->value += address;
    sum->has_symbol = true;
    return address || fail(parser, "its symbol is stripped, or several variables have that name");
}

/* sum: ['-'] term {('+' ['-'] | '-') term} */
static bool parse_sum(struct parser *parser, struct sum *sum) {
    do {
        if (!parse_term(parser, accept(parser, '-'), sum))
            return false;
    } while (accept(parser, '+') || *parser->next == '-');
    return true;
}

static bool parse_address_register(struct parser *parser, uint8_t *number) {
    struct named_register found = {0};
    if (!accept(parser, '%') || !parse_register(parser, &found) || found.is_vector || found.size != 8)
        return malformed(parser);
    *number = found.number;
    return true;
}

/* registers: [register] [',' register [',' scale]] ')' */
static bool parse_registers(struct parser *parser, struct abi_location *location) {
    if (*parser->next != ',' && !parse_address_register(parser, &location->base))
        return false;
    if (accept(parser, ',') && (!parse_address_register(parser, &location->index) || location->index == ABI_RIP))
        return malformed(parser);
    if (accept(parser, ',')) {
        struct sum scale = {0};
        if (!parse_sum(parser, &scale) || scale.value > 8 || __builtin_popcountll(scale.value) != 1)
            return malformed(parser);
        location->scale = (uint8_t)scale.value;
    }
    return accept(parser, ')') || malformed(parser);
}

/* memory: sum | [sum] '(' registers */
static bool parse_memory(struct parser *parser, struct abi_location *location) {
    struct sum sum = {0};
    if (*parser->next != '(' && !parse_sum(parser, &sum))
        return false;
    bool has_registers = accept(parser, '(');
    if (has_registers && !parse_registers(parser, location))
        return false;
    location->kind = ABI_LOCATION_MEMORY;
    location->value = (int64_t)sum.value;
    /* A symbol beside a general register occurs only in code that is loaded at its own addresses. */
    if (has_registers && location->base != ABI_RIP)
        return true;
    location->base = ABI_MODULE_BASE;
    return (sum.has_symbol && location->index == ABI_NO_REGISTER) || malformed(parser);
}

/* immediate: '$' sum; the '$' is already taken */
static bool parse_immediate(struct parser *parser, struct abi_location *location) {
    struct sum sum = {0};
    if (!parse_sum(parser, &sum))
        return false;
    unsigned spare = sum.has_symbol ? 0 : 64 - 8U * location->size;
    uint64_t high = sum.value << spare;
    location->value = location->is_signed ? (int64_t)high >> spare : (int64_t)(high >> spare);
    location->kind = sum.has_symbol ? ABI_LOCATION_ADDRESS : ABI_LOCATION_CONSTANT;
    location->base = sum.has_symbol ? ABI_MODULE_BASE : ABI_NO_REGISTER;
    return true;
}

static bool parse_in_register(struct parser *parser, struct abi_location *location) {
    struct named_register found = {0};
    if (!parse_register(parser, &found) || (!found.is_vector && found.number == ABI_RIP))
        return malformed(parser);
    location->kind = found.is_vector ? ABI_LOCATION_VECTOR : ABI_LOCATION_REGISTER;
    location->base = found.number;
    location->value = found.shift;
    location->size = MIN(location->size, found.size);
    return true;
}

/* size: ['-'] number ['f'] '@'; the oldest notes have none */
static bool parse_size(struct parser *parser, struct usdt_operand *operand) {
    char *end;
    long size = strtol(parser->next, &end, 10);
    bool is_float = *end == 'f';
    if (end == parser->next || end[is_float] != '@')
        return true;
    parser->next = end + is_float + 1;
    if (size < -8 || size > 8 || __builtin_popcountl((unsigned long)labs(size)) != 1 || (is_float && labs(size) < 4))
        return fail(parser, "its size is not one that D has");
    operand->is_float = is_float;
    operand->location.size = (uint8_t)labs(size);
    operand->location.is_signed = size < 0 && !is_float;
    return true;
}

/* operand: size (immediate | register | memory) */
static bool parse_operand(struct parser *parser, struct usdt_operand *operand) {
    if (!parse_size(parser, operand))
        return false;
    if (accept(parser, '$'))
        return parse_immediate(parser, &operand->location);
    if (accept(parser, '%'))
        return parse_in_register(parser, &operand->location);
    return parse_memory(parser, &operand->location);
}

/* A space ends an operand, except after a comma and around the `PTR` of Intel's syntax. */
static size_t operand_length(const char *text) {
    size_t length = strcspn(text, " ");
    while (text[length] && (text[length - 1] == ',' || string_starts_with(text + length, " PTR ") ||
                            (length > 4 && string_starts_with(text + length - 4, " PTR "))))
        length += 1 + strcspn(text + length + 1, " ");
    return length;
}

size_t usdt_operands_parse(struct arena *arena, const char *text, const struct usdt_symbols *symbols,
                           struct usdt_operand operands[ABI_PLAIN_ARGUMENTS]) {
    const struct abi_location unreadable = {
        .kind = ABI_LOCATION_UNREADABLE, .size = 8, .base = ABI_NO_REGISTER, .index = ABI_NO_REGISTER, .scale = 1};
    size_t count = 0;
    for (text += strspn(text, " "); *text && count < ABI_PLAIN_ARGUMENTS; text += strspn(text, " ")) {
        size_t length = operand_length(text);
        struct usdt_operand *operand = &operands[count++];
        *operand = (struct usdt_operand){.location = unreadable, .text = arena_strndup(arena, text, length)};
        struct parser parser = {arena, symbols, operand->text, NULL};
        if (!parse_operand(&parser, operand) || *parser.next) {
            malformed(&parser);
            operand->problem = parser.problem;
            operand->location = unreadable;
        }
        text += length;
    }
    return count;
}
