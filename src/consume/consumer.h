/* consume/consumer.h: the sink that prints a trace as DTrace does, or as JSON.
 * The engine only moves records. Speculations and the fill and ring policies are kept here, and measure a record as
 * DTrace does: by the declared sizes of its values, so that a string counts for `strsize`. */
#pragma once

#include "base/options.h"
#include "consume/output.h"
#include "ir/ir.h"
#include "ir/trace.h"

/* Everything that this points to outlives the consumer. */
struct consumer_request {
    const struct ir_program *program;
    struct options *options; /* setopt() changes it */
    const struct trace_names *names;
    const struct notices *notices;
    struct output *output;
};

/* Fails if a buffer is too small to hold anything. */
struct consumer *consumer_open(const struct consumer_request *request, struct error *err);
const struct trace_sink *consumer_sink(struct consumer *consumer);
/* Writes what is waiting, and once a second reports drops. Returns false when tracing should stop: the buffer of
 * `bufpolicy=fill` is full, or the output has failed. */
bool consumer_flush(struct consumer *consumer);
/* Once the engine has stopped: prints the ring, the aggregations that were never printed, and the last drops. */
void consumer_finish(struct consumer *consumer);
void consumer_close(struct consumer *consumer);
