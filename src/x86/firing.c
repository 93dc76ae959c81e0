/* x86/firing.c: the code around a site's clauses: saving registers, finding the context, and the rare paths. */
#include "x86/firing_private.h"

enum {
    ALWAYS_SAVED = 1 << ABI_RAX | 1 << ABI_RDX | 1 << ABI_RCX | 1 << ABI_RBX,
    HOMES = 1 << ABI_R12 | 1 << ABI_R13 | 1 << ABI_R14 | 1 << ABI_R15,
    KEPT_FOR_CALLER = HOMES | 1 << ABI_RBX,
    LARGEST_INLINE_CLEAR = 64,
    WORD = 8,
};

/* Between the registers of `set` and their slots in the top of a frame. */
static void move_registers(struct assembler *as, uint32_t set, bool to_frame) {
    for (unsigned number = 0; number < ABI_RIP; number++) {
        asm_operand slot = FRAME_SLOT(abi_frame_slot(number), WORD);
        asm_operand live = R64(machine_register(number));
        if (set >> number & 1)
            ASM(as, MOV, to_frame ? slot : live, to_frame ? live : slot);
    }
}

static void describe_frame(struct emitter *e, uint32_t saved) {
    eh_frame_set_depth(&e->frames, asm_here(e->as), ABI_FRAME_SAVED + WORD);
    for (unsigned number = 0; number < ABI_RIP; number++)
        if ((saved & KEPT_FOR_CALLER) >> number & 1)
            eh_frame_save(&e->frames, asm_here(e->as), number,
                          offsetof(struct abi_frame, site) - abi_frame_slot(number));
}

static void open_frame(struct emitter *e, uint32_t saved) {
    ASM(e->as, LEA, R64(RSP), asm_memory(RSP, -ABI_FRAME_SAVED, WORD));
    describe_frame(e, 0);
    move_registers(e->as, saved, true);
    describe_frame(e, saved);
}

/* The rare paths that follow are in the frame again. */
static void close_frame(struct emitter *e, uint32_t changed) {
    move_registers(e->as, changed, false);
    ASM(e->as, LEA, R64(RSP), asm_memory(RSP, ABI_FRAME_SAVED, WORD));
    eh_frame_start(&e->frames, asm_here(e->as));
    ASM_BARE(e->as, RET);
    describe_frame(e, changed);
}

/* One of those in agent/calls.S that need no context. */
static void emit_frame_call(struct emitter *e, enum abi_entry_point function) {
    move_registers(e->as, HOMES & ~e->saved, true);
    ASM(e->as, CALL, IMMEDIATE(e->compiler->setup.agent->entry_points[function]));
}

/* What any of the firing's clauses needs. */
static struct clause_plan combine_plans(const struct firing_compiler *compiler, const struct firing *firing) {
    struct clause_plan all = {0};
    for (size_t i = 0; i < firing->clause_count; i++) {
        const struct clause_plan *plan = &compiler->plans[firing->clauses[i]];
        all.home_count = MAX(all.home_count, plan->home_count);
        all.needs_probe |= plan->needs_probe;
        all.needs_site |= plan->needs_site;
        all.needs_all_registers |= plan->needs_all_registers;
        all.aggregates |= plan->aggregates;
        all.allocates |= plan->allocates;
    }
    return all;
}

static uint32_t home_registers(const struct clause_plan *plan) {
    uint32_t set = 0;
    for (uint32_t home = 0; home < MIN(plan->home_count, HOME_REGISTERS); home++)
        set |= 1U << home_register(home);
    return set;
}

static void emit_clause(struct emitter *e, const struct ir_clause *clause, asm_label firing_end) {
    emit_clause_start(e, clause);
    if (e->plan->clock_reads > 1)
        ASM(e->as, MOV, CONTEXT(now), IMMEDIATE(0));
    for (size_t at = 0; at <= clause->instructions.count; at++) {
        if (at == e->plan->body_start && clause->records)
            emit_record_start(e);
        if (at < clause->instructions.count) {
            e->instruction = &clause->instructions.items[at];
            emit_instruction(e);
        }
    }
    if (clause->records)
        emit_record_end(e);
    if (e->plan->exits) {
        ASM(e->as, CMP, CONTEXT(is_exiting), IMMEDIATE(0));
        asm_jump(e->as, ZYDIS_MNEMONIC_JZ, e->clause_end);
        emit_call(e, ABI_AGENT_EXIT);
        if (!e->firing->survives_exit)
            asm_jump(e->as, ZYDIS_MNEMONIC_JMP, firing_end);
    }
    asm_bind(e->as, e->clause_end);
}

static void emit_clauses(struct emitter *e) {
    asm_label end = asm_new_label(e->as);
    for (size_t i = 0; i < e->firing->clause_count; i++)
        emit_clause(e, &e->compiler->program->clauses.items[e->firing->clauses[i]], end);
    asm_bind(e->as, end);
}

static void emit_fault(struct emitter *e, const struct cold_path *path) {
    if (path->fault != ABI_FAULT_NONE) {
        ASM(e->as, MOV, CONTEXT(call.fault), IMMEDIATE(path->fault));
        ASM(e->as, MOV, CONTEXT(call.fault_value), IMMEDIATE(0));
    }
    if (e->firing->kind == FIRING_HANDLER) {
        emit_note_site(e, true);
        move_registers(e->as, HOMES & ~e->saved, true); /* for an ERROR clause's ustack() */
    }
    ASM(e->as, MOV, R64(RAX), IMMEDIATE((uint64_t)path->instruction->statement << 32 | path->instruction->line));
    ASM(e->as, MOV, R32(RDX), IMMEDIATE(path->clause));
    emit_call(e, ABI_AGENT_FAULT);
}

static void emit_cold_paths(struct emitter *e) {
    VECTOR_EACH (path, &e->cold) {
        e->plan = &e->compiler->plans[path->clause];
        e->instruction = path->instruction;
        asm_bind(e->as, path->start);
        if (path->kind == COLD_FAULT) {
            emit_fault(e, path);
        } else if (path->kind == COLD_AGGREGATE) {
            emit_aggregate_lookup(e, path->dropped);
        } else if (path->kind == COLD_CLOCK) {
            ASM(e->as, MOV, R32(RAX), IMMEDIATE(ABI_BUILTIN_TIMESTAMP));
            emit_call(e, ABI_AGENT_BUILTIN);
        } else if (path->kind == COLD_STACK_PLACE) {
            move_registers(e->as, HOMES & ~e->saved, true);
            ASM(e->as, MOV, R32(RAX), IMMEDIATE(ABI_BUILTIN_STACK_PLACE));
            emit_call(e, ABI_AGENT_BUILTIN);
        } else if (path->kind == COLD_CALLER) {
            move_registers(e->as, HOMES & ~e->saved, true);
            ASM(e->as, MOV, R32(RAX), IMMEDIATE(CALLER_FRAMES));
            emit_call(e, ABI_AGENT_USER_STACK);
        } else {
            ASM(e->as, MOV, R32(RAX), IMMEDIATE(e->plan->record_size));
            ASM(e->as, MOV, R32(RDX), IMMEDIATE(e->compiler->program->clauses.items[path->clause].controls));
            emit_call(e, ABI_AGENT_RESERVE_RECORD);
        }
        asm_jump(e->as, ZYDIS_MNEMONIC_JMP, path->resume);
    }
}

/* Goroutines share threads and move between them, so `self->` is keyed by the goroutine's id. r14 is its `g`. */
static void emit_goroutine_key(struct emitter *e) {
    if (!e->firing->in_goroutine || e->compiler->program->variables.count == 0)
        return;
    ASM(e->as, MOV, R64(RAX), CONTEXT_POINTER(busy));
    ASM(e->as, MOV, R64(RAX), asm_memory(RAX, offsetof(struct abi_frame, r14), 8));
    ASM(e->as, MOV, R32(RCX), asm_resized(CONFIG_POINTER(goroutine_id), 4));
    ASM(e->as, MOV, R32(RDX), CONTEXT(pid));
    ASM(e->as, SHL, R64(RDX), IMMEDIATE(42));
    ASM(e->as, XOR, R64(RDX), asm_indexed(RAX, RCX, 1, 0, 8));
    ASM(e->as, MOV, CONTEXT(goroutine_key), R64(RDX));
}

static void emit_routine(struct emitter *e, const struct clause_plan *all) {
    uint32_t kept = home_registers(all) | 1 << ABI_RBX;
    e->saved = UINT32_MAX;
    open_frame(e, kept);
    ASM(e->as, MOV, R64(RBX), R64(ZYDIS_REGISTER_RDI));
    emit_goroutine_key(e);
    emit_clauses(e);
    close_frame(e, kept);
}

/* Leaves the thread's context in rbx, and makes it busy. `unusual` gets that of some thread, and the tid word in ecx.
 */
static void emit_context_lookup(struct emitter *e, asm_label slow, asm_label unusual) {
    if (e->firing->tid_word == ABI_NO_TID_WORD) {
        asm_jump(e->as, ZYDIS_MNEMONIC_JMP, slow);
        return;
    }
    _Static_assert(ABI_THREAD_SLOTS == 1 << 16, "the slot is the tid's low half");
    ASM_WITH(e->as, ZYDIS_ATTRIB_HAS_SEGMENT_FS, ZYDIS_MNEMONIC_MOV, R32(RCX),
             asm_memory(ZYDIS_REGISTER_NONE, e->firing->tid_word, 4));
    asm_extend(e->as, RAX, R64(RCX), 2, false);
    ASM(e->as, LEA, R64(RDX), asm_in_region(ABI_PROCESS_AT + offsetof(struct abi_process, threads), 8));
    ASM(e->as, MOV, R64(RBX), asm_indexed(RDX, RAX, 8, 0, 8));
    ASM(e->as, TEST, R64(RBX), R64(RBX));
    asm_jump(e->as, ZYDIS_MNEMONIC_JZ, slow);
    ASM(e->as, CMP, asm_resized(CONTEXT(key), 8), R64(RCX));
    asm_jump(e->as, ZYDIS_MNEMONIC_JNZ, unusual);
    ASM(e->as, CMP, CONTEXT_POINTER(busy), IMMEDIATE(0));
    asm_jump(e->as, ZYDIS_MNEMONIC_JNZ, slow);
    ASM(e->as, LEA, R64(RAX), FRAME(rsi));
    ASM(e->as, MOV, CONTEXT_POINTER(busy), R64(RAX));
}

/* Here the context is claimed in one instruction, since a signal's handler may switch to another fibre and leave it
 * busy meanwhile. That costs a nanosecond, so threads that have no fibres do without. */
static void emit_careful_lookup(struct emitter *e, asm_label slow, asm_label unusual, asm_label claimed,
                                asm_label leave) {
    struct assembler *as = e->as;
    asm_label found = asm_new_label(as);
    asm_bind(as, unusual);
    ASM(as, CMP, CONTEXT(key), R32(RCX));
    asm_jump(as, ZYDIS_MNEMONIC_JZ, found);
    asm_bind(as, slow);
    emit_frame_call(e, ABI_AGENT_FIND_CONTEXT);
    ASM(as, MOV, R64(RBX), R64(RAX));
    ASM(as, TEST, R64(RAX), R64(RAX));
    asm_jump(as, ZYDIS_MNEMONIC_JZ, leave);
    asm_bind(as, found);
    ASM(as, LEA, R64(RDX), FRAME(rsi));
    ASM(as, XOR, R32(RAX), R32(RAX));
    ASM(as, CMPXCHG, CONTEXT_POINTER(busy), R64(RDX));
    asm_jump(as, ZYDIS_MNEMONIC_JZ, claimed);
    asm_jump(as, ZYDIS_MNEMONIC_JMP, slow);
}

static void emit_storage_clear(struct emitter *e) {
    const struct abi_program *layout = &e->compiler->layout;
    bool is_used = false;
    for (size_t i = 0; i < e->firing->clause_count; i++)
        is_used |= e->compiler->program->clauses.items[e->firing->clauses[i]].uses_firing_storage;
    if (is_used && layout->firing_storage_size <= LARGEST_INLINE_CLEAR) {
        for (uint32_t done = 0; done < layout->firing_storage_size; done += 8)
            ASM(e->as, MOV, asm_memory(RBX, layout->frame + done, 8), IMMEDIATE(0));
    } else if (is_used) {
        ASM(e->as, LEA, R64(RAX), asm_memory(RBX, layout->frame, 8));
        ASM(e->as, MOV, R32(RDX), IMMEDIATE(layout->firing_storage_size));
        emit_call(e, ABI_AGENT_ZERO_BYTES);
    }
}

static void emit_syscall_result(struct emitter *e) {
    enum { LARGEST_ERRNO = 4095 };
    asm_label succeeded = asm_new_label(e->as);
    ASM(e->as, MOV, R64(RAX), FRAME(rax));
    ASM(e->as, XOR, R32(RCX), R32(RCX));
    ASM(e->as, CMP, R64(RAX), IMMEDIATE(-LARGEST_ERRNO));
    asm_jump(e->as, ZYDIS_MNEMONIC_JB, succeeded);
    ASM(e->as, SUB, R32(RCX), R32(RAX));
    ASM(e->as, OR, R64(RAX), IMMEDIATE(-1));
    asm_bind(e->as, succeeded);
    ASM(e->as, MOV, CONTEXT(error_number), R32(RCX));
    ASM(e->as, MOV, CONTEXT(arguments[0]), R64(RAX));
    ASM(e->as, MOV, CONTEXT(arguments[1]), R64(RAX));
}

/* lahf and seto keep the flags at a twentieth of the cost of pushf and popf. Nothing here changes the others. */
static void emit_handler(struct emitter *e, const struct clause_plan *all) {
    struct assembler *as = e->as;
    asm_operand flags = FRAME(flags);
    asm_label slow = asm_new_label(as);
    asm_label unusual = asm_new_label(as);
    asm_label claimed = asm_new_label(as);
    asm_label quiet = asm_new_label(as);
    asm_label leave = asm_new_label(as);
    uint32_t changed = ALWAYS_SAVED | home_registers(all);
    e->saved = changed | (all->needs_all_registers ? HOMES : 0) | (e->firing->in_goroutine ? 1 << ABI_R14 : 0);
    e->home_count = MIN(all->home_count, HOME_REGISTERS);
    open_frame(e, e->saved);
    ASM_BARE(as, LAHF);
    ASM(as, SETO, asm_sized_register(RAX, 1));
    ASM(as, MOV, flags, R32(RAX));
    emit_filter(e, leave);
    emit_context_lookup(e, slow, unusual);
    asm_bind(as, claimed);
    ASM(as, MOV, R64(RAX), SHARED(epoch));
    ASM(as, MOV, CONTEXT(epoch), R64(RAX));
    ASM(as, TEST, SHARED(owner), IMMEDIATE((int32_t)ABI_OWNER_QUIET));
    asm_jump(as, ZYDIS_MNEMONIC_JNZ, quiet);
    if (e->firing->follows_syscall)
        emit_syscall_result(e);
    if (all->needs_site || all->needs_probe)
        emit_note_site(e, all->needs_probe);
    if (all->allocates)
        ASM(as, MOV, CONTEXT(scratch_used), IMMEDIATE(0));
    emit_goroutine_key(e);
    emit_storage_clear(e);
    emit_clauses(e);
    ASM(as, MOV, CONTEXT_POINTER(busy), IMMEDIATE(0));
    if (e->compiler->raises) {
        ASM(as, CMP, CONTEXT(raised), IMMEDIATE(0));
        asm_jump(as, ZYDIS_MNEMONIC_JZ, leave);
        ASM(as, MOV, FRAME(destination), R64(RBX));
        emit_frame_call(e, ABI_AGENT_SEND_SIGNALS);
    }

    asm_bind(as, leave);
    ASM(as, MOV, R32(RAX), flags);
    ASM(as, ADD, asm_sized_register(RAX, 1), IMMEDIATE(INT8_MAX));
    ASM_BARE(as, SAHF);
    close_frame(e, changed);

    emit_careful_lookup(e, slow, unusual, claimed, leave);

    asm_bind(as, quiet);
    ASM(as, MOV, CONTEXT_POINTER(busy), IMMEDIATE(0));
    emit_frame_call(e, ABI_AGENT_GO_QUIET);
    asm_jump(as, ZYDIS_MNEMONIC_JMP, leave);
}

static void emit_unwind_tables(struct emitter *e) {
    const uint64_t mark = ABI_FRAME_INDEX_MARK;
    uint32_t end = asm_here(e->as);
    asm_align(e->as, sizeof(mark));
    text_append(&e->as->bytes, &mark, sizeof(mark));
    eh_frames_finish(&e->frames, end, asm_here(e->as), &e->as->bytes);
}

static uint32_t emit_firing(struct firing_compiler *compiler, const struct firing *firing) {
    struct emitter e = {.compiler = compiler, .as = &compiler->assembler, .firing = firing};
    struct clause_plan all = combine_plans(compiler, firing);
    asm_align(e.as, firing->kind == FIRING_HANDLER ? 64 : 16);
    uint32_t offset = asm_here(e.as);
    eh_frame_start(&e.frames, offset);
    if (firing->kind == FIRING_HANDLER)
        emit_handler(&e, &all);
    else
        emit_routine(&e, &all);
    emit_cold_paths(&e);
    asm_resolve(e.as);
    emit_unwind_tables(&e);
    VECTOR_FREE(&e.cold);
    return offset;
}

/* Only the arguments that a clause reads tell one firing from another. */
static void describe(const struct firing_compiler *compiler, const struct firing *firing, struct text *key) {
    const int32_t head[] = {firing->kind,
                            firing->tid_word,
                            firing->in_goroutine,
                            firing->survives_exit,
                            firing->follows_syscall,
                            firing->is_sampled,
                            (int32_t)firing->clause_count};
    text_append(key, head, sizeof(head));
    text_append(key, firing->clauses, firing->clause_count * sizeof(*firing->clauses));
    uint64_t read = 0;
    for (size_t i = 0; i < firing->clause_count; i++)
        read |= compiler->plans[firing->clauses[i]].arguments_read;
    for (uint32_t i = 0; i < firing->argument_count; i++)
        if (read >> MIN(i, 63) & 1)
            text_append(key, &firing->arguments[i], sizeof(firing->arguments[i]));
}

bool firing_compile(struct firing_compiler *compiler, const struct firing *firing, uint32_t *offset,
                    struct error *err) {
    struct text key = {0};
    describe(compiler, firing, &key);
    struct map_entry *entry = map_insert(&compiler->compiled, key.bytes, key.length);
    text_free(&key);
    if (!entry->value)
        entry->value = (void *)(uintptr_t)emit_firing(compiler, firing);
    *offset = (uint32_t)(uintptr_t)entry->value;
    if (compiler->assembler.failed)
        return error_set(err, "internal error: a clause has an instruction with no encoding");
    if (asm_here(&compiler->assembler) > ABI_CONFIG_AT) {
        error_set(err, "the script compiles to more than %d MB of machine code", ABI_CONFIG_AT / ABI_MEGABYTE);
        return error_remedy(err, "split it, or enable its long clauses on fewer kinds of probe");
    }
    return true;
}

struct firing_compiler *firing_open(const struct firing_setup *setup, struct error *err) {
    struct firing_compiler *compiler = memory_alloc(1, sizeof(*compiler));
    compiler->setup = *setup;
    compiler->program = setup->program;
    compiler->assembler.origin = ABI_CLAUSES_AT;
    if (firing_plan(compiler, err))
        return compiler;
    firing_close(compiler);
    return NULL;
}

void firing_close(struct firing_compiler *compiler) {
    if (!compiler)
        return;
    asm_free(&compiler->assembler);
    map_free(&compiler->compiled);
    arena_free(&compiler->arena);
    free(compiler);
}

const struct abi_program *firing_layout(const struct firing_compiler *compiler) {
    return &compiler->layout;
}

uint32_t firing_shard_offset(const struct firing_compiler *compiler, uint32_t aggregation) {
    return compiler->shard_offsets[aggregation];
}

const void *firing_code(const struct firing_compiler *compiler, size_t *size) {
    *size = compiler->assembler.bytes.length;
    return text_string(&compiler->assembler.bytes);
}
