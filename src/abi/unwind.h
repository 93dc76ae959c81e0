/* abi/unwind.h: a module's unwind tables, flattened into sorted rows that the agent can walk.
 * The CFA is the caller's stack pointer; the return address lies just below it. */
#pragma once

#include <stdint.h>

/* DWARF's numbers, used wherever dowse names a register. */
enum abi_register {
    ABI_RAX,
    ABI_RDX,
    ABI_RCX,
    ABI_RBX,
    ABI_RSI,
    ABI_RDI,
    ABI_RBP,
    ABI_RSP,
    ABI_R8,
    ABI_R9,
    ABI_R10,
    ABI_R11,
    ABI_R12,
    ABI_R13,
    ABI_R14,
    ABI_R15,
    ABI_RIP,
    ABI_FLAGS, /* our own number */
    ABI_REGISTER_COUNT
};

enum abi_unwind_kind {
    ABI_UNWIND_UNKNOWN,  /* no table covers it, or its rule is not one of these */
    ABI_UNWIND_REGISTER, /* CFA = cfa_register + cfa_offset */
    ABI_UNWIND_INDIRECT, /* CFA = *(cfa_register + cfa_offset): a function that realigns its stack */
    ABI_UNWIND_PLT,      /* CFA = rsp + 8, and 8 more from byte 11 of each 16 */
    ABI_UNWIND_SIGNAL,   /* the signal return stub: a ucontext lies at rsp */
    ABI_UNWIND_END,      /* the outermost frame */
};

struct abi_unwind_rule {
    int32_t cfa_offset;
    /* Where the caller's value is saved, from the CFA (from rbp under ABI_UNWIND_INDIRECT); or ABI_UNWIND_SAME. */
    int16_t rbp_offset, rbx_offset;
    uint8_t kind;
    uint8_t cfa_register;
};

enum { ABI_UNWIND_SAME = INT16_MIN };

/* A row holds from its address to the next row's. The last is ABI_UNWIND_UNKNOWN. */
struct abi_unwind_row {
    uint32_t address; /* from the module's lowest address */
    struct abi_unwind_rule rule;
};
