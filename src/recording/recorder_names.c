/* Turns the engine's threads, probes, addresses and stacks into the file's, each once. */
#include "recording/recorder_private.h"

#include "base/file.h"
#include "image/image.h"

#include <inttypes.h>
#include <stdio.h>

/* False if the thread has gone, and left no name. */
static bool read_name(const struct recorder *recorder, uint32_t pid, uint32_t tid, char name[16]) {
    char path[64];
    struct text contents = {0};
    struct error ignored;
    (void)snprintf(path, sizeof(path), "/proc/%" PRIu32 "/task/%" PRIu32 "/comm", pid, tid);
    bool is_read = file_read(path, 64, &contents, &ignored) && contents.length > 0;
    if (is_read)
        (void)snprintf(name, 16, "%.*s", (int)contents.length - 1, contents.bytes);
    text_free(&contents);
    const struct trace_names *names = recorder->names;
    return is_read || (names->last_thread_name && names->last_thread_name(names->self, pid, tid, name));
}

static void name_new_thread(const struct recorder *recorder, struct thread_state *thread, const char *known) {
    if (known)
        (void)snprintf(thread->name, sizeof(thread->name), "%s", known);
    if (known || read_name(recorder, thread->pid, thread->tid, thread->name) ||
        read_name(recorder, thread->pid, thread->pid, thread->name))
        return;
    const struct engine_request *targets = &recorder->request.targets;
    if (targets->commands.count && thread->pid == (uint32_t)recorder->status.target)
        (void)snprintf(thread->name, sizeof(thread->name), "%s", path_basename(targets->commands.items[0][0]));
}

static void rename_thread(struct recorder *recorder, uint32_t id, const char *name) {
    struct thread_state *thread = &recorder->threads.items[id];
    if (string_equals(name, thread->name))
        return;
    (void)snprintf(thread->name, sizeof(thread->name), "%s", name);
    writer_put_thread(recorder->writer, id, &(struct recording_thread){thread->pid, thread->tid, name});
}

/* Among all processes, each goes by its main thread's name, though that thread may have no event. */
uint32_t recorder_thread(struct recorder *recorder, pid_t pid, pid_t tid) {
    const char *known = recorder->names->thread ? recorder->names->thread(recorder->names->self, (uint32_t)tid) : NULL;
    if (recorder->session.targets.records_all &&
        !id_table_find(&recorder->thread_ids, (uint32_t)pid, (uint32_t)pid)->id && pid != tid) {
        uint32_t main_thread = recorder_thread(recorder, pid, pid);
        if (known && !recorder->threads.items[main_thread].name[0])
            rename_thread(recorder, main_thread, known);
    }
    struct id_slot *slot = id_table_find(&recorder->thread_ids, (uint32_t)pid, (uint32_t)tid);
    if (slot->id && known) /* an exec changes it, and the process may be gone before the next refresh */
        rename_thread(recorder, slot->id, known);
    if (!slot->id) {
        struct thread_state thread = {.pid = (uint32_t)pid, .tid = (uint32_t)tid};
        name_new_thread(recorder, &thread, known);
        VECTOR_PUSH(&recorder->threads, thread);
        id_table_fill(
            &recorder->thread_ids, slot, thread.pid, thread.tid,
            writer_put_thread(recorder->writer, 0, &(struct recording_thread){thread.pid, thread.tid, thread.name}));
    }
    recorder->threads.items[slot->id].is_active = true;
    return recorder->latest_thread = slot->id;
}

/* A thread often names itself after its first event. */
void names_refresh_threads(struct recorder *recorder) {
    for (uint32_t id = 1; id < recorder->threads.count; id++) {
        struct thread_state *thread = &recorder->threads.items[id];
        char name[sizeof(thread->name)] = "";
        if (thread->is_active && read_name(recorder, thread->pid, thread->tid, name))
            rename_thread(recorder, id, name);
        thread->is_active = false;
    }
}

static uint32_t name_probe(struct recorder *recorder, const struct probe_name *probe) {
    const char *function = probe->function;
    if (!string_starts_with(probe->provider, "objc") || !*function)
        return writer_name(recorder->writer, probe->module, *function ? function : probe->name);
    const char *method = arena_printf(&recorder->arena, "%c[%s %s]", *function, probe->module, function + 1);
    return writer_name(recorder->writer, "", method);
}

uint32_t names_new_probe(struct recorder *recorder, uint32_t probe) {
    const struct probe_name *name = recorder->names->probe(recorder->names->self, probe);
    if (!name)
        return writer_name(recorder->writer, "", "?");
    while (recorder->probe_names.count <= probe)
        VECTOR_PUSH(&recorder->probe_names, 0);
    uint32_t id = recorder->probe_names.items[probe] = name_probe(recorder, name);
    if (recorder->names->has_tail_calls && recorder->names->has_tail_calls(recorder->names->self, probe))
        writer_note_tail_calls(recorder->writer, id);
    return id;
}

static void note_module(struct recorder *recorder, const struct address_space *space, uint64_t address) {
    uint64_t bias = 0;
    const struct image *image = address_space_image(space, address, &bias);
    if (!image || map_get(&recorder->modules, (const void *)&image, sizeof(const struct image *)))
        return;
    map_put(&recorder->modules, (const void *)&image, sizeof(const struct image *), recorder);
    const struct image_facts *facts = image_facts(image);
    struct text build_id = {0};
    for (size_t i = 0; i < facts->build_id_size; i++)
        text_printf(&build_id, "%02x", facts->build_id[i]);
    writer_add_module(recorder->writer, &(struct recording_module){facts->name, facts->path, text_string(&build_id)});
    text_free(&build_id);
}

static const struct known_address *name_address(struct recorder *recorder, uint64_t space_id, struct trace_frame at) {
    uint64_t key[] = {space_id, at.address, at.is_return_address};
    struct map_entry *entry = map_insert(&recorder->addresses, key, sizeof(key));
    if (entry->value)
        return entry->value;
    struct address_name names[ADDRESS_INLINE_LIMIT] = {0};
    struct address_space *space = trace_address_space(recorder->names, space_id);
    size_t count = space ? address_space_frames(space, at.address - at.is_return_address, names) : 1;
    if (space)
        note_module(recorder, space, at.address - at.is_return_address);
    struct known_address *known = arena_alloc(&recorder->arena, sizeof(*known) + count * sizeof(known->frames[0]));
    for (; known->count < count; known->count++) {
        const struct address_name *name = &names[count - 1 - known->count];
        const char *function = name->function && *name->function
                                   ? arena_strdup(&recorder->arena, name->function)
                                   : arena_printf(&recorder->arena, "0x%" PRIx64, at.address - name->module_start);
        struct recording_frame frame = {at.address, function, name->module, name->file, name->line, name->is_inlined};
        known->frames[known->count].id = writer_frame(recorder->writer, &frame);
        known->frames[known->count].function = function;
    }
    return entry->value = known;
}

/* At a function's entry the innermost frame may be a call that is inlined at its very start, or the function may
 * itself be inlined. Returns how many frames there are up to the probe's function. */
static uint32_t frames_up_to_probe(const struct recorder *recorder, const struct known_address *known, uint32_t probe) {
    const struct probe_name *name = recorder->names->probe(recorder->names->self, probe);
    if (!name || !string_equals(name->name, "entry"))
        return known->count;
    for (uint32_t i = known->count; i > 1; i--)
        if (string_equals(known->frames[i - 1].function, name->function))
            return i;
    return 1;
}

static struct known_stack convert_stack(struct recorder *recorder, const struct trace_stack *stack, uint32_t probe) {
    static const struct recording_frame missing = {.function = "[incomplete]"};
    struct known_stack known = {.return_address = stack->count > 1 ? stack->frames[1].address : 0};
    if (stack->cut_short || stack->count == recorder->session.options.ustackframes)
        known.stack = writer_stack(recorder->writer, 0, writer_frame(recorder->writer, &missing));
    uint32_t latest = 0;
    for (size_t i = MIN(stack->count, (size_t)TRACE_STACK_LIMIT); i-- > 0;) {
        const struct known_address *address = name_address(recorder, stack->address_space, stack->frames[i]);
        uint32_t count = i == 0 ? frames_up_to_probe(recorder, address, probe) : address->count;
        for (uint32_t j = 0; j < count; j++) {
            known.caller = latest;
            latest = address->frames[j].id;
            known.stack = writer_stack(recorder->writer, known.stack, latest);
        }
    }
    return known;
}

const struct known_stack *names_new_stack(struct recorder *recorder, uint64_t id, uint32_t probe) {
    struct trace_stack stack;
    bool is_known = recorder->names->stack(recorder->names->self, id, &stack);
    VECTOR_PUSH(&recorder->stacks, is_known ? convert_stack(recorder, &stack, probe) : (struct known_stack){0});
    id_table_fill(&recorder->stack_numbers, id_table_find(&recorder->stack_numbers, id, probe), id, probe,
                  (uint32_t)recorder->stacks.count);
    return &recorder->stacks.items[recorder->stacks.count - 1];
}

struct datum names_symbol(struct recorder *recorder, uint64_t space, uint64_t address) {
    if (!address)
        return (struct datum){0};
    const struct known_address *known = name_address(recorder, space, (struct trace_frame){address, false});
    return (struct datum){.bits = known->frames[0].id, .text = known->frames[0].function};
}

/* Loading overwrites a selector's name with a number, but the file of the sender still has it. */
const char *names_selector(struct recorder *recorder, uint64_t space_id, uint64_t address) {
    if (!address)
        return "";
    uint64_t key[] = {space_id, address};
    struct map_entry *entry = map_insert(&recorder->selectors, key, sizeof(key));
    if (entry->value)
        return entry->value;
    uint64_t bias = 0;
    const struct address_space *space = trace_address_space(recorder->names, space_id);
    struct image *image = space ? address_space_image(space, address, &bias) : NULL;
    uint64_t pointer = image ? image_pointer(image, address - bias) : 0;
    const char *name = pointer ? image_string(image, pointer) : NULL;
    entry->value = name ? arena_strdup(&recorder->arena, name) : arena_printf(&recorder->arena, "0x%" PRIx64, address);
    return entry->value;
}

void names_close(struct recorder *recorder) {
    VECTOR_FREE(&recorder->threads);
    VECTOR_FREE(&recorder->probe_names);
    VECTOR_FREE(&recorder->stacks);
    id_table_free(&recorder->thread_ids);
    id_table_free(&recorder->lanes);
    id_table_free(&recorder->gates);
    id_table_free(&recorder->stack_numbers);
    map_free(&recorder->addresses);
    map_free(&recorder->selectors);
    map_free(&recorder->modules);
}
