#include "engine/inproc/proxy.h"

#include "base/clock.h"
#include "engine/inproc/agent_image.h"
#include "image/address_space.h"
#include "process/other.h"
#include "x86/idioms.h"

#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { DEEPEST_FIRING = 2048 }; /* bytes of the thread's stack, with room to spare */

static uint64_t stack_word(const struct abi_sample *sample, uint64_t offset) {
    uint64_t word = 0;
    if (offset < sample->stack_size && sample->stack_size - offset >= sizeof(word))
        memcpy(&word, sample->stack + offset, sizeof(word));
    return word;
}

/* What an address in a trampoline stands for; `pc` is 0 if it lies in none. */
static struct abi_origin origin_of(const struct inproc *inproc, const struct target *target, uint64_t address) {
    struct abi_origin found = {0};
    VECTOR_EACH (loaded, &target->modules) {
        const struct abi_module *trampolines = &loaded->published[1];
        if (address < trampolines->start || address >= trampolines->end)
            continue;
        const struct abi_origin *origins =
            (const void *)(inproc->store.bytes + inproc->store.layout.tables.offset + trampolines->origins);
        for (uint32_t low = 0, high = trampolines->origin_count; low < high;) {
            uint32_t middle = (low + high) / 2;
            bool is_before = origins[middle].offset <= address - trampolines->start;
            found = is_before ? origins[middle] : found;
            *(is_before ? &low : &high) = middle + is_before;
        }
    }
    return found;
}

static void drop_stack(struct abi_sample *sample, uint64_t size) {
    sample->frame.rsp += size;
    sample->stack += MIN(size, sample->stack_size);
    sample->stack_size -= MIN(size, sample->stack_size);
}

/* The thread was in a handler. Above that lies the return address into a trampoline, then the site that it is for. */
static void leave_handler(const struct inproc *inproc, const struct target *target, struct abi_sample *sample) {
    for (uint64_t at = 0; at < MIN(sample->stack_size, DEEPEST_FIRING); at += 8) {
        struct abi_origin origin = origin_of(inproc, target, stack_word(sample, at));
        if (origin.stack_depth % ABI_RED_ZONE != 16 || (uint32_t)stack_word(sample, at + 8) >= inproc->store.site_count)
            continue;
        if (at >= ABI_FRAME_SAVED && sample->frame.rbp - sample->frame.rsp - at >= sample->stack_size)
            sample->frame.rbp = SNAPSHOT_UNKNOWN_FRAME; /* the clause may be using it */
        sample->pc = origin.pc;
        if (sample->frame.rsp - target->region < ABI_SHARED_AT)
            sample->stack_size = 0; /* of a side stack */
        drop_stack(sample, at + 8 + origin.stack_depth);
        return;
    }
    sample->pc = 0;
}

/* Time spent in another probe of the script shows under that probe's site. */
static void leave_own_code(const struct inproc *inproc, const struct target *target, struct abi_sample *sample) {
    struct abi_origin origin = origin_of(inproc, target, sample->pc);
    if (origin.pc) {
        sample->pc = origin.pc;
        drop_stack(sample, origin.stack_depth);
    } else if (target->region && sample->pc - target->region < ABI_CONFIG_AT) {
        leave_handler(inproc, target, sample);
        sample->marker = ADDRESS_MARK_DOWSE;
    }
}

static uint64_t call_agent(struct inproc *inproc, const struct target *target, struct abi_sample *sample,
                           struct abi_firing firing) {
    typedef uint64_t fire_function(struct abi_sample * sample, struct abi_firing firing);
    struct abi_config *config = inproc->local.config;
    char own[offsetof(struct abi_config, modules)];
    memcpy(own, config, sizeof(own));
    config->identity.pid = config->identity.memory_pid = target->identity.pid;
    config->identity.address_space = target->identity.address_space;
    config->first_stack = target->facts.first_stack;
    snprintf(config->execname, MIN(sizeof(config->execname), config->program.string_size), "%s", target->facts.name);
    snprintf(config->arguments, sizeof(config->arguments), "%s", target->facts.arguments);
    /* These would tell of dowse's own descriptors and CPU time. */
    static const int misleading[] = {SYS_readlink, SYS_fcntl, SYS_lseek};
    for (size_t i = 0; i < COUNT_OF(misleading); i++)
        config->allowed_syscalls[misleading[i] / 64] &= ~(UINT64_C(1) << misleading[i] % 64);
    VECTOR_EACH (loaded, &target->modules)
        for (size_t i = 0; i < COUNT_OF(loaded->published) && config->module_count < ABI_MODULE_LIMIT; i++)
            config->modules[config->module_count++] = loaded->published[i];
    fire_function *fire = (fire_function *)(inproc->local.region + agent_image()->entry_points[ABI_AGENT_FIRE_SAMPLE]);
    uint64_t result = fire(sample, firing);
    memcpy(config, own, sizeof(own));
    return result;
}

/* The walk stops at the first function that needs its frame pointer, and whose callees all left that alone. Its
 * prologue tells where the frame is, and a return address must lie there. */
static void recover_frame_pointer(struct inproc *inproc, const struct target *target, struct abi_sample *sample) {
    if (!(call_agent(inproc, target, sample, (struct abi_firing){0}) & ABI_STACK_CUT_SHORT) ||
        sample->walk.rbp != SNAPSHOT_UNKNOWN_FRAME)
        return;
    uint64_t pc = sample->walk.pc & ABI_STACK_EXACT ? sample->walk.pc - ABI_STACK_EXACT : sample->walk.pc - 1;
    const struct loaded *loaded = target_module_at(target, pc);
    struct module_file *file = loaded ? loaded->module.file : NULL;
    const struct image_function *function = file ? image_function_at(file->image, pc - loaded->module.bias) : NULL;
    int64_t height = function ? idiom_frame_pointer_height(module_file_code(file), function->ranges[0].start) : -1;
    uint64_t frame = sample->walk.sp + (uint64_t)height;
    if (height >= 0 && target_module_at(target, stack_word(sample, frame + 8 - sample->frame.rsp)))
        sample->frame.rbp = frame;
}

static void read_identity(const struct inproc *inproc, const struct target *target, uint64_t *builtins) {
    builtins[ABI_BUILTIN_PPID] = (uint64_t)target->facts.parent;
    builtins[ABI_BUILTIN_UID] = builtins[ABI_BUILTIN_EUID] = target->facts.uid;
    for (int builtin = ABI_BUILTIN_PPID; builtin <= ABI_BUILTIN_EGID; builtin++) {
        _Static_assert(ABI_BUILTIN_EGID - ABI_BUILTIN_PPID == ABI_FACT_EGID - ABI_FACT_PARENT, "in the same order");
        char text[32] = "";
        if (inproc->builtins_read >> builtin & 1)
            other_process_fact(0, target->process.pid, builtin - ABI_BUILTIN_PPID + ABI_FACT_PARENT, text,
                               sizeof(text));
        if (text[0])
            builtins[builtin] = strtoull(text, NULL, 10);
    }
}

void proxy_prepare(struct inproc *inproc, const struct target *target, const struct snapshot *snapshot,
                   struct proxy_thread thread, struct abi_sample *sample) {
    *sample = (struct abi_sample){.pc = snapshot->registers[ABI_RIP],
                                  .stack = snapshot->stack,
                                  .stack_size = snapshot->stack_size,
                                  .variables = thread.variables,
                                  .thread_key = thread.key};
    for (uint32_t number = 0; number < ABI_RIP; number++)
        *abi_frame_register(&sample->frame, number) = snapshot->registers[number];
    sample->frame.flags = (uint32_t)snapshot->registers[ABI_FLAGS];
    sample->builtins[ABI_BUILTIN_PID] = target->identity.pid;
    sample->builtins[ABI_BUILTIN_TID] = (uint64_t)snapshot->tid;
    sample->builtins[ABI_BUILTIN_CPU] = snapshot->cpu;
    sample->builtins[ABI_BUILTIN_TIMESTAMP] = snapshot->time;
    read_identity(inproc, target, sample->builtins);
    leave_own_code(inproc, target, sample);
    if (inproc->walks_stacks && sample->frame.rbp == SNAPSHOT_UNKNOWN_FRAME)
        recover_frame_pointer(inproc, target, sample);
}

void proxy_fire(struct inproc *inproc, const struct target *target, struct abi_sample *sample,
                struct abi_firing firing) {
    uint32_t tid = (uint32_t)sample->builtins[ABI_BUILTIN_TID];
    map_put(&inproc->collector.proxied_pids, &tid, sizeof(tid), (void *)(uintptr_t)target->identity.pid);
    call_agent(inproc, target, sample, firing);
}

/* The main thread's variables are as it left them. */
static struct proxy_thread dead_thread(struct inproc *inproc, const struct target *target, struct arena *arena) {
    const struct abi_program *layout = &inproc->layout;
    struct proxy_thread thread = {arena_alloc(arena, layout->variables_size + 8),
                                  __atomic_add_fetch(&inproc->store.shared->thread_serial, 1, __ATOMIC_RELAXED)};
    collector_settle(&inproc->collector, false, 0);
    VECTOR_EACH (reader, &inproc->collector.readers) {
        const struct abi_context *context = reader->context;
        if (context->token == target->identity.token && context->tid == (uint32_t)target->facts.inner_pid &&
            !context->outer) {
            memcpy(thread.variables, (const char *)context + layout->variables, layout->variables_size);
            thread.key = context->thread_key;
        }
    }
    return thread;
}

void proxy_fire_exit(struct inproc *inproc, const struct target *target, int status) {
    uint32_t token = target->identity.token;
    struct error ignored;
    if (!inproc->exit_firing.routine || target->state != TARGET_ARMED ||
        inproc->store.shared->exited[token % ABI_EXIT_SLOTS] == token ||
        !local_load(&inproc->local, inproc->compiler, &ignored))
        return;
    struct arena arena = {0};
    struct snapshot *snapshot = ARENA_NEW(&arena, struct snapshot);
    struct abi_sample sample;
    snapshot->tid = target->process.pid;
    snapshot->time = clock_now();
    proxy_prepare(inproc, target, snapshot, dead_thread(inproc, target, &arena), &sample);
    sample.arguments[0] = !target->is_launched ? CLD_KILLED
                          : WIFEXITED(status)  ? CLD_EXITED
                          : WCOREDUMP(status)  ? CLD_DUMPED
                                               : CLD_KILLED;
    proxy_fire(inproc, target, &sample, inproc->exit_firing);
    arena_free(&arena);
}
