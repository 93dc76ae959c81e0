#include "engine/lookup.h"

#include "provider/profile.h"
#include "provider/usdt.h"

#include "engine/own_probes.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>

static size_t stem_length(const char *provider) {
    size_t length = strlen(provider);
    while (length > 0 && isdigit((unsigned char)provider[length - 1]))
        length--;
    return length;
}

pid_t lookup_pid_in(const struct probe_name *description) {
    size_t length = stem_length(description->provider);
    return length ? (pid_t)MIN(strtoull(description->provider + length, NULL, 10), INT_MAX) : 0;
}

bool lookup_pid_is_certain(const struct probe_name *description) {
    size_t length = stem_length(description->provider);
    for (const struct provider *const *known = providers; *known; known++)
        if (strlen((*known)->name) == length && string_starts_with(description->provider, (*known)->name))
            return true;
    return false;
}

bool lookup_has_provider(const struct probe_name *description, const struct module *module) {
    const char *name = description->provider;
    return name[stem_length(name)] && usdt_has_provider(module->file->image, name);
}

bool lookup_names_every_process(const struct probe_name *description) {
    const char *provider = description->provider;
    if (!string_ends_with(provider, "*") || provider[0] == '*' || own_probes_claim(description))
        return false;
    for (const struct provider *const *known = providers; *known; known++)
        if ((*known)->only_by_name && (*known)->serves(provider))
            return false;
    return true;
}

static const char *without_suffix(struct arena *arena, const char *provider, const char *suffix) {
    bool has_suffix = strlen(provider) > strlen(suffix) && string_ends_with(provider, suffix);
    return has_suffix ? arena_strndup(arena, provider, strlen(provider) - strlen(suffix)) : NULL;
}

static const char *without_pid(struct arena *arena, const char *provider, pid_t pid) {
    char digits[16];
    snprintf(digits, sizeof(digits), "%d", pid);
    return pid ? without_suffix(arena, provider, digits) : NULL;
}

struct module_memory {
    const struct process *process;
    uint64_t bias;
};

static uint64_t read_pointer(const void *self, uint64_t address) {
    const struct module_memory *memory = self;
    uint64_t pointer = 0;
    process_read(memory->process, address + memory->bias, &pointer, sizeof(pointer));
    return pointer - memory->bias;
}

/* Fills in the query, unless the description is for another process. */
static bool prepare(const struct lookup *lookup, const struct module *module, struct probe_name *description,
                    struct provider_query *query) {
    const char *given = lookup->description->provider;
    *description = *lookup->description;
    const char *stem = NULL;
    if (lookup_pid_is_certain(description) || !lookup_has_provider(description, module)) {
        stem = without_pid(lookup->arena, given, lookup->subject.pid)
                   ?: without_pid(lookup->arena, given, lookup->subject.target);
        if (!stem && !lookup->subject.pid) /* in a file that is only listed, `$target` is 0 */
            stem = without_suffix(lookup->arena, given, "0");
        if (!stem && lookup->subject.pid && lookup_pid_in(description))
            return false;
    }
    description->provider = stem ?: given;
    struct module_memory memory = {lookup->subject.process, module->bias};
    *query = (struct provider_query){.description = description,
                                     .image = module->file->image,
                                     .is_executable = module->is_executable,
                                     .command = module->is_executable ? lookup->subject.command : NULL,
                                     .added = module->added,
                                     .pid = lookup->subject.pid,
                                     .with_types = lookup->with_types,
                                     .names_pid = description->provider != given,
                                     .code = &module->file->reader,
                                     .read_pointer = memory.process ? read_pointer : NULL,
                                     .memory = arena_copy(lookup->arena, &memory, sizeof(memory)),
                                     .notices = lookup->notices,
                                     .arena = lookup->arena,
                                     .found = lookup->found,
                                     .self = lookup->self};
    return !module->is_vdso;
}

/* As in DTrace, the probes of every function exist only for a description that asks for their provider. */
static bool is_asked(const struct provider *provider, const char *field) {
    bool is_open = field[0] == '\0' || string_equals(field, "*");
    return !(is_open && provider->only_by_name) && provider->serves(field);
}

void lookup_probes(const struct lookup *lookup, const struct module *module) {
    struct probe_name description;
    struct provider_query query;
    if (!prepare(lookup, module, &description, &query))
        return;
    for (const struct provider *const *provider = providers; *provider; provider++)
        if (is_asked(*provider, description.provider) && (!query.added.first || (*provider)->lists_added))
            (*provider)->list_probes(&query);
}

void lookup_near_names(const struct lookup *lookup, const struct module *module, struct near_names *near) {
    struct probe_name description;
    struct provider_query query;
    if (!prepare(lookup, module, &description, &query))
        return;
    query.notices = NULL;
    for (int field = 0; field < PROBE_FIELDS; field++)
        near->fields[field].wanted = description.fields[field];
    for (const struct provider *const *provider = providers; *provider; provider++) {
        if (!is_asked(*provider, description.provider)) {
            suggestions_offer(&near->fields[PROBE_PROVIDER], (*provider)->name);
            continue;
        }
        enum probe_field field = (*provider)->suggest(&query, near->fields);
        if (field != PROBE_FIELDS)
            near->furthest = MAX(near->furthest, (int)field + 1);
        bool is_meant = module->is_executable || !probe_field_is_pattern(description.module);
        if (field == PROBE_FUNCTION && is_meant && (*provider)->needs_symbols && image_is_stripped(query.image))
            near->stripped = image_facts(query.image)->name;
    }
}

bool lookup_fail(const struct probe_name *description, const struct near_names *near, bool has_processes,
                 struct error *err) {
    static const char *const kinds[] = {"provider", "module", "function", "probe"};
    static const char *const own_names[] = {"BEGIN", "END", "ERROR"};
    error_set(err, "probe description %s:%s:%s:%s does not match any probes", description->provider,
              description->module, description->function, description->name);
    err->cause = ENOENT;
    int field = MAX(near->furthest - 1, 0);
    struct suggestions nearest = near->fields[field];
    if (!description->provider[0] && !nearest.count) {
        nearest = (struct suggestions){.wanted = description->name};
        for (size_t i = 0; i < COUNT_OF(own_names); i++)
            suggestions_offer(&nearest, own_names[i]);
    }
    struct text remedy = {0};
    suggestions_describe(&nearest, &remedy);
    if (string_equals(description->provider, "fbt"))
        error_remedy(err, "fbt probes the kernel's own functions, which dowse does not; pid$target probes a program's");
    else if (remedy.length)
        error_remedy(err, "%s", text_string(&remedy));
    else if (string_starts_with(description->name, "tick-"))
        error_remedy(err, "a tick is named like tick-10ms, tick-1s or tick-100hz, and is at least 200us long");
    else if (!profile_names_rate(description) &&
             (string_starts_with(description->name, "profile-") || string_starts_with(description->name, "blocked-")))
        error_remedy(err, "a rate is written like profile-997, profile-10ms or blocked-97hz, and is at most 5000 Hz");
    else if (!has_processes)
        error_remedy(err, "name a process to trace with -c COMMAND or -p PID, and write its provider as pid$target");
    else if (field == PROBE_FUNCTION && near->stripped)
        error_remedy(err,
                     "%s is stripped, so only what it exports has names: install its debug symbols, or set "
                     "DEBUGINFOD_URLS; -Z waits for a library that is loaded later",
                     near->stripped);
    else
        error_remedy(err, "no %s is named '%s'; -l lists the probes, and -Z waits for a library that is loaded later",
                     kinds[field], description->fields[field]);
    text_free(&remedy);
    return false;
}

/* A description of a whole module leaves out the inlined calls that one by name finds. */
bool lookup_improves(const struct provider_probe *found, const struct provider_probe *known, bool with_types) {
    return with_types || (!known->signature && found->site_count > known->site_count);
}

static bool same_type(const struct foreign_type *a, const struct foreign_type *b) {
    return a == b || (a && b && a->kind == b->kind && a->size == b->size && string_equals(a->name, b->name));
}

static bool same_signature(const struct foreign_signature *a, const struct foreign_signature *b) {
    if (!a || !b || a->count != b->count)
        return a == b;
    for (size_t i = 0; i < a->count; i++) {
        const struct foreign_argument *first = &a->arguments[i];
        const struct foreign_argument *second = &b->arguments[i];
        if (first->index != second->index || !same_type(first->native, second->native) ||
            !same_type(first->translated, second->translated))
            return false;
    }
    return true;
}

void signature_finder_add(void *self, const struct provider_probe *probe) {
    struct signature_finder *finder = self;
    if (probe->refusal)
        return;
    if (finder->count++ == 0)
        finder->signature = probe->signature;
    finder->differs |= !same_signature(finder->signature, probe->signature);
}

const struct foreign_signature *signature_finder_result(const struct signature_finder *finder, struct error *err) {
    if (finder->differs) {
        error_set(err, "the %zu probes that it matches have different argument types", finder->count);
        error_remedy(err, "give each a clause of its own, or use arg0, arg1 and so on");
        err->cause = ENOTUNIQ;
        return NULL;
    }
    if (!finder->signature) {
        error_set(err,
                  finder->count ? "nothing tells the types of its arguments" : "it matches no probe with arguments");
        error_remedy(err, "use arg0, arg1 and so on; a function's types come from its debug information");
    }
    return finder->signature;
}
