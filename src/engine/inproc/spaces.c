/* Gives each target the address space of its set of modules. Records name a space long after its process has changed or
 * gone, so none is ever freed; but one that no target uses serves the next that has the same modules. */
#include "engine/inproc/inproc.h"
#include "image/address_space.h"

enum { IDLE_SETS_LIMIT = 4096 }; /* with ASLR, the sets of new programs never come again */

typedef VECTOR(uint32_t) id_vector;

/* A set's key is one of these for each module. */
struct module_key {
    const struct module_file *file;
    uint64_t bias;
    struct address_range extent;
};

static void describe_modules(const struct target *target, struct text *key) {
    text_truncate(key, 0);
    VECTOR_EACH (loaded, &target->modules) {
        const struct module *module = &loaded->module;
        if (!loaded->is_unloaded)
            text_append(key, &(struct module_key){module->file, module->bias, module->extent},
                        sizeof(struct module_key));
    }
}

static void forget_idle(struct inproc *inproc) {
    MAP_EACH (entry, &inproc->idle_spaces) {
        VECTOR_FREE((id_vector *)entry->value);
        free(entry->value);
    }
    map_free(&inproc->idle_spaces);
    inproc->idle_spaces = (struct map){0};
}

void spaces_leave(struct inproc *inproc, struct target *target) {
    uint32_t id = target->identity.address_space;
    if (id && address_space_finish(inproc->spaces.items[id - 1]) && target->space_key.length) {
        if (inproc->idle_spaces.entries.count == IDLE_SETS_LIMIT)
            forget_idle(inproc);
        struct map_entry *entry = map_insert(&inproc->idle_spaces, target->space_key.bytes, target->space_key.length);
        entry->value = entry->value ?: memory_alloc(1, sizeof(id_vector));
        VECTOR_PUSH((id_vector *)entry->value, id);
    }
    text_free(&target->space_key);
    target->space_key = (struct text){0};
    target->identity.address_space = 0;
}

static uint32_t take_idle(struct inproc *inproc, const struct text *key) {
    id_vector *ids = key->length ? map_get(&inproc->idle_spaces, key->bytes, key->length) : NULL;
    return ids && ids->count ? ids->items[--ids->count] : 0;
}

static bool key_starts_with(const struct text *key, const struct text *start) {
    return start->length <= key->length && (!start->length || memcmp(key->bytes, start->bytes, start->length) == 0);
}

static void add_modules(struct address_space *space, const struct target *target, size_t known_size) {
    size_t size = 0;
    VECTOR_EACH (loaded, &target->modules) {
        size += loaded->is_unloaded ? 0 : sizeof(struct module_key);
        if (!loaded->is_unloaded && size > known_size)
            address_space_add_part(space, loaded->module.file->image, loaded->module.bias, loaded->module.extent.start,
                                   loaded->module.extent.end);
    }
}

/* A space only ever gains modules, so stacks taken so far keep the names that their addresses had. */
void spaces_update(struct inproc *inproc, struct target *target) {
    if (inproc->is_started && !inproc->names_addresses)
        return;
    struct text key = {0};
    describe_modules(target, &key);
    uint32_t own = target->identity.address_space;
    bool has_grown = own && key_starts_with(&key, &target->space_key);
    uint32_t id = has_grown && key.length == target->space_key.length ? 0 : take_idle(inproc, &key);
    if (!id && has_grown) {
        add_modules(inproc->spaces.items[own - 1], target, target->space_key.length);
    } else {
        spaces_leave(inproc, target);
        target->identity.earlier_nodes = id && inproc->store.bytes ? inproc->store.shared->stack_node_count : 0;
        if (!id) {
            struct address_space *space = address_space_open();
            add_modules(space, target, 0);
            VECTOR_PUSH(&inproc->spaces, space);
            id = (uint32_t)inproc->spaces.count;
        }
        address_space_use_perf_map(inproc->spaces.items[id - 1], target->process.root, target->facts.inner_pid);
        target->identity.address_space = id;
        target->identity.serial = ++inproc->last_serial;
    }
    text_free(&target->space_key);
    target->space_key = key;
}

void spaces_close(struct inproc *inproc) {
    forget_idle(inproc);
    VECTOR_EACH (space, &inproc->spaces)
        address_space_close(*space);
    VECTOR_FREE(&inproc->spaces);
}
