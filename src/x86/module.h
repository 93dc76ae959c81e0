/* x86/module.h: the inside of `struct code`, for the files of this folder that analyse and patch it.
 *
 * Pieces tile the executable segments. Each is one range of a function with the padding after it, or a stray: bytes
 * that no known function owns. A body is a function, or one stray. Knowledge grows on demand, in three steps:
 *     references  one pass over all the bytes, which finds whatever might point from one body into another
 *     sweep       the instructions of a piece
 *     flow        which of a body's instructions are code, and how control reaches each */
#pragma once

#include "x86/code.h"
#include "x86/decode.h"

struct piece {
    uint64_t start, end;
    uint64_t limit; /* the end of the padding after it */
    const uint8_t *bytes;
    struct body *body;
    struct piece *next;               /* of the same body */
    struct instruction *instructions; /* NULL until swept; there is a guard before the first and after the last */
    uint32_t instruction_count;
    bool is_irregular; /* the sweep met data, so it may have missed instructions */
    bool is_called;    /* something seems to call its start, or to take that address */
    bool is_scanned;   /* for addresses of code that it takes */
    bool is_sought;    /* in tables of pointers */
    bool has_breakpoints;
    bool opens_with_body; /* its first statement starts before its frame is made, so debuggers skip no prologue */
};

struct branch {
    uint64_t target;
    struct instruction *from;
};

typedef VECTOR(struct branch) branch_vector;

struct body {
    struct piece *pieces; /* the entry's first; NULL if the function lies in no executable segment */
    bool is_stray, is_go;
    bool takes_table; /* it seems to take the address of one of the module's `tables` */
    bool is_analysed;
    bool is_opaque;         /* it has an indirect jump that may land on any of its instructions */
    uint64_t undecoded_at;  /* 0, or a place that may run and is not understood */
    branch_vector branches; /* into it, from other bodies; once `has_own_branches`, all of them, by target */
    bool has_own_branches;
    bool has_exits;
    code_exit_vector exits;
    const char *exits_failure;
};

enum reference_kind { REFERENCE_BRANCH, REFERENCE_CALL, REFERENCE_ADDRESS, REFERENCE_TABLE, REFERENCE_WORD };

/* Bytes that look like a way from one body into another. They may be part of some other instruction. */
struct reference {
    uint64_t target;
    uint64_t source; /* the last byte of the instruction; for a word in data, 0 */
    enum reference_kind kind;
};

typedef VECTOR(struct reference) reference_vector;

/* A piece that seems to take addresses of code, all of which lie in `span`. */
struct suspect {
    struct piece *piece;
    struct code_range span;
    size_t first_source, source_count;
};

/* An operand that seems to name data at or just before a pointer to code. */
struct pointer_user {
    uint64_t address, source;
    bool is_load; /* of that one place, with no index */
    bool is_given;
};

struct pointer_to {
    uint64_t target, slot;
};

struct pointer_tables {
    size_t searches;
    VECTOR(struct code_pointer) pointers; /* by slot */
    VECTOR(struct pointer_to) by_target;  /* the same, once many have been sought */
    bool has_users;
    VECTOR(struct pointer_user) users; /* by address */
};

struct code {
    struct code_source source;
    struct arena arena;
    VECTOR(struct piece) pieces; /* by address */
    struct body *bodies;         /* the source's functions, then the strays */
    struct code_range extent;    /* of the pieces */
    uint32_t *first_piece;       /* for each block of the extent, the first piece that ends after its start */
    bool has_references;
    bool has_ways_to_entries;
    reference_vector ways_to_entries; /* by target */
    reference_vector references;      /* by target */
    address_vector tables;            /* sorted: what seem to be tables of 32-bit offsets to code */
    VECTOR(struct instruction) swept; /* scratch */
    size_t questions;                 /* to `code_untouchable` */
    VECTOR(struct suspect) suspects;  /* those not yet examined */
    address_vector suspect_sources;
    VECTOR(struct code_range) read_ranges;
    struct pointer_tables pointer_tables;
};

/* code.c */
struct piece *module_piece_at(const struct code *code, uint64_t address);
/* NULL unless one segment holds all `size` bytes. */
const uint8_t *module_bytes(const struct code *code, uint64_t address, size_t size);
bool module_is_entry(const struct code *code, uint64_t address);
int module_frame_is_gone(const struct code *code, uint64_t address);

static inline bool piece_holds(const struct piece *piece, uint64_t address) {
    return address >= piece->start && address < piece->limit;
}

static inline const uint8_t *piece_bytes(const struct piece *piece, uint64_t address) {
    return piece->bytes + (address - piece->start);
}

static inline const uint8_t *instruction_bytes(const struct code *code, const struct instruction *instruction) {
    return piece_bytes(module_piece_at(code, instruction->address), instruction->address);
}

/* Declares `instruction`, which points to each one of a swept body in turn. `break` leaves only one piece. */
#define BODY_EACH(instruction, body)                                                                                   \
    for (const struct piece *piece_ = (body)->pieces; piece_; piece_ = piece_->next)                                   \
        for (struct instruction *instruction = piece_->instructions; instruction->length; instruction++)

/* sweep.c */
void sweep_piece(struct code *code, struct piece *piece);
/* The instruction of a swept piece that holds the address, which the piece must hold. */
struct instruction *sweep_find(const struct piece *piece, uint64_t address);
/* The same in a swept body; NULL if the address is not the body's. */
struct instruction *sweep_find_in(const struct body *body, uint64_t address);

/* references.c */
/* Appends those from other bodies, and from data, into the piece. */
void references_into(struct code *code, const struct piece *piece, reference_vector *found);

/* jump_table.c */
/* Appends where the indirect jumps of a swept body may land in it. Sets IS_SWITCH and `is_opaque`. */
void jump_table_targets(struct code *code, struct body *body, address_vector *targets);

/* flow.c */
void flow_analyse(struct code *code, struct body *body);
/* The instruction that holds the address, with its body analysed; NULL outside executable segments. */
struct instruction *flow_instruction_at(struct code *code, uint64_t address);
/* The direct jumps and branches to an analysed instruction. Those to a function's entry from others are left out. */
const struct branch *flow_branches_to(struct code *code, const struct instruction *target, size_t *count);

/* constants.c */
/* Whether the analysed instruction is one of the last of a thread that has already given up its stack. */
bool constants_stack_is_gone(struct code *code, const struct instruction *instruction);

/* breakpoints.c */
/* Sets `is_breakpoint` in the swept piece that holds the address. */
void breakpoints_mark(struct code *code, uint64_t address);
/* Whether any is after `start` and before `end`, from the instruction that holds `start` on. */
bool breakpoints_lie_within(const struct instruction *first, uint64_t start, uint64_t end);
/* The instruction after `push %rbp; mov %rsp, %rbp`, if those start here; else NULL. */
struct instruction *breakpoints_after_frame(const struct code *code, struct instruction *first);
/* Whether the instruction is a push of one byte, and the next `is_breakpoint`. */
bool breakpoints_follow_push(const struct code *code, const struct instruction *first);

/* cancellable.c */
/* The first instruction of the C library's stub for cancellable calls, if this is its `syscall`; else NULL. */
struct instruction *cancellable_stub(const struct code *code, struct instruction *syscall);

/* red_zone.c */
bool red_zone_is_free_at_entry(struct code *code, uint64_t entry);
bool red_zone_is_free_at_exit(struct code *code, const struct code_exit *exit);

/* retpoline.c */
/* The number in machine code of the register through which a retpoline that starts here jumps; else -1. */
int retpoline_register(const struct code *code, uint64_t address);
/* Where the retpoline starts that this instruction begins, or jumps to as a thunk; else 0. */
uint64_t retpoline_entered_by(const struct code *code, const struct instruction *instruction);
bool retpoline_ends_at(const struct code *code, const struct instruction *ret);

/* exits.c */
/* NULL unless the address is one of the body's exits. */
const struct code_exit *exits_find(struct code *code, struct body *body, uint64_t address);
/* Where control comes to if it runs on from the last instruction of a piece. */
uint64_t exits_fall_target(const struct code *code, const struct instruction *last);
