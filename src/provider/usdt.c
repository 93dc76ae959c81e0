/* Static probes: the providers that a program defines for itself, in SystemTap's notes.
 * A probe is all the sites of one name in one function. Each site has its own operands and semaphore. */
#include "provider/usdt.h"

#include "base/map.h"
#include "provider/common.h"
#include "provider/usdt_note.h"
#include "provider/usdt_operand.h"

#include <inttypes.h>

/* What some shipped probes need before they fire. */
static const struct quirk {
    const char *provider, *name;
    const char *prerequisite; /* another probe, whose semaphore must be raised too */
    const char *hint;
} quirks[] = {
    /* Python 3.11 reaches this site only on the slow path that `line` switches on. */
    {"python", "function__entry", "line", NULL},
    {"ruby", "method__entry", NULL, "the Ruby program has run `TracePoint.new{}.enable`"},
    {"ruby", "method__return", NULL, "the Ruby program has run `TracePoint.new{}.enable`"},
    {"ruby", "cmethod__entry", NULL, "the Ruby program has run `TracePoint.new{}.enable`"},
    {"hotspot", "method__entry", NULL, "the JVM was started with -XX:+DTraceMethodProbes"},
    {"hotspot", "method__return", NULL, "the JVM was started with -XX:+DTraceMethodProbes"},
    {"hotspot", "object__alloc", NULL, "the JVM was started with -XX:+DTraceAllocProbes"},
};

struct static_probe {
    struct probe_name name;
    const struct usdt_note *note; /* of its first site */
    VECTOR(struct site) sites;
    const char *problem;                             /* of a site that was left out */
    struct usdt_operand shapes[ABI_PLAIN_ARGUMENTS]; /* for each argument, what holds every site's value */
    size_t argument_count;
};

static usdt_note_vector read_notes(const struct provider_query *query) {
    size_t size;
    const uint8_t *section = image_section_bytes(query->image, ".note.stapsdt", &size);
    return usdt_notes_parse(query->arena, section, size, image_section(query->image, ".stapsdt.base").start);
}

/* C cannot spell the `-` of D's names, so the note has `__`. */
static const char *hyphenate(struct arena *arena, const char *name) {
    if (!strstr(name, "__"))
        return name;
    char *result = arena_alloc(arena, strlen(name) + 1);
    for (char *out = result; *name; out++) {
        bool is_pair = name[0] == '_' && name[1] == '_';
        *out = (char)(is_pair ? '-' : *name);
        name += is_pair ? 2 : 1;
    }
    return result;
}

static bool spelling_matches(const struct provider_query *query, enum probe_field field, const char *name) {
    const char *wanted = query->description->fields[field];
    return probe_field_matches(wanted, name) || probe_field_matches(wanted, hyphenate(query->arena, name));
}

bool usdt_has_provider(struct image *image, const char *name) {
    struct arena arena = {0};
    struct provider_query query = {
        .description = &(struct probe_name){.provider = name}, .image = image, .arena = &arena};
    usdt_note_vector notes = read_notes(&query);
    bool has_it = false;
    VECTOR_EACH (note, &notes)
        has_it |= spelling_matches(&query, PROBE_PROVIDER, note->provider);
    arena_free(&arena);
    return has_it;
}

static const char *function_name(const struct image_function *function) {
    return function ? function->names[0].shown : "";
}

static bool function_matches(const struct provider_query *query, const struct image_function *function) {
    const char *wanted = query->description->function;
    for (size_t i = 0; function && i < function->name_count; i++)
        if (probe_field_matches(wanted, function->names[i].stem) ||
            probe_field_matches(wanted, function->names[i].shown) || string_equals(wanted, function->names[i].symbol))
            return true;
    return probe_field_matches(wanted, function_name(function));
}

static const struct image_segment *segment_at(const struct image *image, uint64_t address) {
    const struct image_facts *facts = image_facts(image);
    for (size_t i = 0; i < facts->segment_count; i++)
        if (address - facts->segments[i].address < facts->segments[i].memory_size)
            return &facts->segments[i];
    return NULL;
}

static bool is_nop(const struct image *image, uint64_t address) {
    const struct image_segment *segment = segment_at(image, address);
    for (uint64_t prefixes = 0; segment && segment->executable && prefixes < 4; prefixes++) {
        const uint8_t *code = image_bytes(image, address + prefixes, 2);
        if (!code || (code[0] != 0x66 && code[0] != 0x2e))
            return code && (code[0] == 0x90 || (code[0] == 0x0f && code[1] == 0x1f));
    }
    return false;
}

static bool is_counter(const struct image *image, uint64_t address) {
    const struct image_segment *segment = segment_at(image, address);
    return segment && segment->writable && segment == segment_at(image, address + 1);
}

static const char *site_problem(const struct provider_query *query, const struct usdt_note *note) {
    if (note->is_damaged)
        return "its note is damaged";
    if (!is_nop(query->image, note->address))
        return arena_printf(query->arena, "its note points to 0x%" PRIx64 ", where there is no nop", note->address);
    if (note->semaphore && !is_counter(query->image, note->semaphore))
        return arena_printf(query->arena, "its semaphore at 0x%" PRIx64 " is not in writable data", note->semaphore);
    return NULL;
}

static uint64_t find_symbol(void *image, const char *name) {
    return image_unique_symbol(image, name);
}

static void merge_shape(struct usdt_operand *shape, const struct usdt_operand *operand, bool is_first) {
    if (is_first) {
        *shape = *operand;
    } else if (shape->location.size != operand->location.size || shape->is_float != operand->is_float ||
               shape->location.is_signed != operand->location.is_signed) {
        *shape = (struct usdt_operand){.location = {.size = 8, .is_signed = true}};
    }
}

static void add_site(const struct provider_query *query, struct static_probe *probe, const struct usdt_note *note,
                     const struct image_function *function) {
    VECTOR_EACH (site, &probe->sites)
        if (site->address == note->address) /* the linker folded two copies of the function */
            return;
    struct usdt_operand operands[ABI_PLAIN_ARGUMENTS];
    struct usdt_symbols symbols = {find_symbol, query->image};
    size_t count = usdt_operands_parse(query->arena, note->arguments, &symbols, operands);
    struct abi_location *locations = ARENA_ARRAY(query->arena, struct abi_location, count);
    for (size_t i = 0; i < count; i++) {
        locations[i] = operands[i].location;
        merge_shape(&probe->shapes[i], &operands[i], i >= probe->argument_count);
        if (operands[i].problem)
            notice(query->notices, "arg%zu of %s:%s:%s:%s cannot be read from `%s`: %s; reading it fires ERROR", i,
                   note->provider, probe->name.module, probe->name.function, probe->name.name, operands[i].text,
                   operands[i].problem);
    }
    probe->argument_count = MAX(probe->argument_count, count);
    VECTOR_PUSH_IN(query->arena, &probe->sites,
                   {SITE_NOP, function, note->address, locations, (uint32_t)count, .semaphore = note->semaphore});
}

static void add_note(const struct provider_query *query, struct map *probes, const struct usdt_note *note) {
    const struct image_function *function = image_function_at(query->image, note->address);
    if (!function_matches(query, function))
        return;
    const char *key = arena_printf(query->arena, "%s:%s:%s", note->provider, note->name, function_name(function));
    struct static_probe *probe = map_get_string(probes, key);
    if (!probe) {
        probe = ARENA_NEW(query->arena, struct static_probe);
        probe->note = note;
        probe->name.provider = provider_name_for(query, hyphenate(query->arena, note->provider));
        probe->name.module = image_facts(query->image)->name;
        probe->name.function = function_name(function);
        probe->name.name = hyphenate(query->arena, note->name);
        map_put_string(probes, key, probe);
    }
    const char *problem = site_problem(query, note);
    if (problem)
        probe->problem = problem;
    else
        add_site(query, probe, note, function);
}

static const struct foreign_type *type_of_shape(const struct usdt_operand *shape) {
#define INTEGER(type_name, bytes, has_sign)                                                                            \
    { .kind = FOREIGN_INTEGER, .name = (type_name), .size = (bytes), .is_signed = (has_sign) }
    static const struct foreign_type integers[2][4] = {
        {INTEGER("uint8_t", 1, false), INTEGER("uint16_t", 2, false), INTEGER("uint32_t", 4, false),
         INTEGER("uint64_t", 8, false)},
        {INTEGER("int8_t", 1, true), INTEGER("int16_t", 2, true), INTEGER("int32_t", 4, true),
         INTEGER("int64_t", 8, true)},
    };
    static const struct foreign_type floats[2] = {{.kind = FOREIGN_FLOAT, .name = "float", .size = 4},
                                                  {.kind = FOREIGN_FLOAT, .name = "double", .size = 8}};
    if (shape->is_float)
        return &floats[shape->location.size == 8];
    return &integers[shape->location.is_signed][__builtin_ctz(shape->location.size)];
}

static const struct foreign_signature *signature_of(const struct provider_query *query,
                                                    const struct static_probe *probe) {
    size_t size;
    const uint8_t *section = image_section_bytes(query->image, ".note.dowse", &size);
    const struct foreign_signature *declared = usdt_note_signature(query->arena, section, size, probe->note);
    if (declared)
        return declared;
    struct foreign_argument *arguments = ARENA_ARRAY(query->arena, struct foreign_argument, probe->argument_count);
    for (size_t i = 0; i < probe->argument_count; i++)
        arguments[i] = (struct foreign_argument){type_of_shape(&probe->shapes[i]), NULL, (uint32_t)i};
    struct foreign_signature signature = {.arguments = arguments, .count = probe->argument_count};
    return arena_copy(query->arena, &signature, sizeof(signature));
}

static void apply_quirk(const struct provider_query *query, const usdt_note_vector *notes, const struct quirk *quirk,
                        struct provider_probe *probe) {
    if (quirk->hint && query->pid)
        notice(query->notices, "%s:::%s fires only if %s", quirk->provider, probe->name.name, quirk->hint);
    VECTOR_EACH (note, notes) {
        if (quirk->prerequisite && string_equals(note->provider, quirk->provider) &&
            string_equals(note->name, quirk->prerequisite) && note->semaphore && !site_problem(query, note)) {
            probe->prerequisites = &note->semaphore;
            probe->prerequisite_count = 1;
        }
    }
}

static void report(const struct provider_query *query, const usdt_note_vector *notes,
                   const struct static_probe *found) {
    struct provider_probe probe = {.name = found->name, .sites = found->sites.items, .site_count = found->sites.count};
    if (probe.site_count == 0)
        probe.refusal = found->problem;
    else if (found->problem)
        notice(query->notices, "a site of %s:%s:%s:%s is left out: %s", found->note->provider, probe.name.module,
               probe.name.function, probe.name.name, found->problem);
    if (query->with_types)
        probe.signature = signature_of(query, found);
    for (const struct quirk *quirk = quirks; quirk < quirks + COUNT_OF(quirks); quirk++)
        if (string_equals(quirk->provider, found->note->provider) && string_equals(quirk->name, found->note->name))
            apply_quirk(query, notes, quirk, &probe);
    query->found(query->self, &probe);
}

/* A program may give its provider any name but those of dowse's own. */
static bool usdt_serves(const char *provider_field) {
    for (const struct provider *const *other = providers; *other; other++)
        if ((*other)->serves != usdt_serves && string_equals((*other)->name, provider_field))
            return false;
    return true;
}

static void usdt_list_probes(const struct provider_query *query) {
    if (!module_matches(query))
        return;
    usdt_note_vector notes = read_notes(query);
    struct map probes = {0};
    bool has_nameless = false;
    VECTOR_EACH (note, &notes) {
        if (note->provider[0] && !spelling_matches(query, PROBE_PROVIDER, note->provider))
            continue;
        if (!note->provider[0] || !note->name[0])
            has_nameless = true;
        else if (spelling_matches(query, PROBE_NAME, note->name))
            add_note(query, &probes, note);
    }
    if (has_nameless)
        notice(query->notices, "%s has a damaged note in .note.stapsdt, so some of its static probes may be missing",
               image_facts(query->image)->name);
    MAP_EACH (entry, &probes)
        report(query, &notes, entry->value);
    map_free(&probes);
}

/* Offers the note's name for the first field that it fails, and returns that field. */
static enum probe_field suggest_note(const struct provider_query *query, const struct usdt_note *note,
                                     struct suggestions *suggestions) {
    if (!spelling_matches(query, PROBE_PROVIDER, note->provider)) {
        suggestions_offer(&suggestions[PROBE_PROVIDER], hyphenate(query->arena, note->provider));
        return PROBE_PROVIDER;
    }
    if (!module_matches(query)) {
        module_suggest(query, &suggestions[PROBE_MODULE]);
        return PROBE_MODULE;
    }
    const struct image_function *function = image_function_at(query->image, note->address);
    if (!function_matches(query, function)) {
        suggestions_offer(&suggestions[PROBE_FUNCTION], function_name(function));
        return PROBE_FUNCTION;
    }
    suggestions_offer(&suggestions[PROBE_NAME], hyphenate(query->arena, note->name));
    return PROBE_NAME;
}

static enum probe_field usdt_suggest(const struct provider_query *query, struct suggestions *suggestions) {
    usdt_note_vector notes = read_notes(query);
    enum probe_field furthest = PROBE_PROVIDER;
    VECTOR_EACH (note, &notes) {
        enum probe_field field = suggest_note(query, note, suggestions);
        furthest = MAX(furthest, field);
    }
    return notes.count ? furthest : PROBE_FIELDS;
}

const struct provider usdt_provider = {
    .name = "usdt",
    .serves = usdt_serves,
    .list_probes = usdt_list_probes,
    .suggest = usdt_suggest,
};
