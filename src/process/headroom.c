#include "process/headroom.h"

#include "base/text.h"
#include "process/guards.h"
#include "process/mappings.h"
#include "process/touched.h"

#include <sys/resource.h>

enum { KERNEL_STACK_GAP = 1 << 20, DESCRIPTOR_WORDS = 288, DESCRIPTOR_REACH = 16 << 10, LOWEST_ADDRESS = 64 << 10 };

static uint64_t bottom_of_main_stack(const struct process *process, const struct mapping *stack) {
    struct rlimit limit;
    if (prlimit(process->pid, RLIMIT_STACK, NULL, &limit) != 0)
        return stack->start;
    uint64_t lowest = MAX(stack->end - MIN(limit.rlim_cur, stack->end), stack[-1].end + KERNEL_STACK_GAP);
    return MIN(lowest, stack->start);
}

/* glibc and musl put a thread's descriptor on top of its stack. It starts with its own address, and has the start and
 * the size of the whole block side by side. */
static uint64_t bottom_of_thread_stack(const struct process *process, const struct mapping *stack,
                                       const struct user_regs_struct *registers) {
    uint64_t descriptor = registers->fs_base, words[DESCRIPTOR_WORDS];
    if (descriptor < registers->rsp || descriptor >= stack->end)
        return 0;
    guards_read_around(process, descriptor, words, sizeof(words));
    for (size_t i = 1; words[0] == descriptor && i + 1 < COUNT_OF(words); i++) {
        uint64_t start = words[i], size = words[i + 1];
        if (start < LOWEST_ADDRESS || start > registers->rsp || start + size - descriptor > DESCRIPTOR_REACH)
            continue;
        struct mapping block = {.start = MAX(align_up(start, PAGE_BYTES), stack->start), .end = stack->end};
        return guards_find_below(process, &block, registers->rsp) ?: block.start;
    }
    return 0;
}

/* A page that cannot be read counts as used. */
static uint64_t first_used_in(const struct process *process, const struct touched_run *run) {
    uint64_t words[PAGE_BYTES / sizeof(uint64_t)];
    for (uint64_t page = run->start; page < run->end; page += PAGE_BYTES) {
        if (!process_read(process, page, words, sizeof(words)))
            return page;
        for (size_t i = 0; i < COUNT_OF(words); i++)
            if (words[i])
                return page + i * sizeof(*words);
    }
    return 0;
}

bool headroom_find(const struct process *process, const mapping_vector *mappings, pid_t tid,
                   const struct user_regs_struct *registers, struct headroom *headroom) {
    const struct mapping *stack = mapping_at(mappings, registers->rsp);
    if (!stack || stack == mappings->items)
        return false;
    /* Another thread may be running in one of the main thread's arrays. */
    bool is_main = tid == process->pid && string_equals(stack->path, "[stack]");
    uint64_t bottom =
        is_main ? bottom_of_main_stack(process, stack) : bottom_of_thread_stack(process, stack, registers);
    if (!bottom || bottom >= registers->rsp)
        return false;
    struct mapping below = *stack;
    below.start = MAX(bottom, stack->start);
    below.end = align_up(registers->rsp + 1, PAGE_BYTES);
    touched_vector runs = {0};
    touched_find(process, &below, &runs);
    uint64_t used = 0;
    VECTOR_EACH (run, &runs)
        used = used ?: first_used_in(process, run);
    VECTOR_FREE(&runs);
    *headroom = (struct headroom){bottom, MIN(used ?: UINT64_MAX, (uint64_t)registers->rsp)};
    return true;
}
