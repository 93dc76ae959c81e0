/* cli/trace.c: the default mode: runs the scripts and prints what they yield. */
#include "cli/console.h"
#include "cli/dtrace.h"
#include "cli/stability.h"
#include "consume/consumer.h"
#include "consume/spool.h"

#include <inttypes.h>
#include <string.h>

struct tracing {
    struct session *session;
    struct consumer *consumer;
    struct output *output;
};

static void announce_scripts(const struct tracing *tracing, const struct flags *flags) {
    const struct session *session = tracing->session;
    struct text *out = &tracing->output->buffer;
    for (size_t i = 0; i < session->script.scripts.count; i++) {
        const struct script *script = &session->script.scripts.items[i];
        bool is_file = script->origin == SCRIPT_FILE;
        const char *kind = is_file ? "script" : "description";
        const char *name = is_file ? script->name : script->text;
        int length = (int)strcspn(name, is_file ? "" : "{/;");
        uint64_t count = session_matched(session, i);
        if (!flags->compile_only && !session->options.quiet)
            notice(session->notices, "%s '%.*s' matched %" PRIu64 " probe%s", kind, length, name, count,
                   count == 1 ? "" : "s");
        if (flags->verbose && session->options.oformat == OUTPUT_TEXT) {
            text_printf(out, "\nStability attributes for %s %.*s:\n", kind, length, name);
            stability_describe_script(session, i, out);
            text_append_char(out, '\n');
        }
    }
}

static bool keep_tracing(void *self, bool stopping) {
    const struct tracing *tracing = self;
    /* This ends the line on which the terminal echoed ^C. */
    if (stopping && tracing->session->targets.interruption->requested &&
        tracing->session->options.oformat == OUTPUT_TEXT)
        text_append_char(&tracing->output->buffer, '\n');
    return stopping || consumer_flush(tracing->consumer);
}

static bool trace(struct tracing *tracing, const struct flags *flags, int *status, struct error *err) {
    struct session *session = tracing->session;
    if (!session_enable(session, consumer_sink(tracing->consumer), err))
        return false;
    announce_scripts(tracing, flags);
    if (flags->compile_only)
        return true;
    if (session->program->clauses.count == 0 && !session->options.zdefs)
        return error_set(err, "no probes matched");
    if (session->options.destructive && !session->options.quiet)
        notice(session->notices, "allowing destructive actions");
    spool_await(0); /* before a command prints */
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
    if (!tracing.consumer || !trace(&tracing, flags, &status, &err))
        status = console_fail(&err);
    session_close_engine(session);
    consumer_close(tracing.consumer);
    return status;
}
