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

static void tell_of_early_returns(struct inproc *inproc) {
    struct map functions = {0};
    struct text names = {0};
    VECTOR_EACH (tail, &inproc->tail_sites) {
        const char *function = probe_table_name(&inproc->probes, tail->probe)->function;
        if (!(store_site(&inproc->store, tail->site)->flags & ABI_SITE_FIRED_EARLY) ||
            map_get_string(&functions, function))
            continue;
        map_put_string(&functions, function, tail);
        if (functions.entries.count <= NAMES_SHOWN)
            text_printf(&names, "%s%s", names.length ? ", " : "", function);
    }
    if (functions.entries.count > NAMES_SHOWN)
        text_printf(&names, " and %zu more", functions.entries.count - NAMES_SHOWN);
    if (names.length)
        notice(inproc->notices,
               "some returns of %s fired early, at a tail call and with arg1 0\n"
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
    tell_of_children(inproc);
    tell_of_early_returns(inproc);
}
