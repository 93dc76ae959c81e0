/* The native parts that an instrument may name. */
#include "recording/native.h"

extern const struct recorder_native activity_native, heap_native, leaks_native, sqlite_native;

/* The last entry is NULL. */
static const struct recorder_native *const natives[] = {&activity_native, &heap_native, &leaks_native, &sqlite_native,
                                                        NULL};

const struct recorder_native *native_named(const char *name) {
    for (const struct recorder_native *const *native = natives; *native; native++)
        if (string_equals((*native)->name, name))
            return *native;
    return NULL;
}

/* A user's instrument may name a native part too, with any tracks. */
bool native_track(struct recorder *recorder, const struct instrument *instrument, const char *name, const char *columns,
                  struct track_writer **track, struct error *err) {
    *track = recorder_track(recorder, instrument, name);
    const struct track_shape *shape = *track ? track_writer_shape(*track) : NULL;
    bool fits = shape && shape->column_count == strlen(columns) && shape->key_column == NO_COLUMN;
    for (uint32_t i = 0; fits && i < shape->column_count; i++)
        fits = columns[i] == 's' ? shape->columns[i].type == COLUMN_STRING : shape->columns[i].type < COLUMN_DOUBLE;
    return fits || error_set(err, "%s: the native part '%s' needs a track '%s' like the built-in instrument's",
                             instrument->path, instrument->native, name);
}
