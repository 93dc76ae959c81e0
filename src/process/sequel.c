#include "process/sequel.h"

#include "process/cancellers.h"
#include "process/guards.h"
#include "process/headroom.h"
#include "process/mappings.h"
#include "process/spare.h"
#include "process/stub.h"
#include "process/tracee.h"
#include "process/vdso.h"

#include <dwarf.h>
#include <stddef.h>

/* The gap stays empty above a frame. It spans the red zone, and shows whether the stack has since grown that far. */
enum { GAP_WORDS = 64, AMPLE_ROOM = 256 << 10, KEPT_FOR_EACH_LOST = 4 };

/* rsp points to the header, and rbx to the step. No instruction changes the flags. It must be short enough for the room
 * in the vDSO of Linux 6.1, so the program's arguments are put back by the code that loads a step's, with rcx not 0. */
__asm__(".pushsection .rodata\n"
        "sequel_code:\n"
        "1: lea 80(%rbx), %rbx; mov (%rbx), %rax; jmp 5f\n"
        "sequel_before: syscall\n"
        "sequel_after: mov %rax, %rcx; bswap %rcx; movzbl %cl, %ecx; jrcxz 2f; jmp 3f\n"
        "2: mov 64(%rbx), %rcx; mov (%rcx), %edx; lea (%rdx, %rax), %edx; mov %edx, (%rcx)\n"
        "mov 56(%rbx), %rcx; lea (%rcx, %rax), %rcx; jrcxz 1b; mov 72(%rbx), %rax\n"
        "3: mov 24(%rsp), %rcx; jrcxz 4f; xchg %rcx, %rax\n"
        "4: lea 32(%rsp), %rbx; mov $1, %cl\n"
        "5: mov 8(%rbx), %rdi; mov 16(%rbx), %rsi; mov 24(%rbx), %rdx\n"
        "mov 32(%rbx), %r10; mov 40(%rbx), %r8; mov 48(%rbx), %r9; jrcxz sequel_before\n"
        "mov 16(%rsp), %rbx; mov (%rsp), %rcx\n"
        "sequel_leaving: xchg 8(%rsp), %rsp\n"
        "sequel_jump: jmp *%rcx\n"
        ".org sequel_code + 108, 0xcc; .org sequel_code + 144, 0xcc\n"
        ".asciz \"" SEQUEL_MARK "\"\n"
        ".popsection\n");

enum { CODE_SIZE = 108, MARK_OFFSET = 144 };

_Static_assert(STUB_SHORT_SIZE == MARK_OFFSET + sizeof(SEQUEL_MARK) &&
                   offsetof(struct sequel_header, call.arguments) == 40 && sizeof(struct sequel_step) == 80,
               "the routine knows these");

extern const char sequel_code[] __attribute__((visibility("hidden")));
extern const char sequel_before[] __attribute__((visibility("hidden")));
extern const char sequel_after[] __attribute__((visibility("hidden")));
extern const char sequel_leaving[] __attribute__((visibility("hidden")));
extern const char sequel_jump[] __attribute__((visibility("hidden")));

static uint64_t offset_of(const char *label) {
    return (uintptr_t)label - (uintptr_t)sequel_code;
}

struct room {
    struct sequel_frame frame;
    uint64_t gap[GAP_WORDS];
};

static bool is_vacated(const struct process *process, uint64_t address) {
    static const uint64_t empty[GAP_WORDS];
    struct room room;
    return process_read(process, address, &room, sizeof(room)) && room.frame.header.sp == address &&
           memcmp(room.gap, empty, sizeof(empty)) == 0;
}

/* A signal's handler runs below the frame, so it must be left most of the stack that it had, or plenty. */
uint64_t sequel_find_room(const struct process *process, const mapping_vector *mappings, pid_t tid,
                          const struct user_regs_struct *registers) {
    struct headroom headroom;
    if (!headroom_find(process, mappings, tid, registers, &headroom))
        return 0;
    uint64_t address = align_down(headroom.top, sizeof(uint64_t));
    if (address + sizeof(struct room) > registers->rsp || !is_vacated(process, address))
        address -= sizeof(struct room);
    uint64_t needed = MIN(KEPT_FOR_EACH_LOST * (registers->rsp - address), (uint64_t)AMPLE_ROOM);
    return address >= headroom.bottom + needed ? address : 0;
}

void sequel_vacate(const struct process *process, uint64_t address) {
    process_write(process, address + offsetof(struct sequel_header, sp), &address, sizeof(address));
}

uint64_t sequel_add_data(struct sequel *sequel, const void *bytes, size_t size) {
    size_t first = sequel->data_words;
    sequel->data_words += align_up(size, sizeof(uint64_t)) / sizeof(uint64_t);
    memcpy(sequel->frame.data + first, bytes, size);
    return sequel->address + offsetof(struct sequel_frame, data) + first * sizeof(uint64_t);
}

static void enter_step(const struct sequel_step *step, uint64_t address, uint64_t routine,
                       struct user_regs_struct *registers) {
    call_load(&step->call, registers);
    registers->rax = (uint64_t)-RESTART_NO_HANDLER;
    registers->rbx = address;
    registers->rip = routine + offset_of(sequel_after);
}

bool sequel_write(const struct sequel *sequel, const struct process *process, uint64_t routine,
                  struct user_regs_struct *registers) {
    if (!process_write(process, sequel->address, &sequel->frame, sizeof(sequel->frame)))
        return false;
    enter_step(sequel->frame.steps, sequel->address + offsetof(struct sequel_frame, steps), routine, registers);
    registers->rsp = sequel->address;
    return true;
}

/* The routine in the vDSO's segment, with its unwind rules in the spare bytes; or 0. */
static uint64_t install_with_rules(const struct process *process, const struct mapping *vdso, uint64_t spare) {
    enum { RCX = 2, RBX = 3, RBP = 6, RSP = 7, R12 = 12, R13, R14, R15, RIP };
    /* clang-format off */
    const uint8_t rules[] = {
        DW_CFA_restore | RBP, DW_CFA_restore | R12, DW_CFA_restore | R13, DW_CFA_restore | R14, DW_CFA_restore | R15,
        DW_CFA_def_cfa_expression, 3, DW_OP_breg0 + RSP, offsetof(struct sequel_header, sp), DW_OP_deref,
        DW_CFA_expression, RIP, 2, DW_OP_breg0 + RSP, offsetof(struct sequel_header, pc),
        DW_CFA_expression, RBX, 2, DW_OP_breg0 + RSP, offsetof(struct sequel_header, rbx),
        DW_CFA_advance_loc1, (uint8_t)offset_of(sequel_jump),
        DW_CFA_def_cfa, RSP, 0, DW_CFA_register, RIP, RCX, DW_CFA_restore | RBX,
    };
    /* clang-format on */
    const struct vdso_code code = {sequel_code, rules, CODE_SIZE, sizeof(rules)};
    return process_write(process, spare + MARK_OFFSET, SEQUEL_MARK, sizeof(SEQUEL_MARK))
               ? vdso_add_code(process, vdso, &code, spare, MARK_OFFSET)
               : 0;
}

uint64_t sequel_install(const struct process *process, const mapping_vector *mappings, uint64_t pc) {
    uint64_t spare = spare_find_lasting(process, mappings, pc);
    const struct mapping *home = mapping_at(mappings, spare);
    if (!spare || !home)
        return 0;
    bool is_there = sequel_place_of(process, spare) != SEQUEL_OUTSIDE;
    uint64_t address = !is_there && string_equals(home->path, "[vdso]") ? install_with_rules(process, home, spare) : 0;
    /* Skipped destructors would be worse than a short transfer or a late timeout. */
    if (address || cancellers_may_unwind(process, mappings))
        return address;
    return is_there || process_write(process, spare, sequel_code, STUB_SHORT_SIZE) ? spare : 0;
}

/* The start of the routine that `pc` is in, or 0. */
static uint64_t routine_at(const struct process *process, uint64_t pc) {
    char bytes[2 * CODE_SIZE - 1];
    uint64_t start = pc + 1 - CODE_SIZE;
    guards_read_around(process, start, bytes, sizeof(bytes));
    const char *found = memmem(bytes, sizeof(bytes), sequel_code, CODE_SIZE);
    return found ? start + (uint64_t)(found - bytes) : 0;
}

enum sequel_place sequel_place_of(const struct process *process, uint64_t pc) {
    uint64_t routine = routine_at(process, pc), offset = pc - routine;
    if (!routine)
        return SEQUEL_OUTSIDE;
    if (offset == offset_of(sequel_before) || offset == offset_of(sequel_after))
        return offset == offset_of(sequel_before) ? SEQUEL_BEFORE_CALL : SEQUEL_AFTER_CALL;
    return offset >= offset_of(sequel_leaving) ? SEQUEL_LEAVING : SEQUEL_BETWEEN;
}

bool sequel_skip_step(const struct process *process, struct user_regs_struct *registers) {
    struct sequel_step next;
    uint64_t address = registers->rbx + sizeof(next);
    if (!process_read(process, address, &next, sizeof(next)))
        return false;
    enter_step(&next, address, routine_at(process, registers->rip), registers);
    return true;
}

bool sequel_is_at_first_step(const struct user_regs_struct *registers) {
    return registers->rbx == registers->rsp + sizeof(struct sequel_header);
}

void sequel_finish_leaving(const struct process *process, struct user_regs_struct *registers) {
    uint64_t sp = registers->rsp;
    if (registers->rip - routine_at(process, registers->rip) == offset_of(sequel_leaving) &&
        !process_read(process, sp + offsetof(struct sequel_header, sp), &sp, sizeof(sp)))
        return;
    registers->rsp = sp;
    registers->rip = registers->rcx;
}
