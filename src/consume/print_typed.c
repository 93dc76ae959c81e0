/* consume/print_typed.c: print(), which shows a value as a C initialiser with types and names. */
#include "consume/print.h"
#include "consume/typed.h"

#include <inttypes.h>

enum { INDENT = 4 };

static void print_contents(const struct printer *printer, struct typed value, size_t depth);

static bool has_members(const struct foreign_type *type) {
    return type->kind == FOREIGN_STRUCT || type->kind == FOREIGN_UNION;
}

static void print_name(const struct printer *printer, const char *name) {
    print_text(printer, name, strlen(name), 0);
}

/* "char *", and the "struct " of one that has no tag, need no space before a name. */
static bool ends_open(const char *type_name) {
    return string_ends_with(type_name, "*") || string_ends_with(type_name, " ");
}

static void print_declaration(const struct printer *printer, struct typed value, const char *name, size_t depth) {
    text_repeat(printer->out, ' ', INDENT * depth);
    print_name(printer, value.type->name);
    if (*name) {
        text_repeat(printer->out, ' ', !ends_open(value.type->name));
        print_name(printer, name);
        if (value.bit_width)
            text_printf(printer->out, " :%" PRIu32, value.bit_width);
        text_append_string(printer->out, " =");
    }
    text_append_char(printer->out, ' ');
    print_contents(printer, value, depth);
}

static void print_members(const struct printer *printer, struct typed value, size_t depth) {
    text_append_string(printer->out, "{\n");
    for (size_t i = 0; i < value.type->member_count; i++) {
        print_declaration(printer, typed_member(value, i), value.type->members[i].name, depth + 1);
        text_append_char(printer->out, '\n');
    }
    text_repeat(printer->out, ' ', INDENT * depth);
    text_append_char(printer->out, '}');
}

static void print_array(const struct printer *printer, struct typed array, size_t depth) {
    size_t length = 0;
    if (typed_is_string(array, &length)) {
        text_append_string(printer->out, depth ? "[ \"" : "\"");
        print_text(printer, array.bytes, length, 0);
        text_append_string(printer->out, depth ? "\" ]" : "\"");
        return;
    }
    size_t count = typed_element_count(array);
    bool on_own_lines = count && has_members(array.type->target);
    text_append_string(printer->out, "[ ");
    for (size_t i = 0; i < count; i++) {
        text_append_string(printer->out, i ? ", " : "");
        if (on_own_lines) {
            text_append_char(printer->out, '\n');
            print_declaration(printer, typed_element(array, i), "", depth + 1);
        } else {
            print_contents(printer, typed_element(array, i), depth + 1);
        }
    }
    if (on_own_lines)
        text_printf(printer->out, "\n%*s]", (int)(INDENT * depth), "");
    else
        text_append_string(printer->out, " ]");
}

static void print_scalar(struct text *out, struct typed value) {
    uint64_t bits = typed_unsigned(value);
    if (!typed_is_character(value.type) || value.bit_width)
        text_printf(out, "%#" PRIx64, bits);
    else if (bits >= ' ' && bits <= '~')
        text_printf(out, "'%c'", (int)bits);
    else
        text_printf(out, "'\\%0*o'", bits ? 3 : 1, (unsigned)bits);
}

static void print_contents(const struct printer *printer, struct typed value, size_t depth) {
    enum foreign_kind kind = depth < TYPED_DEPTH_LIMIT ? value.type->kind : FOREIGN_OPAQUE;
    if (kind == FOREIGN_INTEGER || kind == FOREIGN_POINTER)
        print_scalar(printer->out, value);
    else if (kind == FOREIGN_FLOAT)
        text_printf(printer->out, "%+.7Le", value_float(value.bytes, MIN(value.length, value.type->size)));
    else if (kind == FOREIGN_ARRAY)
        print_array(printer, value, depth);
    else if (kind == FOREIGN_STRUCT || kind == FOREIGN_UNION)
        print_members(printer, value, depth);
    else
        text_append_string(printer->out, "<forward decl>");
}

void print_typed(const struct printer *printer, const struct foreign_type *type, const struct value *value) {
    print_declaration(printer, typed_of(type, value), "", 0);
    if (!has_members(type))
        text_append_char(printer->out, '\n');
}
