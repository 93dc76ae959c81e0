/* The modules that a target has, as they come and go. */
#include "engine/inproc/inproc.h"

enum { UNLOADED_LIMIT = 64 };

struct loaded *target_module_at(const struct target *target, uint64_t address) {
    VECTOR_EACH (loaded, &target->modules)
        if (address >= loaded->module.extent.start && address < loaded->module.extent.end)
            return loaded;
    return NULL;
}

/* A copy that was mapped in pieces is known as several modules. */
static bool mark_found(struct target *target, const struct module *module) {
    bool is_known = false;
    VECTOR_EACH (loaded, &target->modules) {
        if (module_equals(&loaded->module, module)) {
            loaded->is_unloaded = false;
            is_known = true;
        }
    }
    return is_known;
}

void target_add_module(struct inproc *inproc, struct target *target, const struct module *module) {
    target->identity.serial = ++inproc->last_serial;
    VECTOR_PUSH(&target->modules, {.module = *module, .lease = lease_open(), .came_at = target->identity.serial});
}

void target_announce_modules(struct inproc *inproc, struct target *target) {
    struct error ignored;
    if (target->identity.address_space)
        spaces_update(inproc, target);
    if (target->region)
        REGION_SET(target, identity, &target->identity, &ignored);
}

bool target_scan(struct inproc *inproc, struct target *target, struct arena *arena, mapping_vector *mappings,
                 struct error *err) {
    if (!process_mappings(&target->process, arena, mappings, err))
        return false;
    module_vector found = {0};
    modules_scan(&inproc->files, &target->process, &target->facts, mappings, &found);
    VECTOR_EACH (loaded, &target->modules)
        loaded->is_unloaded = true;
    VECTOR_EACH (module, &found) {
        if (!mark_found(target, module))
            target_add_module(inproc, target, module);
    }
    VECTOR_FREE(&found);
    target_announce_modules(inproc, target);
    return true;
}

static void release(struct inproc *inproc, struct loaded *loaded) {
    VECTOR_FREE(&loaded->landings); /* NOLINT(clang-analyzer-unix.Malloc): it does not follow memmove */
    lease_drop(&inproc->leases, &inproc->store, loaded->lease);
}

/* A child that was forked a moment ago may have it still, and have yet to ask to be followed. */
static void keep_unloaded(struct inproc *inproc, struct target *target, struct loaded gone) {
    gone.went_at = target->identity.serial = ++inproc->last_serial;
    if (target->unloaded.count == (inproc->follows_children ? UNLOADED_LIMIT : 1)) {
        struct loaded *oldest = target->unloaded.items;
        target->remembers_from = oldest->went_at;
        release(inproc, oldest);
        memmove(oldest, oldest + 1, --target->unloaded.count * sizeof(*oldest));
    }
    VECTOR_PUSH(&target->unloaded, gone);
}

void target_drop_unloaded(struct inproc *inproc, struct target *target, address_vector *trampolines) {
    size_t count = target->modules.count;
    for (size_t i = count; i-- > 0;) {
        struct loaded gone = target->modules.items[i];
        if (!gone.is_unloaded)
            continue;
        memmove(&target->modules.items[i], &target->modules.items[i + 1], (--target->modules.count - i) * sizeof(gone));
        if (gone.is_armed)
            region_forget_module(target, &gone);
        if (trampolines && gone.trampolines) {
            VECTOR_PUSH(trampolines, gone.trampolines);
            VECTOR_PUSH(trampolines, gone.trampolines_size);
        }
        keep_unloaded(inproc, target, gone);
    }
    if (target->modules.count < count)
        target_announce_modules(inproc, target);
}

bool target_refresh(struct inproc *inproc, struct target *target, struct error *err) {
    struct arena arena = {0};
    mapping_vector mappings = {0};
    bool ok = target_scan(inproc, target, &arena, &mappings, err);
    if (ok)
        target_drop_unloaded(inproc, target, NULL);
    arena_free(&arena);
    return ok;
}

static void inherit(struct target *child, const struct loaded *loaded, uint32_t forked_at) {
    if (loaded->came_at > forked_at || (loaded->went_at && loaded->went_at <= forked_at))
        return;
    struct loaded copy = *loaded;
    copy.is_unloaded = false;
    copy.went_at = 0;
    copy.lease = lease_share(loaded->lease);
    copy.landings = (address_vector){0};
    VECTOR_EACH (landing, &loaded->landings)
        VECTOR_PUSH(&copy.landings, *landing);
    VECTOR_PUSH(&child->modules, copy);
    child->module_count = MAX(child->module_count, copy.first_slot + copy.slot_count);
    child->semaphore_count = MAX(child->semaphore_count, copy.first_semaphore + copy.semaphore_count);
}

bool target_inherit_modules(struct inproc *inproc, struct target *child, const struct target *parent) {
    uint32_t forked_at = parent->identity.serial;
    process_read(&child->process, child->region + ABI_CONFIG_AT + offsetof(struct abi_config, identity.serial),
                 &forked_at, sizeof(forked_at));
    if (forked_at < parent->remembers_from)
        return false;
    child->module_count = child->least_module_count = parent->least_module_count;
    VECTOR_EACH (loaded, &parent->modules)
        inherit(child, loaded, forked_at);
    VECTOR_EACH (loaded, &parent->unloaded)
        inherit(child, loaded, forked_at);
    child->identity.serial = ++inproc->last_serial;
    spaces_update(inproc, child);
    return true;
}

void target_forget_modules(struct inproc *inproc, struct target *target) {
    VECTOR_EACH (loaded, &target->modules)
        release(inproc, loaded);
    VECTOR_EACH (loaded, &target->unloaded)
        release(inproc, loaded);
    VECTOR_FREE(&target->modules);
    VECTOR_FREE(&target->unloaded);
    target->remembers_from = 0;
}
