/* image/objc.h: the methods that a file hands to GCC's Objective-C runtime. They come from the runtime's own metadata,
 * which survives `strip`, and spells selectors exactly where symbols do not. */
#pragma once

#include "image/image.h"

struct objc_method {
    uint64_t address;     /* of its implementation */
    const char *owner;    /* `Class`, or `Class(Category)` */
    const char *selector; /* with its sign: `-setName:`, `+new` */
    const char *types;    /* the runtime's encoding of its result and arguments */
};

struct objc_methods {
    const struct objc_method *items; /* by address */
    size_t count;
    const uint64_t *roots; /* the classes that have no superclass */
    size_t root_count;
};

/* Methods that a process made, at run time, of plain functions of the file: a list from `first` up to `end`. */
struct objc_added_method {
    struct objc_method method;
    const struct objc_added_method *next;
};

struct objc_added_methods {
    const struct objc_added_method *first, *end;
};

const struct objc_methods *image_objc_methods(struct image *image);
/* A method whose implementation starts there, or NULL. */
const struct objc_method *image_objc_method_at(struct image *image, uint64_t address);
/* Whether the caller passes a hidden pointer for the result, before `self`. */
bool objc_returns_in_memory(const char *types);
