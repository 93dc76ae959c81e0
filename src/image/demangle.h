/* image/demangle.h: C++ and Rust symbols as their programmers wrote them. */
#pragma once

#include "base/arena.h"

enum demangle_detail {
    DEMANGLE_NAME,     /* `geo::Shape::area`; a clone keeps its suffix, such as `.isra.0` */
    DEMANGLE_OVERLOAD, /* with what tells overloads apart: C++'s parameters, Rust's hash */
};

/* Returns `symbol` itself if it is not mangled. */
const char *demangle(struct arena *arena, const char *symbol, enum demangle_detail detail);
bool demangle_is_rust(const char *symbol);
/* Rust's v0 scheme has `<Type>::method` where the older one has `Type::method`. Returns the latter, else `name`. */
const char *demangle_plain_method(struct arena *arena, const char *symbol, const char *name);
