/* Puts the script in the kernel: its maps, its tables of probes, and its programs. */
#include "base/clock.h"
#include "engine/kernel/kernel.h"
#include "process/time_namespace.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define ROOT_PID_NAMESPACE 0xEFFFFFFCU
#define MEGABYTE (UINT64_C(1) << 20)

enum {
    CONTEXTS_PER_CPU = 4, /* a thread, a soft and a hard interrupt, and a thread that was preempted */
    CONTEXTS_WITH_UPROBES = 8,
    CLAUSES_PER_OWN_PROGRAM = 32,
    LATER_PROBES = 4096, /* in modules that are loaded after the start */
    ROOM_PER_SITE = 1024,
    ELEMENT_OVERHEAD = 64,
    PAGE_BYTES = 4096,
};

/* The kernel sets aside all of a map's memory at once, so the sizes that suit the in-process engine are too large. */
#define SIZE_OF(kernel, option, otherwise)                                                                             \
    (OPTION_IS_GIVEN((kernel)->options, option) ? (kernel)->options->option : (otherwise))

static bool keep(struct kernel *kernel, int descriptor) {
    if (descriptor >= 0)
        VECTOR_PUSH(&kernel->descriptors, descriptor);
    return descriptor >= 0;
}

static bool plan(struct kernel *kernel, uint64_t site_count, struct error *err) {
    uint32_t cpus = loader_cpu_count();
    uint32_t later = kernel->probes_programs ? LATER_PROBES : 0;
    struct ebpf_wishes wishes = {.program = kernel->program,
                                 .cpu_count = kernel->hooks.count ? cpus : 0,
                                 .contexts_per_cpu = kernel->probes_programs ? CONTEXTS_WITH_UPROBES : CONTEXTS_PER_CPU,
                                 .scratch_size = kernel->options->scratchsize,
                                 .pool_size = SIZE_OF(kernel, aggsize, MIN(MAX(4, cpus / 2), 32) * MEGABYTE),
                                 .speculation_count = kernel->options->nspec,
                                 .probe_limit = (uint32_t)kernel->probes.names.count + 1 + later,
                                 .table_size =
                                     8 * (1 + kernel->processes.count) + (site_count + later / 8) * ROOM_PER_SITE};
    VECTOR_EACH (name, &kernel->probes.names)
        for (int field = 0; field < PROBE_FIELDS; field++)
            wishes.table_size += align_up(strlen((*name)->fields[field]) + 1, 8);
    return ebpf_layout_plan(&kernel->layout, &wishes, &kernel->arena, err);
}

static bool open_memory(struct kernel *kernel, struct error *err) {
    kernel->setup.memory = loader_map(BPF_MAP_TYPE_ARRAY, sizeof(uint32_t), (uint32_t)kernel->layout.size, 1, err);
    if (!keep(kernel, kernel->setup.memory))
        return false;
    void *memory = mmap(NULL, kernel->layout.size, PROT_READ | PROT_WRITE, MAP_SHARED, kernel->setup.memory, 0);
    if (memory == MAP_FAILED)
        return error_from_errno(err, errno, "cannot map the script's memory");
    kernel->memory = memory;
    kernel->shared = memory;
    kernel->shared->is_stopped[0] = 1;
    kernel->shared->clock_lag[0] = time_namespace_kernel_lag();
    kernel->shared->wall_offset[0] = clock_read(CLOCK_REALTIME) - clock_now();
    ebpf_layout_fill(&kernel->layout, kernel->memory);
    return true;
}

static bool records_in_kernel(const struct kernel *kernel) {
    VECTOR_EACH (hook, &kernel->hooks)
        VECTOR_EACH (step, &hook->steps)
            if (kernel->program->clauses.items[step->clause].records)
                return true;
    return false;
}

static bool open_rings(struct kernel *kernel, struct error *err) {
    const struct options *options = kernel->options;
    const struct ebpf_layout *layout = &kernel->layout;
    bool is_held = engine_sink_holds_records(options);
    uint64_t usual = MAX(records_in_kernel(kernel) ? 8 * MEGABYTE : MEGABYTE / 4, 4 * layout->context_size);
    uint64_t size = MAX(SIZE_OF(kernel, bufsize, usual), is_held ? usual : PAGE_BYTES);
    bool has_controls = false;
    VECTOR_EACH (clause, &kernel->program->clauses)
        has_controls |= clause->controls;
    if (!ring_open(&kernel->records, has_controls ? MAX(size, MEGABYTE / 4) : size, err))
        return false;
    kernel->setup.records_size = has_controls ? MIN(size, kernel->records.size - kernel->records.size / 16) : size;
    kernel->setup.control_room = has_controls ? kernel->records.size - kernel->setup.records_size : 0;
    kernel->setup.records = kernel->records.map;
    if (!layout->names_addresses && !layout->walks_kernel_stacks)
        return true;
    kernel->setup.stacks_size = layout->walks_user_stacks && kernel->hooks.count ? MAX(size, 16 * MEGABYTE) : MEGABYTE;
    if (!ring_open(&kernel->stack_ring, kernel->setup.stacks_size, err))
        return false;
    kernel->setup.stacks = kernel->stack_ring.map;
    return true;
}

static bool open_variables(struct kernel *kernel, struct error *err) {
    const struct ir_program *program = kernel->program;
    int *maps = ARENA_ARRAY(&kernel->arena, int, program->variables.count + 1);
    kernel->setup.variables = maps;
    VECTOR_EACH (variable, &program->variables) {
        uint64_t usual = variable->key_count ? 4 * MEGABYTE : MEGABYTE;
        uint64_t room =
            SIZE_OF(kernel, dynvarsize, usual * MIN(program->variables.count, 16)) / program->variables.count;
        uint64_t key_size = ebpf_variable_key_size(program, variable);
        uint64_t value_size = ebpf_packed_size(program, &variable->type);
        uint64_t count = MAX(room / (key_size + value_size + ELEMENT_OVERHEAD), 1);
        if (!OPTION_IS_GIVEN(kernel->options, dynvarsize))
            count = MAX(count, MIN(4096, 16 * MEGABYTE / (key_size + value_size) + 1));
        *maps = loader_map(BPF_MAP_TYPE_HASH, (uint32_t)key_size, (uint32_t)value_size, (uint32_t)count, err);
        if (!keep(kernel, *maps++))
            return error_wrap(err, "variable %s", variable->name);
    }
    return true;
}

uint64_t kernel_publish(struct kernel *kernel, const void *bytes, size_t size) {
    uint64_t offset = kernel->layout.table + kernel->table_used;
    if (kernel->table_used + size > kernel->layout.wishes.table_size)
        return 0;
    if (size)
        memcpy(kernel->memory + offset, bytes, size);
    kernel->table_used += align_up(size, 8);
    return offset;
}

bool kernel_enable_probe(struct kernel *kernel, uint32_t probe, uint32_t description) {
    if (probe >= kernel->layout.wishes.probe_limit)
        return false;
    struct ebpf_probe *entry = (void *)(kernel->memory + kernel->layout.probes + probe * kernel->layout.probe_size);
    for (int field = 0; field < PROBE_FIELDS; field++) {
        const char *text = probe_table_name(&kernel->probes, probe)->fields[field];
        size_t length = strnlen(text, kernel->program->string_size - 1);
        if (entry->names[field])
            continue;
        entry->names[field] = (uint32_t)kernel_publish(kernel, text, length + 1);
        if (!entry->names[field])
            return false;
        kernel->memory[entry->names[field] + length] = '\0';
    }
    entry->descriptions[description / 64] |= UINT64_C(1) << description % 64;
    return true;
}

static int load(struct kernel *kernel, const struct ebpf_hook *hook, struct program_kind kind, struct error *err) {
    struct arena arena = {0};
    struct ebpf_code code = {0};
    kind.argument_type = hook->argument_type;
    int program = ebpf_compile(&kernel->setup, hook, &arena, &code, err) ? loader_program(&code, &kind, err) : -1;
    arena_free(&arena);
    keep(kernel, program);
    return program;
}

static const char tracepoint_arguments[] = "bpf_raw_tracepoint_args";
static const struct program_kind raw_tracepoint = {.type = BPF_PROG_TYPE_RAW_TRACEPOINT};

static bool runs_in_dowse(const struct kernel *kernel, uint32_t clause) {
    VECTOR_EACH (firing, &kernel->own_firings)
        VECTOR_EACH (known, &firing->clauses)
            if (*known == clause && firing->probe != TRACE_PROBE_ERROR)
                return true;
    return false;
}

static bool load_own_programs(struct kernel *kernel, struct error *err) {
    size_t total = kernel->program->clauses.count;
    kernel->own_programs = ARENA_ARRAY(&kernel->arena, int, total + 1);
    for (uint32_t next = 0; next < total || !kernel->first_program;) {
        struct ebpf_step steps[CLAUSES_PER_OWN_PROGRAM];
        struct ebpf_hook hook = {"on_own_probe", NULL, EBPF_RUN_ONE, tracepoint_arguments, .steps = steps};
        for (; next < total && hook.step_count < COUNT_OF(steps); next++)
            if (runs_in_dowse(kernel, next))
                steps[hook.step_count++] = (struct ebpf_step){next, 0};
        if (!hook.step_count && (kernel->first_program || kernel->setup.in_root_namespace))
            return true;
        int program = load(kernel, &hook, raw_tracepoint, err);
        if (program < 0)
            return false;
        kernel->first_program = program;
        for (size_t i = 0; i < hook.step_count; i++)
            kernel->own_programs[steps[i].clause] = program;
    }
    return true;
}

static bool find_tracepoint(struct kernel *kernel, struct hook *hook, struct error *err) {
    const struct hook_kind *kind = hook->kind;
    if (kind->tracepoint)
        hook->tracepoint = kernel_types_tracepoint(&kernel->types, kind->tracepoint);
    if (!hook->tracepoint && kind->older_tracepoint)
        hook->tracepoint = kernel_types_tracepoint(&kernel->types, kind->older_tracepoint);
    return hook->tracepoint || !kind->tracepoint ||
           error_set(err, "%s:::%s needs the tracepoint %s, which this kernel lacks", kind->provider, kind->name,
                     kind->tracepoint);
}

static bool load_hook(struct kernel *kernel, struct hook *hook, struct error *err) {
    const struct hook_kind *kind = hook->kind;
    if (interruption_has_come(kernel->request.interruption))
        return error_set(err, "interrupted");
    if (!find_tracepoint(kernel, hook, err))
        return false;
    struct program_kind program_kind = raw_tracepoint;
    struct ebpf_hook compiled = {kind->routine,
                                 kind->filter,
                                 hook->probe || hook->steps.count == 1 ? EBPF_RUN_ALL : EBPF_RUN_ENABLED,
                                 tracepoint_arguments,
                                 hook->probe,
                                 hook->tracepoint ? kernel_types_argument_count(&kernel->types, hook->tracepoint) : 0,
                                 .steps = hook->steps.items,
                                 .step_count = hook->steps.count};
    compiled.is_in_lock = hook->tracepoint && (string_starts_with(hook->tracepoint->name, "contention_") ||
                                               string_starts_with(hook->tracepoint->name, "lock_"));
    if (kind->type == HOOK_NEXT_THREAD && hook->tracepoint) { /* only a typed pointer leads to another thread's stack */
        program_kind = (struct program_kind){BPF_PROG_TYPE_TRACING, BPF_TRACE_RAW_TP, hook->tracepoint->type, NULL};
        compiled.argument_type = NULL;
        compiled.is_about_next_thread = true;
    } else if (kind->type == HOOK_PROFILE) {
        program_kind.type = BPF_PROG_TYPE_PERF_EVENT;
        compiled.argument_type = "bpf_perf_event_data";
        compiled.interval = hook->interval;
    } else if (kind->type == HOOK_UPROBE) {
        hook->attach_type = loader_uprobe_attach_type();
        program_kind = (struct program_kind){.type = BPF_PROG_TYPE_KPROBE, .attach_type = hook->attach_type};
        compiled.argument_type = "bpf_user_pt_regs_t";
        compiled.is_uprobe = true;
    }
    hook->program = load(kernel, &compiled, program_kind, err);
    return hook->program >= 0;
}

static void publish_processes(struct kernel *kernel) {
    kernel->setup.named = kernel->layout.table + kernel->table_used;
    VECTOR_EACH (named, &kernel->processes)
        kernel->setup.named_count += kernel_publish(kernel, &(uint64_t){(uint64_t)(*named)->process.pid}, 8) != 0;
}

static void publish_probes(struct kernel *kernel) {
    uint32_t *syscalls = (uint32_t *)(kernel->memory + kernel->layout.syscalls);
    VECTOR_EACH (firing, &kernel->own_firings) /* for their names: dowse itself chooses their clauses */
        kernel_enable_probe(kernel, firing->probe, 0);
    VECTOR_EACH (enabling, &kernel->enablings) {
        kernel_enable_probe(kernel, enabling->probe, enabling->description);
        if (enabling->syscall >= 0)
            syscalls[enabling->syscall] = enabling->probe;
    }
}

bool kernel_install(struct kernel *kernel, uint64_t site_count, struct error *err) {
    const struct own_firing *errors = own_firings_find(&kernel->own_firings, TRACE_PROBE_ERROR);
    struct stat namespace;
    kernel->setup = (struct ebpf_setup){.layout = &kernel->layout,
                                        .routines = &kernel->routines,
                                        .notices = &kernel->once,
                                        .in_root_namespace = stat("/proc/self/ns/pid", &namespace) != 0 ||
                                                             namespace.st_ino == ROOT_PID_NAMESPACE,
                                        .has_target = kernel->engine.target != 0,
                                        .is_recording = kernel->request.answer != NULL,
                                        .recorder = kernel->request.records_all ? getpid() : 0,
                                        .error_clauses = errors ? errors->clauses.items : NULL,
                                        .error_clause_count = errors ? errors->clauses.count : 0,
                                        .find_member = kernel_types_member,
                                        .self = &kernel->types};
    routines_index(&kernel->routines);
    if (!plan(kernel, site_count, err) || !open_memory(kernel, err) || !open_rings(kernel, err) ||
        !open_variables(kernel, err) || !load_own_programs(kernel, err))
        return false;
    publish_processes(kernel);
    publish_probes(kernel);
    VECTOR_EACH (hook, &kernel->hooks)
        if (!load_hook(kernel, hook, err))
            return false;
    return true;
}

static bool attach_tracepoint(struct kernel *kernel, int program, const char *name, struct error *err) {
    int link = loader_attach_tracepoint(program, name, err);
    if (link >= 0)
        VECTOR_PUSH(&kernel->links, link);
    return link >= 0;
}

/* What the engine needs besides the script's probes. Each passes only the processes that the script is about. */
static bool attach_chores(struct kernel *kernel, struct error *err) {
    const struct ebpf_layout *layout = &kernel->layout;
    const struct {
        const char *tracepoint, *routine;
        bool is_needed;
        enum ebpf_dispatch dispatch;
    } chores[] = {
        {"sched_process_free", "on_thread_freed", layout->has_thread_variables, EBPF_FORGET},
        {"sched_switch", "on_clock_started", layout->reads_cpu_time, EBPF_RUN_ALL},
        {"sched_stat_runtime", "on_clock_read", layout->reads_cpu_time, EBPF_RUN_ALL},
        {"vm_unmapped_area", "on_code_replaced", layout->names_addresses, EBPF_RUN_ALL},
        {"vm_unmapped_area", "on_library_loaded", kernel->probes_programs, EBPF_RUN_ALL},
        {"sched_process_exec", "on_program_loaded", kernel->probes_programs, EBPF_RUN_ALL},
    };
    for (size_t i = 0; i < COUNT_OF(chores) && kernel->hooks.count; i++) {
        if (!chores[i].is_needed || !kernel_types_tracepoint(&kernel->types, chores[i].tracepoint))
            continue;
        const struct ebpf_hook hook = {chores[i].routine, NULL, chores[i].dispatch,
                                       .argument_type = tracepoint_arguments};
        int program = load(kernel, &hook, raw_tracepoint, err);
        if (program < 0 || !attach_tracepoint(kernel, program, chores[i].tracepoint, err))
            return false;
    }
    return true;
}

bool kernel_attach(struct kernel *kernel, struct error *err) {
    if (!attach_chores(kernel, err))
        return false;
    VECTOR_EACH (hook, &kernel->hooks) {
        const char *name = hook->tracepoint ? hook->tracepoint->name : NULL;
        if (name && !attach_tracepoint(kernel, hook->program, hook->kind->type == HOOK_NEXT_THREAD ? NULL : name, err))
            return error_wrap(err, "%s", name);
        if (hook->kind->type == HOOK_PROFILE &&
            !loader_attach_samples(hook->program, hook->interval, &kernel->links, err))
            return false;
    }
    return kernel_arm_modules(kernel, false, err);
}
