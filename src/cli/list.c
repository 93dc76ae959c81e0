/* cli/list.c: -l, which lists the probes that the scripts describe, or all of them. */
#include "cli/console.h"
#include "cli/dtrace.h"
#include "cli/stability.h"
#include "consume/json_output.h"
#include "engine/probe_ids.h"

#include <inttypes.h>

struct listing {
    struct output *output;
    bool with_types, as_json;
    bool only_in_files; /* dowse's own probes are left out */
    size_t count;
    struct text line;
};

static size_t argument_count(const struct engine_probe *probe) {
    return probe->signature ? probe->signature->count : 0;
}

static const char *argument_type(const struct engine_probe *probe, size_t index) {
    const struct foreign_argument *argument = &probe->signature->arguments[index];
    return argument->translated ? argument->translated->name : argument->native->name;
}

static void list_as_text(void *self, const struct engine_probe *probe) {
    struct listing *listing = self;
    struct text *line = &listing->line;
    const struct probe_name *name = probe->name;
    text_truncate(line, 0);
    text_printf(line, "%5" PRIu32 " %10s %17s %33s %s\n", probe->id, name->provider, name->module, name->function,
                name->name);
    if (listing->with_types) {
        stability_describe_probe(probe, line);
        text_append_string(line, "\n\tArgument Types\n");
        for (size_t i = 0; i < argument_count(probe); i++)
            text_printf(line, "\t\targs[%zu]: %s\n", i, argument_type(probe, i));
        text_append_string(line, argument_count(probe) ? "\n" : "\t\tNone\n\n");
    }
    output_append_harmless(&listing->output->buffer, line->bytes, line->length);
    output_flush_if_full(listing->output);
}

static void list_as_json(void *self, const struct engine_probe *probe) {
    const struct listing *listing = self;
    struct json_writer json = {.out = &listing->output->buffer};
    json_begin_object(&json);
    json_write_string(json_key(&json, "type"), "probe");
    json_output_probe_members(&json, probe->id, probe->name);
    if (listing->with_types) {
        json_begin_array(json_key(&json, "arguments"));
        for (size_t i = 0; i < argument_count(probe); i++)
            json_write_string(&json, argument_type(probe, i));
        json_end_array(&json);
    }
    json_output_end(&json);
    output_flush_if_full(listing->output);
}

static void list_probe(void *self, const struct engine_probe *probe) {
    struct listing *listing = self;
    if (listing->only_in_files && !probe->name->module[0])
        return;
    listing->count++;
    (listing->as_json ? list_as_json : list_as_text)(listing, probe);
}

/* As in DTrace, a description that matches nothing is said, and does not fail the command. */
static void list_matches(struct session *session, struct listing *listing, const struct probe_name *description) {
    struct error err;
    if (!engine_list(session->engine, description, listing->with_types, list_probe, listing, &err))
        notice_error(session->notices, &err);
}

int dtrace_list(struct flags *flags, struct output *output) {
    static const char everything[] = ":::";
    struct session *session = &flags->session;
    struct listing listing = {.output = output, .with_types = flags->verbose};
    listing.only_in_files = session->targets.files.count > 0 && session->script.scripts.count == 0;
    if (session->script.scripts.count == 0)
        VECTOR_PUSH_IN(&flags->arena, &session->script.scripts,
                       {"-l", everything, sizeof(everything) - 1, .origin = SCRIPT_NAME});
    session->options.destructive = true; /* nothing runs */
    struct error err;
    if (!dtrace_open_session(flags, &err))
        return console_fail(&err);
    probe_ids_assign(session->engine);
    if (session->options.oformat == OUTPUT_TEXT)
        text_printf(&output->buffer, "%5s %10s %17s %33s %s\n", "ID", "PROVIDER", "MODULE", "FUNCTION", "NAME");
    listing.as_json = session->options.oformat == OUTPUT_JSON;
    VECTOR_EACH (clause, &session->program->clauses)
        VECTOR_EACH (description, &clause->descriptions)
            list_matches(session, &listing, &description->name);
    if (listing.only_in_files && listing.count == 0)
        notice(session->notices, "there are no static probes; add -n pid:::entry to list the functions");
    text_free(&listing.line);
    return STATUS_OK;
}
