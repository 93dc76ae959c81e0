/* Objective-C methods that no file lists: a program gave the runtime a plain function as an implementation.
 * They are found by walking the live classes at an attach, and from then on as each is added. All that is read here
 * is the target's memory, so it may be changing or hostile. */
#include "abi/objc.h"
#include "engine/inproc/inproc.h"
#include "image/objc.h"
#include "x86/idioms.h"

enum { CLASS_IS_META = 2, LONGEST_NAME = 1024, MOST_METHODS = 1 << 16, MOST_NODES = 1 << 20 };

/* The runtime's structures, as far as they are needed. */
struct live_class {
    uint64_t metaclass, superclass, name, version, info, size, variables, methods, table, first_subclass, sibling;
};

struct live_list {
    uint64_t next;
    uint32_t count;
};

struct live_method {
    uint64_t selector, types, code;
};

struct walk {
    struct inproc *inproc;
    struct target *target;
    uint64_t selector_names;
    uint64_t wanted, replacement; /* if set: only the method at that address counts, with this for its code */
    struct map seen;
};

/* sel_getName() loads it after the runtime's lock, and it is the last of the zeroed variables there. */
uint64_t objc_selector_names(const struct module *runtime) {
    struct image *image = runtime->file->image;
    uint64_t reader = image_symbol(image, "sel_getName");
    uint64_t found = reader ? image_symbol(image, "__objc_selector_names") : 0;
    const struct image_function *function = reader && !found ? image_function_at(image, reader) : NULL;
    if (function) {
        struct address_range zeroed = image_section(image, ".bss");
        address_vector variables = {0};
        idiom_loaded_variables(module_file_code(runtime->file), reader, function->ranges[0].end, &variables);
        VECTOR_EACH (variable, &variables)
            if (*variable >= zeroed.start && *variable < zeroed.end)
                found = *variable;
        VECTOR_FREE(&variables);
    }
    return found ? found + runtime->bias : 0;
}

static uint64_t read_word(const void *self, uint64_t address) {
    uint64_t word = 0;
    return process_read(self, address, &word, sizeof(word)) ? word : 0;
}

static const char *read_name(const struct walk *walk, uint64_t address) {
    char name[LONGEST_NAME] = "";
    for (size_t done = 0, size; done < sizeof(name) && !memchr(name, 0, done); done += size) {
        size = MIN(sizeof(name) - done, ABI_PAGE - (address + done) % ABI_PAGE);
        if (!process_read(&walk->target->process, address + done, name + done, size))
            break;
    }
    return arena_strndup(&walk->inproc->arena, name, strnlen(name, sizeof(name)));
}

static bool is_asked_for(const struct inproc *inproc, const struct objc_method *method) {
    VECTOR_EACH (clause, &(inproc->program ?: inproc->request.draft)->clauses)
        VECTOR_EACH (description, &clause->descriptions)
            if (objc_is_described(&description->name) && probe_field_matches(description->name.module, method->owner) &&
                probe_field_matches(description->name.function, method->selector))
                return true;
    return !inproc->program;
}

static void note_method(struct walk *walk, const struct live_class *class, struct live_method live) {
    struct inproc *inproc = walk->inproc;
    struct loaded *loaded = target_module_at(walk->target, live.code);
    struct objc_method method = {.address = loaded ? live.code - loaded->module.bias : 0};
    if (!live.code || (loaded && image_objc_method_at(loaded->module.file->image, method.address)))
        return;
    if (!walk->selector_names)
        VECTOR_EACH (other, &walk->target->modules)
            walk->selector_names = walk->selector_names ?: objc_selector_names(&other->module);
    uint64_t name = abi_selector_name(walk->selector_names, live.selector, read_word, &walk->target->process);
    method.owner = read_name(walk, class->name);
    method.selector =
        arena_printf(&inproc->arena, "%c%s", class->info & CLASS_IS_META ? '+' : '-', read_name(walk, name));
    method.types = read_name(walk, live.types);
    if (!is_asked_for(inproc, &method))
        return;
    if (!loaded) {
        notice(&inproc->once, "cannot arm %s's %s: its code was generated at run time", method.owner, method.selector);
        return;
    }
    for (const struct objc_added_method *known = loaded->added_methods; known; known = known->next) {
        const struct objc_method *first = &known->method;
        if (first->address != method.address)
            continue;
        if (!string_equals(first->owner, method.owner) || !string_equals(first->selector, method.selector))
            notice(&inproc->once, "%s's %s shares its code with methods added later, and its probes fire for those too",
                   first->owner, first->selector);
        return;
    }
    struct objc_added_method added = {method, loaded->added_methods};
    loaded->added_methods = arena_copy(&inproc->arena, &added, sizeof(added));
}

static bool is_first_visit(struct walk *walk, uint64_t address) {
    if (!address || walk->seen.entries.count == MOST_NODES || map_get(&walk->seen, &address, sizeof(address)))
        return false;
    map_put(&walk->seen, &address, sizeof(address), walk);
    return true;
}

static void visit_methods(struct walk *walk, const struct live_class *class) {
    const struct process *process = &walk->target->process;
    struct live_list list;
    for (uint64_t at = class->methods; is_first_visit(walk, at) && process_read(process, at, &list, sizeof(list));
         at = list.next) {
        size_t count = MIN(list.count, MOST_METHODS);
        struct live_method *methods = memory_alloc(count + 1, sizeof(*methods));
        if (!process_read(process, at + sizeof(list), methods, count * sizeof(*methods)))
            count = 0;
        for (size_t i = 0; i < count; i++) {
            if (walk->wanted)
                methods[i].code = walk->wanted == at + sizeof(list) + i * sizeof(*methods) ? walk->replacement : 0;
            note_method(walk, class, methods[i]);
        }
        free(methods);
    }
}

/* Every class descends from a root class of some file. */
static void visit_classes(struct walk *walk) {
    address_vector waiting = {0};
    VECTOR_EACH (loaded, &walk->target->modules) {
        const struct objc_methods *methods = image_objc_methods(loaded->module.file->image);
        for (size_t i = 0; i < methods->root_count; i++)
            VECTOR_PUSH(&waiting, methods->roots[i] + loaded->module.bias);
    }
    while (waiting.count > 0) {
        uint64_t address = waiting.items[--waiting.count];
        struct live_class class;
        if (!is_first_visit(walk, address) || !process_read(&walk->target->process, address, &class, sizeof(class)))
            continue;
        visit_methods(walk, &class);
        VECTOR_PUSH(&waiting, class.metaclass);
        VECTOR_PUSH(&waiting, class.first_subclass);
        VECTOR_PUSH(&waiting, class.sibling);
    }
    VECTOR_FREE(&waiting);
    map_free(&walk->seen);
}

bool objc_is_described(const struct probe_name *description) {
    const char *provider = description->provider;
    return string_starts_with(provider, "objc") &&
           !provider[strlen("objc") + strspn(provider + strlen("objc"), "0123456789*")];
}

void objc_find_added(struct inproc *inproc, struct target *target) {
    if (inproc->watches_methods)
        visit_classes(&(struct walk){inproc, .target = target});
}

void objc_arm_added(struct inproc *inproc, struct target *target) {
    VECTOR_EACH (loaded, &target->modules) {
        struct error err;
        if (loaded->added_methods == loaded->armed_methods || !loaded->is_armed)
            continue;
        struct loaded part = {.module = loaded->module};
        part.module.added = (struct objc_added_methods){loaded->added_methods, loaded->armed_methods};
        loaded->armed_methods = loaded->added_methods;
        if (!arm_part(inproc, target, &part, &err) && process_is_alive(&target->process)) {
            error_wrap(&err, "cannot arm a method that process %d added", target->process.pid);
            notice_error(inproc->notices, &err);
        }
        target->least_module_count = target->module_count;
        VECTOR_FREE(&part.landings);
    }
}

void objc_serve(struct inproc *inproc, struct target *target, enum abi_request_kind kind,
                const struct abi_request *request) {
    uint64_t values[COUNT_OF(request->values)];
    memcpy(values, request->values, sizeof(values));
    struct walk walk = {inproc, .target = target};
    struct live_class class;
    if (kind == ABI_REQUEST_ADD_METHOD && process_read(&target->process, values[1], &class, sizeof(class)))
        note_method(&walk, &class, (struct live_method){values[2], values[4], values[3]});
    /* A method does not say whose it is. */
    const struct loaded *loaded = target_module_at(target, values[2]);
    if (kind == ABI_REQUEST_SET_METHOD && values[1] &&
        !(loaded && image_objc_method_at(loaded->module.file->image, values[2] - loaded->module.bias))) {
        walk.wanted = values[1];
        walk.replacement = values[2];
        visit_classes(&walk);
    }
    objc_arm_added(inproc, target);
}
