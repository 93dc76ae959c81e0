/* Runs machine code in the test's own process, patched and not. The ground truth is the unpatched run, traced one
 * instruction at a time with the trap flag: it tells which handlers must be called, in what order, and with what
 * registers and flags. */
#pragma once

#include "x86/patch.h"

#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <cmocka.h>

enum {
    PAGE = 4096,
    RIG_CODE_SIZE = 3 * PAGE,
    RIG_DATA_SIZE = PAGE,
    RIG_MODULE_SIZE = RIG_CODE_SIZE + RIG_DATA_SIZE,
    RIG_SIZE = RIG_MODULE_SIZE + 64 * PAGE,
    RIG_FILE_BASE = 0x10000, /* the module's own address for its first byte */
    RIG_FUNCTION_LIMIT = 16,
    RIG_STEP_LIMIT = 1 << 15,
    RIG_POINT_LIMIT = 2048,
    TRAP_FLAG = 0x100,
    STATUS_FLAGS = 0xcd5,
};

/* In the order in which the handler pushes them. */
struct state {
    uint64_t rax, rcx, rdx, rbx, rsi, rdi, r8, r9, r10, flags, rsp;
};

struct step {
    uint64_t address; /* the file's own */
    struct state state;
    bool has_state; /* the kernel gives no trap just after a system call */
};

struct firing {
    uint32_t site;
    uint64_t destination;
    struct state state;
};

struct rig {
    uint8_t *memory;
    uint64_t bias;
    uint8_t file[RIG_MODULE_SIZE];
    struct code_segment segments[2];
    struct code_range ranges[RIG_FUNCTION_LIMIT][2];
    struct code_function functions[RIG_FUNCTION_LIMIT];
    address_vector labels, avoid;
    struct code_source source;
    struct code *code;
    struct arena arena;
    struct patch_point points[RIG_POINT_LIMIT];
    size_t point_count;
    struct patch_plan *plan;
    struct patch_code patch;
    struct step steps[RIG_STEP_LIMIT];
    size_t step_count;
    struct firing firings[4 * RIG_STEP_LIMIT];
    size_t firing_count;
    struct state result;
    /* Called at each step instead of recording it, if set. Returns the program counter to go on from. */
    uint64_t (*on_step)(uint64_t pc, uint64_t rsp);
};

static struct rig rig;

void rig_enter(uint64_t entry, uint64_t argument, uint64_t flags, struct state *result, void *data);
void rig_handler(void);
void rig_record(const uint64_t *saved);

/* Code under test finds its data in r14 and a count of loop turns in r15. The handler ruins what the ABI lets it. */
__asm__(".text\n"
        "rig_enter:\n"
        "    push %rbx; push %r12; push %r14; push %r15; push %rcx\n"
        "    mov %rdi, %r12; mov %r8, %r14; mov $12, %r15d; push %rdx\n"
        "    mov %rsi, %rax; mov %rsi, %rdi; imul $77, %rsi, %rcx; imul $-5, %rsi, %rdx; lea 3(%rsi), %rbx\n"
        "    xor %r8d, %r8d; xor %r9d, %r9d; xor %r10d, %r10d\n"
        "    popf\n"
        "    call *%r12\n"
        "    pushf; pushf; andl $~0x100, (%rsp); popf; pop %r12; xchg %rcx, (%rsp)\n"
        "    mov %rax, (%rcx); popq 8(%rcx); mov %rdx, 16(%rcx); mov %rbx, 24(%rcx); mov %rsi, 32(%rcx)\n"
        "    mov %rdi, 40(%rcx); mov %r8, 48(%rcx); and $0xcd5, %r12; mov %r12, 72(%rcx)\n"
        "    pop %r15; pop %r14; pop %r12; pop %rbx; ret\n"
        "rig_handler:\n"
        "    push %rbp; push %r11; pushf; push %r10; push %r9; push %r8; push %rdi; push %rsi\n"
        "    push %rbx; push %rdx; push %rcx; push %rax\n"
        "    mov %rsp, %rdi; mov %rsp, %rbp; and $-16, %rsp; call rig_record; mov %rbp, %rsp\n"
        "    pop %rax; pop %rcx; pop %rdx; pop %rbx\n"
        "    pop %rsi; pop %rdi; pop %r8; pop %r9; pop %r10; popf; pop %r11; pop %rbp; ret\n");

__attribute__((used)) void rig_record(const uint64_t *saved) {
    const uint64_t *frame = saved + 12;
    struct firing *firing = &rig.firings[rig.firing_count++ % COUNT_OF(rig.firings)];
    memcpy(&firing->state, saved, offsetof(struct state, rsp));
    firing->state.flags &= STATUS_FLAGS;
    firing->state.rsp = (uint64_t)frame + PATCH_FRAME_SIZE;
    firing->site = (uint32_t)frame[1];
    firing->destination = frame[2];
}

static inline const uint8_t *rig_bytes(uint64_t address) {
    return rig.file + (address - RIG_FILE_BASE);
}

static inline bool rig_is_code(uint64_t address) {
    return address - RIG_FILE_BASE < RIG_CODE_SIZE;
}

static inline bool rig_is_syscall(uint64_t address) {
    return rig_is_code(address) && memcmp(rig_bytes(address), "\x0f\x05", 2) == 0;
}

static void rig_on_trap(int number, siginfo_t *info, void *context) {
    (void)number, (void)info;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (rig.on_step) {
        registers[REG_RIP] = (greg_t)rig.on_step((uint64_t)registers[REG_RIP], (uint64_t)registers[REG_RSP]);
        if (!rig.on_step)
            registers[REG_EFL] &= ~TRAP_FLAG;
        return;
    }
    uint64_t address = (uint64_t)registers[REG_RIP] - rig.bias;
    uint64_t last = rig.step_count ? rig.steps[rig.step_count - 1].address : RIG_FILE_BASE;
    if (!rig_is_code(last) || rig.step_count + 2 > RIG_STEP_LIMIT)
        return;
    if (rig.step_count && rig_is_syscall(last) && address != last + 2)
        rig.steps[rig.step_count++] = (struct step){.address = last + 2};
    static const int order[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSI, REG_RDI,
                                REG_R8,  REG_R9,  REG_R10, REG_EFL, REG_RSP};
    uint64_t words[COUNT_OF(order)];
    for (size_t i = 0; i < COUNT_OF(order); i++)
        words[i] = (uint64_t)registers[order[i]] & (order[i] == REG_EFL ? STATUS_FLAGS : UINT64_MAX);
    struct step *step = &rig.steps[rig.step_count++];
    *step = (struct step){.address = address, .has_state = true};
    memcpy(&step->state, words, sizeof(words));
}

/* Starts a new module, with nothing in it. */
static inline void rig_reset(void) {
    if (!rig.memory) {
        rig.memory =
            mmap(NULL, RIG_SIZE + 16 * PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        assert_true(rig.memory != MAP_FAILED);
        rig.bias = (uint64_t)rig.memory - RIG_FILE_BASE;
    }
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = rig_on_trap, .sa_flags = SA_SIGINFO}, NULL);
    code_close(rig.code);
    arena_free(&rig.arena);
    rig.code = NULL;
    rig.labels = rig.avoid = (address_vector){0};
    rig.point_count = 0;
    memset(rig.file, 0, sizeof(rig.file));
    memset(rig.functions, 0, sizeof(rig.functions));
    rig.segments[0] = (struct code_segment){RIG_FILE_BASE, RIG_CODE_SIZE, rig.file, true};
    rig.segments[1] =
        (struct code_segment){RIG_FILE_BASE + RIG_CODE_SIZE, RIG_DATA_SIZE, rig.file + RIG_CODE_SIZE, false};
    rig.source = (struct code_source){rig.segments, 2, rig.functions, .labels = &rig.labels};
}

static inline void rig_add_range(size_t function, uint64_t start, uint64_t end) {
    rig.functions[function].ranges = rig.ranges[function];
    rig.ranges[function][rig.functions[function].range_count++] = (struct code_range){start, end};
    rig.source.function_count = MAX(rig.source.function_count, function + 1);
}

static inline void rig_open(void) {
    addresses_sort(&rig.labels);
    rig.code = code_open(&rig.source);
}

static inline uint64_t rig_entry(size_t function) {
    return rig.ranges[function][0].start;
}

/* Padding counts with the function before it. */
static inline size_t rig_function_at(uint64_t address) {
    size_t found = PATCH_NO_FUNCTION;
    uint64_t best = 0;
    for (size_t i = 0; rig_is_code(address) && i < rig.source.function_count; i++) {
        for (size_t j = 0; j < rig.functions[i].range_count; j++) {
            if (rig.ranges[i][j].start <= address && rig.ranges[i][j].start > best) {
                best = rig.ranges[i][j].start;
                found = i;
            }
        }
    }
    return found;
}

static inline struct patch_point *rig_add_point(enum patch_moment moment, uint64_t address) {
    assert_true(rig.point_count < RIG_POINT_LIMIT);
    size_t function = rig_function_at(address);
    uint32_t site = (uint32_t)rig.point_count++;
    rig.points[site] = (struct patch_point){address,
                                            function,
                                            moment,
                                            site,
                                            .handler = site % 2,
                                            .group = moment == PATCH_EXIT ? (uint32_t)function + 1 : 0};
    return &rig.points[site];
}

static inline void rig_add_exits(size_t function) {
    code_exit_vector exits = {0};
    struct error err = {0};
    if (!code_exits(rig.code, function, &exits, &err))
        fail_msg("function %zu: %s", function, err.message);
    VECTOR_EACH (exit, &exits)
        rig_add_point(PATCH_EXIT, exit->address);
    VECTOR_FREE(&exits);
}

/* Handler 0 is within reach of a call; handler 1, in the test's own code, is not. */
static inline void rig_plan(void) {
    rig.plan = patch_plan(&rig.arena, rig.code, rig.points, rig.point_count, &rig.avoid);
    uint8_t *stub = rig.memory + RIG_SIZE;
    uint64_t handlers[] = {(uint64_t)stub, (uint64_t)rig_handler};
    memcpy(stub, "\xff\x25\0\0\0", 6);
    memcpy(stub + 6, &handlers[1], sizeof(handlers[1]));
    struct error err = {0};
    uint8_t *trampolines = rig.memory + RIG_MODULE_SIZE;
    assert_true(patch_emit(rig.plan, rig.bias, (uint64_t)trampolines, handlers, 2, &rig.patch, &err));
    assert_in_range(rig.patch.frame_index, 0, patch_size(rig.plan));
    assert_in_range(rig.patch.trampolines_size, 0, RIG_SIZE - RIG_MODULE_SIZE);
    memcpy(trampolines, rig.patch.trampolines, rig.patch.trampolines_size);
    for (size_t i = 1; i < rig.patch.write_count; i++)
        assert_true(rig.patch.writes[i - 1].address + rig.patch.writes[i - 1].length <= rig.patch.writes[i].address);
}

static inline void rig_write(const struct patch_write *write) {
    memcpy(rig.memory + (write->address - (uint64_t)rig.memory), write->bytes, write->length);
}

static inline void rig_unpatch(void) {
    memcpy(rig.memory, rig.file, RIG_CODE_SIZE);
}

static inline void rig_patch(void) {
    for (size_t i = 0; i < rig.patch.write_count; i++)
        rig_write(&rig.patch.writes[i]);
}

static inline bool rig_is_written(uint64_t address) {
    for (size_t i = 0; i < rig.patch.write_count; i++)
        if (address + rig.bias - rig.patch.writes[i].address < rig.patch.writes[i].length)
            return true;
    return false;
}

/* Calls function 0. */
static inline void rig_call(uint64_t argument, uint64_t flags, struct state *result) {
    memcpy(rig.memory + RIG_CODE_SIZE, rig.file + RIG_CODE_SIZE, RIG_DATA_SIZE);
    rig.firing_count = 0;
    *result = (struct state){0};
    rig_enter(rig_entry(0) + rig.bias, argument, flags, result, rig.memory + RIG_MODULE_SIZE - 64);
}

static inline void rig_trace(uint64_t argument) {
    rig_unpatch();
    rig.step_count = 0;
    rig_call(argument, TRAP_FLAG, &rig.result);
    assert_true(rig.step_count + 2 <= RIG_STEP_LIMIT);
}

static inline void rig_check_result(uint64_t argument, uint64_t flags) {
    struct state result;
    rig_call(argument, flags, &result);
    assert_memory_equal(&result, &rig.result, sizeof(result));
}

/* As the engine does, this passes over an indirect exit that stays in its function. */
static inline const struct firing *rig_next_firing(size_t *next) {
    for (; *next < rig.firing_count; ++*next) {
        const struct firing *firing = &rig.firings[*next];
        const struct patch_point *point = &rig.points[firing->site];
        const uint8_t *bytes = rig_bytes(point->address);
        if (point->moment != PATCH_EXIT || bytes[bytes[0] == 0x41] != 0xff || (bytes[1] & 0x38) != 0x20 ||
            rig_function_at(firing->destination - rig.bias) != point->function)
            return &rig.firings[(*next)++];
    }
    return NULL;
}

struct comparison {
    size_t next;
    int64_t stack_shift; /* the two runs may be called at different depths */
    bool has_shift;
};

static inline void rig_expect(struct comparison *comparison, enum patch_moment moment, uint64_t address,
                              const struct step *step) {
    size_t function = rig_function_at(address);
    for (const struct patch_point *point = rig.points; point < rig.points + rig.point_count; point++) {
        if (point->refusal || point->moment != moment ||
            (moment == PATCH_EXIT ? point->function != function : point->address != address))
            continue;
        const struct firing *firing = rig_next_firing(&comparison->next);
        const struct patch_point *fired = firing ? &rig.points[firing->site] : NULL;
        if (!fired || (moment == PATCH_EXIT ? fired->moment != moment || fired->function != function : fired != point))
            fail_msg("firing %zu: expected moment %d at %#lx, got %d at %#lx", comparison->next, moment, address,
                     fired ? (int)fired->moment : -1, fired ? fired->address : 0);
        if (fired && step->has_state) {
            assert_memory_equal(&firing->state, &step->state, offsetof(struct state, rsp));
            int64_t shift = (int64_t)(firing->state.rsp - step->state.rsp);
            assert_true(!comparison->has_shift || shift == comparison->stack_shift);
            *comparison = (struct comparison){comparison->next, shift, true};
        }
        if (moment == PATCH_EXIT)
            return;
    }
}

static inline bool rig_is_call(uint64_t address) {
    const uint8_t *bytes = rig_bytes(address);
    return bytes[0] == 0xe8 || (bytes[0] == 0xff && (bytes[1] & 0x38) == 0x10);
}

/* Runs the patched code, and compares its result and its firings with the trace. */
static inline void rig_check_firings(uint64_t argument) {
    rig_patch();
    rig_check_result(argument, 0);
    struct comparison comparison = {0};
    for (const struct step *step = rig.steps; rig_is_code(step->address); step++) {
        size_t function = rig_function_at(step->address);
        uint64_t last = step > rig.steps ? step[-1].address : 0;
        if (last && rig_is_syscall(last))
            rig_expect(&comparison, PATCH_AFTER, last, step);
        if (step->address == rig_entry(function) && (rig_function_at(last) != function || rig_is_call(last)))
            rig_expect(&comparison, PATCH_ENTRY, step->address, step);
        rig_expect(&comparison, PATCH_BEFORE, step->address, step);
        if (*rig_bytes(step->address) == 0xc3)
            rig_expect(&comparison, PATCH_EXIT, step->address, step);
        else if (!rig_is_call(step->address) && rig_function_at(step[1].address) != function)
            rig_expect(&comparison, PATCH_EXIT, step->address, step + 1);
    }
    assert_null(rig_next_firing(&comparison.next));
}
