#include "process/process.h"

#include "process/force.h"
#include "process/proc.h"
#include "process/refusal.h"
#include "process/tracee.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool explain_absence(pid_t pid, const struct proc_status *status, struct error *err) {
    if (status->state == 'Z') {
        error_set(err, "the process has ended, and is a zombie until its parent, %d, collects it", status->parent);
        error_remedy(err, "start it again, or " START_IT_INSTEAD);
    } else if (status->state && (pid == 2 || status->parent == 2)) {
        error_set(err, "it is a kernel thread, which runs no program");
        return error_remedy(err, "name a user process");
    } else {
        error_set(err, "no such process");
        error_remedy(err, "look the pid up with ps or pgrep, or give -p the program's name");
    }
    err->cause = ESRCH;
    return false;
}

bool process_check_proc(struct error *err) {
    if (!proc_is_foreign())
        return true;
    error_set(err, "/proc is that of another pid namespace than dowse's, so its numbers name other processes");
    return error_remedy(err, "mount this namespace's own: give unshare --mount-proc, or nsenter --mount");
}

static bool check_identity(pid_t pid, struct error *err) {
    struct proc_status status;
    if (!proc_status(pid, &status) || !proc_live_thread(pid))
        return explain_absence(pid, &status, err);
    if (status.process != pid) {
        error_set(err, "it is a thread of process %d", status.process);
        return error_remedy(err, "use -p %d, with the predicate /tid == %d/", status.process, status.inner_id);
    }
    if (pid == getpid()) {
        error_set(err, "it is this dowse");
        return error_remedy(err, "name another process");
    }
    return true;
}

/* A program that dowse may not read passes. */
static bool check_architecture(pid_t tid, struct error *err) {
    int file = open(proc_path(tid, "exe").text, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return true;
    unsigned char identity[EI_NIDENT];
    bool narrow = read(file, identity, sizeof(identity)) == sizeof(identity) && identity[EI_CLASS] == ELFCLASS32;
    close(file);
    if (!narrow)
        return true;
    error_set(err, "it is a 32-bit program");
    return error_remedy(err, "dowse traces x86-64 programs only: use a 64-bit build");
}

static void close_descriptor(int *descriptor) {
    if (*descriptor >= 0)
        close(*descriptor);
    *descriptor = -1;
}

bool process_reopen(struct process *process, struct error *err) {
    close_descriptor(&process->memory);
    close_descriptor(&process->root);
    pid_t tid = proc_live_thread(process->pid);
    if (!tid)
        return refusal_ended(err);
    process->memory = open(proc_path(tid, "mem").text, O_RDWR | O_CLOEXEC);
    if (process->memory < 0)
        return refusal_explain(tid, errno, "opening its memory", err);
    process->root = open(proc_path(tid, "root").text, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (process->root < 0)
        return refusal_explain(tid, errno, "opening its root folder", err);
    /* Only now is it certain that the pid still meant this process. */
    return process_is_alive(process) ? check_architecture(tid, err) : refusal_ended(err);
}

static bool open_descriptors(struct process *process, struct error *err) {
    process->pidfd = (int)syscall(SYS_pidfd_open, process->pid, 0);
    if (process->pidfd < 0)
        return refusal_explain(process->pid, errno, "pidfd_open", err);
    return process_reopen(process, err);
}

bool process_open(struct process *process, pid_t pid, struct error *err) {
    *process = (struct process){.pid = pid, .pidfd = -1, .memory = -1, .root = -1};
    if (process_check_proc(err) && check_identity(pid, err) && open_descriptors(process, err))
        return true;
    process_close(process);
    return false;
}

void process_close(struct process *process) {
    if (process->pid == 0)
        return;
    /* A main thread that ended just as it was seized is still ours, and its parent waits for us to let go. */
    if (process->pidfd >= 0 && !process_is_alive(process))
        tracee_poll(process->pid, process->pid);
    close_descriptor(&process->pidfd);
    close_descriptor(&process->memory);
    close_descriptor(&process->root);
}

bool process_is_alive(const struct process *process) {
    struct pollfd ended = {.fd = process->pidfd, .events = POLLIN};
    return process->pidfd >= 0 && poll(&ended, 1, 0) <= 0;
}

bool process_is_stopped(const struct process *process) {
    struct proc_status status;
    return proc_status(proc_live_thread(process->pid), &status) && status.state == 'T';
}

bool process_read(const struct process *process, uint64_t address, void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(process->memory, (char *)bytes + done, size - done, (off_t)(address + done));
        if (got <= 0)
            return false;
        done += (size_t)got;
    }
    return true;
}

bool process_write(const struct process *process, uint64_t address, const void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t put = pwrite(process->memory, (const char *)bytes + done, size - done, (off_t)(address + done));
        if (put <= 0)
            return put < 0 && force_write(process, address + done, (const char *)bytes + done, size - done);
        done += (size_t)put;
    }
    return true;
}

bool process_overrides_protection(const struct process *process, uint64_t address) {
    char byte;
    return process_read(process, address, &byte, 1) && pwrite(process->memory, &byte, 1, (off_t)address) == 1;
}

bool process_check_untraced(pid_t tid, struct error *err) {
    struct proc_status status;
    return !proc_status(tid, &status) || !status.tracer || refusal_traced_by(status.tracer, err);
}

static uint64_t auxiliary_value(const struct text *vector, uint64_t type) {
    for (size_t at = 0; at + sizeof(Elf64_auxv_t) <= vector->length; at += sizeof(Elf64_auxv_t)) {
        Elf64_auxv_t entry;
        memcpy(&entry, vector->bytes + at, sizeof(entry));
        if (entry.a_type == type)
            return entry.a_un.a_val;
    }
    return 0;
}

/* The path given to execve keeps the name of a link or a script, and outlasts a change of comm or of argv. */
static void read_name(const struct process *process, pid_t tid, uint64_t path_address, struct process_facts *facts) {
    char path[PATH_MAX] = "";
    bool usable = path_address && pread(process->memory, path, sizeof(path) - 1, (off_t)path_address) > 0 &&
                  *path_basename(path) && !string_starts_with(path, "/proc/") && !string_starts_with(path, "/dev/fd/");
    if (!usable)
        proc_read_link(tid, "exe", path, sizeof(path));
    snprintf(facts->name, sizeof(facts->name), "%s", path_basename(path));
}

static void read_arguments(pid_t tid, struct text *scratch, struct process_facts *facts) {
    proc_read(tid, "cmdline", scratch);
    size_t length = MIN(scratch->length, sizeof(facts->arguments) - 1);
    while (length > 0 && scratch->bytes[length - 1] == '\0')
        length--;
    for (size_t i = 0; i < length; i++)
        facts->arguments[i] = (char)(scratch->bytes[i] ? scratch->bytes[i] : ' ');
}

/* From /proc, since prlimit() is denied across users more often. */
static uint64_t read_stack_limit(pid_t tid, struct text *scratch) {
    static const char label[] = "Max stack size";
    proc_read(tid, "limits", scratch);
    const char *line = strstr(text_string(scratch), label);
    uint64_t limit = line ? strtoull(line + strlen(label), NULL, 10) : 0;
    return limit ? limit : UINT64_MAX;
}

static uint64_t read_first_stack(pid_t tid, struct text *scratch) {
    enum { START_STACK_FIELD = 28 };
    proc_read(tid, "stat", scratch);
    const char *next = strrchr(text_string(scratch), ')'); /* the end of the second field */
    for (int field = 2; next && field < START_STACK_FIELD; field++)
        next = strchr(next + 1, ' ');
    return next ? strtoull(next, NULL, 10) : 0;
}

/* A loader is a shared object that needs no other. A static PIE is one too, but has a place for debuggers or says PIE.
 */
static bool is_loader_at(const struct process *process, uint64_t base) {
    Elf64_Ehdr file;
    Elf64_Phdr segment;
    Elf64_Dyn entry;
    uint64_t dynamic = 0;
    if (!process_read(process, base, &file, sizeof(file)) || memcmp(file.e_ident, ELFMAG, SELFMAG) != 0 ||
        file.e_type != ET_DYN)
        return false;
    for (size_t i = 0; i < file.e_phnum; i++)
        if (process_read(process, base + file.e_phoff + i * sizeof(segment), &segment, sizeof(segment)) &&
            segment.p_type == PT_DYNAMIC)
            dynamic = base + segment.p_vaddr;
    for (; dynamic && process_read(process, dynamic, &entry, sizeof(entry)); dynamic += sizeof(entry))
        if (entry.d_tag == DT_NULL || entry.d_tag == DT_DEBUG ||
            (entry.d_tag == DT_FLAGS_1 && (entry.d_un.d_val & DF_1_PIE)))
            return entry.d_tag == DT_NULL;
    return false;
}

bool process_facts(const struct process *process, struct process_facts *facts, struct error *err) {
    struct proc_status status;
    pid_t tid = proc_live_thread(process->pid);
    if (!tid || !proc_status(process->pid, &status))
        return refusal_ended(err);
    struct proc_status live = status; /* a main thread that has ended has no memory, and no tracer */
    if (tid != process->pid)
        proc_status(tid, &live);
    struct text text = {0};
    if (!proc_read(tid, "auxv", &text)) {
        int cause = errno;
        text_free(&text);
        return refusal_explain(tid, cause, "reading its auxiliary vector", err);
    }
    *facts = (struct process_facts){
        .parent = status.parent,
        .inner_pid = status.inner_id,
        .tracer = live.tracer,
        .uid = live.uid,
        .locks_memory = live.locks_memory,
        .loader_base = auxiliary_value(&text, AT_BASE),
        .program_headers = auxiliary_value(&text, AT_PHDR),
        .entry = auxiliary_value(&text, AT_ENTRY),
        .vdso = auxiliary_value(&text, AT_SYSINFO_EHDR),
    };
    uint64_t first_page = align_down(facts->program_headers, auxiliary_value(&text, AT_PAGESZ) ?: 1);
    facts->is_started_by_loader = !facts->loader_base && is_loader_at(process, first_page);
    if (facts->is_started_by_loader)
        facts->loader_base = first_page;
    read_name(process, tid, auxiliary_value(&text, AT_EXECFN), facts);
    read_arguments(tid, &text, facts);
    facts->stack_limit = read_stack_limit(tid, &text);
    facts->first_stack = read_first_stack(tid, &text);
    text_free(&text);
    return true;
}
