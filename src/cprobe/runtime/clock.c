/* The time on dowse's own monotonic clock, whatever the program's clocks say or allow. */
#include "cprobe/runtime/runtime.h"

#include <time.h>

#define SECOND UINT64_C(1000000000)

static uint64_t least_time;       /* for the coarse clock, which lags */
static uint64_t earlier_wall_gap; /* 0, or how far the wall clock was ahead before a setns() */
static uint64_t setns_time;       /* by the wall clock */

static uint64_t read_clock(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

/* Exact, since both coarse clocks move at the same tick. A time namespace shifts only the monotonic one. */
static uint64_t wall_gap(void) {
    for (;;) {
        uint64_t wall = read_clock(CLOCK_REALTIME_COARSE), monotonic = read_clock(CLOCK_MONOTONIC_COARSE);
        if (read_clock(CLOCK_REALTIME_COARSE) == wall)
            return wall - monotonic;
    }
}

/* Nothing is hooked after the call, so it counts as over once the clock has moved, or a second has passed. */
static void follow_namespace(uint64_t earlier_gap) {
    uint64_t shift = wall_gap() - earlier_gap;
    if ((shift || read_clock(CLOCK_REALTIME_COARSE) - setns_time > SECOND) &&
        __sync_bool_compare_and_swap(&earlier_wall_gap, earlier_gap, 0))
        runtime.clock_offset += shift;
}

/* The vDSO reads the cycle counter too, except for its coarse clocks. */
static uint64_t read_time(void) {
    uint64_t earlier_gap = __atomic_load_n(&earlier_wall_gap, __ATOMIC_ACQUIRE);
    if (earlier_gap)
        follow_namespace(earlier_gap);
    uint64_t time = runtime.forbids_cycles ? system_time() : read_clock(CLOCK_MONOTONIC);
    if (time)
        return time + runtime.clock_offset;
    time = read_clock(CLOCK_MONOTONIC_COARSE) + runtime.clock_offset;
    return time > least_time ? time : least_time;
}

void ap_GetTime(ap_TimeT *now) {
    *now = (ap_TimeT)read_time();
}

void clock_check_cycles(void) {
    if (!runtime.forbids_cycles && system_forbids_cycles())
        __atomic_store_n(&runtime.forbids_cycles, true, __ATOMIC_RELAXED);
}

void clock_before_filter(void) {
    clock_check_cycles();
    least_time = read_time();
}

void clock_before_namespace(void) {
    if (__atomic_load_n(&earlier_wall_gap, __ATOMIC_ACQUIRE))
        follow_namespace(earlier_wall_gap);
    setns_time = read_clock(CLOCK_REALTIME_COARSE);
    __atomic_store_n(&earlier_wall_gap, wall_gap(), __ATOMIC_RELEASE);
}
