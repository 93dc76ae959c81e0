/* cli/trace.c: the default mode: runs the scripts and prints what they yield. */
#include "cli/console.h"
#include "cli/dtrace.h"
#include "consume/consumer.h"

#include <inttypes.h>
#include <string.h>

struct tracing {
    struct session *session;
    struct consumer *consumer;
    struct output *output;
};

static void announce_matches(const struct session *session) {
    for (size_t i = 0; i < session->script.scripts.count; i++) {
        const struct script *script = &session->script.scripts.items[i];
        bool is_file = script->origin == SCRIPT_FILE;
        const char *name = is_file ? script->name : script->text;
        uint64_t count = session_matched(session, i);
        notice(session->notices, "%s '%.*s' matched %" PRIu64 " probe%s", is_file ? "script" : "description",
               (int)strcspn(name, is_file ? "" : "{/;"), name, count, count == 1 ? "" : "s");
    }
}

static bool keep_tracing(void *self, bool stopping) {
    const struct tracing *tracing = self;
    /* This ends the line on which the terminal echoed ^C. */
    if (stopping && *tracing->session->targets.interrupted && tracing->session->options.oformat == OUTPUT_TEXT)
        text_append_char(&tracing->output->buffer, '\n');
    return stopping || consumer_flush(tracing->consumer);
}

static bool trace(struct tracing *tracing, bool compile_only, int *status, struct error *err) {
    struct session *session = tracing->session;
    if (!session_enable(session, consumer_sink(tracing->consumer), err))
        return false;
    if (compile_only)
        return true;
    if (!session->options.quiet)
        announce_matches(session);
    if (session->program->clauses.count == 0 && !session->options.zdefs)
        return error_set(err, "no probes matched");
    if (session->options.destructive && !session->options.quiet)
        notice(session->notices, "allowing destructive actions");
    if (!session_run(session, keep_tracing, tracing, status, err))
        return false;
    consumer_finish(tracing->consumer);
    return true;
}

int dtrace_trace(struct flags *flags, struct output *output) {
    struct session *session = &flags->session;
    struct error err;
    if (session->script.scripts.count == 0) {
        error_set(&err, "no probes specified");
        error_remedy(&err, "give a script with -n 'TEXT' or -s FILE, or list the probes with -l");
        return console_fail(&err);
    }
    if (!dtrace_open_session(flags, &err))
        return console_fail(&err);
    struct consumer_request request = {session->program, &session->options, engine_names(session->engine),
                                       session->notices, output};
    struct tracing tracing = {session, consumer_open(&request, &err), output};
    int status = STATUS_OK;
    if (!tracing.consumer || !trace(&tracing, flags->compile_only, &status, &err))
        status = console_fail(&err);
    session_close_engine(session);
    consumer_close(tracing.consumer);
    return status;
}
