/* The plockstat provider: glibc's mutexes and read-write locks, with DTrace's names and arguments. */
#include "provider/function_names.h"

static const struct lock_function {
    const char *name;
    enum abi_lock_operation operation;
    bool only_tries;
} lock_functions[] = {
    {"pthread_mutex_lock", ABI_MUTEX_LOCK, false},           {"pthread_mutex_trylock", ABI_MUTEX_LOCK, true},
    {"pthread_mutex_timedlock", ABI_MUTEX_LOCK, false},      {"pthread_mutex_clocklock", ABI_MUTEX_LOCK, false},
    {"pthread_mutex_unlock", ABI_MUTEX_UNLOCK, false},       {"pthread_cond_wait", ABI_MUTEX_WAIT, false},
    {"pthread_cond_timedwait", ABI_MUTEX_WAIT, false},       {"pthread_cond_clockwait", ABI_MUTEX_WAIT, false},
    {"pthread_rwlock_rdlock", ABI_READ_LOCK, false},         {"pthread_rwlock_tryrdlock", ABI_READ_LOCK, true},
    {"pthread_rwlock_timedrdlock", ABI_READ_LOCK, false},    {"pthread_rwlock_clockrdlock", ABI_READ_LOCK, false},
    {"pthread_rwlock_wrlock", ABI_WRITE_LOCK, false},        {"pthread_rwlock_trywrlock", ABI_WRITE_LOCK, true},
    {"pthread_rwlock_timedwrlock", ABI_WRITE_LOCK, false},   {"pthread_rwlock_clockwrlock", ABI_WRITE_LOCK, false},
    {"pthread_rwlock_unlock", ABI_READ_WRITE_UNLOCK, false},
};

#define TEXT(type) (&(const struct foreign_type){.kind = FOREIGN_TEXT, .name = (type)})

static const struct foreign_argument arguments[] = {
    {TEXT("void *"), NULL, 0}, {TEXT("int"), NULL, 1}, {TEXT("int"), NULL, 2}};

static const struct lock_probe {
    const char *name;
    struct foreign_signature signature;
} lock_probes[2][ABI_LOCK_EVENT_COUNT] = {
    {{"mutex-acquire", {arguments, .count = 3}},
     {"mutex-release", {arguments, .count = 2}},
     {"mutex-block", {arguments, .count = 1}},
     {"mutex-blocked", {arguments, .count = 2}},
     {"mutex-error", {arguments, .count = 2}}},
    {{"rw-acquire", {arguments, .count = 2}},
     {"rw-release", {arguments, .count = 2}},
     {"rw-block", {arguments, .count = 2}},
     {"rw-blocked", {arguments, .count = 3}},
     {"rw-error", {arguments, .count = 3}}},
};

static bool plockstat_serves(const char *provider_field) {
    return probe_field_matches(provider_field, "plockstat");
}

/* Before glibc 2.34 the functions are libpthread's, and those of libc only forward to them. */
static bool has_glibc_locks(const struct provider_query *query) {
    const struct image_facts *facts = image_facts(query->image);
    if (query->is_executable)
        return !facts->interpreter && image_symbol(query->image, "__libc_setup_tls");
    return (string_equals(facts->name, "libc.so.6") || string_equals(facts->name, "libpthread.so.0")) &&
           image_symbol(query->image, "pthread_create");
}

static bool has_event(const struct lock_function *function, enum abi_lock_event event) {
    bool unlocks = function->operation == ABI_MUTEX_UNLOCK || function->operation == ABI_READ_WRITE_UNLOCK;
    if (event == ABI_LOCK_RELEASE)
        return unlocks || function->operation == ABI_MUTEX_WAIT;
    return event == ABI_LOCK_ERROR || (!unlocks && (event == ABI_LOCK_ACQUIRE || !function->only_tries));
}

/* Older versions of a function are short wrappers around the newest. */
static const struct image_function *find_function(const struct provider_query *query, const char *name) {
    struct provider_query named = *query;
    named.description = &(struct probe_name){{{"", "", name, ""}}};
    probed_name_vector names = function_names_match(&named);
    const struct image_function *longest = NULL;
    VECTOR_EACH (probed, &names)
        VECTOR_EACH (function, &probed->functions)
            if (!longest || (*function)->ranges[0].end - (*function)->ranges[0].start >
                                longest->ranges[0].end - longest->ranges[0].start)
                longest = *function;
    return longest;
}

static void report_function(const struct provider_query *query, const struct lock_function *known) {
    struct probe_name name = {
        {{provider_name_for(query, "plockstat"), image_facts(query->image)->name, known->name, ""}}};
    const struct image_function *function = NULL;
    for (enum abi_lock_event event = 0; event < ABI_LOCK_EVENT_COUNT; event++) {
        const struct lock_probe *probe = &lock_probes[known->operation > ABI_MUTEX_WAIT][event];
        if (!has_event(known, event) || !probe_field_matches(query->description->name, probe->name))
            continue;
        function = function ? function : find_function(query, known->name);
        if (!function)
            return;
        struct site site = {SITE_LOCK, function, .event = event, .operation = known->operation};
        name.name = probe->name;
        query->found(query->self, &(struct provider_probe){name, arena_copy(query->arena, &site, sizeof(site)), 1,
                                                           .signature = query->with_types ? &probe->signature : NULL});
    }
    /* Scripts name these beside the others, and must not fail for that. */
    name.name = query->description->name;
    if (known == lock_functions && (string_equals(name.name, "mutex-spin") || string_equals(name.name, "mutex-spun")))
        query->found(query->self,
                     &(struct provider_probe){
                         name, .refusal = "glibc spins only on adaptive mutexes, and dowse cannot see that"});
}

static void plockstat_list_probes(const struct provider_query *query) {
    if (!module_matches(query) || !has_glibc_locks(query))
        return;
    for (size_t i = 0; i < COUNT_OF(lock_functions); i++)
        if (probe_field_matches(query->description->function, lock_functions[i].name))
            report_function(query, &lock_functions[i]);
}

static enum probe_field plockstat_suggest(const struct provider_query *query, struct suggestions *suggestions) {
    if (!query->description->provider[0] || !has_glibc_locks(query))
        return PROBE_FIELDS;
    if (!module_matches(query)) {
        module_suggest(query, &suggestions[PROBE_MODULE]);
        return PROBE_MODULE;
    }
    bool has_function = false;
    for (size_t i = 0; i < COUNT_OF(lock_functions); i++) {
        has_function |= probe_field_matches(query->description->function, lock_functions[i].name);
        suggestions_offer(&suggestions[PROBE_FUNCTION], lock_functions[i].name);
    }
    for (size_t kind = 0; kind < COUNT_OF(lock_probes); kind++)
        for (size_t event = 0; event < ABI_LOCK_EVENT_COUNT; event++)
            suggestions_offer(&suggestions[PROBE_NAME], lock_probes[kind][event].name);
    return has_function ? PROBE_NAME : PROBE_FUNCTION;
}

const struct provider plockstat_provider = {
    .name = "plockstat",
    .serves = plockstat_serves,
    .list_probes = plockstat_list_probes,
    .suggest = plockstat_suggest,
};
