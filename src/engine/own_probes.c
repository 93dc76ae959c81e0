#include "engine/own_probes.h"

#include "base/clock.h"
#include "base/options.h"
#include "ir/trace.h"

#define SHORTEST_TICK (200 * MICROSECOND)

enum { LONGEST_TICK_BACKLOG = 100 };

static const char tick_prefix[] = "tick-";

static void match_tick(struct probe_table *table, const struct probe_name *description, const char *tick,
                       own_probe_vector *found) {
    struct probe_name name = {.fields = {"profile", "", "", tick}};
    uint64_t interval = 0;
    if (probe_name_matches(description, &name) && options_parse_interval(tick + strlen(tick_prefix), &interval) &&
        interval >= SHORTEST_TICK)
        VECTOR_PUSH(found, {probe_table_add(table, &name), interval});
}

void own_probes_match(struct probe_table *table, const struct probe_name *description, own_probe_vector *found) {
    static const char *const listed_ticks[] = {"tick-1", "tick-10", "tick-100", "tick-500", "tick-1000", "tick-5000"};
    for (uint32_t id = TRACE_PROBE_BEGIN; id <= TRACE_PROBE_ERROR; id++)
        if (probe_name_matches(description, probe_table_name(table, id)))
            VECTOR_PUSH(found, {id, 0});
    if (probe_field_is_pattern(description->name))
        for (size_t i = 0; i < COUNT_OF(listed_ticks); i++)
            match_tick(table, description, listed_ticks[i], found);
    else if (string_starts_with(description->name, tick_prefix))
        match_tick(table, description, description->name, found);
}

bool own_probes_claim(const struct probe_name *description) {
    const char *name = description->name;
    bool is_tick = string_starts_with(name, tick_prefix);
    if (string_equals(description->provider, is_tick ? "profile" : "dtrace"))
        return true;
    return !description->provider[0] &&
           (is_tick || string_equals(name, "BEGIN") || string_equals(name, "END") || string_equals(name, "ERROR"));
}

static struct own_firing *firing_of(const own_firing_vector *firings, uint32_t probe) {
    VECTOR_EACH (firing, firings)
        if (firing->probe == probe)
            return firing;
    return NULL;
}

const struct own_firing *own_firings_find(const own_firing_vector *firings, uint32_t probe) {
    return firing_of(firings, probe);
}

static void add_clause(own_firing_vector *firings, struct arena *arena, const struct own_probe *probe,
                       uint32_t clause) {
    struct own_firing *firing = firing_of(firings, probe->id);
    if (!firing) {
        VECTOR_PUSH_IN(arena, firings, {.probe = probe->id, .interval = probe->interval});
        firing = &firings->items[firings->count - 1];
    }
    VECTOR_PUSH_IN(arena, &firing->clauses, clause);
}

void own_firings_add(own_firing_vector *firings, struct arena *arena, struct probe_table *table,
                     const struct probe_name *description, uint32_t clause) {
    own_probe_vector own = {0};
    own_probes_match(table, description, &own);
    VECTOR_EACH (probe, &own)
        add_clause(firings, arena, probe, clause);
    VECTOR_FREE(&own);
}

void own_firings_start(own_firing_vector *firings, uint64_t now) {
    VECTOR_EACH (firing, firings)
        firing->due = now + firing->interval;
}

static struct own_firing *next_tick(const own_firing_vector *firings) {
    struct own_firing *next = NULL;
    VECTOR_EACH (firing, firings)
        if (firing->interval && (!next || firing->due < next->due))
            next = firing;
    return next;
}

uint64_t own_firings_wait(const own_firing_vector *firings, uint64_t now, uint64_t timeout) {
    const struct own_firing *tick = next_tick(firings);
    return tick ? MIN(timeout, tick->due > now ? tick->due - now : 0) : timeout;
}

const struct own_firing *own_firings_due(own_firing_vector *firings, uint64_t now) {
    struct own_firing *tick = next_tick(firings);
    if (!tick || tick->due > now)
        return NULL;
    if (now - tick->due > MAX(SECOND, LONGEST_TICK_BACKLOG * MIN(tick->interval, SECOND)))
        tick->due = now;
    tick->due += tick->interval;
    return tick;
}
