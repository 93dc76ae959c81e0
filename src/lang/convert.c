/* Conversions between types, implicit and by a cast. */
#include "lang/check.h"

bool node_is_null(const struct node *node) {
    return node->kind == NODE_CONSTANT && node->value == 0 &&
           (type_is(node->type, TYPE_INTEGER) || type_points_to_void(node->type));
}

bool pointers_are_compatible(const struct type *a, const struct type *b) {
    return type_has_target(a) && type_has_target(b) &&
           (type_points_to_void(a) || type_points_to_void(b) || (type_holds_text(a) && type_holds_text(b)) ||
            type_equals(a->real->target, b->real->target));
}

static struct node *convert(struct unit *unit, struct node *node, struct type *type) {
    if (node->kind == NODE_CONSTANT && type_is_scalar(type))
        return node_constant(unit, type, type_wrap(type, node->value), node->span);
    if (type->real->is_boolean) {
        struct node *zero = node_constant(unit, node->type, 0, node->span);
        node = node_compare(unit, OPERATION_NOT_EQUAL, node->span, node, zero);
    }
    return NODE_OF(unit, NODE_CONVERT, type, node->span, node);
}

struct node *convert_scalar(struct unit *unit, struct node *node, struct type *type) {
    if (node->type == type || (type_is_int(node->type) && type_is_int(type)))
        return node;
    return convert(unit, node, type);
}

struct node *convert_to_pointer(struct unit *unit, struct node *node) {
    if (!type_is(node->type, TYPE_ARRAY) && !type_is(node->type, TYPE_STRING))
        return node;
    return NODE_OF(unit, NODE_ADDRESS, type_pointer(&unit->types, node->type->real->target), node->span, node);
}

static struct node *convert_to_string(struct unit *unit, struct node *node) {
    if (node_is_null(node))
        return node_string(unit, "", node->span);
    return type_is(node->type, TYPE_STRING) ? node : convert(unit, node, unit->types.string);
}

struct node *convert_implicitly(struct unit *unit, struct node *node, struct type *type) {
    if (node_is_unknown(node) || type_is(type, TYPE_UNKNOWN))
        return node_unknown(unit, node->span);
    switch (type->real->kind) {
    case TYPE_INTEGER:
        return type_is(node->type, TYPE_INTEGER) || node_is_null(node) ? convert_scalar(unit, node, type) : NULL;
    case TYPE_POINTER:
        if (!node_is_null(node) && !pointers_are_compatible(node->type, type))
            return NULL;
        return convert_scalar(unit, convert_to_pointer(unit, node), type);
    case TYPE_STRING:
        return node_is_null(node) || pointers_are_compatible(node->type, type) ? convert_to_string(unit, node) : NULL;
    default:
        return type_size(type) > 0 && type_size(type) == type_size(node->type) && type_equals(node->type, type) ? node
                                                                                                                : NULL;
    }
}

struct node *convert_by_cast(struct unit *unit, struct node *node, struct type *type) {
    const struct type *from = node->type;
    if (node_is_unknown(node))
        return node;
    if (type_is(type, TYPE_VOID))
        return type_is(from, TYPE_DYNAMIC) ? NULL : convert(unit, node, type);
    if (type_is(type, TYPE_STRING))
        return type_is_scalar(from) || type_has_target(from) ? convert_to_string(unit, node) : NULL;
    if (type_is_scalar(type) && (type_is_scalar(from) || type_has_target(from)))
        return convert(unit, convert_to_pointer(unit, node), type);
    /* D does not compute with floats: the cast only says how to print the bits. */
    if (type_is(type, TYPE_FLOAT) && type_size(type) <= sizeof(uint64_t) && type_is(from, TYPE_INTEGER))
        return convert(unit, node, type);
    return convert_implicitly(unit, node, type);
}
