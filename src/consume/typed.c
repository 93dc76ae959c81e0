#include "consume/typed.h"

#include "base/text.h"

#include <string.h>

struct typed typed_of(const struct foreign_type *type, const struct value *value) {
    return (struct typed){type, value->bytes, value->length + (value->type->kind == IR_VALUE_STRING), 0, 0};
}

static struct typed part_of(struct typed whole, const struct foreign_type *type, uint64_t offset) {
    offset = MIN(offset, whole.length);
    return (struct typed){type, whole.bytes + offset, whole.length - offset, 0, 0};
}

struct typed typed_member(struct typed whole, size_t index) {
    const struct foreign_member *member = &whole.type->members[index];
    struct typed part = part_of(whole, member->type, member->bit_offset / 8);
    part.bit_shift = member->bit_offset % 8;
    part.bit_width = member->bit_width;
    return part;
}

size_t typed_element_count(struct typed array) {
    const struct foreign_type *element = array.type->target;
    return element && element->size ? MIN(array.type->size, array.length) / element->size : 0;
}

struct typed typed_element(struct typed array, size_t index) {
    return part_of(array, array.type->target, index * array.type->target->size);
}

static unsigned unused_bits(struct typed integer) {
    uint64_t width = integer.bit_width ? integer.bit_width : 8 * integer.type->size;
    return width > 0 && width < 64 ? 64 - (unsigned)width : 0;
}

uint64_t typed_unsigned(struct typed integer) {
    __uint128_t bits = 0;
    memcpy(&bits, integer.bytes, MIN(sizeof(bits), integer.length));
    return (uint64_t)(bits >> integer.bit_shift) << unused_bits(integer) >> unused_bits(integer);
}

int64_t typed_signed(struct typed integer) {
    return (int64_t)(typed_unsigned(integer) << unused_bits(integer)) >> unused_bits(integer);
}

bool typed_is_character(const struct foreign_type *type) {
    return type && type->kind == FOREIGN_INTEGER && type->size == 1 && type->is_signed &&
           !string_ends_with(type->name, "int8_t");
}

bool typed_is_string(struct typed array, size_t *length) {
    if (!typed_is_character(array.type->target))
        return false;
    size_t count = typed_element_count(array);
    for (*length = 0; *length < count; ++*length) {
        unsigned char byte = (unsigned char)array.bytes[*length];
        if (byte < ' ' || byte == 0x7f)
            return byte == 0;
    }
    return false;
}
