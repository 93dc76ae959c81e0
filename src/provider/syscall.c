/* The syscall provider: the entry and the return of each system call. Every module has every probe, since a `syscall`
 * instruction may learn its number only as it runs. */
#include "provider/common.h"
#include "provider/syscall_names.h"

#include <sys/syscall.h>

#define IN(name)                                                                                                       \
    { 0, ABI_LOCATION_REGISTER, 8, true, ABI_##name, ABI_NO_REGISTER, 1, 0 }

static const struct abi_location entry_arguments[] = {IN(RDI), IN(RSI), IN(RDX), IN(R10), IN(R8), IN(R9)};

static bool syscall_serves(const char *provider_field) {
    return probe_field_matches(provider_field, "syscall");
}

static void report(const struct provider_query *query, int number, bool is_return) {
    struct provider_probe probe = {.name = {{{"syscall", "", syscall_name(number), is_return ? "return" : "entry"}}}};
    if (!probe_field_matches(query->description->name, probe.name.name))
        return;
    if (number == SYS_rt_sigreturn) {
        probe.refusal = "unwinders know that code by its bytes, so it must not change";
    } else {
        struct site *site = ARENA_NEW(query->arena, struct site);
        *site = (struct site){.kind = SITE_EVENT,
                              .arguments = entry_arguments,
                              .argument_count = is_return ? 0 : COUNT_OF(entry_arguments),
                              .event = (is_return ? ABI_EVENT_SYSCALL_RETURN : ABI_EVENT_SYSCALL_ENTRY) + number};
        probe.sites = site;
        probe.site_count = 1;
    }
    query->found(query->self, &probe);
}

static void syscall_list_probes(const struct provider_query *query) {
    const struct probe_name *description = query->description;
    /* Oracle's DTrace for Linux puts them in this module. */
    bool has_module = probe_field_matches(description->module, "") || string_equals(description->module, "vmlinux");
    if (!has_module || !provider_is_meant(query, "syscall"))
        return;
    const char *function = syscall_by_number(description->function);
    for (int number = 0; number < ABI_SYSCALL_COUNT; number++) {
        const char *name = syscall_name(number);
        if (!probe_field_matches(function, name) || (number == SYS_rt_sigreturn && !string_equals(function, name)))
            continue;
        report(query, number, false);
        report(query, number, true);
    }
}

/* macOS has a twin of each call that can be cancelled, and its scripts name both. */
static const char *without_nocancel(const char *function) {
    for (int number = 0; number < ABI_SYSCALL_COUNT; number++) {
        const char *name = syscall_name(number);
        if (string_starts_with(function, name) && string_equals(function + strlen(name), "_nocancel"))
            return name;
    }
    return NULL;
}

static enum probe_field syscall_suggest(const struct provider_query *query, struct suggestions *suggestions) {
    if (!query->description->provider[0] || !provider_is_meant(query, "syscall"))
        return PROBE_FIELDS;
    enum probe_field furthest = PROBE_MODULE;
    for (int number = 0; number < ABI_SYSCALL_COUNT; number++)
        if (syscall_is_named(number) || number == ABI_SYSCALL_OTHER)
            furthest = probe_suggest(query, &(struct probe_name){{{"syscall", "", syscall_name(number), "entry"}}},
                                     suggestions, furthest);
    const char *plain = without_nocancel(query->description->function);
    if (plain)
        suggestions_settle(&suggestions[PROBE_FUNCTION], plain);
    else if (string_starts_with(query->description->function, "syscall_") && furthest <= PROBE_FUNCTION)
        suggestions_settle(&suggestions[PROBE_FUNCTION], syscall_name(ABI_SYSCALL_OTHER));
    suggestions_offer(&suggestions[PROBE_NAME], "return");
    return furthest;
}

const struct provider syscall_provider = {
    .name = "syscall",
    .serves = syscall_serves,
    .list_probes = syscall_list_probes,
    .suggest = syscall_suggest,
};
