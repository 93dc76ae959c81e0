/* serve/routes.h: what the server's routes share, and the routes themselves. Private to this folder.
 * A route writes the members of one JSON object to `call->json`, or returns false with `call->err` set. */
#pragma once

#include "recording/query.h"
#include "serve/call.h"
#include "serve/guard.h"
#include "serve/readers.h"
#include "serve/runs.h"

struct server {
    struct arena arena; /* fixed once it listens */
    struct mg_context *context;
    char token[TOKEN_LENGTH + 1];
    const char *url;
    const char *browser_file; /* NULL until a browser was opened */
    struct runs runs;
    struct readers readers;
    uint64_t first_run; /* 0, or the run of the file that was named */
};

/* routes_targets.c */
bool route_session(struct call *call);
bool route_processes(struct call *call);
bool route_probes(struct call *call);
/* Whether the call's `target` is every process of the machine. */
bool target_is_all(const struct call *call);
/* Appends "-p PID" or "-- COMMAND..." for the call's `target`, and gives the child its folder and environment. */
bool target_describe(struct call *call, struct child *child);
/* Only the environment: the server's own, changed by the target's lines of NAME=VALUE. */
bool target_environment(struct call *call, struct child *child);

/* routes_library.c */
bool route_library(struct call *call);
bool route_symbol(struct call *call);
bool route_check(struct call *call);
bool route_save_instrument(struct call *call);
bool route_remove_instrument(struct call *call);
/* Fails unless the id is a plain file name. */
bool instrument_id_check(const char *id, struct error *err);

/* routes_runs.c */
bool route_runs(struct call *call);
bool route_record(struct call *call);
bool route_replay(struct call *call);
bool route_stop(struct call *call);
bool route_remove(struct call *call);
bool route_output(struct call *call);
bool route_input(struct call *call);

/* routes_files.c */
bool route_files(struct call *call);
bool route_open(struct call *call);
bool route_save(struct call *call);
bool route_export(struct call *call);
bool route_compare(struct call *call);
bool route_source(struct call *call);

/* routes_queries.c */
bool route_contents(struct call *call);
bool route_timeline(struct call *call);
bool route_chart(struct call *call);
bool route_events(struct call *call);
bool route_stack(struct call *call);
bool route_summary(struct call *call);
bool route_aggregations(struct call *call);
/* The recording of the run that a parameter names, up to date, and the call's alone until it ends. */
struct recording *call_recording(struct call *call, const char *parameter);
/* The call's run, track and filters. The first leaves the track out. */
bool call_filters(struct call *call, struct query *query);
bool call_query(struct call *call, struct query *query);

/* routes_tree.c */
bool route_tree(struct call *call);
