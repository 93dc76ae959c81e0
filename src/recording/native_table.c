/* The native parts that an instrument may name. */
#include "recording/native.h"

/* The last entry is NULL. */
static const struct recorder_native *const natives[] = {NULL};

const struct recorder_native *native_named(const char *name) {
    for (const struct recorder_native *const *native = natives; *native; native++)
        if (string_equals((*native)->name, name))
            return *native;
    return NULL;
}
