/* What can be traced: the processes that are running, and the probes of one target. */
#include "serve/routes.h"

#include "base/file.h"
#include "base/map.h"
#include "engine/kernel/loader.h"
#include "process/find.h"
#include "process/launch.h"
#include "process/proc.h"
#include "recording/instrument.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pwd.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

enum { COMMAND_SHOWN = 400, NAME_LIMIT = 200, WAIT_MILLISECONDS = 50 };

/* The engine's own remedies are for the command line. */
static void write_obstacle_to_all(struct json_writer *json) {
    struct error obstacle;
    if (loader_check(&obstacle)) {
        json_write_null(json);
        return;
    }
    json_begin_object(json);
    json_write_string(json_key(json, "message"), obstacle.message);
    json_write_bool(json_key(json, "needs_root"), geteuid() != 0);
    json_end_object(json);
}

bool route_session(struct call *call) {
    char directory[PATH_MAX];
    json_write_string(json_key(&call->json, "directory"), getcwd(directory, sizeof(directory)) ? directory : "/");
    json_write_uint(json_key(&call->json, "first_run"), call->server->first_run);
    write_obstacle_to_all(json_key(&call->json, "obstacle_to_all"));
    return true;
}

static void read_process_file(struct call *call, pid_t pid, const char *name, struct text *contents) {
    struct error ignored;
    text_truncate(contents, 0);
    file_read(arena_printf(&call->arena, "/proc/%d/%s", pid, name), SCRIPT_SIZE_LIMIT, contents, &ignored);
}

/* In clock ticks since the boot: the 20th field after the name. */
static uint64_t start_time(const char *status) {
    const char *field = strrchr(status, ')');
    for (int i = 0; field && i < 20; i++)
        field = strchr(field + 1, ' ');
    return field ? strtoull(field, NULL, 10) : 0;
}

static void write_user(struct call *call, uid_t uid) {
    char buffer[4096];
    struct passwd entry, *found = NULL;
    getpwuid_r(uid, &entry, buffer, sizeof(buffer), &found);
    json_write_string(json_key(&call->json, "user"), found ? found->pw_name : arena_printf(&call->arena, "%u", uid));
}

static void write_process(struct call *call, pid_t pid, struct text *scratch) {
    struct json_writer *json = &call->json;
    struct stat owner;
    pid_t live = proc_live_thread(pid) ?: pid;
    if (stat(arena_printf(&call->arena, "/proc/%d", live), &owner) != 0 || (geteuid() && owner.st_uid != geteuid()))
        return;
    json_begin_object(json);
    json_write_int(json_key(json, "pid"), pid);
    write_user(call, owner.st_uid);
    read_process_file(call, pid, "comm", scratch);
    json_write_text(json_key(json, "name"), text_string(scratch), scratch->length ? scratch->length - 1 : 0);
    read_process_file(call, pid, "stat", scratch);
    json_write_uint(json_key(json, "started"), start_time(text_string(scratch)));
    read_process_file(call, live, "cmdline", scratch);
    size_t length = MIN(scratch->length ? scratch->length - 1 : 0, COMMAND_SHOWN);
    for (size_t i = 0; i < length; i++)
        if (!scratch->bytes[i])
            scratch->bytes[i] = ' ';
    json_write_text(json_key(json, "command"), text_string(scratch), length);
    json_end_object(json);
}

bool route_processes(struct call *call) {
    pid_vector pids = {0};
    struct text scratch = {0};
    find_all(&pids);
    json_begin_array(json_key(&call->json, "processes"));
    VECTOR_EACH (pid, &pids)
        write_process(call, *pid, &scratch);
    json_end_array(&call->json);
    text_free(&scratch);
    VECTOR_FREE(&pids);
    return true;
}

static void set_variable(struct arena *arena, string_vector *variables, const char *variable) {
    size_t name_length = strcspn(variable, "=") + 1;
    VECTOR_EACH (old, variables) {
        if (strncmp(*old, variable, name_length) == 0) {
            *old = variable;
            return;
        }
    }
    VECTOR_PUSH_IN(arena, variables, variable);
}

bool target_environment(struct call *call, struct child *child) {
    const char *lines = member_string(json_object_get(call->parameters, "target"), "environment");
    string_vector variables = {0};
    for (char **variable = environ; *variable; variable++)
        VECTOR_PUSH_IN(&call->arena, &variables, *variable);
    char *rest = arena_strdup(&call->arena, lines);
    for (const char *line; (line = strsep(&rest, "\n"));) {
        line += strspn(line, " \t");
        if (*line && (*line == '=' || !strchr(line, '='))) {
            error_set(&call->err, "'%s' does not set a variable", line);
            return error_remedy(&call->err, "write the environment as one NAME=VALUE on each line");
        }
        if (*line)
            set_variable(&call->arena, &variables, line);
    }
    VECTOR_PUSH_IN(&call->arena, &variables, NULL);
    child->environment = (char **)variables.items;
    return true;
}

bool target_is_all(const struct call *call) {
    return json_is_true(json_object_get(json_object_get(call->parameters, "target"), "all"));
}

bool target_describe(struct call *call, struct child *child) {
    const json_t *target = json_object_get(call->parameters, "target");
    long long pid = json_integer_value(json_object_get(target, "pid"));
    const char *command = member_string(target, "command");
    const char *directory = member_string(target, "directory");
    if (pid > 0) {
        child_add(child, "-p", arena_printf(&call->arena, "%lld", pid), NULL);
        return true;
    }
    if (!*command) {
        error_set(&call->err, "there is no target");
        return error_remedy(&call->err, "choose a running process, or a command to launch");
    }
    char **words = launch_split(&call->arena, command, &call->err);
    if (!words)
        return false;
    if (*directory && access(arena_printf(&call->arena, "%s/.", directory), X_OK) != 0)
        return error_from_errno(&call->err, errno, "cannot enter %s", directory);
    child->directory = *directory ? directory : NULL;
    child_add(child, "--", NULL);
    for (; *words; words++)
        child_add(child, *words, NULL);
    return target_environment(call, child);
}

struct listing {
    const char *field; /* of each probe, to list; "" for its symbol */
    struct map probes, names;
};

/* As Trace Symbol takes it. */
static const char *symbol_of(struct arena *arena, const json_t *probe) {
    const char *module = member_string(probe, "module"), *function = member_string(probe, "function");
    if (string_starts_with(member_string(probe, "provider"), "objc") && *function)
        return arena_printf(arena, "%c[%s %s]", *function, module, function + 1);
    return arena_printf(arena, "%s:%s", module, function);
}

static void take_probe(struct call *call, struct listing *listing, const char *line) {
    json_t *probe = json_loads(line, 0, NULL);
    json_int_t id = json_integer_value(json_object_get(probe, "id"));
    if (probe) {
        map_insert(&listing->probes, &id, sizeof(id));
        if (listing->names.entries.count < NAME_LIMIT)
            map_put_string(&listing->names,
                           *listing->field ? member_string(probe, listing->field) : symbol_of(&call->arena, probe),
                           NULL);
    }
    json_decref(probe);
}

/* False if the client left first, as it does with each key that the user types. */
static bool read_listing(struct call *call, int descriptor, struct listing *listing) {
    struct text pending = {0};
    bool is_wanted;
    while ((is_wanted = call_is_wanted(call, 0, 0))) {
        char piece[4096];
        if (poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, WAIT_MILLISECONDS) <= 0)
            continue;
        ssize_t size = read(descriptor, piece, sizeof(piece));
        if (size <= 0)
            break;
        for (ssize_t i = 0; i < size; i++) {
            text_append_char(&pending, piece[i]);
            if (piece[i] == '\n') {
                take_probe(call, listing, pending.bytes);
                text_truncate(&pending, 0);
            }
        }
    }
    text_free(&pending);
    return is_wanted;
}

static void write_listing(struct call *call, pid_t lister, int descriptor) {
    struct listing listing = {.field = call_string(call, "field")};
    if (!read_listing(call, descriptor, &listing))
        kill(lister, SIGTERM);
    json_write_uint(json_key(&call->json, "count"), listing.probes.entries.count);
    json_begin_array(json_key(&call->json, "names"));
    MAP_EACH (name, &listing.names)
        json_write_string(&call->json, name->key);
    json_end_array(&call->json);
    map_free(&listing.probes);
    map_free(&listing.names);
}

static bool list_probes(struct call *call, struct child *lister, int messages) {
    int ends[2];
    if (messages < 0 || pipe2(ends, O_CLOEXEC) != 0)
        return error_from_errno(&call->err, errno, "cannot list probes");
    lister->descriptors[STDOUT_FILENO] = ends[1];
    lister->descriptors[STDERR_FILENO] = messages;
    pid_t pid = child_start(lister, &call->err);
    close(ends[1]);
    if (pid)
        write_listing(call, pid, ends[0]);
    close(ends[0]);
    return pid && child_succeeds(pid, messages, &call->err);
}

/* The entry probes that Trace Symbol would enable. */
static bool describe_symbol(struct call *call, struct child *lister, const char *symbol) {
    const char *probes = instrument_symbol_probes(&call->arena, symbol, &call->err);
    if (!probes)
        return false;
    child_add(lister, "-n", arena_printf(&call->arena, "%s:entry", probes), NULL);
    const char *categories = instrument_category_probes(&call->arena, probes);
    if (categories)
        child_add(lister, "-n", arena_printf(&call->arena, "%s:entry", categories), NULL);
    return true;
}

/* A command is loaded to be listed, and killed before any of its own code has run. */
bool route_probes(struct call *call) {
    struct child lister = {.arena = &call->arena};
    const char *symbol = call_string(call, "symbol");
    child_add(&lister, "-l", "-x", "oformat=json", NULL);
    if (!*symbol)
        child_add(&lister, "-n", call_string(call, "description"), NULL);
    else if (!describe_symbol(call, &lister, symbol))
        return false;
    if (target_is_all(call))
        child_add(&lister, "-x", "engine=kernel", NULL);
    else if (!target_describe(call, &lister))
        return false;
    int messages = memfd_create("messages", MFD_CLOEXEC);
    bool ok = list_probes(call, &lister, messages);
    if (messages >= 0)
        close(messages);
    return ok;
}
