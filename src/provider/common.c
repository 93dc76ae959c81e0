#include "provider/common.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static bool is_shortened(const char *wanted, const char *name) {
    return string_starts_with(name, wanted) && name[strlen(wanted)] == '.';
}

bool module_matches(const struct provider_query *query) {
    const char *wanted = query->description->module;
    const struct image_facts *facts = image_facts(query->image);
    const char *file = path_basename(facts->path);
    if (string_equals(wanted, "a.out"))
        return query->is_executable;
    if (query->command && wanted[0] && string_equals(wanted, query->command))
        return true;
    if (string_equals(wanted, "ld.so") || string_equals(wanted, "ld.so.1"))
        return string_starts_with(facts->name, "ld-linux") || string_starts_with(file, "ld-musl");
    return probe_field_matches(wanted, facts->name) || probe_field_matches(wanted, file) ||
           is_shortened(wanted, facts->name) || is_shortened(wanted, file) || string_equals(wanted, facts->path);
}

void module_suggest(const struct provider_query *query, struct suggestions *suggestions) {
    const char *name = image_facts(query->image)->name;
    if (query->is_executable)
        suggestions_offer(suggestions, "a.out");
    if (query->command)
        suggestions_offer(suggestions, query->command);
    suggestions_offer(suggestions, name);
    for (const char *dot = name; (dot = strchr(dot, '.')); dot++)
        suggestions_offer(suggestions, arena_strndup(query->arena, name, (size_t)(dot - name)));
}

const char *provider_name_for(const struct provider_query *query, const char *provider) {
    return query->pid ? arena_printf(query->arena, "%s%d", provider, query->pid) : provider;
}

bool provider_is_meant(const struct provider_query *query, const char *provider) {
    return !query->names_pid || string_equals(query->description->provider, provider);
}

enum probe_field probe_suggest(const struct provider_query *query, const struct probe_name *candidate,
                               struct suggestions *suggestions, enum probe_field furthest) {
    enum probe_field field = PROBE_MODULE;
    while (field < PROBE_NAME && probe_field_matches(query->description->fields[field], candidate->fields[field]))
        field++;
    if (candidate->fields[field][0])
        suggestions_offer(&suggestions[field], candidate->fields[field]);
    return MAX(field, furthest);
}

#define WORD(location_kind, base_register, offset)                                                                     \
    { offset, location_kind, 8, true, base_register, ABI_NO_REGISTER, 1, 0 }
#define IN(name) WORD(ABI_LOCATION_REGISTER, ABI_##name, 0)
#define ON_STACK(slot) WORD(ABI_LOCATION_MEMORY, ABI_RSP, INT64_C(8) * (slot))
#define OFFSET WORD(ABI_LOCATION_OFFSET, ABI_NO_REGISTER, 0)
#define UNREADABLE WORD(ABI_LOCATION_UNREADABLE, ABI_NO_REGISTER, 0)

static const struct abi_location c_entry[ABI_PLAIN_ARGUMENTS] = {
    IN(RDI),     IN(RSI),     IN(RDX),     IN(RCX),     IN(R8),      IN(R9),
    ON_STACK(1), ON_STACK(2), ON_STACK(3), ON_STACK(4), ON_STACK(5), ON_STACK(6),
};
static const struct abi_location c_exit[] = {OFFSET, IN(RAX), IN(RDX)};
static const struct abi_location go_entry[ABI_PLAIN_ARGUMENTS] = {
    IN(RAX), IN(RBX), IN(RCX), IN(RDI), IN(RSI), IN(R8), IN(R9), IN(R10), IN(R11), UNREADABLE, UNREADABLE, UNREADABLE,
};
static const struct abi_location go_exit[] = {OFFSET,  IN(RAX), IN(RBX), IN(RCX), IN(RDI),
                                              IN(RSI), IN(R8),  IN(R9),  IN(R10), IN(R11)};

/* A site with the plain arguments that the function's calling convention gives that kind of site. */
static struct site site_in_function(enum site_kind kind, const struct image_function *function, uint64_t address) {
    struct site site = {kind, function, address, function->is_go ? go_entry : c_entry,
                        .argument_count = ABI_PLAIN_ARGUMENTS};
    if (kind == SITE_EXITS) {
        site.arguments = function->is_go ? go_exit : c_exit;
        site.argument_count = function->is_go ? COUNT_OF(go_exit) : COUNT_OF(c_exit);
    }
    return site;
}

static void report(const struct provider_query *query, const struct probed_name *probed, const char *name,
                   const struct site *sites, size_t site_count) {
    struct provider_probe probe = {.name = probed->name, .refusal = probed->refusal, .is_shared = probed->is_shared};
    probe.name.name = name;
    if (!probe.refusal) {
        probe.sites = sites;
        probe.site_count = site_count;
        if (probed->amend)
            probed->amend(query, probed, &probe);
    }
    query->found(query->self, &probe);
}

static void report_boundary(const struct provider_query *query, const struct probed_name *probed, const char *name,
                            enum site_kind kind) {
    if (!probe_field_matches(query->description->name, name))
        return;
    struct site *sites = ARENA_ARRAY(query->arena, struct site, probed->functions.count);
    for (size_t i = 0; i < probed->functions.count; i++)
        sites[i] = site_in_function(kind, probed->functions.items[i], probed->functions.items[i]->ranges[0].start);
    report(query, probed, name, sites, probed->functions.count);
}

static bool parse_offset(const char *text, uint64_t *offset) {
    char *end;
    *offset = strtoull(text, &end, 16);
    return isxdigit((unsigned char)text[0]) && !*end;
}

/* Spares decoding every function for a pattern such as `ret*`. */
static bool may_match_offsets(const char *pattern) {
    return probe_field_is_pattern(pattern) && (strchr(pattern, '[') || !pattern[strspn(pattern, "0123456789abcdef*?")]);
}

struct instruction {
    uint64_t offset;
    const struct image_function *function;
};

typedef VECTOR(struct instruction) instruction_vector;

static int compare_instructions(const void *left, const void *right) {
    const struct instruction *a = left, *b = right;
    int order = compare_u64(a->offset, b->offset);
    return order ? order : compare_u64(a->function->ranges[0].start, b->function->ranges[0].start);
}

/* By offset. A cold part has none: it lies at no fixed distance, often before the entry. */
static instruction_vector list_instructions(const struct provider_query *query, const function_vector *functions) {
    instruction_vector instructions = {0};
    VECTOR_EACH (function, functions) {
        struct address_range body = (*function)->ranges[0];
        address_vector starts = {0};
        query->code->instructions(query->code->self, *function, &starts);
        VECTOR_EACH (start, &starts)
            if (*start >= body.start && *start < body.end)
                VECTOR_PUSH(&instructions, {*start - body.start, *function});
        VECTOR_FREE(&starts);
    }
    VECTOR_SORT(&instructions, compare_instructions);
    return instructions;
}

static void report_offset(const struct provider_query *query, const struct probed_name *probed, const char *name,
                          const struct instruction *instructions, size_t count) {
    struct site *sites = ARENA_ARRAY(query->arena, struct site, count);
    for (size_t i = 0; i < count; i++) {
        const struct image_function *function = instructions[i].function;
        sites[i] = site_in_function(SITE_INSTRUCTION, function, function->ranges[0].start + instructions[i].offset);
    }
    report(query, probed, arena_strdup(query->arena, name), sites, count);
}

static void explain_missing_offset(const struct provider_query *query, const struct probed_name *probed,
                                   const instruction_vector *instructions, uint64_t offset) {
    uint64_t before = 0;
    VECTOR_EACH (instruction, instructions)
        if (instruction->offset < offset)
            before = instruction->offset;
    if (!probe_field_is_pattern(query->description->function))
        notice(query->notices, "no instruction of %s starts at offset %" PRIx64 "; the one before is at %" PRIx64,
               probed->name.function, offset, before);
}

static void report_offsets(const struct provider_query *query, const struct probed_name *probed) {
    const char *wanted = query->description->name;
    uint64_t offset;
    bool is_exact = parse_offset(wanted, &offset);
    if (!query->code || (!is_exact && !may_match_offsets(wanted)))
        return;
    instruction_vector instructions = list_instructions(query, &probed->functions);
    bool found = false;
    for (size_t i = 0, count; i < instructions.count; i += count) {
        const struct instruction *first = &instructions.items[i];
        for (count = 1; i + count < instructions.count && first[count].offset == first->offset;)
            count++;
        char name[sizeof("ffffffffffffffff")];
        snprintf(name, sizeof(name), "%" PRIx64, first->offset);
        if (is_exact ? first->offset == offset : probe_field_matches(wanted, name)) {
            report_offset(query, probed, name, first, count);
            found = true;
        }
    }
    if (is_exact && !found)
        explain_missing_offset(query, probed, &instructions, offset);
    VECTOR_FREE(&instructions);
}

void probed_name_report(const struct provider_query *query, const struct probed_name *probed) {
    report_boundary(query, probed, "entry", SITE_ENTRY);
    report_boundary(query, probed, "return", SITE_EXITS);
    report_offsets(query, probed);
}
