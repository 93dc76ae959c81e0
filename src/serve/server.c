#include "serve/server.h"

#include "base/file.h"
#include "serve/assets.h"
#include "serve/opening.h"
#include "serve/routes.h"

#include <civetweb.h>
#include <inttypes.h>
#include <unistd.h>

/* Whatever changes something is a POST. */
static const struct route {
    const char *method, *path;
    bool (*answer)(struct call *call);
} routes[] = {
    {"POST", "api/session", route_session},
    {"POST", "api/processes", route_processes},
    {"POST", "api/probes", route_probes},
    {"POST", "api/library", route_library},
    {"POST", "api/symbol", route_symbol},
    {"POST", "api/check", route_check},
    {"POST", "api/save-instrument", route_save_instrument},
    {"POST", "api/remove-instrument", route_remove_instrument},
    {"POST", "api/runs", route_runs},
    {"POST", "api/record", route_record},
    {"POST", "api/replay", route_replay},
    {"POST", "api/stop", route_stop},
    {"POST", "api/remove", route_remove},
    {"POST", "api/output", route_output},
    {"POST", "api/input", route_input},
    {"POST", "api/files", route_files},
    {"POST", "api/open", route_open},
    {"POST", "api/save", route_save},
    {"GET", "api/export", route_export},
    {"POST", "api/compare", route_compare},
    {"POST", "api/source", route_source},
    {"POST", "api/contents", route_contents},
    {"POST", "api/timeline", route_timeline},
    {"POST", "api/chart", route_chart},
    {"POST", "api/events", route_events},
    {"POST", "api/stack", route_stack},
    {"POST", "api/summary", route_summary},
    {"POST", "api/aggregations", route_aggregations},
    {"POST", "api/tree", route_tree},
};

static enum http_status answer_route(struct call *call, const struct route *route) {
    enum http_status status = call_read(call);
    if (status != HTTP_OK)
        return status;
    json_begin_object(&call->json);
    bool ok = route->answer(call);
    json_end_object(&call->json);
    VECTOR_EACH (reader, &call->readers)
        readers_return(&call->server->readers, *reader);
    if (ok && !call->is_answered)
        call_answer(call, HTTP_OK, "application/json", call->body.bytes, call->body.length);
    return ok ? HTTP_OK : HTTP_BAD_REQUEST;
}

static enum http_status refuse_method(struct call *call, const char *wanted) {
    error_set(&call->err, "this address takes only %s", wanted);
    return HTTP_BAD_METHOD;
}

static enum http_status answer(struct call *call) {
    const struct mg_request_info *request = mg_get_request_info(call->connection);
    const char *path =
        guard_admit(call->server->token, request->local_uri_raw ? request->local_uri_raw : "",
                    mg_get_header(call->connection, "Host"), mg_get_header(call->connection, "Origin"), &call->err);
    if (!path)
        return HTTP_FORBIDDEN;
    for (const struct route *route = routes; route < routes + COUNT_OF(routes); route++)
        if (string_equals(path, route->path))
            return string_equals(request->request_method, route->method) ? answer_route(call, route)
                                                                         : refuse_method(call, route->method);
    const struct asset *asset = asset_named(*path ? path : "index.html");
    if (!asset) {
        error_set(&call->err, "the page has no such file");
        return HTTP_NOT_FOUND;
    }
    if (!string_equals(request->request_method, "GET"))
        return refuse_method(call, "GET");
    call_answer(call, HTTP_OK, asset_type(asset), asset->start, (uintptr_t)asset->end - (uintptr_t)asset->start);
    return HTTP_OK;
}

/* Takes every request, so that none reaches civetweb's own files, scripts or preflights. */
static int begin_request(struct mg_connection *connection) {
    struct call call = {.server = mg_get_user_data(mg_get_context(connection)), .connection = connection};
    call.json.out = &call.body;
    enum http_status status = answer(&call);
    if (status != HTTP_OK)
        call_fail(&call, status);
    call_free(&call);
    return (int)status;
}

static int keep_quiet(const struct mg_connection *connection, const char *message) {
    (void)connection;
    (void)message;
    return 1;
}

static bool listen_on(struct server *server, uint16_t port, struct error *err) {
    const char *options[][2] = {
        {"listening_ports", arena_printf(&server->arena, "127.0.0.1:%u", port)},
        {"num_threads", "16"},
        {"tcp_nodelay", "1"},
        {"max_request_size", "16384"},
        {"request_timeout_ms", "15000"},
        {"access_control_allow_origin", ""},
        {"access_control_allow_methods", ""},
        {"access_control_allow_headers", ""},
        {NULL, NULL},
    };
    json_object_seed(0); /* before there are threads */
    mg_init_library(0);
    struct mg_callbacks callbacks = {.begin_request = begin_request, .log_message = keep_quiet};
    server->context = mg_start(&callbacks, server, (const char **)options);
    struct mg_server_port bound = {0};
    if (!server->context || mg_get_server_ports(server->context, 1, &bound) != 1) {
        error_set(err, "cannot listen on 127.0.0.1:%u", port);
        return port ? error_remedy(err, "the port is taken or reserved: give another, or leave --port out") : false;
    }
    server->url = arena_printf(&server->arena, "http://127.0.0.1:%d/%s/", bound.port, server->token);
    return true;
}

static bool prepare(struct server *server, const struct server_request *request, struct error *err) {
    if (!asset_named("index.html")) {
        error_set(err, "this dowse was built without its page");
        return error_remedy(err, "install Node.js 18 or later and npm (apt-get install nodejs npm), then run "
                                 "'make page'; 'dowse report' shows a recording without it");
    }
    if (!guard_make_token(server->token, err) || !runs_open(&server->runs, &server->arena, err))
        return false;
    if (request->file)
        server->first_run = opening_make_run(&server->runs, &server->arena, request->file, false, err);
    return (!request->file || server->first_run) && listen_on(server, request->port, err);
}

static void release(struct server *server) {
    if (server->browser_file)
        unlink(server->browser_file);
    if (server->context) {
        mg_stop(server->context);
        mg_exit_library();
    }
    readers_close(&server->readers);
    arena_free(&server->arena);
    free(server);
}

struct server *server_open(const struct server_request *request, struct error *err) {
    struct server *server = memory_alloc(1, sizeof(*server));
    readers_open(&server->readers);
    if (prepare(server, request, err))
        return server;
    release(server);
    return NULL;
}

const char *server_url(const struct server *server) {
    return server->url;
}

/* Every user can read a command line, so the browser is given a private file that leads on to the page. */
bool server_open_browser(struct server *server, struct error *err) {
    struct arena *arena = &server->arena;
    const char *browser = getenv("BROWSER");
    bool is_chosen = browser && *browser;
    if (!is_chosen && !getenv("DISPLAY") && !getenv("WAYLAND_DISPLAY"))
        return error_set(err, "there is no display");
    server->browser_file = arena_printf(arena, "%s/open-%d.html", server->runs.folder, getpid());
    const char *page =
        arena_printf(arena, "<!doctype html><meta http-equiv=\"refresh\" content=\"0;url=%s\">\n", server->url);
    if (!file_replace(server->browser_file, page, strlen(page), err))
        return false;
    struct child child = {.arena = arena, .program = is_chosen ? browser : "xdg-open", .has_own_session = true};
    child_add(&child, server->browser_file, NULL);
    return child_start(&child, err) != 0;
}

void server_close(struct server *server, const struct notices *notices) {
    address_vector numbers = runs_list(&server->runs, &server->arena);
    VECTOR_EACH (number, &numbers) {
        struct run run = runs_at(&server->runs, &server->arena, *number);
        if (run_is_recording(&run))
            notice(notices, "run %" PRIu64 " is still recording into %s; start 'dowse ui' again to stop it", *number,
                   run_recording_path(&run));
    }
    release(server);
}
