/* The proc provider: processes and threads that start and end, exec, and signals sent. */
#include "provider/common.h"

_Static_assert(ABI_FACT_NAME == 0 && ABI_FACT_EGID == 8 && ABI_FACT_STATE == 10, "as in the translators");

/* Each argument is an id, with a pointer's type to choose its translator. A new process is still its parent's copy. */
static const char declarations[] =
    "struct __child; struct __process; struct __lwp;"
    "translator psinfo_t < struct __child *id > {"
    "    pr_pid = (long)id; pr_ppid = pid; pr_pgid = __pgid; pr_sid = __sid;"
    "    pr_uid = uid; pr_gid = gid; pr_euid = __euid; pr_egid = __egid;"
    "    pr_fname = execname; pr_psargs = __psargs(); pr_dmodel = PR_MODEL_LP64;"
    "    pr_argc = curpsinfo->pr_argc; pr_argv = curpsinfo->pr_argv; pr_envp = curpsinfo->pr_envp;"
    "    pr_projid = 0; pr_taskid = 0; pr_zoneid = 0;"
    "};"
    "translator psinfo_t < struct __process *id > {"
    "    pr_pid = (long)id;"
    "    pr_fname = __process_fact((long)id, 0); pr_psargs = __process_fact((long)id, 1);"
    "    pr_ppid = strtoll(__process_fact((long)id, 2)); pr_pgid = strtoll(__process_fact((long)id, 3));"
    "    pr_sid = strtoll(__process_fact((long)id, 4));"
    "    pr_uid = strtoll(__process_fact((long)id, 5)); pr_gid = strtoll(__process_fact((long)id, 6));"
    "    pr_euid = strtoll(__process_fact((long)id, 7)); pr_egid = strtoll(__process_fact((long)id, 8));"
    "    pr_dmodel = PR_MODEL_LP64; pr_projid = 0; pr_taskid = 0; pr_zoneid = 0;"
    "};"
    "translator lwpsinfo_t < struct __lwp *id > {"
    "    pr_lwpid = (long)id; pr_sname = __process_fact((long)id, 10)[0];"
    "};";

#define TEXT(type) (&(const struct foreign_type){.kind = FOREIGN_TEXT, .name = (type)})
#define SIGNATURE(arguments) (&(const struct foreign_signature){arguments, COUNT_OF(arguments), declarations, NULL})

static const struct foreign_argument child[] = {{TEXT("struct __child *"), TEXT("psinfo_t *"), 0}};
static const struct foreign_argument path[] = {{TEXT("string"), NULL, 0}};
static const struct foreign_argument number[] = {{TEXT("int"), NULL, 0}};
static const struct foreign_argument thread[] = {{TEXT("struct __lwp *"), TEXT("lwpsinfo_t *"), 0},
                                                 {TEXT("struct __process *"), TEXT("psinfo_t *"), 1}};
static const struct foreign_argument signal_sent[] = {{TEXT("struct __lwp *"), TEXT("lwpsinfo_t *"), 0},
                                                      {TEXT("struct __process *"), TEXT("psinfo_t *"), 1},
                                                      {TEXT("int"), NULL, 2}};

static const struct proc_probe {
    const char *name;
    struct site site;
    const struct foreign_signature *signature;
} probes[] = {
    {"create", {SITE_EVENT, .event = ABI_EVENT_CREATE}, SIGNATURE(child)},
    {"start", {SITE_EVENT, .event = ABI_EVENT_START}, NULL},
    {"exec", {SITE_EVENT, .event = ABI_EVENT_EXEC}, SIGNATURE(path)},
    {"exec-success", {SITE_EVENT, .event = ABI_EVENT_EXEC_SUCCESS}, NULL},
    {"exec-failure", {SITE_EVENT, .event = ABI_EVENT_EXEC_FAILURE}, SIGNATURE(number)},
    {"exit", {SITE_EVENT, .event = ABI_EVENT_EXIT}, SIGNATURE(number)},
    {"lwp-create", {SITE_EVENT, .event = ABI_EVENT_LWP_CREATE}, SIGNATURE(thread)},
    {"lwp-start", {SITE_EVENT, .event = ABI_EVENT_LWP_START}, NULL},
    {"lwp-exit", {SITE_EVENT, .event = ABI_EVENT_LWP_EXIT}, NULL},
    {"signal-send", {SITE_EVENT, .event = ABI_EVENT_SIGNAL_SEND}, SIGNATURE(signal_sent)},
};

static bool proc_serves(const char *provider_field) {
    return probe_field_matches(provider_field, "proc");
}

static struct probe_name name_of(const struct proc_probe *probe) {
    return (struct probe_name){{{"proc", "", "", probe->name}}};
}

static void proc_list_probes(const struct provider_query *query) {
    for (size_t i = 0; i < COUNT_OF(probes) && provider_is_meant(query, "proc"); i++) {
        struct provider_probe probe = {name_of(&probes[i]), &probes[i].site, 1,
                                       .signature = query->with_types ? probes[i].signature : NULL};
        if (probe_name_matches(query->description, &probe.name))
            query->found(query->self, &probe);
    }
}

static enum probe_field proc_suggest(const struct provider_query *query, struct suggestions *suggestions) {
    if (!query->description->provider[0] || !provider_is_meant(query, "proc"))
        return PROBE_FIELDS;
    enum probe_field furthest = PROBE_MODULE;
    for (size_t i = 0; i < COUNT_OF(probes); i++) {
        struct probe_name name = name_of(&probes[i]);
        furthest = probe_suggest(query, &name, suggestions, furthest);
    }
    return furthest;
}

const struct provider proc_provider = {
    .name = "proc",
    .serves = proc_serves,
    .list_probes = proc_list_probes,
    .suggest = proc_suggest,
};
