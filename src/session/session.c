#include "session/session.h"

#include "base/clock.h"
#include "engine/probe_ids.h"

#include <errno.h>
#include <inttypes.h>

static const struct foreign_signature *find_signature(void *self, const struct probe_name *description,
                                                      struct error *err) {
    const struct session *session = self;
    return engine_signature(session->engine, description, err);
}

/* An id from a listing of other processes names another probe here, so say which this is. */
static const struct probe_name *find_probe_by_id(void *self, uint64_t id, struct arena *arena) {
    const struct session *session = self;
    const struct probe_name *name = probe_ids_find(session->engine, id, arena);
    if (name && !session->options.quiet)
        notice(session->notices, "probe %" PRIu64 " is %s:%s:%s:%s", id, name->provider, name->module, name->function,
               name->name);
    return name;
}

static const struct ir_program *compile_scripts(struct session *session, bool draft, struct error *err) {
    session->script.draft = draft;
    *err = (struct error){0};
    return compile(&session->arena, &session->script, &session->diagnostics);
}

bool session_open(struct session *session, struct error *err) {
    struct compile_request *script = &session->script;
    struct engine_request *targets = &session->targets;
    script->options = &session->options;
    script->has_target =
        targets->commands.count || targets->processes.count || targets->awaited || targets->files.count;
    targets->options = &session->options;
    targets->notices = session->notices;
    targets->draft = compile_scripts(session, true, err);
    /* The second compilation sets the pragmas again, so each needs the sizes settled after it. */
    if (!targets->draft || !options_settle(&session->options, session->notices, err))
        return false;
    /* A recording on the kernel engine is of every process, whether a flag, an option or a pragma chose it. */
    targets->records_all |= targets->answer && session->options.engine == ENGINE_KERNEL;
    session->engine = engine_open(targets, err);
    if (!session->engine)
        return false;
    script->target = engine_target(session->engine);
    script->signature = find_signature;
    script->probe_by_id = find_probe_by_id;
    script->self = session;
    session->program = compile_scripts(session, false, err);
    return session->program && options_settle(&session->options, NULL, err);
}

static const struct ir_clause *find_unmatched_clause(struct session *session) {
    struct error ignored;
    VECTOR_EACH (clause, &session->program->clauses)
        VECTOR_EACH (description, &clause->descriptions)
            if (!engine_list(session->engine, &description->name, false, NULL, NULL, &ignored))
                return clause;
    return NULL;
}

/* To DTrace, a description that matches nothing is an error of the compiler's, with a place and a tag. */
static bool locate_unmatched(struct session *session, struct error *err) {
    const struct ir_clause *clause = find_unmatched_clause(session);
    if (clause && session->options.errtags)
        return error_wrap(err, "%s: [D_PDESC_ZERO] line %" PRIu32, clause->source_name, clause->line);
    if (clause && session->script.scripts.items[clause->source].origin == SCRIPT_FILE)
        return error_wrap(err, "%s:%" PRIu32, clause->source_name, clause->line);
    return false;
}

bool session_enable(struct session *session, const struct trace_sink *sink, struct error *err) {
    session->matched = ARENA_ARRAY(&session->arena, uint32_t, session->program->clauses.count);
    if (engine_enable(session->engine, session->program, sink, session->matched, err))
        return true;
    return err->cause == ENOENT && locate_unmatched(session, err);
}

uint64_t session_matched(const struct session *session, size_t script) {
    uint64_t count = 0;
    VECTOR_EACH (clause, &session->program->clauses)
        count += clause->source == script ? session->matched[clause->id] : 0;
    return count;
}

bool session_run(struct session *session, session_progress *progress, void *self, int *status, struct error *err) {
    if (!engine_start(session->engine, err))
        return false;
    /* The first round does not wait, so that what BEGIN printed shows at once. */
    for (uint64_t timeout = 0; !interruption_has_come(session->targets.interruption);) {
        if (engine_poll(session->engine, timeout) != ENGINE_RUNNING || !progress(self, false))
            break;
        timeout = MAX(MILLISECOND, MIN(session->options.switchrate, 100 * MILLISECOND));
    }
    progress(self, true);
    *status = engine_stop(session->engine);
    return true;
}

void session_close_engine(struct session *session) {
    if (session->engine)
        engine_close(session->engine);
    session->engine = NULL;
}

void session_close(struct session *session) {
    session_close_engine(session);
    text_free(&session->diagnostics);
    arena_free(&session->arena);
}
