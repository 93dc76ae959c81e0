/* agent/clock.c: the time, always on dowse's own monotonic clock, whatever the process's clocks say or allow. */
#include "agent/agent.h"

#include <linux/prctl.h>

enum { CLOCK_MONOTONIC_ID = 1, CLOCK_THREAD_ID = 3, CLOCK_COARSE_WALL_ID = 5, CLOCK_COARSE_MONOTONIC_ID = 6 };

static uint64_t read_clock(long clock, bool uses_vdso) {
    long time[2] = {0, 0};
    if (uses_vdso && agent_config.clock_gettime)
        ((int (*)(long, long *))agent_config.clock_gettime)(clock, time);
    else
        agent_syscall3(__NR_clock_gettime, clock, (long)time, 0);
    return (uint64_t)time[0] * 1000 * AGENT_MILLISECOND + (uint64_t)time[1];
}

/* Exact, since both coarse clocks move at the same tick. A time namespace shifts only the monotonic one. */
static OUT_OF_LINE uint64_t wall_gap(void) {
    for (;;) {
        uint64_t wall = read_clock(CLOCK_COARSE_WALL_ID, true), monotonic = read_clock(CLOCK_COARSE_MONOTONIC_ID, true);
        if (read_clock(CLOCK_COARSE_WALL_ID, true) == wall)
            return wall - monotonic;
    }
}

/* The vDSO reads the cycle counter too, except for its coarse clocks. */
static OUT_OF_LINE uint64_t ask_for_time(void) {
    bool is_coarse = agent_config.forbids_cycles && !agent_may_call(__NR_clock_gettime);
    uint64_t time = is_coarse ? read_clock(CLOCK_COARSE_MONOTONIC_ID, true)
                              : read_clock(CLOCK_MONOTONIC_ID, !agent_config.forbids_cycles);
    if (!time)
        return 0;
    uint64_t earlier_gap = LOAD(&agent_config.earlier_wall_gap);
    time += agent_config.clock_offset + (earlier_gap ? wall_gap() - earlier_gap : 0);
    return is_coarse && time < agent_config.least_time ? agent_config.least_time : time;
}

uint64_t agent_now(void) {
    if (agent_config.sample)
        return agent_config.sample->builtins[ABI_BUILTIN_TIMESTAMP];
    const struct abi_clock *clock = &agent_shared.clocks[LOAD(&agent_shared.clock) != 0];
    if (!clock->multiplier || agent_config.forbids_cycles)
        return ask_for_time();
    return (uint64_t)((__uint128_t)__builtin_ia32_rdtsc() * clock->multiplier >> 64) + clock->offset; /* x86-64 */
}

uint64_t agent_thread_time(void) {
    return read_clock(CLOCK_THREAD_ID, false);
}

uint64_t agent_pause_stopwatch(void) {
    return agent_config.program.has_stopwatches && agent_process.state == ABI_PROCESS_TRACED && agent_thread()
               ? agent_now()
               : 0;
}

uint64_t agent_resume_stopwatch(uint64_t paused_at) {
    struct abi_context *thread = paused_at ? agent_thread() : NULL;
    uint64_t now = thread ? agent_now() : 0;
    if (now <= paused_at)
        return 0;
    __atomic_fetch_add((uint64_t *)thread->variables, now - paused_at, __ATOMIC_RELAXED);
    return now - paused_at;
}

void agent_check_cycles(void) {
    int mode = PR_TSC_ENABLE;
    if (!agent_config.forbids_cycles)
        agent_syscall3(__NR_prctl, PR_GET_TSC, (long)&mode, 0);
    if (mode == PR_TSC_SIGSEGV)
        STORE(&agent_config.forbids_cycles, true);
}

void agent_before_namespace(void) {
    EXCHANGE_IF(&agent_config.earlier_wall_gap, 0, wall_gap());
}

void agent_after_namespace(void) {
    uint64_t earlier_gap = LOAD(&agent_config.earlier_wall_gap);
    if (!earlier_gap)
        return;
    uint64_t shift = wall_gap() - earlier_gap;
    if (EXCHANGE_IF(&agent_config.earlier_wall_gap, earlier_gap, 0))
        agent_config.clock_offset += shift;
}
