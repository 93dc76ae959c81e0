/* The processes that the user named, and the modules in which to look for probes. */
#include "engine/kernel/kernel.h"
#include "engine/named_processes.h"
#include "process/ending.h"
#include "process/launch.h"
#include "process/proc.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

static struct named_process *add_process(struct kernel *kernel, const struct process *process, bool is_target) {
    struct named_process *named = ARENA_NEW(&kernel->arena, struct named_process);
    if (is_target && !kernel->engine.target)
        kernel->engine.target = process->pid;
    named->process = *process;
    named->subject = (struct subject){process->pid, is_target ? kernel->engine.target : 0, &named->process, NULL};
    struct process_facts facts;
    struct error ignored;
    if (process_facts(process, &facts, &ignored))
        named->subject.command = arena_strdup(&kernel->arena, facts.name);
    VECTOR_PUSH_IN(&kernel->arena, &kernel->processes, named);
    stacks_keep_process(&kernel->stacks, &named->process);
    return named;
}

static bool launch_command(struct kernel *kernel, char **argv, struct error *err) {
    struct launch_request request = {argv, kernel->request.directory, kernel->request.environment,
                                     kernel->request.terminal};
    struct process process;
    struct hold hold = {0};
    if (!launch(&request, kernel->notices, &process, &hold, err))
        return false;
    struct named_process *named = add_process(kernel, &process, true);
    named->is_launched = true;
    named->subject.process = NULL; /* its loader has yet to choose among IFUNCs, so each choice gets the probe */
    named->hold = hold;
    named->hold.process = &named->process;
    return !kernel->probes_programs || launch_await_libraries(&named->hold, err) ||
           error_wrap(err, "cannot trace %s", argv[0]);
}

static bool open_named(struct kernel *kernel, pid_t pid, bool is_target, struct error *err) {
    struct process process;
    VECTOR_EACH (named, &kernel->processes)
        if ((*named)->process.pid == pid)
            return true;
    if (!process_open(&process, pid, err))
        return error_wrap(err, "cannot attach to %d", pid);
    add_process(kernel, &process, is_target);
    if (!kernel->probes_programs || proc_live_thread(pid) == pid)
        return true;
    error_set(err, "the kernel puts no uprobes in process %d, whose main thread has ended", pid);
    return error_remedy(err, "the in-process engine can trace it: leave out the probes that only the kernel has");
}

/* Takes the descriptor. On an overlay one file may be known by two inodes, and must not get its uprobes twice. */
static void add_file(struct kernel *kernel, const struct module *module, struct subject subject, int descriptor) {
    known_ranges_add_process(&module->file->known, subject.pid);
    struct stat status = {0};
    fstat(descriptor, &status);
    const uint64_t key[] = {status.st_dev, status.st_ino, (uint64_t)subject.pid};
    struct map_entry *entry = map_insert(&kernel->known_modules, key, sizeof(key));
    if (entry->value)
        close(descriptor);
    else
        VECTOR_PUSH(&kernel->modules, {*module, subject, descriptor});
    entry->value = kernel;
}

void kernel_processes_note_file(struct kernel *kernel, const struct ebpf_event *event) {
    struct mapping mapping = stacks_mapping((const struct ebpf_mapping *)event->words);
    struct subject subject = {0};
    struct module module;
    VECTOR_EACH (named, &kernel->processes)
        if ((*named)->process.pid == (pid_t)event->pid)
            subject = (struct subject){(*named)->subject.pid, (*named)->subject.target, NULL, NULL};
    int descriptor = subject.pid || kernel->searches_all
                         ? modules_open_loading(&kernel->files, (pid_t)event->pid, &mapping, &module)
                         : -1;
    module.is_executable = event->kind == EBPF_EVENT_PROGRAM;
    if (descriptor >= 0)
        add_file(kernel, &module, subject, descriptor);
}

static void add_module(struct kernel *kernel, const struct process *process, const mapping_vector *mappings,
                       const struct module *module, struct subject subject) {
    const uint64_t key[] = {(uintptr_t)module->file, (uint64_t)subject.pid};
    if (module->is_vdso || map_get(&kernel->known_modules, key, sizeof(key)))
        return;
    VECTOR_EACH (mapping, mappings) {
        struct error ignored;
        if (!mapping->executable || mapping->start < module->extent.start || mapping->start >= module->extent.end)
            continue;
        int descriptor = process_open_mapped_file(process, mapping, &ignored);
        if (descriptor < 0)
            return;
        map_put(&kernel->known_modules, key, sizeof(key), kernel);
        add_file(kernel, module, subject, descriptor);
        return;
    }
}

static void scan_process(struct kernel *kernel, const struct process *process, struct subject subject) {
    struct arena arena = {0};
    struct process_facts facts;
    struct error ignored;
    mapping_vector mappings = {0};
    module_vector modules = {0};
    if (process_facts(process, &facts, &ignored) && process_mappings(process, &arena, &mappings, &ignored))
        modules_scan(&kernel->files, process, &facts, &mappings, &modules);
    VECTOR_EACH (module, &modules)
        add_module(kernel, process, &mappings, module, subject);
    VECTOR_FREE(&modules);
    arena_free(&arena);
}

static void scan_all(struct kernel *kernel) {
    pid_vector pids = {0};
    bool has_skipped = false;
    kernel->files.notices = NULL;
    find_all(&pids);
    VECTOR_EACH (pid, &pids) {
        struct process process;
        struct error ignored;
        if (!process_open(&process, *pid, &ignored)) {
            has_skipped |= geteuid() != 0 && kill(*pid, 0) != 0 && errno == EPERM;
            continue;
        }
        scan_process(kernel, &process, (struct subject){0});
        process_close(&process);
    }
    VECTOR_FREE(&pids);
    kernel->files.notices = &kernel->once;
    if (has_skipped)
        notice(&kernel->once, "the files that other users' processes have already loaded get no probes; only root can "
                              "see which they are");
}

void kernel_processes_scan(struct kernel *kernel) {
    if (kernel->searches_all)
        scan_all(kernel);
    VECTOR_EACH (named, &kernel->processes) {
        struct error ignored;
        if (kernel->probes_programs && !(*named)->has_ended && process_reopen(&(*named)->process, &ignored))
            scan_process(kernel, &(*named)->process, (*named)->subject);
    }
}

static bool has_provider(const struct kernel *kernel, const struct probe_name *description) {
    bool has_it = false;
    VECTOR_EACH (known, &kernel->modules)
        has_it |= lookup_has_provider(description, &known->module);
    return has_it;
}

static bool open_described(struct kernel *kernel, struct error *err) {
    bool names_all = false;
    kernel_processes_scan(kernel);
    VECTOR_EACH (clause, &kernel->request.draft->clauses) {
        VECTOR_EACH (description, &clause->descriptions) {
            pid_t pid = described_process(&kernel->request, description, has_provider(kernel, &description->name),
                                          &kernel->once);
            if (pid && !open_named(kernel, pid, false, err))
                return false;
            names_all |= lookup_names_every_process(&description->name);
        }
    }
    kernel->searches_all = names_all && kernel->processes.count + kernel->modules.count == 0;
    if (names_all && kernel->processes.count)
        notice(&kernel->once, "a provider that ends in * is looked for only in the processes named");
    kernel->probes_programs &= kernel->searches_all || kernel->processes.count + kernel->modules.count > 0;
    return true;
}

bool kernel_processes_open(struct kernel *kernel, struct error *err) {
    pid_vector pids = {0};
    bool ok = true;
    VECTOR_EACH (clause, &kernel->request.draft->clauses)
        VECTOR_EACH (description, &clause->descriptions)
            kernel->probes_programs |= kernel_may_probe_programs(&description->name);
    VECTOR_EACH (path, &kernel->request.files) {
        struct module module;
        if (!modules_open_path(&kernel->files, *path, &module, err))
            return false;
        VECTOR_PUSH(&kernel->modules, {module, .descriptor = -1});
    }
    VECTOR_EACH (argv, &kernel->request.commands)
        ok = ok && launch_command(kernel, *argv, err);
    ok = ok && named_processes(&kernel->request, &pids, err);
    VECTOR_EACH (pid, &pids)
        ok = ok && open_named(kernel, *pid, true, err);
    VECTOR_FREE(&pids);
    if (!ok || !open_described(kernel, err))
        return false;
    if (kernel->options->follow && kernel->probes_programs && !kernel->searches_all) {
        error_set(err, "the kernel engine cannot follow children with probes in a program's code");
        return error_remedy(err, "leave out -x follow, or the probes that only the kernel has");
    }
    kernel_processes_scan(kernel);
    return true;
}

void kernel_processes_visit(struct engine *engine, void (*visit)(void *self, pid_t pid), void *self) {
    const struct kernel *kernel = (struct kernel *)engine;
    pid_vector pids = {0};
    if (kernel->request.records_all)
        find_all(&pids);
    VECTOR_EACH (named, &kernel->processes)
        if (process_is_alive(&(*named)->process))
            pids_add(&pids, (*named)->process.pid);
    VECTOR_EACH (pid, &pids)
        visit(self, *pid);
    VECTOR_FREE(&pids);
}

void kernel_processes_release(struct kernel *kernel) {
    VECTOR_EACH (named, &kernel->processes)
        hold_release(&(*named)->hold);
}

bool kernel_processes_are_gone(struct kernel *kernel) {
    bool are_gone = kernel->processes.count > 0;
    VECTOR_EACH (named, &kernel->processes) {
        (*named)->has_ended = (*named)->has_ended || !process_is_alive(&(*named)->process);
        are_gone &= (*named)->has_ended;
    }
    return are_gone;
}

void kernel_processes_close(struct kernel *kernel) {
    ending_vector endings = {0};
    VECTOR_EACH (named, &kernel->processes)
        if ((*named)->is_launched && (*named)->hold.threads.count == 0)
            VECTOR_PUSH(&endings, {.process = &(*named)->process,
                                   .interruption = kernel->request.interruption,
                                   .notices = kernel->notices});
    ending_finish(&endings);
    VECTOR_EACH (named, &kernel->processes) {
        if ((*named)->is_launched)
            launch_kill(&(*named)->process);
        hold_release(&(*named)->hold);
        process_close(&(*named)->process);
    }
    VECTOR_EACH (module, &kernel->modules)
        if (module->descriptor >= 0)
            close(module->descriptor);
    VECTOR_FREE(&kernel->modules);
    map_free(&kernel->known_modules);
}
