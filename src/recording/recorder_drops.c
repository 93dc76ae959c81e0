/* Notes each burst of drops with the stretch of time that holds it. A probe only counts what it drops, so the counts
 * are read often: a drop lies between the reading that found it and the one before. */
#include "recording/recorder_private.h"

#include "base/clock.h"

#define COUNT_INTERVAL (5 * MILLISECOND)
#define QUIET_ENOUGH (50 * MILLISECOND)
#define LONGEST_BURST SECOND

void drops_take(void *self, enum trace_drop kind, uint64_t count) {
    struct recorder *recorder = self;
    recorder->status.drops += count;
    struct drop_burst *burst = &recorder->bursts[kind < TRACE_DROP_KINDS ? (size_t)kind : LOSS_DAMAGED];
    burst->since = burst->count ? burst->since : recorder->drops_counted_at;
    burst->until = recorder_now(recorder);
    burst->count += count;
}

static void tell(struct recorder *recorder, size_t kind) {
    struct drop_burst *burst = &recorder->bursts[kind];
    sink_report_faults(recorder);
    recorder->context.losses.unreported[kind] += burst->count;
    recorder->next_note = (struct recording_note){
        .kind = NOTE_DROP, .time = burst->until, .span = burst->until - burst->since, .count = burst->count};
    losses_report(&recorder->context.losses);
    recorder->next_note = (struct recording_note){0};
    burst->count = 0;
}

void drops_poll(struct recorder *recorder) {
    uint64_t now = recorder_now(recorder);
    if (now - recorder->drops_counted_at < COUNT_INTERVAL)
        return;
    engine_count_drops(recorder->session.engine);
    recorder->drops_counted_at = now;
    for (size_t kind = 0; kind < LOSS_KINDS; kind++) {
        const struct drop_burst *burst = &recorder->bursts[kind];
        if (burst->count && now >= MIN(burst->until + QUIET_ENOUGH, burst->since + LONGEST_BURST))
            tell(recorder, kind);
    }
}

void drops_finish(struct recorder *recorder) {
    for (size_t kind = 0; kind < LOSS_KINDS; kind++)
        if (recorder->bursts[kind].count)
            tell(recorder, kind);
}
