/* x86/patch.h: plans the jumps and trampolines that make one module call handlers at chosen points.
 * Planning only reads code; the engine writes it, with every thread stopped.
 *
 * A trampoline calls a handler with every register and flag as the program had them, and this on the stack:
 *     rsp       the return address, in the trampoline
 *     rsp + 8   the point's `site`, sign-extended
 *     rsp + 16  at an indirect or slot exit, the jump's destination; else nothing
 *     rsp + 24  the program's red zone; its stack pointer is rsp + PATCH_FRAME_SIZE, or here if `is_in_red_zone`
 * The handler keeps every register and flag, and ends with `ret`. */
#pragma once

#include "x86/code.h"

enum { PATCH_FRAME_SIZE = 24 + 128 };

/* Where several points share an instruction they fire in this order, and then in the order given. */
enum patch_moment {
    PATCH_AFTER,  /* just after the instruction, a `syscall`; not when a branch reaches the next one */
    PATCH_ENTRY,  /* once for each call of the function; `address` is its entry */
    PATCH_BEFORE, /* each time the instruction is about to run, however control got there */
    PATCH_EXIT,   /* as the function leaves by this one of its code_exits */
};

enum patch_red_zone {
    PATCH_SKIPS_RED_ZONE,
    PATCH_USES_FREE_RED_ZONE, /* at an entry or an exit, where it holds nothing */
    PATCH_HAS_NO_RED_ZONE,    /* the code's compiler never uses it */
};

#define PATCH_NO_FUNCTION SIZE_MAX

/* Lets a thread pass a point without calling its handler: while a 32-bit word in a table of that thread's is 0.
 * A guarded handler finds that word in rcx, which it need not keep, and the program's rcx at rsp + 16. */
struct patch_guard {
    int32_t table; /* from the thread pointer to the table's address; 0 for no guard */
    uint32_t word;
};

struct patch_point {
    uint64_t address;
    size_t function; /* index in the code's source; PATCH_NO_FUNCTION only at a nop or a system call */
    enum patch_moment moment;
    uint32_t site;    /* below 2^31 */
    uint32_t handler; /* index into the handlers given to `patch_emit` */
    /* Points with the same group, other than 0, are armed all or none: a count from some exits would be wrong. */
    uint32_t group;
    bool tells_arrivals; /* PATCH_AFTER: the handler itself ignores control that comes by some other way */
    /* At an entry, ahead of the other points: the handler is called with nothing more on the stack, and need keep no
     * flag. Unless it clears rcx, the function returns at once with its rax. */
    bool may_return;
    struct patch_guard guard; /* only at an entry or a `ret`, and ahead of the unguarded points there */
    enum patch_red_zone red_zone;
    /* Set by the planner. */
    bool is_in_red_zone;
    const char *refusal; /* NULL if it is armed, else why not */
    uint64_t fires_at;   /* the address whose unwind rule and registers hold when the handler is called */
};

/* New bytes for the module's own code. */
struct patch_write {
    uint64_t address;
    uint32_t length;
    /* dowse may be killed between any two writes, and in the middle of one that crosses a page. The program runs
     * rightly after any of these is written, so long as those of lower stages are, and so are those of its own stage
     * in the same page. Removal goes in the opposite order. */
    uint32_t stage;
    const uint8_t *bytes;
};

/* Addresses here are the process's. */
struct patch_code {
    const uint8_t *trampolines;
    size_t trampolines_size;
    /* Where in them the indexes of abi/eh_frame.h are: their own, and that of the relays. */
    uint32_t frame_index, relay_index;
    const struct patch_write *writes; /* by address, not overlapping */
    size_t write_count;
};

/* Owned by `arena`. `points` outlives it. Never fails as a whole: a point that cannot be armed gets its refusal.
 * No write touches a byte of `avoid`, other than its first (sorted addresses where a thread is parked, and cannot be
 * moved from); it may be NULL. */
struct patch_plan *patch_plan(struct arena *arena, struct code *code, struct patch_point *points, size_t count,
                              const address_vector *avoid);
/* An upper bound for the size of the trampolines, less their unwind tables. */
size_t patch_size(const struct patch_plan *plan);
/* `trampolines_at` lies within 2 GiB of all of the module; a handler may lie anywhere. */
bool patch_emit(struct patch_plan *plan, uint64_t bias, uint64_t trampolines_at, const uint64_t *handlers,
                size_t handler_count, struct patch_code *result, struct error *err);

/* After `patch_emit`, these translate a stopped thread's program counter. Each returns `pc` if it needs no change. */
/* Before the writes: from the middle of replaced bytes to the same instruction in a trampoline. */
uint64_t patch_move_in(const struct patch_plan *plan, uint64_t pc);
/* Whether a thread that is moved in from there would skip a call that a shadow stack must see. It soon passes. */
bool patch_is_amid_call(const struct patch_plan *plan, uint64_t pc);
/* Before removal: from a jump that only the patch put there (a hop in padding, say) to where that jump goes. */
uint64_t patch_move_out(const struct patch_plan *plan, uint64_t pc);

/* Which instruction of the module each stretch of the trampolines stands for, for unwinding through them. */
struct patch_origin {
    uint32_t offset;      /* into the trampolines; it holds up to the next */
    uint32_t stack_depth; /* how far rsp is below the program's own */
    uint64_t address;     /* the file's own */
};

struct patch_origins {
    const struct patch_origin *items;
    size_t count;
};

struct patch_origins patch_origins(struct patch_plan *plan);
