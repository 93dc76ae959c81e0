#include "cli/stability.h"

#include <string.h>

enum level { PRIVATE, UNSTABLE, EVOLVING, STABLE };
enum dependency { UNKNOWN, ISA, COMMON };

struct stability {
    enum level level; /* of both the names and the data */
    enum dependency dependency;
};

/* Modules and functions are private in every provider: they are the traced program's, or the kernel's. */
struct provider_stability {
    const char *name;
    struct stability probes, arguments;
};

static const struct stability private = {PRIVATE, UNKNOWN};

static bool names_provider(const char *field, const char *provider) {
    if (!string_starts_with(field, provider))
        return false;
    const char *pid = field + strlen(provider);
    return !pid[strspn(pid, "0123456789")];
}

/* A program's own probes promise nothing, since their notes carry no attributes. */
static struct provider_stability provider_stability(const char *field) {
    static const struct provider_stability known[] = {
        {"dtrace", {STABLE, COMMON}, {STABLE, COMMON}},  {"profile", {EVOLVING, COMMON}, {EVOLVING, COMMON}},
        {"syscall", {EVOLVING, COMMON}, {PRIVATE, ISA}}, {"pid", {EVOLVING, ISA}, {PRIVATE, UNKNOWN}},
        {"objc", {EVOLVING, ISA}, {PRIVATE, UNKNOWN}},   {"plockstat", {EVOLVING, ISA}, {EVOLVING, ISA}},
        {"proc", {EVOLVING, ISA}, {EVOLVING, ISA}},      {"sched", {EVOLVING, ISA}, {EVOLVING, ISA}},
        {"io", {EVOLVING, ISA}, {EVOLVING, ISA}},
    };
    if (probe_field_is_pattern(field))
        return (struct provider_stability){field, {UNSTABLE, COMMON}, {UNSTABLE, COMMON}};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (names_provider(field, known[i].name))
            return known[i];
    return (struct provider_stability){field, private, private};
}

static struct stability lower_of(struct stability a, struct stability b) {
    return (struct stability){MIN(a.level, b.level), MIN(a.dependency, b.dependency)};
}

static struct stability description_stability(const struct probe_name *name) {
    bool is_specific = !probe_field_is_pattern(name->module) || !probe_field_is_pattern(name->function);
    if (is_specific && !probe_field_is_pattern(name->provider))
        return (struct stability){PRIVATE, names_provider(name->provider, "syscall") ? ISA : UNKNOWN};
    return provider_stability(name->provider).probes;
}

static void describe(const char *title, struct stability stability, struct text *out) {
    static const char *const levels[] = {"Private", "Unstable", "Evolving", "Stable"};
    static const char *const dependencies[] = {"Unknown", "ISA", "Common"};
    text_printf(out, "\n\t%s\n\t\tIdentifier Names: %s\n\t\tData Semantics:   %s\n\t\tDependency Class: %s\n", title,
                levels[stability.level], levels[stability.level], dependencies[stability.dependency]);
}

void stability_describe_probe(const struct probe_name *name, struct text *out) {
    describe("Probe Description Attributes", description_stability(name), out);
    describe("Argument Attributes", provider_stability(name->provider).arguments, out);
}

/* The language's own names are stable; args[] is as stable as its provider says. */
void stability_describe_script(const struct ir_program *program, size_t script, struct text *out) {
    struct stability descriptions = {STABLE, COMMON};
    struct stability statements = descriptions;
    VECTOR_EACH (clause, &program->clauses) {
        if (clause->source != script)
            continue;
        VECTOR_EACH (description, &clause->descriptions) {
            descriptions = lower_of(descriptions, description_stability(&description->name));
            if (ir_reads_typed_arguments(clause))
                statements = lower_of(statements, provider_stability(description->name.provider).arguments);
        }
    }
    describe("Minimum Probe Description Attributes", descriptions, out);
    describe("Minimum Statement Attributes", statements, out);
}
