#include "process/other.h"

#include "process/proc.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Where each fact is in /proc/ID/status: the line, and which of its words. */
static const struct {
    const char *label;
    int word;
} status_places[] = {
    [ABI_FACT_PARENT] = {"\nPPid:", 0}, [ABI_FACT_GROUP] = {"\nNSpgid:", 0}, [ABI_FACT_SESSION] = {"\nNSsid:", 0},
    [ABI_FACT_UID] = {"\nUid:", 0},     [ABI_FACT_GID] = {"\nGid:", 0},      [ABI_FACT_EUID] = {"\nUid:", 1},
    [ABI_FACT_EGID] = {"\nGid:", 1},    [ABI_FACT_PROCESS] = {"\nTgid:", 0}, [ABI_FACT_STATE] = {"\nState:", 0},
};

static void read_word(pid_t id, const char *entry, const char *label, int word, char *text, size_t size) {
    struct text contents = {0};
    const char *at = proc_read(id, entry, &contents) ? strstr(text_string(&contents), label) : NULL;
    if (at) {
        for (at++; word-- >= 0; at += strspn(at, " \t"))
            at += strcspn(at, " \t\n");
        snprintf(text, size, "%.*s", (int)strcspn(at, " \t\n"), at);
    }
    text_free(&contents);
}

void other_process_fact(pid_t asker, pid_t id, enum abi_process_fact fact, char *text, size_t size) {
    struct proc_status status;
    text[0] = '\0';
    if (id < 0 || (asker && (!proc_status(asker, &status) || status.inner_id != asker)))
        return;
    if (fact == ABI_FACT_NAME || fact == ABI_FACT_ARGUMENTS) {
        struct process other = {.pid = id, .pidfd = -1, .memory = -1, .root = -1};
        struct process_facts facts = {0};
        struct error ignored;
        other.memory = open(proc_path(proc_live_thread(id), "mem").text, O_RDONLY | O_CLOEXEC);
        process_facts(&other, &facts, &ignored);
        if (other.memory >= 0)
            close(other.memory);
        else
            facts.name[0] = '\0'; /* comm is nearer to execname than the file behind a link or a script is */
        snprintf(text, size, "%s", fact == ABI_FACT_NAME ? facts.name : facts.arguments);
        if (fact == ABI_FACT_NAME && !text[0])
            read_word(id, "status", "Name:", 0, text, size);
    } else if (fact == ABI_FACT_PIDFD) {
        char entry[32];
        snprintf(entry, sizeof(entry), "fdinfo/%d", id);
        read_word(proc_live_thread(asker), entry, "\nPid:", 0, text, size);
    } else if ((size_t)fact < COUNT_OF(status_places)) {
        read_word(id, "status", status_places[fact].label, status_places[fact].word, text, size);
    }
}
