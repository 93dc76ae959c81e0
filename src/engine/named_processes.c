#include "engine/named_processes.h"

#include "base/clock.h"
#include "engine/lookup.h"
#include "process/proc.h"

#include <limits.h>
#include <string.h>

bool pids_contain(const pid_vector *pids, pid_t pid) {
    VECTOR_EACH (known, pids)
        if (*known == pid)
            return true;
    return false;
}

void pids_add(pid_vector *pids, pid_t pid) {
    if (!pids_contain(pids, pid))
        VECTOR_PUSH(pids, pid);
}

static bool add_numbers(const char *list, pid_vector *pids, struct error *err) {
    for (const char *next = list + strspn(list, ", \n"); *next; next += strspn(next, ", \n")) {
        char *end = NULL;
        unsigned long long pid = strtoull(next, &end, 10);
        if (pid == 0 || pid > INT_MAX)
            return error_set(err, "%.*s is not a process id", (int)(end - next), next);
        pids_add(pids, (pid_t)pid);
        next = end;
    }
    return true;
}

static bool add_named(const char *name, bool can_await, pid_vector *pids, struct error *err) {
    if (strpbrk(name, "0123456789") && name[strspn(name, "0123456789, \n")] == '\0')
        return add_numbers(name, pids, err);
    pid_vector found = {0};
    find_by_name(name, &found);
    VECTOR_EACH (pid, &found)
        pids_add(pids, *pid);
    bool is_found = found.count > 0;
    VECTOR_FREE(&found);
    if (is_found)
        return true;
    error_set(err, "no running process is named '%s'", name);
    return error_remedy(err, "give its pid, or %s", can_await ? "use -W to wait for it to start" : "start it first");
}

static bool await_named(const struct engine_request *request, pid_vector *pids, struct error *err) {
    pid_vector earlier = {0};
    pid_vector found = {0};
    pid_t started = 0;
    find_by_name(request->awaited, &earlier);
    notice(request->notices, "waiting for %s to start; press Ctrl-C to give up", request->awaited);
    while (!started && !interruption_has_come(request->interruption)) {
        clock_sleep(2 * MILLISECOND);
        found.count = 0;
        find_by_name(request->awaited, &found);
        VECTOR_EACH (pid, &found)
            if (!started && !pids_contain(&earlier, *pid))
                started = *pid;
    }
    VECTOR_FREE(&earlier);
    VECTOR_FREE(&found);
    if (started)
        pids_add(pids, started);
    return started || error_set(err, "gave up waiting for %s", request->awaited);
}

bool named_processes(const struct engine_request *request, pid_vector *pids, struct error *err) {
    VECTOR_EACH (name, &request->processes)
        if (!add_named(*name, request->can_await, pids, err))
            return false;
    return !request->awaited || await_named(request, pids, err);
}

pid_t described_process(const struct engine_request *request, const struct ir_description *description,
                        bool is_provider, const struct notices *notices) {
    const struct probe_name *name = &description->name;
    pid_t pid = strstr(description->text, "$target") ? 0 : lookup_pid_in(name);
    if (!pid || !(request->commands.count || request->processes.count || request->files.count || request->awaited))
        return pid;
    if (is_provider)
        return 0;
    if (lookup_pid_is_certain(name) || memchr(description->text, '$', strcspn(description->text, ":")))
        return pid;
    struct proc_status status;
    if (!proc_status(pid, &status) || !status.has_memory)
        return 0;
    /* Otherwise the description must match now, which it does only if that process has such a provider. */
    if (!request->options->zdefs)
        return pid;
    notice(notices, "%s is taken for the provider of a library that is loaded later; to trace process %d, add -p %d",
           name->provider, pid, pid);
    return 0;
}
