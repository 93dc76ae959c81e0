#include "consume/value.h"

#include <string.h>

enum { WORD = sizeof(uint64_t) };

bool value_read(struct value_reader *reader, const struct ir_value_type *type, struct value *value) {
    size_t available = (size_t)(reader->end - reader->next) * WORD;
    if (available == 0)
        return false;
    *value = (struct value){.type = type, .words = reader->next, .length = WORD};
    if (type->kind == IR_VALUE_STRING)
        value->length = strnlen(value->bytes, available);
    else if (type->kind == IR_VALUE_BYTES)
        value->length = type->size;
    else if (type->kind == IR_VALUE_SYMBOL)
        value->length = 2 * sizeof(uint64_t);
    size_t taken = align_up(value->length + (type->kind == IR_VALUE_STRING), WORD);
    if (taken > available)
        return false;
    reader->next += taken / WORD;
    return true;
}

uint64_t value_declared_size(const struct ir_value_type *type, uint32_t string_size) {
    return type->kind == IR_VALUE_STRING ? string_size - 1 : type->size;
}

static unsigned unused_bits(const struct value *value) {
    return value->type->size > 0 && value->type->size < WORD ? 64 - 8 * value->type->size : 0;
}

uint64_t value_unsigned(const struct value *value) {
    return value->words[0] << unused_bits(value) >> unused_bits(value);
}

int64_t value_signed(const struct value *value) {
    return (int64_t)(value->words[0] << unused_bits(value)) >> unused_bits(value);
}

long double value_float(const void *bytes, size_t size) {
    union {
        float single;
        double twice;
        long double extended;
    } number = {.extended = 0};
    memcpy(&number, bytes, MIN(size, sizeof(number)));
    if (size == sizeof(float))
        return number.single;
    return size == sizeof(double) ? number.twice : number.extended;
}

size_t value_text_length(const struct value *value) {
    return value->type->kind == IR_VALUE_STRING ? value->length : strnlen(value->bytes, value->length);
}

int value_compare(const struct value *a, const struct value *b) {
    if (a->type->kind == IR_VALUE_STRING || a->type->kind == IR_VALUE_BYTES) {
        int order = memcmp(a->bytes, b->bytes, MIN(a->length, b->length));
        return order ? order : compare_u64(a->length, b->length);
    }
    int order = compare_u64(a->words[0], b->words[0]);
    return order || a->type->kind != IR_VALUE_SYMBOL ? order : compare_u64(a->words[1], b->words[1]);
}
