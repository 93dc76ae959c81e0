#include "engine/backend.h"
#include "engine/kernel/catalog.h"
#include "engine/kernel/loader.h"
#include "engine/own_probes.h"

#include <sys/resource.h>

static bool names_processes(const struct engine_request *request) {
    VECTOR_EACH (clause, &request->draft->clauses)
        VECTOR_EACH (description, &clause->descriptions)
            if (lookup_pid_in(&description->name))
                return true;
    return request->commands.count || request->processes.count || request->files.count || request->awaited;
}

/* Where eBPF is not allowed, a description that either engine could serve stays with the in-process one. */
static bool needs_kernel(const struct engine_request *request) {
    struct error ignored;
    bool is_everywhere = !names_processes(request);
    VECTOR_EACH (clause, &request->draft->clauses) {
        VECTOR_EACH (description, &clause->descriptions) {
            const struct probe_name *name = &description->name;
            if (catalog_alone_has(name) || (is_everywhere && catalog_claims(name)) ||
                (is_everywhere && !own_probes_claim(name) && loader_check(&ignored)))
                return true;
        }
    }
    return false;
}

/* Each target, eBPF program and link takes descriptors, and there may be thousands. A launched command keeps the limit
 * that dowse was started with. */
static void raise_descriptor_limit(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

struct engine *engine_open(const struct engine_request *request, struct error *err) {
    raise_descriptor_limit();
    enum engine_choice choice = request->options->engine;
    bool is_kernel = choice == ENGINE_KERNEL || (choice == ENGINE_AUTOMATIC && needs_kernel(request));
    return (is_kernel ? &kernel_backend : &inproc_backend)->open(request, err);
}

pid_t engine_target(const struct engine *engine) {
    return engine->target;
}

const struct foreign_signature *engine_signature(struct engine *engine, const struct probe_name *description,
                                                 struct error *err) {
    return engine->backend->signature(engine, description, err);
}

static void ignore_probe(void *self, const struct engine_probe *probe) {
    (void)self;
    (void)probe;
}

bool engine_list(struct engine *engine, const struct probe_name *description, bool with_types,
                 void (*visit)(void *self, const struct engine_probe *probe), void *self, struct error *err) {
    return engine->backend->list(engine, description, with_types, visit ?: ignore_probe, self, err);
}

bool engine_enable(struct engine *engine, const struct ir_program *program, const struct trace_sink *sink,
                   uint32_t *matched, struct error *err) {
    return engine->backend->enable(engine, program, sink, matched, err);
}

const struct trace_names *engine_names(struct engine *engine) {
    return &engine->names;
}

bool engine_start(struct engine *engine, struct error *err) {
    return engine->backend->start(engine, err);
}

enum engine_state engine_poll(struct engine *engine, uint64_t timeout) {
    return engine->backend->poll(engine, timeout);
}

void engine_snapshot(struct engine *engine) {
    engine->backend->snapshot(engine);
}

void engine_count_drops(struct engine *engine) {
    engine->backend->count_drops(engine);
}

void engine_drain(struct engine *engine) {
    engine->backend->drain(engine);
}

void engine_processes(struct engine *engine, void (*visit)(void *self, pid_t pid), void *self) {
    engine->backend->processes(engine, visit, self);
}

int engine_stop(struct engine *engine) {
    return engine->backend->stop(engine);
}

void engine_close(struct engine *engine) {
    engine->backend->close(engine);
}
