#include "provider/usdt_note.h"

#include "abi/location.h"
#include "base/text.h"
#include "image/note.h"

enum { STAPSDT_SITE = 3, DOWSE_TYPES = 1 };

static struct usdt_note parse_site(struct cursor fields, uint64_t base) {
    struct usdt_note site = {.address = cursor_unsigned(&fields, 8)};
    uint64_t linked_base = cursor_unsigned(&fields, 8);
    site.semaphore = cursor_unsigned(&fields, 8);
    site.provider = cursor_string(&fields);
    site.name = cursor_string(&fields);
    site.arguments = cursor_string(&fields);
    site.is_damaged = fields.failed || !site.provider[0] || !site.name[0];
    /* Some generators leave the base 0, which says nothing of a move. */
    uint64_t moved = base && linked_base ? base - linked_base : 0;
    site.address += site.address ? moved : 0;
    site.semaphore += site.semaphore ? moved : 0;
    return site;
}

usdt_note_vector usdt_notes_parse(struct arena *arena, const uint8_t *section, size_t size, uint64_t base) {
    usdt_note_vector sites = {0};
    struct cursor notes = cursor_over(section, size);
    for (struct note note; note_next(&notes, &note);) {
        if (note.type != STAPSDT_SITE || !string_equals(note.owner, "stapsdt"))
            continue;
        struct usdt_note site = parse_site(note.descriptor, base);
        if (site.address || site.is_damaged) /* else the linker discarded its code */
            VECTOR_PUSH_IN(arena, &sites, site);
    }
    if (notes.failed)
        VECTOR_PUSH_IN(arena, &sites, {.provider = "", .name = "", .arguments = "", .is_damaged = true});
    return sites;
}

static const struct foreign_type *type_named(struct arena *arena, const char *name) {
    struct foreign_type type = {.kind = FOREIGN_TEXT, .name = name};
    return name[0] ? arena_copy(arena, &type, sizeof(type)) : NULL;
}

/* After the arguments there may be an empty string, and then parts of the provider, each with its attributes. */
static const struct provider_stability *parse_stability(struct arena *arena, struct cursor fields) {
    struct provider_stability stability = stability_undeclared();
    bool has_any = false;
    for (cursor_string(&fields); cursor_left(&fields);) {
        int part = stability_part_named(cursor_string(&fields));
        const char *attributes = cursor_string(&fields);
        has_any |= part < STABILITY_PARTS && stability_parse(attributes, &stability.parts[part]);
    }
    return has_any ? arena_copy(arena, &stability, sizeof(stability)) : NULL;
}

static const struct foreign_signature *parse_signature(struct arena *arena, struct cursor fields) {
    const char *declarations = cursor_string(&fields);
    VECTOR(struct foreign_argument) arguments = {0};
    while (cursor_left(&fields) && *fields.next) {
        char *end;
        unsigned long index = strtoul(cursor_string(&fields), &end, 10);
        const struct foreign_type *native = type_named(arena, cursor_string(&fields));
        const struct foreign_type *translated = type_named(arena, cursor_string(&fields));
        if (*end || index >= ABI_PLAIN_ARGUMENTS || !native)
            return NULL;
        VECTOR_PUSH_IN(arena, &arguments, {native, translated, (uint32_t)index});
    }
    struct foreign_signature signature = {arguments.items, arguments.count, declarations[0] ? declarations : NULL,
                                          parse_stability(arena, fields)};
    return fields.failed ? NULL : arena_copy(arena, &signature, sizeof(signature));
}

const struct foreign_signature *usdt_note_signature(struct arena *arena, const uint8_t *section, size_t size,
                                                    const struct usdt_note *probe) {
    struct cursor notes = cursor_over(section, size);
    for (struct note note; note_next(&notes, &note);) {
        if (note.type != DOWSE_TYPES || !string_equals(note.owner, "dowse") ||
            !string_equals(cursor_string(&note.descriptor), probe->provider) ||
            !string_equals(cursor_string(&note.descriptor), probe->name))
            continue;
        const struct foreign_signature *signature = parse_signature(arena, note.descriptor);
        if (signature)
            return signature;
    }
    return NULL;
}
