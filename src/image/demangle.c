#include "image/demangle.h"

#include "base/text.h"

#include <ctype.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1 /* else libiberty declares its own */
#include <libiberty/demangle.h>

static void append_piece(const char *piece, size_t length, void *text) {
    text_append(text, piece, length);
}

/* Rust's older scheme looks like C++'s, but ends in `17h`, 16 digits and `E`, and may hold dots. */
static const char *end_of_rust_hash(const char *symbol) {
    for (const char *hash = symbol; (hash = strstr(hash, "17h")); hash++)
        if (strspn(hash + 3, "0123456789abcdef") == 16 && hash[19] == 'E')
            return hash + 20;
    return NULL;
}

const char *demangle(struct arena *arena, const char *symbol, enum demangle_detail detail) {
    if (symbol[0] != '_' || (symbol[1] != 'Z' && symbol[1] != 'R'))
        return symbol;
    const char *hash_end = end_of_rust_hash(symbol);
    const char *suffix = hash_end ? hash_end : strchrnul(symbol, '.');
    const char *bare = *suffix ? arena_strndup(arena, symbol, (size_t)(suffix - symbol)) : symbol;
    bool overload = detail == DEMANGLE_OVERLOAD;
    struct text name = {0};
    bool understood =
        hash_end || symbol[1] == 'R'
            ? rust_demangle_callback(bare, overload ? DMGL_VERBOSE : 0, append_piece, &name)
            : cplus_demangle_v3_callback(bare, overload ? DMGL_PARAMS | DMGL_RET_DROP : 0, append_piece, &name);
    if (!string_starts_with(suffix, ".llvm.")) /* that one only makes a local name unique */
        text_append_string(&name, suffix);
    const char *result = understood ? arena_strdup(arena, text_string(&name)) : symbol;
    text_free(&name);
    return result;
}

bool demangle_is_rust(const char *symbol) {
    return string_starts_with(symbol, "_R") || end_of_rust_hash(symbol);
}

const char *demangle_plain_method(struct arena *arena, const char *symbol, const char *name) {
    if (!string_starts_with(symbol, "_R") || name[0] != '<' || !isalpha((unsigned char)name[1]))
        return name;
    int depth = 0;
    for (const char *next = name; *next && (depth > 1 || *next != ' '); next++) {
        depth += (*next == '<') - (*next == '>' && next[-1] != '-');
        if (depth == 0)
            return arena_printf(arena, "%.*s%s", (int)(next - name - 1), name + 1, next + 1);
    }
    return name;
}
