/* engine/backend.h: what an engine implements. Each operation is the one of that name in engine/engine.h. */
#pragma once

#include "engine/engine.h"

/* The first member of an engine's own state. */
struct engine {
    const struct engine_backend *backend;
    pid_t target;
    struct trace_names names;
};

struct engine_backend {
    struct engine *(*open)(const struct engine_request *request, struct error *err);
    const struct foreign_signature *(*signature)(struct engine *engine, const struct probe_name *description,
                                                 struct error *err);
    bool (*list)(struct engine *engine, const struct probe_name *description, bool with_types,
                 void (*visit)(void *self, const struct engine_probe *probe), void *self, struct error *err);
    bool (*enable)(struct engine *engine, const struct ir_program *program, const struct trace_sink *sink,
                   uint32_t *matched, struct error *err);
    bool (*start)(struct engine *engine, struct error *err);
    enum engine_state (*poll)(struct engine *engine, uint64_t timeout);
    void (*snapshot)(struct engine *engine);
    void (*drain)(struct engine *engine);
    void (*processes)(struct engine *engine, void (*visit)(void *self, pid_t pid), void *self);
    int (*stop)(struct engine *engine);
    void (*close)(struct engine *engine);
};

extern const struct engine_backend inproc_backend;
extern const struct engine_backend kernel_backend;
