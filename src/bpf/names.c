/* bpf/names.c: the constants, the shared words and the kernel's members that routines refer to. */
#include "abi/context.h"
#include "base/text.h"
#include "bpf/generator.h"

#include <errno.h>

enum { SSLEEP = 1, SRUN, SZOMB, SSTOP, SONPROC = 6 }; /* as D has them */

struct named_word {
    const char *name;
    struct value value;
};

static const struct named_word words[] = {
#define X(name, count) {"this." #name, {VALUE_WORD, offsetof(struct ebpf_context, name)}},
    EBPF_CONTEXT_WORDS(X)
#undef X
#define X(name, count) {"shared." #name, {VALUE_SHARED, offsetof(struct ebpf_shared, name)}},
        EBPF_SHARED_WORDS(X)
#undef X
};

/* clang-format off */
#define FIXED(prefix, name) {#name, {VALUE_CONSTANT, prefix##name}}
#define SAME(name) {#name, {VALUE_CONSTANT, name}}
#define MEMBER(name, type, member) {#name, {VALUE_CONSTANT, offsetof(struct type, member)}}

static const struct named_word constants[] = {
    FIXED(ABI_FAULT_, BAD_ADDRESS), FIXED(ABI_FAULT_, ILLEGAL_OPERATION), FIXED(ABI_FAULT_, DIVIDE_BY_ZERO),
    FIXED(ABI_FAULT_, NO_SCRATCH), FIXED(ABI_FAULT_, UNREADABLE_ARGUMENT),
    FIXED(ABI_, SPACE_FRAME), FIXED(ABI_, SPACE_GLOBALS), FIXED(ABI_, SPACE_CONSTANTS), FIXED(ABI_, SPACE_SCRATCH),
    {"SPACE_DETAILS", {VALUE_CONSTANT, ABI_SPACE_SCRATCH + 1}},
    {"OWN_ADDRESSES", {VALUE_CONSTANT, ABI_OWN_ADDRESS(0, 0) >> 32}},
    FIXED(ABI_, MIN_MASK), {"MAX_MASK", {VALUE_CONSTANT, INT64_MIN}},
    {"HASH_MULTIPLIER", {VALUE_CONSTANT, (int64_t)ABI_HASH_MULTIPLIER}},
    FIXED(ABI_, LOCATION_CONSTANT), FIXED(ABI_, LOCATION_REGISTER), FIXED(ABI_, LOCATION_MEMORY),
    FIXED(ABI_, LOCATION_ADDRESS), FIXED(ABI_, LOCATION_OFFSET), FIXED(ABI_, NO_REGISTER), FIXED(ABI_, MODULE_BASE),
    FIXED(ABI_, PLAIN_ARGUMENTS), FIXED(IR_, QUANTIZE_ZERO_BUCKET), FIXED(TRACE_, PROBE_ERROR),
    FIXED(TRACE_, DROP_RECORD), FIXED(TRACE_, DROP_AGGREGATION), FIXED(TRACE_, DROP_VARIABLE),
    FIXED(TRACE_, DROP_SPECULATION_UNAVAILABLE), FIXED(TRACE_, DROP_DOUBLE_ERROR),
    FIXED(EBPF_, BUSY_IN_SHARD), FIXED(EBPF_, CUT_STRINGS), FIXED(EBPF_, LOST_STACKS),
    FIXED(EBPF_, EVENT_RECORD), FIXED(EBPF_, EVENT_FAULT), FIXED(EBPF_, EVENT_SIGNAL), FIXED(EBPF_, EVENT_WAKE),
    FIXED(EBPF_, EVENT_KERNEL_STACK), FIXED(EBPF_, EVENT_USER_STACK), FIXED(EBPF_, EVENT_MAPPING),
    FIXED(EBPF_, SYSCALL_OTHER), FIXED(EBPF_, BUCKETS), FIXED(EBPF_, CACHE_SLOTS), FIXED(EBPF_, KERNEL_FRAMES),
    FIXED(EBPF_, PATH_SIZE), FIXED(EBPF_, KERNEL_STACK_BIT), FIXED(EBPF_, DETAIL_WORDS),
    FIXED(EBPF_, JUMP_INDIRECT), FIXED(EBPF_, JUMP_CONDITIONAL), FIXED(EBPF_, DETOUR_START),
    FIXED(EBPF_, OWNER_SLOTS), FIXED(EBPF_, SKIPPED_FIRINGS), FIXED(EBPF_, EVENT_QUESTION),
    FIXED(EBPF_, EVENT_PROGRAM), FIXED(EBPF_, EVENT_LIBRARY), FIXED(EBPF_, CACHE_SPACES), FIXED(EBPF_, CACHE_KERNEL_STACKS),
    FIXED(EBPF_, CACHE_ENDED), FIXED(EBPF_, CACHE_DETOURS), FIXED(EBPF_, CACHE_FILES), FIXED(EBPF_, CACHE_CLOCK_THREADS),
    FIXED(EBPF_, CACHE_CLOCK_TOTALS), FIXED(EBPF_, CACHE_CLOCK_BASES),
    SAME(SSLEEP), SAME(SRUN), SAME(SZOMB), SAME(SSTOP), SAME(SONPROC), SAME(EINTR), SAME(ENOSYS),
    SAME(BPF_RB_NO_WAKEUP), SAME(BPF_RB_FORCE_WAKEUP), SAME(BPF_RB_AVAIL_DATA),
    MEMBER(EVENT_HEADER, ebpf_event, words), MEMBER(ENTRY_HEADER, ebpf_entry, words),
    MEMBER(STACK_HEADER, ebpf_stack_copy, bytes), MEMBER(MAPPING_HEADER, ebpf_mapping, path),
    MEMBER(PROBE_DESCRIPTIONS, ebpf_probe, descriptions),
    MEMBER(SITE_PID, ebpf_site, pid), MEMBER(SITE_ADDRESS, ebpf_site, address), MEMBER(SITE_OFFSET, ebpf_site, offset),
    MEMBER(SITE_ARGUMENTS, ebpf_site, arguments), MEMBER(SITE_ARGUMENT_COUNT, ebpf_site, argument_count),
    MEMBER(SITE_JUMP, ebpf_site, jump), MEMBER(SITE_DESTINATION, ebpf_site, destination),
    MEMBER(SITE_DETOUR, ebpf_site, detour), MEMBER(SITE_CALLER, ebpf_site, caller),
    MEMBER(SITE_RANGES, ebpf_site, ranges), MEMBER(SITE_RANGE_COUNT, ebpf_site, range_count),
    MEMBER(LOCATION_KIND, abi_location, kind), MEMBER(LOCATION_SIZE, abi_location, size),
    MEMBER(LOCATION_IS_SIGNED, abi_location, is_signed), MEMBER(LOCATION_BASE, abi_location, base),
    MEMBER(LOCATION_INDEX, abi_location, index), MEMBER(LOCATION_SCALE, abi_location, scale),
    {"LOCATION_BYTES", {VALUE_CONSTANT, sizeof(struct abi_location)}},
};
/* clang-format on */

static bool find_named(const struct named_word *table, size_t count, const char *name, struct value *value) {
    for (size_t i = 0; i < count; i++) {
        if (table[i].name[0] == name[0] && strcmp(table[i].name, name) == 0) {
            *value = table[i].value;
            return true;
        }
    }
    return false;
}

static bool find_of_script(const struct generator *g, const char *name, struct value *value) {
    const struct ebpf_layout *layout = g->layout;
    const struct ebpf_setup *setup = g->setup;
    const struct named_word table[] = {
        {"STRING_SIZE", CONSTANT(g->program->string_size)},
        {"GLOBALS", CONSTANT(layout->globals)},
        {"GLOBALS_SIZE", CONSTANT(g->program->globals_size)},
        {"CONSTANTS", CONSTANT(layout->constants)},
        {"CONSTANTS_SIZE", CONSTANT(g->program->constants_size)},
        {"SPECULATIONS", CONSTANT(layout->speculations)},
        {"SPECULATION_COUNT", CONSTANT(layout->wishes.speculation_count)},
        {"SYSCALL_PROBES", CONSTANT(layout->syscalls)},
        {"CACHES", CONSTANT(layout->caches)},
        {"OWNERS", CONSTANT(layout->owners)},
        {"CONTEXTS", CONSTANT(layout->contexts)},
        {"CONTEXT_SIZE", CONSTANT(layout->context_size)},
        {"CONTEXT_COUNT", CONSTANT(layout->context_count)},
        {"CONTEXTS_PER_CPU", CONSTANT(layout->wishes.contexts_per_cpu)},
        {"PROBES", CONSTANT(layout->probes)},
        {"PROBE_SIZE", CONSTANT(layout->probe_size)},
        {"BUCKET_HEADS", CONSTANT(layout->buckets)},
        {"POOLS", CONSTANT(layout->pools)},
        {"POOL_SIZE", CONSTANT(layout->pool_size)},
        {"SHARD_SIZE", CONSTANT(layout->shard_size)},
        {"FRAME_SIZE", CONSTANT(g->program->frame_size)},
        {"FIRING_STORAGE_SIZE", CONSTANT(g->uses_firing_storage ? g->program->firing_storage_size : 0)},
        {"SCRATCH_SIZE", CONSTANT(layout->scratch_size)},
        {"STACK_COPY_SIZE", CONSTANT(layout->stack_copy_size)},
        {"CONTEXT", IN_CONTEXT(0)},
        {"FRAME", IN_CONTEXT(layout->frame)},
        {"KEY", IN_CONTEXT(layout->key)},
        {"RECORD", IN_CONTEXT(layout->record)},
        {"TOTALS", IN_CONTEXT(layout->totals)},
        {"DETAILS", IN_CONTEXT(layout->details)},
        {"PATH", IN_CONTEXT(layout->path)},
        {"EVENT", IN_CONTEXT(layout->event)},
        {"NEXT_FRAMES", IN_CONTEXT(layout->next_frames)},
        {"LEAF", IN_CONTEXT(layout->leaf)},
        {"SCRATCH", IN_CONTEXT(layout->scratch)},
        {"RECORDS", CONSTANT(setup->records)},
        {"RECORDS_SIZE", CONSTANT(setup->records_size)},
        {"STACKS", CONSTANT(setup->stacks)},
        {"STACKS_SIZE", CONSTANT(setup->stacks_size)},
        {"IN_ROOT_NAMESPACE", CONSTANT(setup->in_root_namespace)},
        {"HAS_TARGET", CONSTANT(setup->has_target)},
        {"NAMED", CONSTANT(setup->named)},
        {"NAMED_COUNT", CONSTANT(setup->named_count)},
        {"RECORDER", CONSTANT(setup->recorder)},
        {"INTERVAL", CONSTANT(g->hook->interval)},
        {"HAS_ERROR_CLAUSES", CONSTANT(setup->error_clause_count > 0)},
        {"PROBE", CONSTANT(g->hook->probe)},
        {"TRACEPOINT_ARGUMENTS", CONSTANT(g->hook->argument_count)},
        {"IN_DOWSE", CONSTANT(g->hook->dispatch == EBPF_RUN_ONE)},
        {"IS_IN_LOCK", CONSTANT(g->hook->is_in_lock)},
        {"IS_RECORDING", CONSTANT(setup->is_recording)},
        {"IS_UPROBE", CONSTANT(g->hook->is_uprobe)},
        {"IS_ABOUT_NEXT_THREAD", CONSTANT(g->hook->is_about_next_thread)},
        {"ARGUMENTS_READ", CONSTANT(g->arguments_read)},
        {"READS_KERNEL_STACK", CONSTANT(g->reads_kernel_stack)},
    };
    return find_named(table, COUNT_OF(table), name, value);
}

struct ebpf_member names_member(struct generator *g, const char *name) {
    struct ebpf_member member = {.size = 8};
    if (!g->setup->find_member(g->setup->self, name + 1, &member))
        generator_fail(g, "the script needs %s, which this kernel's BTF does not describe", name + 1);
    return member;
}

bool names_resolve(struct generator *g, const char *name, struct value *value) {
    if (name[0] == '@') {
        *value = CONSTANT(names_member(g, name).offset);
        return true;
    }
    if (strchr(name, '.'))
        return find_named(words, COUNT_OF(words), name, value);
    return find_named(constants, COUNT_OF(constants), name, value) || find_of_script(g, name, value);
}
