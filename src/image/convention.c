#include "image/convention.h"

enum { VECTOR_REGISTERS = 8, WORD_BYTES = 8, LARGEST_IN_REGISTERS = 16, VISIT_LIMIT = 4096 };

static const uint8_t integer_registers[] = {ABI_RDI, ABI_RSI, ABI_RDX, ABI_RCX, ABI_R8, ABI_R9};

/* What a type holds in each of its first two words, and what keeps it out of registers. */
struct classes {
    bool has_integer[2], has_float[2];
    bool is_pinned, is_misaligned, has_long_double, has_wide_part;
    unsigned visits;
};

static void classify_scalar(struct classes *classes, const struct debug_type *type, uint64_t offset) {
    uint64_t size = type->public.size;
    bool is_float = type->public.kind == FOREIGN_FLOAT || type->is_vector;
    classes->has_wide_part |= size > WORD_BYTES;
    classes->has_long_double |= size > WORD_BYTES && is_float && !type->is_vector && !strstr(type->public.name, "128");
    classes->is_misaligned |= size && offset % size;
    if (offset >= LARGEST_IN_REGISTERS)
        return;
    (is_float ? classes->has_float : classes->has_integer)[offset / WORD_BYTES] = true;
    classes->has_integer[1] |= !is_float && size > WORD_BYTES;
}

static void classify(struct classes *classes, const struct foreign_type *shape, uint64_t offset) {
    const struct debug_type *type = (const struct debug_type *)shape;
    if (++classes->visits > VISIT_LIMIT)
        return;
    classes->is_pinned |= type->is_pinned;
    if (!type_is_aggregate(shape) || type->is_vector) {
        classify_scalar(classes, type, offset);
    } else if (shape->kind == FOREIGN_ARRAY) {
        uint64_t step = shape->target->size;
        for (uint64_t at = 0; step && at < MIN(shape->size, LARGEST_IN_REGISTERS); at += step)
            classify(classes, shape->target, offset + at);
    }
    for (const struct foreign_member *member = shape->members; member && member < shape->members + shape->member_count;
         member++) {
        uint64_t at = offset + member->bit_offset / 8;
        if (!member->bit_width)
            classify(classes, member->type, at);
        else if (at < LARGEST_IN_REGISTERS)
            classes->has_integer[at / WORD_BYTES] = true;
    }
}

static struct classes classes_of(const struct debug_type *type) {
    struct classes classes = {0};
    classify(&classes, &type->public, 0);
    return classes;
}

static bool is_in_memory(const struct debug_type *type, const struct classes *classes) {
    return (type->public.size > LARGEST_IN_REGISTERS && !type->is_vector) || classes->is_misaligned;
}

static struct abi_location unreadable(void) {
    return location_of_kind(ABI_LOCATION_UNREADABLE, ABI_NO_REGISTER, 0);
}

struct abi_location convention_result(struct convention *used, const struct debug_type *type) {
    struct classes classes = classes_of(type);
    bool is_complex_in_x87 = type->public.kind == FOREIGN_ARRAY && classes.has_long_double;
    if (classes.is_pinned || (is_in_memory(type, &classes) && !is_complex_in_x87)) {
        used->integers++;
        return location_of_kind(ABI_LOCATION_REGISTER, ABI_RAX, 0); /* the function gives the hidden pointer back */
    }
    if (!type_is_scalar(&type->public))
        return unreadable();
    return type->public.kind == FOREIGN_FLOAT ? location_of_kind(ABI_LOCATION_VECTOR, 0, 0)
                                              : location_of_kind(ABI_LOCATION_REGISTER, ABI_RAX, 0);
}

static struct abi_location next_on_stack(struct convention *used, enum abi_location_kind kind, uint64_t size,
                                         uint64_t alignment) {
    uint64_t offset = align_up(used->stack, alignment);
    used->stack = offset + align_up(size, WORD_BYTES);
    return location_of_kind(kind, ABI_RSP, (int64_t)(offset + WORD_BYTES));
}

struct abi_location convention_next_word(struct convention *used) {
    if (used->integers < COUNT_OF(integer_registers))
        return location_of_kind(ABI_LOCATION_REGISTER, integer_registers[used->integers++], 0);
    return next_on_stack(used, ABI_LOCATION_MEMORY, WORD_BYTES, WORD_BYTES);
}

struct abi_location convention_next_argument(struct convention *used, const struct debug_type *type) {
    const struct foreign_type *shape = &type->public;
    struct classes classes = classes_of(type);
    if (classes.is_pinned || (type_is_scalar(shape) && shape->kind != FOREIGN_FLOAT))
        return convention_next_word(used);
    size_t integers = 0, vectors = 0;
    for (size_t word = 0; word < 2; word++) {
        integers += classes.has_integer[word];
        vectors += classes.has_float[word] && !classes.has_integer[word];
    }
    if (!is_in_memory(type, &classes) && !classes.has_long_double &&
        used->integers + integers <= COUNT_OF(integer_registers) && used->vectors + vectors <= VECTOR_REGISTERS) {
        used->integers += integers;
        used->vectors += vectors;
        return type_is_scalar(shape) ? location_of_kind(ABI_LOCATION_VECTOR, (uint8_t)(used->vectors - 1), 0)
                                     : unreadable();
    }
    struct abi_location location =
        next_on_stack(used, type_is_scalar(shape) ? ABI_LOCATION_MEMORY : ABI_LOCATION_ADDRESS, shape->size,
                      classes.has_wide_part ? 2 * WORD_BYTES : WORD_BYTES);
    return type_is_scalar(shape) || type_is_aggregate(shape) ? location : unreadable();
}
