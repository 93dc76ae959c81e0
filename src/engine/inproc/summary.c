/* What a trace could not see, said once at its end. */
#include "engine/inproc/inproc.h"

#include <inttypes.h>

enum { NAMES_SHOWN = 8 };

static const char *plural(uint64_t count, const char *one, const char *many) {
    return count == 1 ? one : many;
}

static void tell_of_children(struct inproc *inproc) {
    uint64_t born = store_count(&inproc->store, ABI_CHILDREN);
    uint64_t count = born + inproc->earlier_children;
    if (count && !inproc->follows_children)
        notice(inproc->notices, "%" PRIu64 " child %s not traced; -x follow takes in children", count,
               plural(count, "process was", "processes were"));
}

/* The first few of the map's keys. */
static void list_names(const struct map *set, struct text *names) {
    for (size_t i = 0; i < MIN(set->entries.count, NAMES_SHOWN); i++)
        text_printf(names, "%s%.*s", i ? ", " : "", (int)set->entries.items[i].key_size,
                    (const char *)set->entries.items[i].key);
    if (set->entries.count > NAMES_SHOWN)
        text_printf(names, " and %zu more", set->entries.count - NAMES_SHOWN);
}

static void tell_of_overwritten(struct inproc *inproc) {
    struct text names = {0};
    list_names(&inproc->overwritten, &names);
    if (names.length)
        notice(
            inproc->notices,
            "the result is partial: the program or a debugger wrote over the probes in %s, which then fired no more\n"
            "  turn off its hot patching or hooking, or probe their callers",
            text_string(&names));
    text_free(&names);
}

static void tell_of_early_returns(struct inproc *inproc) {
    struct map functions = {0};
    struct text names = {0};
    const address_vector *probes = leases_early_probes(&inproc->leases, &inproc->store);
    VECTOR_EACH (id, probes)
        if (*id - 1 < inproc->probes.names.count)
            map_put_string(&functions, probe_table_name(&inproc->probes, (uint32_t)*id)->function, inproc);
    list_names(&functions, &names);
    if (names.length)
        notice(inproc->notices,
               "some returns of %s fired early, at a tail call, where the result is unreadable\n"
               "  enable the return probes of the functions that they jump to, for the true values and times",
               text_string(&names));
    text_free(&names);
    map_free(&functions);
}

void summary_give(struct inproc *inproc) {
    struct store *store = &inproc->store;
    notice_cut_strings(inproc->notices, store_count(store, ABI_CUT_STRINGS), inproc->program->string_size);
    uint64_t count = inproc->unanswered + store_count(store, ABI_UNANSWERED_REQUESTS);
    if (count)
        notice(inproc->notices,
               "%" PRIu64 " %s a program gave up waiting for dowse, which was stopped or blocked, so new libraries, "
               "children and programs had no probes until it was back\n"
               "  -x bufpolicy=wait makes programs wait for as long as it takes",
               count, plural(count, "time", "times"));
    if (store_count(store, ABI_SECCOMP_FILTERS))
        notice(inproc->notices, "a traced program installed a seccomp filter; from then on its probes made no system "
                                "calls, so they could not read its heap, and its new libraries got none");
    count = store_count(store, ABI_UNSEEN_RETURNS);
    if (count)
        notice(inproc->notices,
               "syscall::munmap:return did not fire for %" PRIu64 " detached %s unmapped its own stack", count,
               plural(count, "thread, which", "threads, each of which"));
    tell_of_overwritten(inproc);
    tell_of_children(inproc);
    tell_of_early_returns(inproc);
}
