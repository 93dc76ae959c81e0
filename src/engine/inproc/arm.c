/* Writes a plan into a target: first everything that the patches lead to, and the patches last. */
#include "base/clock.h"
#include "engine/inproc/mapper.h"
#include "engine/inproc/threads.h"
#include "engine/inproc/undo.h"

#include <errno.h>

enum { MAP_TRIES = 8, PARKED_TRIES = 20 };

static const uint8_t *original_bytes(void *self, uint64_t address, size_t size) {
    const struct module *module = self;
    return image_bytes(module->file->image, address - module->bias, size);
}

static int compare_mappings(const void *a, const void *b) {
    return compare_u64(((const struct mapping *)a)->start, ((const struct mapping *)b)->start);
}

static uint64_t log_offset(const struct module_plan *module) {
    return align_up(PLAN_CODE_AT + module->code.trampolines_size, 8);
}

/* Chooses a place near the module and emits for it. The sizes are known only then, so it may take a second go. */
static bool place(struct target_plan *plan, struct module_plan *module, mapping_vector *mappings, struct error *err) {
    struct module *loaded = &module->loaded->module;
    for (uint64_t size = align_up(PLAN_CODE_AT + 2 * patch_size(module->patches), ABI_PAGE);;
         size = align_up(log_offset(module) + undo_log_size(&module->code), ABI_PAGE)) {
        module->trampolines = mapping_find_gap(mappings, loaded->extent.start, loaded->extent.end, size);
        module->trampolines_size = size;
        if (!module->trampolines)
            return error_set(err, "there is no free memory within 2 GB of it");
        if (!patch_emit(module->patches, loaded->bias, module->trampolines + PLAN_CODE_AT, module->handlers.items,
                        module->handlers.count, &module->code, err))
            return false;
        if (log_offset(module) + undo_log_size(&module->code) <= size)
            break;
    }
    for (const struct patch_write *write = module->code.writes; write < module->code.writes + module->code.write_count;
         write++)
        if (write->address < loaded->extent.start || write->address + write->length > loaded->extent.end)
            return error_set(err, "the program has mapped a part of its file again, which ends too near a probe");
    undo_log_build(&module->log, module->patches, &module->code, original_bytes, loaded);
    VECTOR_PUSH_IN(&plan->arena, mappings,
                   {.start = module->trampolines, .end = module->trampolines + module->trampolines_size, .path = ""});
    VECTOR_SORT(mappings, compare_mappings);
    return true;
}

/* A module that cannot be patched keeps its unwind rows, and the others go on. */
static void give_up(struct target_plan *plan, struct module_plan *module, const char *reason) {
    reason = arena_strdup(&plan->arena, reason);
    VECTOR_EACH (point, &module->points)
        point->refusal = reason;
    module->patches = NULL;
    module->loaded->landings.count = 0;
    if (plan->inproc)
        plan_finish_sites(plan);
}

static void place_all(struct target_plan *plan) {
    mapping_vector mappings = {0};
    struct error err;
    bool is_read = process_mappings(&plan->target->process, &plan->arena, &mappings, &err);
    for (struct module_plan *module = plan->modules; module < plan->modules + plan->module_count; module++)
        if (module->patches && !module->trampolines && (!is_read || !place(plan, module, &mappings, &err)))
            give_up(plan, module, err.message);
}

static bool map_trampolines(struct target_plan *plan, struct module_plan *module, struct mapper *mapper,
                            struct error *err) {
    const struct process *process = &plan->target->process;
    if (!undo_log_is_fresh(process, &module->log))
        return error_set(err, "its code in memory differs from its file, as under another tracer's breakpoints");
    for (int tries = 1; !mapper_map(mapper, module->trampolines, module->trampolines_size, err); tries++) {
        mapping_vector mappings = {0};
        if (err->cause != EEXIST || tries == MAP_TRIES || !process_mappings(process, &plan->arena, &mappings, err) ||
            !place(plan, module, &mappings, err))
            return false;
    }
    struct abi_mapping_header header = {.magic = plan->inproc ? ABI_TRAMPOLINE_MAGIC : ABI_LASTING_MAGIC,
                                        .size = module->trampolines_size};
    uint64_t at = module->trampolines;
    bool ok = process_write(process, at, &header, sizeof(header));
    header.undo_offset = log_offset(module);
    header.undo_size = module->log.length;
    module->loaded->trampolines = at;
    module->loaded->trampolines_size = module->trampolines_size;
    return (ok && process_write(process, at + PLAN_CODE_AT, module->code.trampolines, module->code.trampolines_size) &&
            process_write(process, at + header.undo_offset, module->log.bytes, module->log.length) &&
            process_write(process, at, &header, sizeof(header))) ||
           error_set(err, "its trampolines cannot be written");
}

static int compare_landings(const void *a, const void *b) {
    return compare_u64(((const struct abi_landing *)a)->start, ((const struct abi_landing *)b)->start);
}

static bool add_landings(struct target_plan *plan, const struct loaded *loaded, struct abi_module *entry,
                         struct error *err) {
    struct image *image = loaded->module.file->image;
    uint64_t base = loaded->module.extent.start - loaded->module.bias;
    VECTOR(struct abi_landing) landings = {0};
    VECTOR_EACH (address, &loaded->landings) {
        const struct address_range *range = &image_function_at(image, *address)->ranges[0];
        if (module_holds(&loaded->module, range->start + loaded->module.bias))
            VECTOR_PUSH_IN(&plan->arena, &landings,
                           {(uint32_t)(range->start - base), (uint32_t)(range->start + 1 - base)});
    }
    VECTOR_SORT(&landings, compare_landings);
    entry->landing_count = (uint32_t)landings.count;
    return plan_add_table(plan, loaded, landings.items, landings.count * sizeof(*landings.items), &entry->landings,
                          err);
}

static bool add_origins(struct target_plan *plan, const struct module_plan *module, struct abi_module *entry,
                        struct error *err) {
    struct patch_origins origins = patch_origins(module->patches);
    size_t count = plan->inproc->walks_stacks ? origins.count : MIN(origins.count, 1);
    struct abi_origin *items = ARENA_ARRAY(&plan->arena, struct abi_origin, count);
    for (size_t i = 0; i < count; i++)
        items[i] = (struct abi_origin){PLAN_CODE_AT + origins.items[i].offset, origins.items[i].stack_depth,
                                       origins.items[i].address + module->loaded->module.bias};
    entry->origin_count = (uint32_t)count;
    return plan_add_table(plan, module->loaded, items, count * sizeof(*items), &entry->origins, err);
}

/* Before any thread is stopped, since flattening takes a while. */
static bool store_unwind_rows(struct target_plan *plan, struct error *err) {
    for (size_t i = 0; i < plan->module_count && plan->inproc->walks_stacks; i++) {
        struct module_file *file = plan->modules[i].loaded->module.file;
        if (file->has_rows)
            continue;
        struct image_unwind_rows rows = image_unwind_rows(file->image);
        if (!store_add_table(&plan->inproc->store, rows.items, rows.count * sizeof(*rows.items), &file->rows, err))
            return false;
        file->row_count = (uint32_t)rows.count;
        file->has_rows = true;
    }
    return true;
}

/* Rows count from a module's start, which for a copy lies within its file. */
static bool add_rows_of_copy(struct target_plan *plan, const struct loaded *loaded, struct abi_module *entry,
                             struct error *err) {
    const struct module *copy = &loaded->module;
    if (!copy->is_copy || !copy->file->has_rows)
        return true;
    struct image_unwind_rows all = image_unwind_rows(copy->file->image);
    uint64_t start = copy->extent.start - copy->bias - image_facts(copy->file->image)->extent.start;
    uint64_t end = start + copy->extent.end - copy->extent.start;
    VECTOR(struct abi_unwind_row) rows = {0};
    for (size_t i = 0; i < all.count && all.items[i].address < end; i++)
        if (i + 1 == all.count || all.items[i + 1].address > start)
            VECTOR_PUSH_IN(&plan->arena, &rows,
                           {(uint32_t)(MAX(all.items[i].address, start) - start), all.items[i].rule});
    entry->row_count = (uint32_t)rows.count;
    return plan_add_table(plan, loaded, rows.items, rows.count * sizeof(*rows.items), &entry->rows, err);
}

static bool publish_module(struct target_plan *plan, struct module_plan *module, struct mapper *mapper,
                           struct error *err) {
    struct target *target = plan->target;
    struct loaded *loaded = module->loaded;
    const struct module_file *file = loaded->module.file;
    uint64_t relays = plan_address(module, module->code.relay_index);
    struct abi_module code = {.start = loaded->module.extent.start,
                              .end = loaded->module.extent.end,
                              .rows = file->rows,
                              .row_count = file->row_count,
                              .frame_index = relays ? (int32_t)(relays - loaded->module.extent.start) : 0,
                              .has_frame_pointers = image_facts(file->image)->is_go};
    struct abi_module trampolines = {.start = module->trampolines,
                                     .end = module->trampolines + module->trampolines_size,
                                     .frame_index = (int32_t)(PLAN_CODE_AT + module->code.frame_index)};
    loaded->first_slot = target->module_count;
    bool ok = add_landings(plan, loaded, &code, err) && add_rows_of_copy(plan, loaded, &code, err) &&
              (!module->patches || add_origins(plan, module, &trampolines, err)) &&
              region_make_room(plan->inproc, target, mapper, err) && region_add_module(target, &code, err) &&
              (!module->patches || region_add_module(target, &trampolines, err));
    loaded->published[0] = code;
    loaded->published[1] = trampolines;
    loaded->slot_count = target->module_count - loaded->first_slot;
    return ok;
}

static bool raise_semaphores(struct target_plan *plan, struct module_plan *module, struct error *err) {
    struct loaded *loaded = module->loaded;
    address_vector semaphores = {0};
    const struct enabled_probe *last = NULL;
    for (size_t i = 0; i < module->points.count && !loaded->module.is_copy; i++) {
        const struct enabled_probe *enabled = module->uses.items[i].probe;
        if (!enabled || enabled == last || module->points.items[i].refusal)
            continue;
        last = enabled;
        for (size_t site = 0; site < enabled->probe.site_count; site++)
            if (enabled->probe.sites[site].semaphore)
                VECTOR_PUSH_IN(&plan->arena, &semaphores, enabled->probe.sites[site].semaphore);
        for (size_t other = 0; other < enabled->probe.prerequisite_count; other++)
            VECTOR_PUSH_IN(&plan->arena, &semaphores, enabled->probe.prerequisites[other]);
    }
    addresses_sort(&semaphores);
    bool ok = true;
    loaded->first_semaphore = plan->target->semaphore_count;
    VECTOR_EACH (semaphore, &semaphores)
        ok = ok && region_raise_semaphore(plan->target, *semaphore + loaded->module.bias, err);
    loaded->semaphore_count = plan->target->semaphore_count - loaded->first_semaphore;
    return ok;
}

static bool prepare_target(struct target_plan *plan, struct mapper *mapper, struct error *err) {
    struct module_plan *end = plan->modules + plan->module_count;
    for (struct module_plan *module = plan->modules; module < end; module++) {
        struct error cause;
        if (module->patches && !map_trampolines(plan, module, mapper, &cause))
            give_up(plan, module, cause.message);
    }
    /* The hook's gate reads its site, which after an exec lies beyond all the tables so far. */
    if (plan->is_loader_only)
        return !plan->inproc->compiler || region_make_room(plan->inproc, plan->target, mapper, err);
    for (struct module_plan *module = plan->modules; module < end; module++)
        if (!publish_module(plan, module, mapper, err))
            return false;
    return match_publish_names(plan->inproc, err) && region_make_room(plan->inproc, plan->target, mapper, err) &&
           region_update(plan->inproc, plan->target, err);
}

/* Hooks and landings in one module serve probes in another, so the modules with probes go last. */
static bool write_patches(struct target_plan *plan, struct error *err) {
    for (int pass = 0; pass < 2; pass++) {
        for (struct module_plan *module = plan->modules; module < plan->modules + plan->module_count; module++) {
            if ((module->enabled.count > 0) != pass)
                continue;
            if (module->patches &&
                (!undo_log_apply(&plan->target->process, &module->log, err) || !raise_semaphores(plan, module, err)))
                return false;
            module->loaded->is_armed = !plan->is_loader_only;
        }
    }
    return true;
}

static uint64_t move_in(void *self, uint64_t pc) {
    const struct target_plan *plan = self;
    for (const struct module_plan *module = plan->modules; module < plan->modules + plan->module_count; module++)
        if (module->patches && pc >= module->loaded->module.extent.start && pc < module->loaded->module.extent.end)
            return patch_move_in(module->patches, pc);
    return pc;
}

static bool is_any_amid_call(const struct target_plan *plan, const resume_vector *resumes) {
    for (const struct module_plan *module = plan->modules; module < plan->modules + plan->module_count; module++)
        VECTOR_EACH (resume, resumes)
            if (module->patches && patch_is_amid_call(module->patches, resume->pc))
                return true;
    return false;
}

/* Go must know every address on a goroutine's stack, so a parked one cannot be moved into a trampoline; nor can one
 * that a signal handler may be about to park. Returns whether any is in the way. */
static bool find_parked(struct target_plan *plan, struct hold *hold, const mapping_vector *mappings,
                        const resume_vector *resumes, bool avoids) {
    bool is_in_the_way = false;
    for (struct module_plan *module = plan->modules; module < plan->modules + plan->module_count; module++) {
        const struct module *loaded = &module->loaded->module;
        if (!module->patches || !image_facts(loaded->file->image)->is_go)
            continue;
        address_vector parked = {0};
        VECTOR_EACH (resume, resumes)
            if (!resume->thread)
                VECTOR_PUSH(&parked, resume->pc);
        runtime_parked_goroutines(plan->target, hold, mappings, loaded, &parked);
        bool is_cut = false;
        VECTOR_EACH (address, &parked) {
            is_cut |= move_in(plan, *address) != *address;
            if (avoids)
                VECTOR_PUSH(&module->avoid, *address - loaded->bias);
        }
        VECTOR_FREE(&parked);
        if (is_cut && avoids) {
            addresses_sort(&module->avoid);
            plan_patches(plan, module);
            plan_finish_sites(plan);
            module->trampolines = 0;
            place_all(plan);
        }
        is_in_the_way |= is_cut && !avoids;
    }
    return is_in_the_way;
}

/* The loader's hook stood alone until now, and is planned again with the rest. */
static bool remove_loader_hook(struct target_plan *plan, struct error *err) {
    for (struct module_plan *module = plan->modules; module < plan->modules + plan->module_count; module++)
        if (module->loaded->trampolines && !undo_mapping(&plan->target->process, module->loaded->trampolines, err))
            return false;
    return true;
}

static bool commit_held(struct target_plan *plan, struct hold *hold, const mapping_vector *mappings,
                        resume_vector *resumes, struct error *err) {
    struct mapper mapper = {plan->target, .injector = inject_open(hold, mappings, err)};
    if (!mapper.injector)
        return false;
    bool ok = remove_loader_hook(plan, err) && prepare_target(plan, &mapper, err);
    inject_close(mapper.injector);
    return ok && threads_move(hold, resumes, move_in, plan, err) && write_patches(plan, err);
}

/* Until the hooks are armed, nothing tells dowse of a dlopen, a dlclose or an exec. */
static bool is_as_planned(struct target_plan *plan, const mapping_vector *mappings, struct error *err) {
    struct target *target = plan->target;
    module_vector found = {0};
    uint64_t magic = 0;
    modules_scan(&plan->inproc->files, &target->process, &target->facts, mappings, &found);
    bool is_same = process_read(&target->process, target->region, &magic, sizeof(magic));
    VECTOR_EACH (module, &found) {
        bool is_known = false;
        VECTOR_EACH (loaded, &target->modules)
            is_known |= module_equals(module, &loaded->module);
        is_same &= is_known;
    }
    VECTOR_EACH (loaded, &target->modules) {
        bool is_there = false;
        VECTOR_EACH (module, &found)
            is_there |= module_equals(module, &loaded->module);
        is_same &= is_there;
    }
    VECTOR_FREE(&found);
    return is_same || error_from_errno(err, EAGAIN, "it keeps loading libraries or starting programs");
}

static bool commit(struct target_plan *plan, struct hold *hold, struct error *err) {
    struct target *target = plan->target;
    bool is_held = hold->threads.count > 0;
    for (int tries = 1;; tries++) {
        mapping_vector mappings = {0};
        resume_vector resumes = {0};
        if ((!is_held && !hold_all(hold, &target->process, plan->inproc->notices, err)) ||
            !process_mappings(&target->process, &plan->arena, &mappings, err) || !is_as_planned(plan, &mappings, err))
            return false;
        threads_resume_points(hold, &mappings, &resumes);
        bool has_run = target->state == TARGET_WATCHED || catch_up_missed(&target->process, target->region).libraries;
        bool is_last_try = is_held || tries == PARKED_TRIES;
        bool must_wait = has_run && ((!is_last_try && is_any_amid_call(plan, &resumes)) ||
                                     find_parked(plan, hold, &mappings, &resumes, is_last_try));
        bool ok = must_wait || commit_held(plan, hold, &mappings, &resumes, err);
        VECTOR_FREE(&resumes);
        if (!must_wait)
            return ok;
        hold_release(hold);
        clock_sleep(2 * MILLISECOND);
    }
}

static bool make_plan(struct target_plan *plan, struct error *err) {
    if (!plan_make(plan, err) || (!plan->is_loader_only && !store_unwind_rows(plan, err)))
        return false;
    place_all(plan);
    return true;
}

static bool arm(struct target_plan plan, struct hold *hold, struct error *err) {
    struct hold own = {0};
    hold = hold ? hold : &own;
    bool ok = make_plan(&plan, err) && commit(&plan, hold, err);
    if (!ok)
        target_forestall(plan.target);
    hold_release(hold);
    if (ok)
        plan_report_refusals(&plan);
    plan_free(&plan);
    return ok;
}

bool arm_target(struct inproc *inproc, struct target *target, struct hold *hold, struct error *err) {
    return arm((struct target_plan){.inproc = inproc, .target = target}, hold, err);
}

bool arm_part(struct inproc *inproc, struct target *target, struct loaded *part, struct error *err) {
    return arm((struct target_plan){.inproc = inproc, .target = target, .part = part}, NULL, err);
}

bool arm_loader(struct inproc *inproc, struct target *target, struct hold *hold, struct error *err) {
    if (inproc->watches_loader && inproc->compiler)
        return arm_target(inproc, target, hold, err);
    struct target_plan plan = {.inproc = inproc, .target = target, .is_loader_only = true};
    bool ok = make_plan(&plan, err) && commit(&plan, hold, err);
    bool is_hooked = false;
    for (struct module_plan *module = plan.modules; module < plan.modules + plan.module_count; module++)
        VECTOR_EACH (point, &module->points)
            is_hooked |= !point->refusal;
    plan_free(&plan);
    return ok && (is_hooked || error_set(err, "its dynamic loader has no hook for debuggers"));
}

bool arm_for_request(struct inproc *inproc, struct target *target, struct abi_request *request, struct error *err) {
    struct target_plan plan = {.inproc = inproc, .target = target};
    struct mapper mapper = {0};
    bool ok = make_plan(&plan, err);
    if (ok && request_keep(request)) {
        ok = mapper_open(&mapper, &plan, request, err) && prepare_target(&plan, &mapper, err) &&
             (request->state == ABI_REQUEST_KEPT || error_set(err, "it stopped waiting for dowse")) &&
             write_patches(&plan, err);
        mapper_close(&mapper);
        request_let_go(request);
        if (ok)
            plan_report_refusals(&plan);
    }
    plan_free(&plan);
    return ok;
}

bool arm_calls(struct target_plan *plan, struct hold *hold, const mapping_vector *mappings, struct error *err) {
    struct module_plan *end = plan->modules + plan->module_count;
    place_all(plan);
    struct mapper mapper = {plan->target, .injector = inject_open(hold, mappings, err)};
    if (!mapper.injector)
        return false;
    for (struct module_plan *module = plan->modules; module < end; module++) {
        struct error cause;
        if (module->patches && !map_trampolines(plan, module, &mapper, &cause))
            give_up(plan, module, cause.message);
    }
    inject_close(mapper.injector);
    resume_vector resumes = {0};
    threads_resume_points(hold, mappings, &resumes);
    bool ok = threads_move(hold, &resumes, move_in, plan, err);
    VECTOR_FREE(&resumes);
    for (struct module_plan *module = plan->modules; ok && module < end; module++)
        ok = !module->patches || undo_log_apply(&plan->target->process, &module->log, err);
    return ok;
}
