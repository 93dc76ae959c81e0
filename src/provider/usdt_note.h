/* provider/usdt_note.h: the notes that describe static probes. Strings point into the section that was read. */
#pragma once

#include "base/foreign_type.h"
#include "base/vector.h"

/* One site, from `.note.stapsdt`. */
struct usdt_note {
    uint64_t address, semaphore;
    const char *provider, *name, *arguments; /* as the note spells them; "" where damage took them */
    bool is_damaged;
};

typedef VECTOR(struct usdt_note) usdt_note_vector;

/* `base` is the address of `.stapsdt.base`, or 0: if the file was moved after linking, the sites moved with it. */
usdt_note_vector usdt_notes_parse(struct arena *arena, const uint8_t *section, size_t size, uint64_t base);
/* The argument types that `dowse -h` recorded in `.note.dowse` for a probe, or NULL. */
const struct foreign_signature *usdt_note_signature(struct arena *arena, const uint8_t *section, size_t size,
                                                    const struct usdt_note *probe);
