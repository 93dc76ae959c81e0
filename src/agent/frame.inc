/* agent/frame.inc: abi/frame.h for the agent's assembly. side_stack.c checks these numbers, and defines the others. */
/* From a handler's stack pointer, at the top of its frame. */
#define SAVED_R14 0
#define SAVED_R15 8
#define SAVED_R13 16
#define SAVED_R12 24
#define SAVED_RBX 32
#define SAVED_RDX 40
#define SAVED_RCX 48
#define SAVED_RAX 56
#define SAVED_SIZE 64
#define SAVED_SITE 72
#define SAVED_FLAGS 76
#define SAVED_WORDS 11
#define RED_ZONE 128
/* From the frame's start. */
#define FRAME_TOP 72
#define FRAME_SIZE 160
#define SIDE_LEFT_AT 160
#define SIDE_IS_TAKEN 168
#define SIDE_HAS_MASKED 172
#define SIDE_STACK_BITS 11
#define SIDE_STACK_COUNT 64
#define PENDING_BITS 15
#define OWNER_DIED 0x40000000
#define OWNER_STOPPED 0x80000000

#ifdef __ASSEMBLER__
/* Into a register: the program's stack pointer, for the frame whose top is at `top`(`base`). */
.macro load_program_stack top, base, register, low_half
    mov \top + SAVED_SITE(\base), \low_half
    shl $6, \register
    add agent_sites(%rip), \register
    mov SITE_FLAGS(\register), \low_half
    and $RED_ZONE, \low_half
    lea \top + 8 * SAVED_WORDS(\base, \register), \register
.endm
#endif
