#include "engine/kernel/catalog.h"

#include "base/text.h"
#include "provider/profile.h"
#include "provider/syscall_names.h"

/* These structures are what bpf/runtime/providers.routines writes. */
static const char thread_declarations[] =
    "struct __task {"
    "    long process, thread, parent, group, session, user, user_group, effective_user, effective_group;"
    "    long priority, nice, state, processor, shares_arguments; char name[16];"
    "};"
    "translator psinfo_t < struct __task *t > {"
    "    pr_pid = t->process; pr_ppid = t->parent; pr_pgid = t->group; pr_sid = t->session;"
    "    pr_uid = t->user; pr_gid = t->user_group; pr_euid = t->effective_user; pr_egid = t->effective_group;"
    "    pr_fname = stringof(t->name); pr_psargs = t->shares_arguments ? __psargs() : stringof(t->name);"
    "    pr_dmodel = PR_MODEL_LP64; pr_projid = 0; pr_taskid = 0; pr_zoneid = 0;"
    "};"
    "translator lwpsinfo_t < struct __task *t > {"
    "    pr_lwpid = t->thread; pr_pri = t->priority; pr_nice = t->nice;"
    "    pr_onpro = t->processor;"
    "    pr_state = t->state & 3 ? SSLEEP : t->state & 12 ? SSTOP : SRUN;"
    "    pr_sname = t->state & 3 ? 'S' : t->state & 12 ? 'T' : 'R';"
    "};";

static const char request_declarations[] =
    "struct __request { long operation, bytes, block, error, major, minor, offset; char disk[72]; char path[1]; };"
    "typedef struct bufinfo {"
    "    int b_flags; size_t b_bcount, b_bufsize, b_resid; uint64_t b_lblkno, b_blkno; int b_error; dev_t b_edev;"
    "} bufinfo_t;"
    "typedef struct devinfo {"
    "    int dev_major, dev_minor, dev_instance; string dev_name, dev_statname, dev_pathname;"
    "} devinfo_t;"
    "translator bufinfo_t < struct __request *r > {"
    "    b_flags = (r->operation & 1 ? B_WRITE : r->operation == 2 ? 0 : B_READ) | (r->error ? B_ERROR : 0);"
    "    b_bcount = r->bytes; b_bufsize = r->bytes; b_resid = r->error ? r->bytes : 0;"
    "    b_lblkno = r->block; b_blkno = r->block; b_error = r->error;"
    "    b_edev = (r->major << 8) | (r->minor & 0xff) | (r->minor >> 8 << 20);"
    "};"
    "translator devinfo_t < struct __request *r > {"
    "    dev_major = r->major; dev_minor = r->minor; dev_instance = r->minor;"
    "    dev_name = stringof(r->disk); dev_statname = stringof(r->disk);"
    "    dev_pathname = strjoin(\"/dev/\", stringof(r->disk));"
    "};"
    "translator fileinfo_t < struct __request *r > {"
    "    fi_name = basename(stringof((char *)r->path)); fi_dirname = dirname(stringof((char *)r->path));"
    "    fi_pathname = stringof((char *)r->path); fi_offset = r->offset;"
    "};";

static const char signal_declarations[] =
    "typedef struct siginfo {"
    "    int si_signo, si_errno, si_code;"
    "    union { struct { pid_t si_pid; uid_t si_uid; int si_status; }; void *si_addr; };"
    "} siginfo_t;";

#define TEXT(type) (&(const struct foreign_type){.kind = FOREIGN_TEXT, .name = (type)})
#define THREAD(type)                                                                                                   \
    { TEXT("struct __task *"), TEXT(type), ABI_PLAIN_ARGUMENTS }
#define REQUEST(type)                                                                                                  \
    { TEXT("struct __request *"), TEXT(type), ABI_PLAIN_ARGUMENTS }
#define SIGNATURE(arguments, declarations)                                                                             \
    (&(const struct foreign_signature){arguments, COUNT_OF(arguments), declarations, NULL})

static const struct foreign_argument process[] = {THREAD("psinfo_t *")};
static const struct foreign_argument thread[] = {THREAD("lwpsinfo_t *"), THREAD("psinfo_t *")};
static const struct foreign_argument sent[] = {THREAD("lwpsinfo_t *"), THREAD("psinfo_t *"), {TEXT("int"), NULL, 2}};
static const struct foreign_argument path[] = {{TEXT("string"), NULL, 0}};
static const struct foreign_argument number[] = {{TEXT("int"), NULL, 0}};
static const struct foreign_argument handled[] = {
    {TEXT("int"), NULL, 0}, {TEXT("siginfo_t *"), NULL, 1}, {TEXT("void *"), NULL, 2}};
static const struct foreign_argument request[] = {REQUEST("bufinfo_t *"), REQUEST("devinfo_t *"),
                                                  REQUEST("fileinfo_t *")};

/* clang-format off */
#define ON(its_provider, its_name, its_tracepoint, its_routine) \
    .provider = (its_provider), .name = (its_name), .tracepoint = (its_tracepoint), .routine = (its_routine)

static const struct hook_kind kinds[] = {
    {ON("syscall", "entry", "sys_enter", "on_syscall_entry"), .type = HOOK_SYSCALL, .filter = "entry_probe"},
    {ON("proc", "create", "sched_process_fork", "on_create"), .signature = SIGNATURE(process, thread_declarations)},
    {ON("proc", "lwp-create", "sched_process_fork", "on_lwp_create"), .signature = SIGNATURE(thread, thread_declarations)},
    {ON("proc", "start", "sys_exit", "on_start"), .filter = "is_new_thread"},
    {ON("proc", "lwp-start", "sys_exit", "without_arguments"), .filter = "is_new_thread"},
    {ON("proc", "exec", "sys_enter", "on_exec"), .filter = "is_exec", .signature = SIGNATURE(path, NULL)},
    {ON("proc", "exec-success", "sched_process_exec", "without_arguments")},
    {ON("proc", "exec-failure", "sys_exit", "on_exec_failure"), .filter = "is_exec", .signature = SIGNATURE(number, NULL)},
    {ON("proc", "lwp-exit", "sched_process_exit", "without_arguments")},
    {ON("proc", "exit", "sched_process_exit", "on_exit"), .signature = SIGNATURE(number, NULL)},
    {ON("proc", "signal-send", "signal_generate", "on_signal_send"), .signature = SIGNATURE(sent, thread_declarations)},
    {ON("proc", "signal-discard", "signal_generate", "on_signal_discard"), .signature = SIGNATURE(sent, thread_declarations)},
    {ON("proc", "signal-handle", "signal_deliver", "on_signal_handle"), .signature = SIGNATURE(handled, signal_declarations)},
    {ON("syscall", "return", "sys_exit", "on_syscall_return"), .type = HOOK_SYSCALL, .filter = "return_probe"},
    {ON("sched", "sleep", "sched_switch", "on_sleep")},
    {ON("sched", "preempt", "sched_switch", "on_preempt")},
    {ON("sched", "off-cpu", "sched_switch", "on_off_cpu"), .signature = SIGNATURE(thread, thread_declarations)},
    {ON("sched", "on-cpu", "sched_switch", "on_on_cpu"), .type = HOOK_NEXT_THREAD},
    {ON("sched", "wakeup", "sched_waking", "on_wakeup"), .signature = SIGNATURE(thread, thread_declarations)},
    {ON("io", "start", "block_io_start", "on_io_start"), .signature = SIGNATURE(request, request_declarations),
     .older_tracepoint = "block_rq_issue"},
    {ON("io", "done", "block_rq_complete", "on_io_done"), .signature = SIGNATURE(request, request_declarations)},
};
/* clang-format on */

static const struct hook_kind profile_kind = {"profile", .type = HOOK_PROFILE, .routine = "on_sample"};
static const struct hook_kind sdt_kind = {"sdt", .type = HOOK_TRACEPOINT, .routine = "on_tracepoint"};
const struct hook_kind uprobe_kind = {.type = HOOK_UPROBE, .routine = "on_uprobe"};

static const char profile_prefix[] = "profile-";

struct search {
    const struct probe_name *description;
    void (*found)(void *self, const struct kernel_probe *probe);
    void *self;
};

/* Oracle's DTrace for Linux puts all of them in the module vmlinux. */
static void offer(const struct search *search, const struct kernel_probe *probe) {
    struct probe_name description = *search->description;
    if (string_equals(description.module, "vmlinux"))
        description.module = "";
    if (probe_name_matches(&description, &probe->name))
        search->found(search->self, probe);
}

static void offer_syscalls(const struct search *search, const struct hook_kind *kind) {
    struct probe_name description = *search->description;
    description.function = syscall_by_number(description.function);
    struct search named = {&description, search->found, search->self};
    for (int call = 0; call < ABI_SYSCALL_COUNT; call++)
        offer(&named, &(struct kernel_probe){{.fields = {kind->provider, "", syscall_name(call), kind->name}},
                                             kind,
                                             .number = 2 * (uint64_t)call + string_equals(kind->name, "return")});
}

static void offer_samples(const struct search *search) {
    profile_probe_vector rates = {0};
    profile_match(&(struct probe_name){.fields = {"", "", "", search->description->name}}, &rates);
    VECTOR_EACH (rate, &rates)
        if (!rate->is_blocked)
            offer(search, &(struct kernel_probe){rate->name, &profile_kind, .number = rate->interval});
    VECTOR_FREE(&rates);
}

void catalog_match(struct kernel_types *types, const struct probe_name *description, bool is_listing,
                   void (*found)(void *self, const struct kernel_probe *probe), void *self) {
    const struct search search = {description, found, self};
    const char *provider = description->provider;
    for (const struct hook_kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++) {
        if (!probe_field_matches(provider, kind->provider))
            continue;
        if (kind->type == HOOK_SYSCALL)
            offer_syscalls(&search, kind);
        else
            offer(&search, &(struct kernel_probe){{.fields = {kind->provider, "", "", kind->name}}, .kind = kind});
    }
    offer_samples(&search);
    bool is_open = !provider[0] || string_equals(provider, "*");
    if (is_open ? is_listing : probe_field_matches(provider, "sdt"))
        VECTOR_EACH (tracepoint, kernel_types_tracepoints(types))
            offer(&search,
                  &(struct kernel_probe){{.fields = {"sdt", "", "", tracepoint->name}}, &sdt_kind, tracepoint, 0});
}

struct near_search {
    const struct probe_name *description;
    struct near_names *near;
};

static void offer_near(void *self, const struct kernel_probe *probe) {
    const struct near_search *search = self;
    for (int field = 0; field < PROBE_FIELDS; field++) {
        if (!probe_field_matches(search->description->fields[field], probe->name.fields[field])) {
            suggestions_offer(&search->near->fields[field], probe->name.fields[field]);
            search->near->furthest = MAX(search->near->furthest, field + 1);
            return;
        }
    }
}

void catalog_near_names(struct kernel_types *types, const struct probe_name *description, struct near_names *near) {
    for (int field = 0; field < PROBE_FIELDS; field++)
        near->fields[field].wanted = description->fields[field];
    if (description->provider[0])
        catalog_match(types, &(struct probe_name){.fields = {"", "", "", ""}}, true, offer_near,
                      &(struct near_search){description, near});
}

bool catalog_alone_has(const struct probe_name *description) {
    const char *provider = description->provider;
    return string_equals(provider, "sched") || string_equals(provider, "io") || string_equals(provider, "sdt");
}

bool catalog_claims(const struct probe_name *description) {
    const char *provider = description->provider;
    return catalog_alone_has(description) || string_equals(provider, "syscall") || string_equals(provider, "proc") ||
           ((!provider[0] || string_equals(provider, "profile")) &&
            string_starts_with(description->name, profile_prefix) && profile_names_rate(description));
}

bool catalog_lacks(const struct probe_name *description) {
    return string_starts_with(description->name, "blocked") && profile_names_rate(description);
}
