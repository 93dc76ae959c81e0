/* Generates modules of random control flow, patches them at random points, and compares them with the unpatched run:
 * whole, with only some of the writes made, and when patched or unpatched at a random instruction. */
#include "patch_rig.h"

#include <stdio.h>

enum { FUNCTIONS = 6, BLOCKS = 6, FIXUP_LIMIT = 512, DEFAULT_SEEDS = 400 };

enum fixup_kind { FIXUP_SHORT, FIXUP_LONG, FIXUP_TABLE, FIXUP_POINTER };

struct fixup {
    enum fixup_kind kind;
    uint64_t at, base;
    size_t function, block;
};

struct generator {
    uint64_t random;
    uint64_t at, data; /* the next free byte of each segment */
    size_t function, block;
    size_t block_counts[FUNCTIONS];
    uint64_t blocks[FUNCTIONS][BLOCKS];
    struct fixup fixups[FIXUP_LIMIT];
    size_t fixup_count;
    address_vector syscalls;
};

static unsigned pick(struct generator *g, size_t limit) {
    g->random = g->random * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)((g->random >> 33) % limit);
}

static void put(struct generator *g, const void *bytes, size_t size) {
    memcpy(rig.file + (g->at - RIG_FILE_BASE), bytes, size);
    g->at += size;
}

#define PUT(g, ...) put(g, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

static void put_label(struct generator *g, enum fixup_kind kind, size_t function, size_t block) {
    size_t size = kind == FIXUP_SHORT ? 1 : 4;
    g->fixups[g->fixup_count++] = (struct fixup){kind, g->at, g->at + size, function, block};
    g->at += size;
}

/* A RIP-relative distance to new data, in an instruction with `after` more bytes. */
static uint64_t put_data(struct generator *g, size_t size, size_t after) {
    int32_t distance = (int32_t)(g->data - (g->at + 4 + after));
    put(g, &distance, sizeof(distance));
    g->data += size;
    return g->data - size;
}

static size_t later_function(struct generator *g) {
    return g->function + 1 + pick(g, FUNCTIONS - 1 - g->function);
}

static size_t later_block(struct generator *g) {
    return g->block + 1 + pick(g, g->block_counts[g->function] - 1 - g->block);
}

/* A call (2) or a jump (4) to a later function, in one of four ways. */
static void put_transfer(struct generator *g, uint8_t operation) {
    size_t callee = later_function(g);
    unsigned way = pick(g, 6);
    if (way == 0) {
        PUT(g, 0xff, 0x05 | operation << 3);
        g->fixups[g->fixup_count++] = (struct fixup){FIXUP_POINTER, put_data(g, 8, 0), 0, callee, 0};
    } else if (way <= 2) {
        PUT(g, 0x48, 0x8d, 0x35); /* lea callee, %rsi */
        put_label(g, FIXUP_LONG, callee, 0);
        if (way == 1)
            PUT(g, 0xff, 0xc6 | operation << 3);
        else if (operation == 2)
            PUT(g, 0x56, 0xff, 0x14, 0x24, 0x5e); /* push; call *(%rsp); pop */
        else
            PUT(g, 0x48, 0x89, 0x74, 0x24, 0xf0, 0xff, 0x64, 0x24, 0xf0); /* jmp *-16(%rsp) */
    } else {
        PUT(g, operation == 2 ? 0xe8 : 0xe9);
        put_label(g, FIXUP_LONG, callee, 0);
    }
}

static void put_arithmetic(struct generator *g) {
    static const uint8_t single[] = {0xf5, 0x98, 0x99, 0x91, 0x92, 0x93, 0x90, 0x9f};
    static const uint8_t operations[] = {0x01, 0x11, 0x19, 0x29, 0x31, 0x39};
    if (pick(g, 3) == 0) {
        PUT(g, single[pick(g, sizeof(single))]);
        return;
    }
    if (pick(g, 2))
        PUT(g, 0x48);
    PUT(g, operations[pick(g, sizeof(operations))], 0xc0 | pick(g, 4) << 3 | pick(g, 4));
}

static void put_operation(struct generator *g) {
    uint8_t depth = (uint8_t)(-8 * (int)(1 + pick(g, 16)));
    switch (pick(g, 14)) {
    case 0:
        PUT(g, 0x05, pick(g, 256), pick(g, 256), pick(g, 256), pick(g, 256));
        break;
    case 1:
        PUT(g, 0x83, 0x15); /* adc $7, data; add data, %eax */
        put_data(g, 0, 1);
        PUT(g, 7, 0x03, 0x05);
        put_data(g, 8, 0);
        break;
    case 2:
        PUT(g, 0x41, 0x01, 0x06, 0x41, 0x13, 0x1e); /* through %r14 */
        break;
    case 3:
        PUT(g, 0x48, 0x89, 0x44, 0x24, depth); /* the red zone */
        put_arithmetic(g);
        PUT(g, 0x48, 0x03, 0x5c, 0x24, depth);
        break;
    case 4:
        PUT(g, 0x50, 0xb8, 39, 0, 0, 0); /* getpid */
        VECTOR_PUSH_IN(&rig.arena, &g->syscalls, g->at);
        PUT(g, 0x0f, 0x05, 0x58);
        break;
    case 5 ... 6:
        if (g->function + 1 < FUNCTIONS) {
            bool pushes = pick(g, 2);
            put(g, "\x53", pushes);
            put_transfer(g, 2);
            put(g, "\x5b", pushes);
        }
        break;
    default:
        put_arithmetic(g);
    }
}

static void put_branch(struct generator *g, int condition, size_t function, size_t block, bool is_far) {
    if (!is_far && pick(g, 4)) {
        PUT(g, condition < 0 ? 0xeb : 0x70 | condition);
        put_label(g, FIXUP_SHORT, function, block);
        return;
    }
    if (condition < 0)
        PUT(g, 0xe9);
    else
        PUT(g, 0x0f, 0x80 | condition);
    put_label(g, FIXUP_LONG, function, block);
}

static void put_switch(struct generator *g) {
    bool is_relative = pick(g, 2);
    PUT(g, 0x89, 0xc1, 0x83, 0xe1, 0x03, 0x48, 0x8d, 0x15); /* %ecx = %eax & 3; lea table, %rdx */
    uint64_t table = put_data(g, is_relative ? 16 : 32, 0);
    for (uint64_t i = 0; i < 4; i++)
        g->fixups[g->fixup_count++] =
            (struct fixup){is_relative ? FIXUP_TABLE : FIXUP_POINTER, table + i * (is_relative ? 4 : 8), table,
                           g->function, later_block(g)};
    if (is_relative)
        PUT(g, 0x48, 0x63, 0x0c, 0x8a, 0x48, 0x01, 0xd1, 0xff, 0xe1);
    else
        PUT(g, 0xff, 0x24, 0xca);
}

static void pad(struct generator *g, size_t alignment, bool may_trap) {
    static const char *const nops[] = {
        "", "\x90", "\x66\x90", "\x0f\x1f\x00", "\x0f\x1f\x40\x00", "\x0f\x1f\x44\x00\x00"};
    bool traps = may_trap && pick(g, 4) == 0;
    while (g->at % alignment) {
        size_t size = traps ? 1 : MIN(5, alignment - g->at % alignment);
        put(g, traps ? "\xcc" : nops[size], size);
    }
}

/* Returns whether control may run on. */
static bool put_ending(struct generator *g, bool is_last, bool may_run_on, bool is_split) {
    bool has_callee = g->function + 1 < FUNCTIONS;
    unsigned choice = pick(g, may_run_on ? 12 : 5);
    if (choice == 0 && has_callee) {
        put_transfer(g, 4);
    } else if (choice == 1 && !is_last) {
        put_branch(g, -1, g->function, later_block(g), is_split);
    } else if (choice == 2 && !is_last) {
        put_switch(g);
    } else if (choice < 5) {
        PUT(g, 0xc3);
    } else if (choice == 5 && has_callee) {
        put_branch(g, (int)pick(g, 16), g->function + 1, 0, is_split);
    } else if (choice == 6 || (is_last && choice < 9)) {
        PUT(g, 0x41, 0xff, 0xcf); /* dec %r15d; jg */
        put_branch(g, 0xf, g->function, pick(g, g->block + 1), is_split);
    } else if (choice == 7 && !is_split) {
        PUT(g, 0xe0 + pick(g, 4)); /* loop, jrcxz */
        put_label(g, FIXUP_SHORT, g->function, later_block(g));
    } else if (choice < 11 && !is_last) {
        put_branch(g, (int)pick(g, 16), g->function, later_block(g), is_split);
    } else {
        PUT(g, 0xff, 0xc0);
    }
    return choice >= 5;
}

static void put_blocks(struct generator *g, size_t first, size_t end, bool is_split) {
    uint64_t start = g->at;
    bool runs_on = false;
    for (g->block = first; g->block < end; g->block++) {
        if (g->block > first && pick(g, 6) == 0)
            pad(g, 8, !runs_on);
        g->blocks[g->function][g->block] = g->at;
        if (g->block == 0 && pick(g, 6) == 0)
            PUT(g, 0xf3, 0x0f, 0x1e, 0xfa);
        for (unsigned i = pick(g, 4); i > 0; i--)
            put_operation(g);
        bool may_run_on = g->block + 1 < end || (!is_split && g->function + 1 < FUNCTIONS && pick(g, 3) == 0);
        runs_on = put_ending(g, g->block + 1 == g->block_counts[g->function], may_run_on, is_split);
    }
    rig_add_range(g->function, start, g->at);
    if (pick(g, 2))
        pad(g, 16, !runs_on);
}

static bool resolve(struct generator *g) {
    for (const struct fixup *fixup = g->fixups; fixup < g->fixups + g->fixup_count; fixup++) {
        uint64_t target = g->blocks[fixup->function][fixup->block];
        int64_t value = (int64_t)(fixup->kind == FIXUP_POINTER ? target + rig.bias : target - fixup->base);
        if (fixup->kind == FIXUP_SHORT && value != (int8_t)value)
            return false;
        if (fixup->kind == FIXUP_POINTER)
            VECTOR_PUSH_IN(&rig.arena, &rig.labels, target);
        memcpy(rig.file + (fixup->at - RIG_FILE_BASE), &value,
               fixup->kind == FIXUP_SHORT     ? 1
               : fixup->kind == FIXUP_POINTER ? 8
                                              : 4);
    }
    return true;
}

/* The module lies across a page boundary. Fails if a short branch does not reach. */
static bool generate(struct generator *g) {
    rig_reset();
    *g = (struct generator){.random = g->random, .data = RIG_FILE_BASE + RIG_CODE_SIZE};
    g->at = RIG_FILE_BASE + PAGE - pick(g, 300);
    size_t hot[FUNCTIONS] = {0};
    for (g->function = 0; g->function < FUNCTIONS; g->function++) {
        size_t count = g->block_counts[g->function] = 1 + pick(g, BLOCKS);
        hot[g->function] = pick(g, 5) ? count : 1 + pick(g, count);
        put_blocks(g, 0, hot[g->function], hot[g->function] < count);
    }
    g->at = RIG_FILE_BASE + 2 * PAGE - pick(g, 50);
    for (g->function = 0; g->function < FUNCTIONS; g->function++)
        if (hot[g->function] < g->block_counts[g->function])
            put_blocks(g, hot[g->function], g->block_counts[g->function], true);
    return resolve(g);
}

static void choose_points(struct generator *g) {
    static const unsigned densities[] = {0, 0, 10, 40, 100};
    unsigned density = densities[pick(g, COUNT_OF(densities))];
    for (size_t function = 0; function < FUNCTIONS; function++) {
        if (pick(g, 4))
            rig_add_point(PATCH_ENTRY, rig_entry(function));
        if (pick(g, 4))
            rig_add_exits(function);
        address_vector starts = {0};
        code_instructions(rig.code, function, &starts);
        VECTOR_EACH (start, &starts) {
            if (pick(g, 100) < density)
                rig_add_point(PATCH_BEFORE, *start);
            if (pick(g, 200) == 0)
                VECTOR_PUSH_IN(&rig.arena, &rig.avoid, *start);
        }
        VECTOR_FREE(&starts);
    }
    addresses_sort(&rig.avoid);
    VECTOR_EACH (syscall, &g->syscalls) {
        rig_add_point(PATCH_BEFORE, *syscall);
        rig_add_point(PATCH_AFTER, *syscall);
    }
}

static void check_writes(const struct generator *g) {
    VECTOR_EACH (syscall, &g->syscalls)
        assert_false(rig_is_written(*syscall) || rig_is_written(*syscall + 1));
    VECTOR_EACH (parked, &rig.avoid)
        for (size_t i = 0; i < rig.patch.write_count; i++)
            assert_false(*parked + rig.bias - rig.patch.writes[i].address - 1 < rig.patch.writes[i].length - 1);
}

/* As if dowse were killed: all of the lower stages are written, and one stage in only some of the pages. */
static void check_partial(uint64_t argument) {
    uint32_t last_stage = 0;
    for (size_t i = 0; i < rig.patch.write_count; i++)
        last_stage = MAX(last_stage, rig.patch.writes[i].stage);
    for (uint32_t stage = 0; stage <= last_stage; stage++) {
        for (unsigned pages = 0; pages < 1 << RIG_CODE_SIZE / PAGE; pages++) {
            rig_unpatch();
            for (const struct patch_write *write = rig.patch.writes; write < rig.patch.writes + rig.patch.write_count;
                 write++)
                if (write->stage < stage ||
                    (write->stage == stage && pages >> (write->address - (uint64_t)rig.memory) / PAGE & 1))
                    rig_write(write);
            rig_check_result(argument, 0);
        }
    }
}

static size_t steps_left;

static uint64_t patch_at_step(uint64_t pc, uint64_t rsp) {
    (void)rsp;
    if (steps_left-- > 0)
        return pc;
    rig.on_step = NULL;
    rig_patch();
    return addresses_contain(&rig.avoid, pc - rig.bias) ? pc : patch_move_in(rig.plan, pc);
}

static uint64_t unpatch_at_step(uint64_t pc, uint64_t rsp) {
    (void)rsp;
    if (pc - (uint64_t)rig.memory >= RIG_SIZE && pc - (uint64_t)rig_enter > 200)
        return pc; /* in the handler, which would save the trap flag */
    if (steps_left-- > 0)
        return pc;
    rig.on_step = NULL;
    rig_unpatch();
    return patch_move_out(rig.plan, pc);
}

static void check_midway(struct generator *g, uint64_t argument) {
    rig_unpatch();
    steps_left = pick(g, MIN(rig.step_count, 60));
    rig.on_step = patch_at_step;
    rig_check_result(argument, TRAP_FLAG);
    rig_patch();
    steps_left = pick(g, 25);
    rig.on_step = unpatch_at_step;
    rig_check_result(argument, TRAP_FLAG);
    rig.on_step = NULL;
}

static void random_modules_run_as_unpatched(void **state) {
    (void)state;
    const char *wanted = getenv("DOWSE_SEEDS");
    size_t seeds = wanted ? strtoul(wanted, NULL, 10) : DEFAULT_SEEDS;
    size_t points = 0;
    size_t armed = 0;
    for (size_t seed = 1; seed <= seeds; seed++) {
        struct generator g = {.random = seed * 0x9e3779b97f4a7c15U};
        while (!generate(&g)) {
        }
        if (wanted)
            fprintf(stderr, "seed %zu\r", seed);
        rig_open();
        choose_points(&g);
        rig_plan();
        check_writes(&g);
        for (int run = 0; run < 4; run++) {
            uint64_t argument = g.random >> pick(&g, 64);
            rig_trace(argument);
            rig_check_firings(argument);
            check_partial(argument);
            check_midway(&g, argument);
        }
        points += rig.point_count;
        for (size_t i = 0; i < rig.point_count; i++)
            armed += !rig.points[i].refusal;
    }
    rig_reset();
    print_message("armed %zu of %zu points\n", armed, points);
    assert_true(armed > points * 9 / 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_modules_run_as_unpatched)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
