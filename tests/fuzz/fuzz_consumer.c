/* The traced program can write anything over records and keys. Feeds such words to the consumer of a script that has
 * every kind of value and every action that stays inside dowse. */
#include "consume/consumer.h"
#include "ir/compile.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char script[] =
    "struct pair { int a : 3; char name[4]; long b[2]; } p;"
    "BEGIN { printf(\"%*.*d %S %-5s %c %C %Y %#o %k %A\", pid, pid, pid, execname, execname, 'a', 'b', timestamp, pid,"
    "               ustack(), usym(1)); trace(p); trace(execname); print(p); tracemem(0, 16, pid); ustack(); }"
    "BEGIN { @a[execname, usym(1)] = stddev(1); @b[execname, usym(1)] = quantize(1); @c[p] = lquantize(1, 0, 3);"
    "        @d[ustack()] = avg(1); }"
    "BEGIN { printa(@a, @b); printa(\"%s %A %@d %@x\", @a, @b); printa(@c); trunc(@a, pid); normalize(@d, pid);"
    "        normalize(@a, pid); clear(@b); setopt(execname, execname); }"
    "BEGIN { speculate(pid); trace(pid); } BEGIN { commit(pid); } BEGIN { discard(pid); }";

static const struct probe_name *name_probe(void *self, uint32_t id) {
    static const struct probe_name names[] = {{.fields = {"pid1", "m", "f", "entry"}},
                                              {.fields = {"pid1", "m", "f", "return"}}};
    (void)self;
    return id < COUNT_OF(names) ? &names[id] : NULL;
}

static bool name_stack(void *self, uint64_t id, struct trace_stack *stack) {
    (void)self;
    *stack = (struct trace_stack){.count = 1, .frames = {{id, true}}};
    return id % 2;
}

static struct address_space *name_space(void *self, uint32_t id) {
    (void)self;
    (void)id;
    return NULL;
}

/* Each message is a word that says what it is and how long, then that many words. */
static void feed(const struct trace_sink *sink, const struct ir_program *program, const uint64_t *words, size_t count) {
    while (count-- > 0) {
        uint64_t head = *words++;
        size_t length = MIN((uint8_t)head, count);
        uint32_t id = (head >> 8) % 8;
        if (head >> 16 & 1) {
            struct trace_firing firing = {.clause = id, .probe = (head >> 24) % 3, .tid = head >> 32 & 1};
            sink->record(sink->self, &(struct trace_record){firing, words, length});
        } else if (id < program->aggregations.count) {
            int64_t state[IR_QUANTIZE_BUCKETS] = {0};
            memcpy(state, words + length, MIN(count - length, COUNT_OF(state)) * sizeof(*state));
            sink->aggregate(sink->self, id, words, length, state);
        }
        words += length;
        count -= length;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0)
        return 0;
    struct arena arena = {0};
    struct text diagnostics = {0};
    struct options options = options_default();
    struct compile_request request = {.options = &options};
    VECTOR_PUSH_IN(&arena, &request.scripts, {"fuzz", script, sizeof(script) - 1, .origin = SCRIPT_NAME});
    VECTOR_PUSH_IN(&arena, &request.arguments, "fuzz");
    const struct ir_program *program = compile(&arena, &request, &diagnostics);
    if (!program) {
        fputs(text_string(&diagnostics), stderr);
        abort();
    }
    options.oformat = data[0] & 1 ? OUTPUT_JSON : OUTPUT_TEXT;
    options.bufpolicy = (enum buffer_policy)(data[0] >> 1 & 3);
    options.flowindent = data[0] & 8;
    options.aggpack = options.agghist = data[0] & 16;
    options.aggzoom = data[0] & 32;
    options.encoding = data[0] & 64 ? ENCODING_UTF8 : ENCODING_ASCII;

    struct output output;
    output_open(&output, open("/dev/null", O_WRONLY | O_CLOEXEC), NULL);
    output.is_terminal = data[0] & 128;
    struct trace_names names = {.probe = name_probe, .stack = name_stack, .address_space = name_space};
    struct error err;
    struct consumer *consumer =
        consumer_open(&(struct consumer_request){program, &options, &names, NULL, &output}, &err);
    feed(consumer_sink(consumer), program, arena_copy(&arena, data + 1, size - 1), (size - 1) / sizeof(uint64_t));
    consumer_finish(consumer);
    consumer_close(consumer);
    output_close(&output);
    close(output.original);
    text_free(&diagnostics);
    arena_free(&arena);
    return 0;
}
