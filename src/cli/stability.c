#include "cli/stability.h"

#include "base/stability.h"

#include <string.h>

#define STABILITY(level, dependency)                                                                                   \
    { STABILITY_##level, STABILITY_##level, DEPENDENCY_##dependency }

/* Of a description and of its probes' arguments. */
struct promise {
    struct stability probes, arguments;
};

static const struct stability private = STABILITY(PRIVATE, UNKNOWN), stable = STABILITY(STABLE, COMMON);

static bool names_provider(const char *field, const char *provider) {
    if (!string_starts_with(field, provider))
        return false;
    const char *pid = field + strlen(provider);
    return !pid[strspn(pid, "0123456789")];
}

/* NULL for a program's own provider. */
static const struct promise *built_in_promise(const char *field) {
    static const struct promise of_pattern = {STABILITY(UNSTABLE, COMMON), STABILITY(UNSTABLE, COMMON)};
    static const struct {
        const char *name;
        struct promise promise;
    } known[] = {
        {"dtrace", {STABILITY(STABLE, COMMON), STABILITY(STABLE, COMMON)}},
        {"profile", {STABILITY(EVOLVING, COMMON), STABILITY(EVOLVING, COMMON)}},
        {"syscall", {STABILITY(EVOLVING, COMMON), STABILITY(PRIVATE, ISA)}},
        {"pid", {STABILITY(EVOLVING, ISA), STABILITY(PRIVATE, UNKNOWN)}},
        {"objc", {STABILITY(EVOLVING, ISA), STABILITY(PRIVATE, UNKNOWN)}},
        {"plockstat", {STABILITY(EVOLVING, ISA), STABILITY(EVOLVING, ISA)}},
        {"proc", {STABILITY(EVOLVING, ISA), STABILITY(EVOLVING, ISA)}},
        {"sched", {STABILITY(EVOLVING, ISA), STABILITY(EVOLVING, ISA)}},
        {"io", {STABILITY(EVOLVING, ISA), STABILITY(EVOLVING, ISA)}},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (names_provider(field, known[i].name))
            return &known[i].promise;
    return probe_field_is_pattern(field) ? &of_pattern : NULL;
}

static struct stability lower_of(struct stability a, struct stability b) {
    return (struct stability){MIN(a.names, b.names), MIN(a.data, b.data), MIN(a.dependency, b.dependency)};
}

/* A description is as stable as the least of the fields that it spells out. */
static struct promise declared_promise(const struct probe_name *name, const struct provider_stability *declared) {
    struct promise promise = {declared->parts[PROBE_PROVIDER], declared->parts[STABILITY_OF_ARGUMENTS]};
    for (int field = PROBE_MODULE; field <= PROBE_NAME; field++)
        if (!probe_field_is_pattern(name->fields[field]))
            promise.probes = lower_of(promise.probes, declared->parts[field]);
    return promise;
}

/* Modules and functions are private in every built-in provider: they are the traced program's, or the kernel's. */
static struct promise promise_of(const struct probe_name *name, const struct foreign_signature *signature) {
    if (signature && signature->stability)
        return declared_promise(name, signature->stability);
    const struct promise *built_in = built_in_promise(name->provider);
    struct promise promise = built_in ? *built_in : (struct promise){private, private};
    bool is_specific = !probe_field_is_pattern(name->module) || !probe_field_is_pattern(name->function);
    if (is_specific && !probe_field_is_pattern(name->provider)) {
        promise.probes = private;
        promise.probes.dependency = names_provider(name->provider, "syscall") ? DEPENDENCY_ISA : DEPENDENCY_UNKNOWN;
    }
    return promise;
}

static void describe(const char *title, struct stability stability, struct text *out) {
    text_printf(out, "\n\t%s\n\t\tIdentifier Names: %s\n\t\tData Semantics:   %s\n\t\tDependency Class: %s\n", title,
                stability_level_words[stability.names], stability_level_words[stability.data],
                dependency_class_words[stability.dependency]);
}

void stability_describe_probe(const struct engine_probe *probe, struct text *out) {
    struct promise promise = promise_of(probe->name, probe->signature);
    describe("Probe Description Attributes", promise.probes, out);
    describe("Argument Attributes", promise.arguments, out);
}

struct survey {
    const struct probe_name *description;
    struct promise least;
    bool has_probes;
};

static void survey_probe(void *self, const struct engine_probe *probe) {
    struct survey *survey = self;
    struct promise promise = promise_of(survey->description, probe->signature);
    struct promise least = survey->has_probes ? survey->least : promise;
    survey->least =
        (struct promise){lower_of(least.probes, promise.probes), lower_of(least.arguments, promise.arguments)};
    survey->has_probes = true;
}

/* What a program's own provider promises is in the notes of its probes. */
static struct promise promise_of_description(struct engine *engine, const struct probe_name *description) {
    struct survey survey = {description, promise_of(description, NULL), false};
    struct error ignored;
    if (!built_in_promise(description->provider))
        engine_list(engine, description, true, survey_probe, &survey, &ignored);
    return survey.least;
}

/* The language's own names are stable; args[] is as stable as its provider says. */
void stability_describe_script(const struct session *session, size_t script, struct text *out) {
    struct stability descriptions = stable, statements = stable;
    VECTOR_EACH (clause, &session->program->clauses) {
        if (clause->source != script)
            continue;
        VECTOR_EACH (description, &clause->descriptions) {
            struct promise promise = promise_of_description(session->engine, &description->name);
            descriptions = lower_of(descriptions, promise.probes);
            if (clause->uses_args)
                statements = lower_of(statements, promise.arguments);
        }
    }
    describe("Minimum Probe Description Attributes", descriptions, out);
    describe("Minimum Statement Attributes", statements, out);
}
