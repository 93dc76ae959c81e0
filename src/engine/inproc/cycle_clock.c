#include "engine/inproc/cycle_clock.h"

#include "base/clock.h"
#include "base/file.h"
#include "x86/cycles.h"

#define ROUGH_CALIBRATION (MILLISECOND / 25)
#define CALIBRATION (2 * MILLISECOND)
#define ADJUSTMENT_INTERVAL (200 * MILLISECOND)

enum { SAMPLE_TRIES = 8, GREATEST_CORRECTION = 2000 /* one part in this many */ };

/* The tightest of a few, since the thread may be interrupted between the readings. */
static struct cycle_sample sample(void) {
    struct cycle_sample best = {0};
    uint64_t least = UINT64_MAX;
    for (int i = 0; i < SAMPLE_TRIES; i++) {
        uint64_t before = cycles_read();
        uint64_t time = clock_now();
        uint64_t spread = cycles_read() - before;
        if (spread < least)
            best = (struct cycle_sample){before + spread / 2, time};
        least = MIN(least, spread);
    }
    return best;
}

/* The conversion's multiplier is a fraction, so a cycle must be well under a nanosecond. */
static bool is_fast_enough(struct cycle_sample first) {
    struct cycle_sample now = sample();
    while (now.time - first.time < ROUGH_CALIBRATION)
        now = sample();
    return now.cycles - first.cycles > (now.time - first.time) / 16 * 17;
}

void cycle_clock_open(struct cycle_clock *clock) {
    struct text source = {0};
    struct error ignored;
    *clock = (struct cycle_clock){0};
    if (file_read("/sys/devices/system/clocksource/clocksource0/current_clocksource", 64, &source, &ignored))
        clock->is_used = string_equals(text_string(&source), CYCLES_CLOCKSOURCE "\n");
    text_free(&source);
    if (!clock->is_used)
        return;
    clock->first = sample();
    clock->is_used = is_fast_enough(clock->first);
}

static uint64_t convert(struct abi_clock conversion, uint64_t cycles) {
    return (uint64_t)((__uint128_t)cycles * conversion.multiplier >> 64) + conversion.offset;
}

static void steer(struct cycle_clock *clock, struct abi_shared *shared) {
    uint64_t elapsed = clock_now() - clock->first.time;
    if (elapsed < CALIBRATION)
        clock_sleep(CALIBRATION - elapsed);
    struct cycle_sample now = sample();
    uint64_t rate =
        (uint64_t)(((__uint128_t)(now.time - clock->first.time) << 64) / (now.cycles - clock->first.cycles));
    uint64_t reading = clock->conversion.multiplier ? convert(clock->conversion, now.cycles) : now.time;
    /* Aim to make up the difference over the next few intervals. */
    __int128_t correction = (__int128_t)rate * (int64_t)(now.time - reading) / (int64_t)(4 * ADJUSTMENT_INTERVAL);
    __int128_t most = rate / GREATEST_CORRECTION;
    clock->conversion = (struct abi_clock){rate + (uint64_t)MAX(-most, MIN(correction, most)), 0};
    clock->conversion.offset = reading - convert(clock->conversion, now.cycles);
    clock->slot ^= 1;
    shared->clocks[clock->slot] = clock->conversion;
    __atomic_store_n(&shared->clock, clock->slot * sizeof(struct abi_clock), __ATOMIC_RELEASE);
}

void cycle_clock_adjust(struct cycle_clock *clock, struct abi_shared *shared) {
    if (clock->adjusted_at && clock_now() - clock->adjusted_at < ADJUSTMENT_INTERVAL)
        return;
    if (clock->is_used)
        steer(clock, shared);
    /* It moves only when the wall clock is set, so that `walltimestamp` does not jitter. */
    uint64_t wall_offset = clock_read(CLOCK_REALTIME) - clock_now();
    if (wall_offset - shared->wall_offset + MILLISECOND > 2 * MILLISECOND)
        shared->wall_offset = wall_offset;
    clock->adjusted_at = clock_now();
}

uint64_t cycle_clock_now(const struct cycle_clock *clock) {
    return clock->conversion.multiplier ? convert(clock->conversion, cycles_read()) : clock_now();
}
