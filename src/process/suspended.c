#include "process/suspended.h"

#include "base/text.h"
#include "process/guards.h"
#include "process/proc.h"
#include "process/signal_frame.h"
#include "process/touched.h"

#include <signal.h>

/* Many programs catch a timer's signal and have no fibres. The search holds one of those for milliseconds at most. */
#define CHEAP_SEARCH (UINT64_C(16) << 20)
#define LONGEST_SEARCH (UINT64_C(256) << 20) /* while a thread is on a fibre */
#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

enum { CHUNK_WORDS = 32768 };

/* Go catches every signal, and moves a goroutine only at places of its own choice. */
static bool catches_timers(pid_t pid) {
    const uint64_t of_timers = SIGNAL_BIT(SIGALRM) | SIGNAL_BIT(SIGVTALRM) | SIGNAL_BIT(SIGPROF);
    const uint64_t of_go = of_timers | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGSTKFLT);
    struct proc_status status;
    struct text timers = {0};
    bool catches = proc_status(pid, &status) && status.caught_signals && (status.caught_signals & of_go) != of_go &&
                   ((status.caught_signals & of_timers) || (proc_read(pid, "timers", &timers) && timers.length));
    text_free(&timers);
    return catches;
}

/* NULL if it is on another. The C library keeps the descriptor of any thread but the first on top of its stack. */
static const struct mapping *own_stack_in_use(const struct held_thread *thread, pid_t pid,
                                              const mapping_vector *mappings) {
    uint64_t sp = thread->registers.rsp, descriptor = thread->registers.fs_base;
    const struct mapping *mapping = mapping_at(mappings, sp);
    bool is_own = mapping && (thread->tid == pid ? string_equals(mapping->path, "[stack]")
                                                 : descriptor > sp && descriptor < mapping->end);
    return is_own ? mapping : NULL;
}

static void search_run(const struct process *process, const struct touched_run *run, address_vector *found) {
    uint64_t *words = memory_resize(NULL, CHUNK_WORDS + WORD_FPU, sizeof(*words));
    for (uint64_t start = run->start; start < run->end; start += CHUNK_WORDS * sizeof(*words)) {
        size_t count = MIN(CHUNK_WORDS + WORD_FPU, (run->end - start) / sizeof(*words));
        guards_read_around(process, start, words, count * sizeof(*words));
        for (size_t i = 0; i + WORD_FPU < count; i += 2) {
            uint64_t address = start + i * sizeof(*words);
            if (is_signal_context(words + i, address) && !is_on_alternate_stack(words + i, address))
                VECTOR_PUSH(found, address + WORD_PC * sizeof(*words));
        }
    }
    free(words);
}

void suspended_find_frames(const struct hold *hold, const mapping_vector *mappings, address_vector *slots) {
    if (!catches_timers(hold->process->pid))
        return;
    address_vector own_stacks = {0};
    uint64_t budget = CHEAP_SEARCH, size = 0;
    VECTOR_EACH (thread, &hold->threads) {
        const struct mapping *stack = own_stack_in_use(thread, hold->process->pid, mappings);
        if (stack)
            VECTOR_PUSH(&own_stacks, stack->start);
        else
            budget = LONGEST_SEARCH;
    }
    addresses_sort(&own_stacks);
    touched_vector runs = {0};
    VECTOR_EACH (mapping, mappings) {
        size_t index = addresses_lower_bound(&own_stacks, mapping->start), first = runs.count;
        bool is_own_stack = index < own_stacks.count && own_stacks.items[index] == mapping->start;
        if (size <= budget && mapping->readable && mapping->writable && !mapping->shared && !is_own_stack)
            touched_find(hold->process, mapping, &runs);
        for (size_t i = first; i < runs.count; i++)
            size += runs.items[i].end - runs.items[i].start;
    }
    for (size_t i = 0; i < runs.count && size <= budget; i++)
        search_run(hold->process, &runs.items[i], slots);
    addresses_sort(slots);
    VECTOR_FREE(&runs);
    VECTOR_FREE(&own_stacks);
}
