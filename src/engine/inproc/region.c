/* Puts the agent in a target, and keeps its config (abi/region.h). */
#include "engine/inproc/agent_image.h"
#include "engine/inproc/inproc.h"
#include "process/time_namespace.h"

#include <stdio.h>
#include <sys/syscall.h>

enum { LONGEST_MAIN_STACK = 128 << 20 }; /* the kernel keeps other mappings at least this far from its top */

bool region_write(const struct target *target, uint64_t offset, const void *bytes, size_t size, struct error *err) {
    return process_write(&target->process, target->region + offset, bytes, size) ||
           error_set(err, "its memory cannot be written; it may have ended or called exec");
}

static void note_allowed_syscalls(const struct injector *injector, struct abi_config *config) {
    for (int number = 0; number < ABI_SYSCALL_LIMIT; number++)
        if (inject_allows(injector, number))
            config->allowed_syscalls[number / 64] |= UINT64_C(1) << number % 64;
    /* Its threads cannot say whether they may read the cycle counter. */
    config->forbids_cycles = !inject_allows(injector, SYS_prctl) && inject_allows(injector, SYS_clock_gettime);
}

static void note_memory(const struct target *target, const mapping_vector *mappings, struct abi_config *config) {
    VECTOR_EACH (mapping, mappings)
        if (string_equals(mapping->path, "[stack]"))
            config->main_stack = (struct abi_range){
                MIN(mapping->start, mapping->end - MIN(target->facts.stack_limit, LONGEST_MAIN_STACK)), mapping->end};
    config->main_room = (struct abi_range){config->main_stack.start + ABI_PAGE, config->main_stack.end};
    size_t count = 0;
    VECTOR_EACH (loaded, &target->modules) {
        const struct module *module = &loaded->module;
        const struct image_facts *facts = image_facts(module->file->image);
        uint64_t clock = module->is_vdso ? image_symbol(module->file->image, "__vdso_clock_gettime") : 0;
        if (clock)
            config->clock_gettime = clock + module->bias;
        for (size_t i = 0;
             module->is_executable && !module->is_copy && i < facts->segment_count && count + 1 < ABI_READ_ONLY_LIMIT;
             i++) {
            const struct image_segment *segment = &facts->segments[i];
            uint64_t start = segment->address + module->bias;
            if (!segment->writable && !segment->executable)
                config->read_only[count++] = (struct abi_range){start, start + segment->file_size};
        }
    }
}

bool region_identify(const struct target *target, struct error *err) {
    const uint32_t process[2] = {ABI_PROCESS_TRACED, (uint32_t)target->facts.inner_pid};
    _Static_assert(offsetof(struct abi_process, inner_pid) == sizeof(process[0]), "written together");
    const uint64_t clock_offset = time_namespace_lag(target->process.pid);
    return REGION_SET(target, identity, &target->identity, err) &&
           REGION_SET(target, clock_offset, &clock_offset, err) &&
           region_write(target, ABI_PROCESS_AT, process, sizeof(process), err);
}

/* A handler reads a word near the thread pointer, which a program does not have in its first instructions. x86-64. */
static bool give_thread_pointers(const struct target *target, struct hold *hold, struct error *err) {
    VECTOR_EACH (thread, &hold->threads) {
        if (thread->registers.fs_base || target->tid_word == ABI_NO_TID_WORD)
            continue;
        thread->registers.fs_base = target->region + ABI_ZEROES_AT;
        if (!hold_update(thread, err))
            return false;
    }
    return true;
}

bool region_install(struct inproc *inproc, struct target *target, struct hold *hold, struct error *err) {
    struct arena arena = {0};
    mapping_vector mappings = {0};
    struct abi_config *config = arena_alloc(&arena, offsetof(struct abi_config, modules));
    struct injector *injector = NULL;
    if (target_scan(inproc, target, &arena, &mappings, err))
        injector = inject_open(hold, &mappings, err);
    bool ok = injector && region_map(inproc, target, injector, &mappings, config, err);
    if (ok)
        note_allowed_syscalls(injector, config);
    if (injector)
        inject_close(injector);
    if (ok) {
        const size_t header = sizeof(struct abi_mapping_header);
        target->code_size = target->module_count = target->least_module_count = target->semaphore_count = 0;
        target->tid_word = config->tid_word = runtime_tid_word(target, hold);
        config->goroutine_id = runtime_goroutine_id(target);
        snprintf(config->execname, MIN(sizeof(config->execname), inproc->options->strsize + 1), "%s",
                 target->facts.name);
        snprintf(config->arguments, sizeof(config->arguments), "%s", target->facts.arguments);
        config->first_stack = target->facts.first_stack;
        note_memory(target, &mappings, config);
        ok = region_write(target, header, (const char *)agent_image() + header, agent_image_size() - header, err) &&
             region_write(target, ABI_CONFIG_AT, config, offsetof(struct abi_config, modules), err) &&
             region_identify(target, err) && give_thread_pointers(target, hold, err);
    }
    arena_free(&arena);
    return ok;
}

bool region_update(struct inproc *inproc, struct target *target, struct error *err) {
    size_t size = 0;
    size_t copied = target->code_size;
    const char *code = firing_code(inproc->compiler, &size);
    const struct abi_probe *probes = store_probes(&inproc->store, target->region);
    target->code_size = size;
    return REGION_SET(target, program, &inproc->layout, err) &&
           (!inproc->reads_probe_names || REGION_SET(target, probes, &probes, err)) &&
           (!target->events || REGION_SET(target, events, &target->events, err)) &&
           (size == copied || region_write(target, ABI_CLAUSES_AT + copied, code + copied, size - copied, err));
}

bool region_add_module(struct target *target, const struct abi_module *module, struct error *err) {
    uint32_t slot = target->module_count;
    if (slot == ABI_MODULE_LIMIT)
        return error_set(err, "it has more than %d libraries loaded", ABI_MODULE_LIMIT / 2);
    target->module_count++;
    return REGION_SET(target, modules[slot], module, err) &&
           REGION_SET(target, module_count, &target->module_count, err);
}

bool region_raise_semaphore(struct target *target, uint64_t address, struct error *err) {
    uint32_t slot = target->semaphore_count;
    uint16_t value = 0;
    if (slot == ABI_SEMAPHORE_LIMIT)
        return error_set(err, "it has more than %d static probes enabled", ABI_SEMAPHORE_LIMIT);
    if (!process_read(&target->process, address, &value, sizeof(value)) || ++value == 0 ||
        !process_write(&target->process, address, &value, sizeof(value)))
        return error_set(err, "a static probe's semaphore cannot be raised");
    target->semaphore_count++;
    return REGION_SET(target, semaphores[slot], &address, err) &&
           REGION_SET(target, semaphore_count, &target->semaphore_count, err);
}

/* Plugins mostly come and go last in, first out, so their slots are used again. */
void region_forget_module(struct target *target, const struct loaded *loaded) {
    const struct abi_module none = {0};
    const uint64_t no_address = 0;
    struct error ignored;
    for (uint32_t slot = loaded->first_slot; slot < loaded->first_slot + loaded->slot_count; slot++)
        REGION_SET(target, modules[slot], &none, &ignored);
    for (uint32_t slot = loaded->first_semaphore; slot < loaded->first_semaphore + loaded->semaphore_count; slot++)
        REGION_SET(target, semaphores[slot], &no_address, &ignored);
    target->module_count = target->least_module_count;
    target->semaphore_count = 0;
    VECTOR_EACH (other, &target->modules) {
        target->module_count = MAX(target->module_count, other->first_slot + other->slot_count);
        target->semaphore_count = MAX(target->semaphore_count, other->first_semaphore + other->semaphore_count);
    }
}
