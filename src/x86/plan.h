/* x86/plan.h: the inside of `struct patch_plan`, for the files that choose windows and write them out.
 *
 * An instruction is caught when every way to it leads to the trampolines first. It is then either moved, so that a
 * copy runs and its own bytes are free, or held, so that the trampoline jumps back to it. The invariant: a caught
 * instruction has a door, a jump written over its first bytes; or else nothing enters it unseen, the instruction that
 * runs on into it is moved, and each branch to it is moved or retargeted. Trampolines lead only to one another, to
 * instructions that are not moved and to doors, so they are right whichever of the writes have been made. */
#pragma once

#include "x86/module.h"
#include "x86/patch.h"

enum { JUMP_SIZE = 5, HOP_SIZE = 2, PLAN_PAGE_SIZE = 4096 };

enum door {
    DOOR_NONE,
    DOOR_JUMP,
    DOOR_CALL, /* a call that ends where a moved call ended, so that its return is predicted, and allowed */
    DOOR_HOP,  /* a short jump to a relay */
    DOOR_PUN,  /* only the opcode of a short jump: the byte that follows serves as its distance */
    /* Behind a prefix that does nothing, chosen to suit the pun before it. */
    DOOR_PREFIXED_JUMP,
    DOOR_PREFIXED_HOP,
};

/* One for each byte of code. All but the last two are kept at an instruction's first byte. */
enum byte_state {
    STATE_DOOR = 7,
    STATE_MOVED = 1 << 3,
    STATE_HELD = 1 << 4,
    STATE_RETARGETED = 1 << 5, /* a branch that stays, and is pointed at the trampolines */
    STATE_TAKEN = 1 << 6,      /* by a door or a relay, or relied on by a pun */
    STATE_PARKED = 1 << 7,     /* a thread will resume here */
    STATE_CAUGHT = STATE_MOVED | STATE_HELD,
};

/* How far a search may go. What it needs on the way, it seeks with less. */
enum effort {
    EFFORT_EXTEND,  /* only lengthen a window, by instructions that cannot fault */
    EFFORT_SAFE,    /* a plain window that cannot fault */
    EFFORT_PLAIN,   /* a window that needs nothing else changed */
    EFFORT_REROUTE, /* hops, and redirected branches */
    EFFORT_DEEP,    /* those, to make room for those */
};

/* A jump to the trampolines, in padding or over moved instructions, for a short jump that cannot reach them. */
struct relay {
    uint64_t address;
    struct instruction *user;
    bool is_for_door; /* else for the retargeted branch `user` */
};

/* A point, at the instruction whose trampoline calls its handler. */
struct hook {
    struct instruction *instruction;
    struct patch_point *point;
    const struct code_exit *exit;
    bool is_placed;
    uint8_t taken_back; /* of an entry's: how many instructions have run, a push and perhaps `mov %rsp, %rbp` */
};

/* A caught instruction's places in the trampolines. */
struct copy {
    uint64_t address;
    const struct instruction *instruction;
    uint32_t door;  /* where its door leads */
    uint32_t outer; /* before the hooks for entries and for ends of system calls */
    uint32_t inner; /* after them */
    uint8_t state;
};

enum change_kind { CHANGE_DOOR, CHANGE_RELAY, CHANGE_RETARGET };

/* A write, before its bytes are known. */
struct change {
    uint64_t address;
    uint32_t length, stage;
    enum change_kind kind;
    const struct instruction *instruction; /* that has the door or is retargeted; of a relay, its user */
    uint64_t relay;                        /* that a short jump goes to, or 0 */
    bool is_for_door;                      /* of a relay */
    uint32_t leads_to;                     /* offset in the trampolines, once emitted */
};

struct undo {
    uint64_t address;
    uint8_t state;
};

typedef VECTOR(struct instruction *) instruction_vector;

/* The choices made so far. It lives only during `patch_plan`. */
struct planner {
    struct code *code;
    struct arena arena;
    uint8_t **states; /* for each page of the code's extent; NULL while all are 0 */
    instruction_vector caught, retargeted;
    VECTOR(struct relay) relays;
    VECTOR(struct undo) journal;
    unsigned fuel; /* how many more windows may be weighed for the present point */
    bool may_cover_breakpoints;
};

struct checkpoint {
    size_t caught, retargeted, relays, journal;
};

struct patch_plan {
    struct arena *arena;
    struct code *code;
    struct hook *hooks; /* by address, then in the order of firing */
    size_t hook_count;
    struct copy *copies; /* by address */
    size_t copy_count;
    struct change *changes; /* by address */
    size_t change_count;
    /* Set by `patch_emit`. */
    uint64_t bias, trampolines_at;
    struct patch_origins origins;
};

/* planner.c */
void planner_open(struct planner *planner, struct code *code, const address_vector *avoid);
void planner_close(struct planner *planner);
uint8_t planner_state(const struct planner *planner, uint64_t address);
void planner_set(struct planner *planner, uint64_t address, uint8_t state);
void planner_take(struct planner *planner, uint64_t address, size_t size, bool taken);
struct checkpoint planner_checkpoint(const struct planner *planner);
/* Undoes all since the checkpoint. Returns false, as the attempt that it ends does. */
bool planner_undo(struct planner *planner, struct checkpoint checkpoint);

/* A call door is as long as its window. */
static inline size_t door_size(enum door door) {
    static const uint8_t sizes[] = {[DOOR_JUMP] = JUMP_SIZE,
                                    [DOOR_CALL] = JUMP_SIZE,
                                    [DOOR_PREFIXED_JUMP] = JUMP_SIZE + 1,
                                    [DOOR_PREFIXED_HOP] = HOP_SIZE + 1,
                                    [DOOR_HOP] = HOP_SIZE,
                                    [DOOR_PUN] = 1};
    return sizes[door];
}

static inline bool door_is_hop(enum door door) {
    return door == DOOR_HOP || door == DOOR_PREFIXED_HOP;
}

static inline bool door_is_prefixed(enum door door) {
    return door >= DOOR_PREFIXED_JUMP;
}

static inline bool crosses_page(uint64_t address, size_t size) {
    return address / PLAN_PAGE_SIZE != (address + size - 1) / PLAN_PAGE_SIZE;
}

/* Each of the following changes nothing if it fails. */
/* window.c */
bool window_catch(struct planner *planner, struct instruction *goal, bool must_move, enum effort effort);
/* The same, with a given kind of door at the goal itself. The caller sees to the relay of a pun. */
bool window_open_at(struct planner *planner, struct instruction *goal, enum door door, enum effort effort);

/* Makes every known branch to an instruction lead to the trampolines. */
bool window_redirect_branches(struct planner *planner, const struct instruction *target, enum effort effort);

/* pun.c */
/* Whether the instruction is one byte that needs a door, with no second byte to be had. */
bool pun_is_needed(const struct instruction *instruction);
bool pun_place(struct planner *planner, struct instruction *goal);

/* relay.c */
/* Finds or makes room for a relay that a short jump, ending at `from`, can reach. */
bool relay_place(struct planner *planner, struct instruction *user, uint64_t from, bool is_for_door,
                 enum effort effort);
bool relay_place_at(struct planner *planner, struct instruction *user, uint64_t address);

/* patch_frames.c: adds the unwind tables to the trampolines, once those and the writes are emitted. */
void patch_frames_append(const struct patch_plan *plan, struct patch_code *result);

/* changes.c */
/* Fills in the plan's copies and changes. Fails, with an address, where writes on two pages each need the other first.
 */
bool changes_list(struct patch_plan *plan, struct planner *planner, uint64_t *tangled_at);
/* NULL if the instruction at the address is not caught. */
struct copy *changes_find_copy(const struct patch_plan *plan, uint64_t address);
struct change *changes_find(const struct patch_plan *plan, uint64_t address);
