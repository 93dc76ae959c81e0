/* engine/backend.h: what an engine implements. Each operation is the one of that name in engine/engine.h. */
#pragma once

#include "base/clock.h"
#include "engine/engine.h"
#include "engine/notices.h"

#define ENGINE_DROP_INTERVAL SECOND /* between reports of drops */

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
    void (*count_drops)(struct engine *engine);
    void (*drain)(struct engine *engine);
    void (*processes)(struct engine *engine, void (*visit)(void *self, pid_t pid), void *self);
    int (*stop)(struct engine *engine);
    void (*close)(struct engine *engine);
};

extern const struct engine_backend inproc_backend;
extern const struct engine_backend kernel_backend;

/* Then the sink keeps the first or the last `bufsize` bytes itself, and needs to see them all. */
static inline bool engine_sink_holds_records(const struct options *options) {
    return options->bufpolicy == BUFFER_FILL || options->bufpolicy == BUFFER_RING;
}
