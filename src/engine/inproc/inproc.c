/* The in-process engine's operations, and the probes that fire in dowse itself. */
#include "engine/inproc/inproc.h"

#include "base/clock.h"
#include "engine/inproc/agent_image.h"
#include "engine/own_probes.h"
#include "process/orphans.h"
#include "process/presence.h"

#define CHECK_INTERVAL (5 * MILLISECOND)

static void note_needs(struct inproc *inproc, const struct ir_program *program) {
    system_probes_note_needs(inproc, program);
    VECTOR_EACH (clause, &program->clauses) {
        VECTOR_EACH (description, &clause->descriptions)
            inproc->needs_processes |= !own_probes_claim(&description->name);
        VECTOR_EACH (instruction, &clause->instructions) {
            bool is_builtin = instruction->opcode == IR_BUILTIN;
            inproc->walks_stacks |= instruction->opcode == IR_USER_STACK ||
                                    (is_builtin && instruction->id == IR_BUILTIN_UCALLER) ||
                                    (is_builtin && instruction->id == IR_BUILTIN_USTACKDEPTH);
            inproc->names_addresses |=
                inproc->walks_stacks || (is_builtin && instruction->id == IR_BUILTIN_ADDRESS_SPACE);
            for (uint32_t i = 0; i < instruction->operand_count && instruction->opcode != IR_AGGREGATE; i++)
                inproc->reads_probe_names |= instruction->operands[i].kind == IR_PROBE_FIELD;
        }
    }
}

static void inproc_close(struct engine *engine) {
    struct inproc *inproc = (struct inproc *)engine;
    sampler_close(inproc);
    targets_detach(inproc);
    targets_close(inproc);
    collector_close(&inproc->collector);
    local_close(&inproc->local);
    firing_close(inproc->compiler);
    presence_end();
    store_close(&inproc->store);
    spaces_close(inproc);
    VECTOR_FREE(&inproc->listed_files);
    VECTOR_FREE(&inproc->searched);
    leases_close(&inproc->leases);
    map_free(&inproc->overwritten);
    module_files_close(&inproc->files);
    probe_table_close(&inproc->probes);
    map_free(&inproc->tables);
    map_free(&inproc->told.texts);
    arena_free(&inproc->arena);
    free(inproc);
}

static struct engine *inproc_open(const struct engine_request *request, struct error *err) {
    struct inproc *inproc = memory_alloc(1, sizeof(*inproc));
    inproc->engine = (struct engine){.backend = &inproc_backend, .names = names_of(inproc)};
    inproc->request = *request;
    inproc->options = request->options;
    inproc->notices = request->notices;
    inproc->once = notices_once(&inproc->told, request->notices);
    inproc->files.notices = &inproc->once;
    inproc->follows_children = request->options->follow;
    probe_table_open(&inproc->probes);
    note_needs(inproc, request->draft);
    inproc->needs_processes |= request->draft->clauses.count == 0;
    if (inproc->needs_processes)
        cycle_clock_open(&inproc->clock);
    if (targets_open(inproc, err))
        return &inproc->engine;
    inproc_close(&inproc->engine);
    return NULL;
}

static bool compile_routine(struct inproc *inproc, const uint32_t *clauses, size_t count, uint32_t *offset,
                            struct error *err) {
    struct firing firing = {.kind = FIRING_ROUTINE, .clauses = clauses, .clause_count = count, .survives_exit = true};
    return firing_compile(inproc->compiler, &firing, offset, err);
}

static bool compile_own_clauses(struct inproc *inproc, struct error *err) {
    VECTOR_EACH (firing, &inproc->own_firings) {
        if (firing->probe == TRACE_PROBE_ERROR) {
            if (!compile_routine(inproc, firing->clauses.items, firing->clauses.count, &inproc->layout.error_routine,
                                 err))
                return false;
            continue;
        }
        firing->routines = ARENA_ARRAY(&inproc->arena, uint32_t, firing->clauses.count);
        for (size_t i = 0; i < firing->clauses.count; i++)
            if (!compile_routine(inproc, &firing->clauses.items[i], 1, &firing->routines[i], err))
                return false;
    }
    return true;
}

static void settle_layout(struct inproc *inproc) {
    const struct options *options = inproc->options;
    struct abi_program *layout = &inproc->layout;
    *layout = *firing_layout(inproc->compiler);
    layout->context_limit = (uint32_t)((inproc->store.layout.pool_offset - ABI_CONTEXTS_AT) / layout->context_size);
    layout->speculation_count = (uint32_t)MIN(options->nspec, ABI_SPECULATION_LIMIT);
    bool is_held = engine_sink_holds_records(options);
    /* Records have larger headers than DTrace's, so a tiny buffer that holds one there gets a page here. */
    layout->buffer_size = MAX(options->bufsize, is_held ? options_default().bufsize : ABI_PAGE);
    layout->aggregation_size = options->aggsize;
    layout->scratch_size = options->scratchsize;
    layout->waits_for_buffer = options->bufpolicy == BUFFER_WAIT || options->bufpolicy == BUFFER_WAIT_IF_BUSY;
    layout->follows_children = inproc->follows_children;
    layout->is_recording = inproc->request.answer != NULL;
}

/* A clause in dowse reads the memory, and names the addresses, of `$target`. */
static void aim_own_clauses(struct inproc *inproc) {
    struct target *target = target_by_pid(inproc, inproc->engine.target);
    struct error ignored;
    if (!target)
        return;
    if (inproc->names_addresses && !target->identity.address_space && target_refresh(inproc, target, &ignored))
        spaces_update(inproc, target);
    inproc->local.config->identity.memory_pid = target->identity.pid;
    inproc->local.config->identity.address_space = target->identity.address_space;
}

static bool open_local(struct inproc *inproc, struct error *err) {
    struct abi_config *config = arena_alloc(&inproc->arena, offsetof(struct abi_config, modules));
    config->program = inproc->layout;
    config->answer = request_answer_locally;
    config->answer_self = inproc;
    return local_open(&inproc->local, &inproc->store, config, err) && local_load(&inproc->local, inproc->compiler, err);
}

static bool inproc_enable(struct engine *engine, const struct ir_program *program, const struct trace_sink *sink,
                          uint32_t *matched, struct error *err) {
    struct inproc *inproc = (struct inproc *)engine;
    const struct options *options = inproc->options;
    inproc->program = program;
    note_needs(inproc, program);
    inproc->clock.is_used &= inproc->targets.count > 0;
    struct firing_setup setup = {.program = program,
                                 .agent = agent_image(),
                                 .has_cycle_clock = inproc->clock.is_used,
                                 .records_cpu = !options->quiet || options->oformat == OUTPUT_JSON};
    system_probes_advise(inproc);
    if (!match_program(inproc, matched, err))
        return false;
    inproc->compiler = firing_open(&setup, err);
    if (!inproc->compiler || !store_check_globals(&inproc->store, program->globals_size, err))
        return false;
    settle_layout(inproc);
    if (!sampler_enable(inproc, err) || !compile_own_clauses(inproc, err) || !match_publish_names(inproc, err) ||
        !open_local(inproc, err))
        return false;
    inproc->collector = (struct collector){
        .store = &inproc->store,
        .program = program,
        .compiler = inproc->compiler,
        .layout = &inproc->layout,
        .probes = &inproc->probes,
        .clock = &inproc->clock,
        .sink = sink,
        .notices = inproc->notices,
        .heaps = {(char *)inproc->local.config->heap, inproc->store.bytes + inproc->store.layout.heap.offset},
        .has_targets = inproc->needs_processes && inproc->targets.count > 0,
        .is_barrier_slow = inproc->collector.is_barrier_slow};
    collector_start(&inproc->collector);
    return true;
}

static bool has_exited(const struct inproc *inproc) {
    return __atomic_load_n(&inproc->store.shared->exit_status, __ATOMIC_ACQUIRE) != 0;
}

/* One clause at a time, so that each printa() shows just the updates before it. As in DTrace, exit() ends the
 * clauses of every probe but END. */
static void fire_own(struct inproc *inproc, const struct own_firing *firing) {
    static const uint64_t arguments[ABI_ARGUMENT_LIMIT];
    aim_own_clauses(inproc);
    for (size_t i = 0; firing && i < firing->clauses.count; i++) {
        if (firing->probe != TRACE_PROBE_END && has_exited(inproc))
            break;
        local_fire(&inproc->local, firing->probe, firing->routines[i], i == 0, arguments);
        if (inproc->program->clauses.items[firing->clauses.items[i]].reads_aggregations)
            collector_drain(&inproc->collector, true);
    }
}

static bool inproc_start(struct engine *engine, struct error *err) {
    struct inproc *inproc = (struct inproc *)engine;
    cycle_clock_adjust(&inproc->clock, inproc->store.shared);
    inproc->is_started = true;
    if (inproc->collector.has_targets) {
        presence_begin(&inproc->store.shared->presence);
        inproc->store.shared->presence.is_bounded = inproc->options->bufpolicy != BUFFER_WAIT;
        inproc->adopts_orphans = inproc->follows_children && inproc->request.commands.count && orphans_adopt();
    }
    fire_own(inproc, own_firings_find(&inproc->own_firings, TRACE_PROBE_BEGIN));
    sampler_start(inproc, true);
    if (!has_exited(inproc) && !targets_start(inproc, err))
        return false;
    sampler_start(inproc, false);
    collector_drain(&inproc->collector, true);
    inproc->collector.is_congested = inproc->collector.sink->is_congested;
    inproc->snapshot_at = inproc->counted_at = clock_now();
    own_firings_start(&inproc->own_firings, inproc->snapshot_at);
    return true;
}

static void inproc_count_drops(struct engine *engine) {
    struct inproc *inproc = (struct inproc *)engine;
    collector_report_drops(&inproc->collector);
    sampler_report_drops(inproc);
    region_tell_of_refusals(inproc);
}

static void fire_ticks(struct inproc *inproc) {
    uint64_t now = clock_now();
    for (const struct own_firing *tick; !has_exited(inproc) && (tick = own_firings_due(&inproc->own_firings, now));)
        fire_own(inproc, tick);
}

static bool is_launched(void *self, pid_t pid) {
    const struct target *target = target_by_pid(self, pid);
    return target && target->is_launched;
}

/* While the output is behind, the doorbell is left ringing: a program whose buffer is full would ring at each drop. */
static void await_work(struct inproc *inproc, uint64_t timeout) {
    if (collector_must_pause(&inproc->collector))
        return clock_sleep(MILLISECOND);
    timeout = own_firings_wait(&inproc->own_firings, clock_now(), timeout);
    timeout = MIN(sampler_timeout(inproc, timeout), inproc->targets.count ? 4 * CHECK_INTERVAL : SECOND);
    store_sleep(&inproc->store, has_exited(inproc) || inproc->collector.paused_until ? 0 : timeout);
}

/* Ticks wait for a round that paused, as they would for a slow one. */
static void deliver_records(struct inproc *inproc) {
    struct collector *collector = &inproc->collector;
    if (collector_must_pause(collector))
        return;
    if (!collector->paused_until)
        fire_ticks(inproc);
    collector_drain(collector, false);
    collector_recycle(collector);
}

static enum engine_state inproc_poll(struct engine *engine, uint64_t timeout) {
    struct inproc *inproc = (struct inproc *)engine;
    struct collector *collector = &inproc->collector;
    await_work(inproc, timeout);
    presence_show(&inproc->store.shared->presence);
    requests_serve(inproc);
    catch_up(inproc);
    hold_release_stragglers();
    if (inproc->adopts_orphans)
        orphans_reap(is_launched, inproc);
    cycle_clock_adjust(&inproc->clock, inproc->store.shared);
    sampler_poll(inproc);
    deliver_records(inproc);
    uint64_t now = clock_now();
    if (inproc->store.shared->wants_snapshot || now - inproc->snapshot_at >= inproc->options->aggrate) {
        collector_snapshot(collector);
        inproc->snapshot_at = now;
    }
    if (now - inproc->counted_at >= ENGINE_DROP_INTERVAL) {
        inproc_count_drops(engine);
        overwritten_find_all(inproc, true);
        inproc->counted_at = now;
    }
    if (has_exited(inproc))
        return ENGINE_EXITED;
    if (!inproc->had_targets || now - inproc->checked_at < CHECK_INTERVAL)
        return ENGINE_RUNNING;
    inproc->checked_at = now;
    return targets_check(inproc) || targets_expect_child(inproc) ? ENGINE_RUNNING : ENGINE_TARGETS_GONE;
}

static void inproc_snapshot(struct engine *engine) {
    collector_snapshot(&((struct inproc *)engine)->collector);
}

static void inproc_drain(struct engine *engine) {
    collector_drain(&((struct inproc *)engine)->collector, true);
}

static void inproc_processes(struct engine *engine, void (*visit)(void *self, pid_t pid), void *self) {
    VECTOR_EACH (target, &((struct inproc *)engine)->targets)
        if (process_is_alive(&(*target)->process))
            visit(self, (*target)->process.pid);
}

static int inproc_stop(struct engine *engine) {
    struct inproc *inproc = (struct inproc *)engine;
    struct collector *collector = &inproc->collector;
    collector->is_congested = NULL;
    sampler_drain(inproc);
    sampler_close(inproc);
    targets_silence(inproc);
    /* A thread that waits for room finishes its record once this has made some. */
    collector_drain(collector, true);
    if (inproc->layout.waits_for_buffer) {
        clock_sleep(2 * MILLISECOND);
        collector_drain(collector, true);
    }
    __atomic_store_n(&inproc->store.shared->abandoned, 1, __ATOMIC_SEQ_CST);
    if (collector->sink->await_actions) /* a command may look at a process before it is let go */
        collector->sink->await_actions();
    overwritten_find_all(inproc, false);
    targets_detach(inproc);
    collector_finish(collector);
    fire_own(inproc, own_firings_find(&inproc->own_firings, TRACE_PROBE_END));
    collector_finish(collector);
    collector_report_drops(collector);
    region_tell_of_refusals(inproc);
    summary_give(inproc);
    return (int)(uint32_t)inproc->store.shared->exit_status;
}

const struct engine_backend inproc_backend = {
    .open = inproc_open,
    .signature = match_signature,
    .list = match_list,
    .enable = inproc_enable,
    .start = inproc_start,
    .poll = inproc_poll,
    .snapshot = inproc_snapshot,
    .count_drops = inproc_count_drops,
    .drain = inproc_drain,
    .processes = inproc_processes,
    .stop = inproc_stop,
    .close = inproc_close,
};
