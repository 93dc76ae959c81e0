#include "engine/inproc/lease.h"

/* Tables are told apart by size. A gate chooses its stack by ABI_SITE_UNMASKED even in a silent child, so a site keeps
 * that flag for good. */
enum { ROOM_FOR_SITE = INT32_MAX - 1, ROOM_FOR_UNMASKED_SITE };

struct room {
    uint32_t kind, place;
};

struct lease {
    size_t holders;
    VECTOR(struct room) rooms;
};

typedef VECTOR(uint32_t) place_vector;

struct lease *lease_open(void) {
    return lease_share(memory_alloc(1, sizeof(struct lease)));
}

struct lease *lease_share(struct lease *lease) {
    if (lease)
        lease->holders++;
    return lease;
}

static void note_if_early(struct leases *leases, const struct abi_site *site) {
    if (site->flags & ABI_SITE_FIRED_EARLY)
        VECTOR_PUSH(&leases->early_probes, site->probe);
}

void lease_drop(struct leases *leases, struct store *store, struct lease *lease) {
    if (!lease || --lease->holders)
        return;
    size_t early_count = leases->early_probes.count;
    VECTOR_EACH (room, &lease->rooms) {
        if (room->kind >= ROOM_FOR_SITE)
            note_if_early(leases, store_site(store, room->place));
        struct map_entry *entry = map_insert(&leases->spare, &room->kind, sizeof(room->kind));
        entry->value = entry->value ?: memory_alloc(1, sizeof(place_vector));
        VECTOR_PUSH((place_vector *)entry->value, room->place);
    }
    if (leases->early_probes.count > early_count)
        addresses_sort(&leases->early_probes);
    VECTOR_FREE(&lease->rooms);
    free(lease);
}

static bool take_spare(struct leases *leases, uint32_t kind, uint32_t *place) {
    place_vector *places = map_get(&leases->spare, &kind, sizeof(kind));
    if (!places || !places->count)
        return false;
    *place = places->items[--places->count];
    return true;
}

bool lease_add_site(struct leases *leases, struct store *store, struct lease *lease, const struct abi_site *site,
                    uint32_t *index, struct error *err) {
    uint32_t kind = site->flags & ABI_SITE_UNMASKED ? ROOM_FOR_UNMASKED_SITE : ROOM_FOR_SITE;
    if (take_spare(leases, kind, index))
        *store_site(store, *index) = *site;
    else if (store_add_site(store, site, index, err))
        VECTOR_PUSH(&leases->sites, *index);
    else
        return false;
    if (lease)
        VECTOR_PUSH(&lease->rooms, {kind, *index});
    return true;
}

bool lease_add_table(struct leases *leases, struct store *store, struct lease *lease, const void *bytes, size_t size,
                     uint32_t *offset, struct error *err) {
    if (size && take_spare(leases, (uint32_t)size, offset))
        memcpy(store->bytes + store->layout.tables.offset + *offset, bytes, size);
    else if (!store_add_table(store, bytes, size, offset, err))
        return false;
    if (lease && size)
        VECTOR_PUSH(&lease->rooms, {(uint32_t)size, *offset});
    return true;
}

const address_vector *leases_early_probes(struct leases *leases, const struct store *store) {
    VECTOR_EACH (site, &leases->sites)
        note_if_early(leases, store_site(store, *site));
    addresses_sort(&leases->early_probes);
    return &leases->early_probes;
}

void leases_close(struct leases *leases) {
    MAP_EACH (entry, &leases->spare) {
        VECTOR_FREE((place_vector *)entry->value);
        free(entry->value);
    }
    map_free(&leases->spare);
    VECTOR_FREE(&leases->sites);
    VECTOR_FREE(&leases->early_probes);
}
