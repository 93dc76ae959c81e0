/* image/note.h: walks the records of an ELF note section. */
#pragma once

#include "image/cursor.h"

struct note {
    const char *owner;
    uint32_t type;
    struct cursor descriptor; /* what there is of it, if the section ends too soon */
};

/* Returns false at the end. `notes->failed` then tells whether the last record was cut short. */
static inline bool note_next(struct cursor *notes, struct note *note) {
    if (cursor_left(notes) == 0)
        return false;
    uint64_t owner_size = cursor_unsigned(notes, 4);
    uint64_t descriptor_size = cursor_unsigned(notes, 4);
    note->type = (uint32_t)cursor_unsigned(notes, 4);
    struct cursor owner = cursor_split(notes, align_up(owner_size, 4));
    note->owner = cursor_string(&owner);
    if (notes->failed)
        return false;
    note->descriptor = cursor_over(notes->next, MIN(descriptor_size, cursor_left(notes)));
    cursor_take(notes, descriptor_size);
    cursor_take(notes, MIN(-descriptor_size % 4, cursor_left(notes)));
    return true;
}
