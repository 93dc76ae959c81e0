#include "engine/backend.h"

struct engine *engine_open(const struct engine_request *request, struct error *err) {
    if (request->options->engine == ENGINE_KERNEL) {
        error_set(err, "this build of dowse has no kernel engine");
        error_remedy(err, "name the processes to trace with -c or -p, and leave out -x engine=kernel");
        return NULL;
    }
    return inproc_backend.open(request, err);
}

pid_t engine_target(const struct engine *engine) {
    return engine->target;
}

const struct foreign_signature *engine_signature(struct engine *engine, const struct probe_name *description,
                                                 struct error *err) {
    return engine->backend->signature(engine, description, err);
}

bool engine_list(struct engine *engine, const struct probe_name *description, bool with_types,
                 void (*visit)(void *self, const struct engine_probe *probe), void *self, struct error *err) {
    return engine->backend->list(engine, description, with_types, visit, self, err);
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

int engine_stop(struct engine *engine) {
    return engine->backend->stop(engine);
}

void engine_close(struct engine *engine) {
    engine->backend->close(engine);
}
