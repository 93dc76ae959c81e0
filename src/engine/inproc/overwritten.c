/* Notices the probes that a program has written over, as hot patchers and hooking libraries do. They are not put back:
 * the program's own bytes are there now. */
#include "engine/inproc/inproc.h"
#include "engine/inproc/undo_log.h"

/* Bytes that differ may also be those of whatever came after a library that went unseen. */
static bool is_still_loaded(struct inproc *inproc, const struct target *target, const struct module *module) {
    struct arena arena = {0};
    mapping_vector mappings = {0};
    module_vector found = {0};
    struct error ignored;
    bool is_there = false;
    if (process_mappings(&target->process, &arena, &mappings, &ignored))
        modules_scan(&inproc->files, &target->process, &target->facts, &mappings, &found);
    VECTOR_EACH (other, &found)
        is_there |= module_equals(other, module);
    VECTOR_FREE(&found);
    arena_free(&arena);
    return is_there;
}

static void note_place(struct inproc *inproc, const struct module *module, uint64_t address) {
    const struct image_function *function = image_function_at(module->file->image, address - module->bias);
    struct text name = {0};
    text_printf(&name, "%s%s%s", module_name(module), function ? "`" : "", function ? function->names[0].shown : "");
    map_put_string(&inproc->overwritten, text_string(&name), inproc);
    text_free(&name);
}

void overwritten_find(struct inproc *inproc, const struct target *target, struct address_range range) {
    struct text log = {0};
    address_vector places = {0};
    VECTOR_EACH (loaded, &target->modules) {
        const struct module *module = &loaded->module;
        if (!loaded->is_armed || !loaded->trampolines || range.end <= module->extent.start ||
            range.start >= module->extent.end || !undo_log_read(&target->process, loaded->trampolines, &log))
            continue;
        places.count = 0;
        undo_log_find_lost(&target->process, &log, &places);
        if (places.count && is_still_loaded(inproc, target, module))
            VECTOR_EACH (place, &places)
                note_place(inproc, module, *place);
    }
    VECTOR_FREE(&places);
    text_free(&log);
}

void overwritten_find_all(struct inproc *inproc, bool only_suspects) {
    VECTOR_EACH (target, &inproc->targets)
        if ((*target)->state == TARGET_ARMED && (!only_suspects || (*target)->writes_code))
            overwritten_find(inproc, *target, (struct address_range){0, UINT64_MAX});
}
