/* abi/frame.h: the program's registers at a site, and the stacks that a firing uses. x86-64.
 *
 * Compiled clauses write only the top of a frame. With a call and a signal mask below it that is 104 bytes, which at an
 * entry or a return lie within the program's red zone. The agent's C code needs more, and runs below the frame only on
 * a thread's own stack, far from its end. A fibre's or a signal handler's stack may have no room, so from there the
 * frame is copied to a side stack of dowse's. */
#pragma once

#include "abi/unwind.h"

#include <stddef.h>

struct abi_frame {
    /* Filled in for the agent. */
    uint64_t rsi, rdi, rbp, rsp, r8, r9, r10, r11;
    uint64_t call_return; /* back from the agent, into the handler */
    /* A handler's stack pointer is here. It saves only those that it changes or that the agent reads. */
    uint64_t r14, r15, r13, r12, rbx, rdx, rcx, rax;
    /* As x86/patch.h describes. */
    uint64_t return_address;
    uint32_t site;
    uint32_t flags; /* lahf in bits 8 to 15, overflow in bit 0 */
    uint64_t destination;
};

enum {
    ABI_RED_ZONE = 128,
    ABI_FRAME_TOP = offsetof(struct abi_frame, r14),
    ABI_FRAME_SAVED = offsetof(struct abi_frame, return_address) - ABI_FRAME_TOP,
};

/* Where in a frame a register below ABI_RIP is. */
static inline uint32_t abi_frame_slot(uint32_t number) {
#define AT(name) offsetof(struct abi_frame, name)
    static const uint8_t slots[ABI_RIP] = {AT(rax), AT(rdx), AT(rcx), AT(rbx), AT(rsi), AT(rdi), AT(rbp), AT(rsp),
                                           AT(r8),  AT(r9),  AT(r10), AT(r11), AT(r12), AT(r13), AT(r14), AT(r15)};
#undef AT
    return slots[number % ABI_RIP];
}

static inline uint64_t *abi_frame_register(struct abi_frame *frame, uint32_t number) {
    return (uint64_t *)((char *)frame + abi_frame_slot(number));
}

enum { ABI_SIDE_STACKS = 64, ABI_SIDE_STACK_SIZE = 2048 };

/* No signal handler ever runs on one: it could overflow it, mislead a garbage collector, or leave it taken for good. */
struct abi_side_stack {
    char room[ABI_SIDE_STACK_SIZE - sizeof(struct abi_frame) - 16];
    struct abi_frame frame;
    uint64_t left_at; /* the program's stack pointer, to go back to */
    uint32_t is_taken, has_masked;
};

/* A handler's call into the agent. The lower three bytes are the function's offset in the region. */
enum {
    ABI_CALLEE_SUBROUTINE = 1 << 24,
    ABI_CALLEE_HOMES_SHIFT = 28 /* how many of r12, r13, r15 and r14 are in use */
};

/* What the handler had in its registers, while that call is on a side stack. */
struct abi_handler_state {
    uint64_t rax, rdx, rcx;
    uint64_t homes[4];
};
