/* The same bytes serve as `.note.stapsdt` and `.note.dowse`. Every string that comes out must be whole. */
#include "abi/location.h"
#include "provider/usdt_note.h"

#include <string.h>

static void check_signature(const struct foreign_signature *signature, size_t size) {
    for (size_t i = 0; signature && i < signature->count; i++)
        if (signature->arguments[i].index >= ABI_PLAIN_ARGUMENTS || strlen(signature->arguments[i].native->name) > size)
            abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct arena arena = {0};
    usdt_note_vector notes = usdt_notes_parse(&arena, data, size, 0x2000);
    VECTOR_EACH (note, &notes)
        if (strlen(note->provider) + strlen(note->name) + strlen(note->arguments) > size)
            abort();
    check_signature(usdt_note_signature(&arena, data, size, &(struct usdt_note){.provider = "a", .name = "b"}), size);
    arena_free(&arena);
    return 0;
}
