/* agent/calls.S: from a handler or a gate into the agent's C code, on a stack that has room for it (abi/frame.h).
 * Each is called from the top of a frame, returns its result in rax, and may change rcx, rdx and the flags. */
#include "agent/frame.inc"

/* Just after the call. */
#define CALLED 8
#define SIG_SETMASK 2
#define SYS_RT_SIGPROCMASK 14
#define TRAP_FLAG 0x100

    .text

.macro function name
    .globl \name
    .hidden \name
    .p2align 4
\name:
    .cfi_startproc
.endm

/* Completes the frame where it is, and leaves the stack pointer at its start. */
.macro complete_frame
    lea CALLED - FRAME_TOP(%rsp), %rsp
    .cfi_adjust_cfa_offset FRAME_TOP - CALLED
    mov %rsi, (%rsp)
    mov %rdi, 8(%rsp)
    mov %rbp, 16(%rsp)
    load_program_stack FRAME_TOP, %rsp, %rsi, %esi
    mov %rsi, 24(%rsp)
    .irp n, 8, 9, 10, 11
    mov %r\n, 8 * \n - 32(%rsp)
    .endr
.endm

.macro return_from_frame
    mov (%rsp), %rsi
    mov 8(%rsp), %rdi
    .irp n, 8, 9, 10, 11
    mov 8 * \n - 32(%rsp), %r\n
    .endr
    lea FRAME_TOP - CALLED(%rsp), %rsp
    .cfi_adjust_cfa_offset CALLED - FRAME_TOP
    ret
.endm

.macro unless_within start, end, base, label
    cmp \start(\base), %rsp
    jb \label
    cmp \end(\base), %rsp
    jae \label
.endm

/* For compiled clauses: rbx is the busy context, which names the callee. rax, rdx and rcx are its further arguments. */
function agent_call
    unless_within CONTEXT_ROOM_START, CONTEXT_ROOM_END, %rbx, 1f
    complete_frame
    mov %rax, %rsi
    mov CONTEXT_CALLEE(%rbx), %eax
    lea CONTEXT_CALL(%rbx), %rdi
    test $CALLEE_SUBROUTINE, %eax
    cmovz %rbx, %rdi
    and $CALLEE_OFFSET_MASK, %eax
    lea agent_region(%rip), %r8
    add %r8, %rax
    call *%rax
    return_from_frame

1:  mov %rax, CONTEXT_STATE(%rbx)
    mov %rdx, CONTEXT_STATE + 8(%rbx)
    mov %rcx, CONTEXT_STATE + 16(%rbx)
    mov CONTEXT_CALLEE(%rbx), %eax
    shr $28, %eax
    .set home, 0
    .irp n, 12, 13, 15, 14
    mov %r\n, CONTEXT_STATE + 24 + 8 * home(%rbx)
    cmp $home, %eax
    ja 2f
    mov %r\n, CALLED + SAVED_R12 - 8 * home(%rsp)
2:  .set home, home + 1
    .endr
    inc %rbx
    jmp call_aside
    .cfi_endproc

/* The rest need no context, and may change rbx. The frame holds r12 to r15 too, and is the callee's argument. */
function agent_call_send_signals
    lea agent_on_raised(%rip), %rax
    jmp call_with_frame
    .cfi_endproc

function agent_call_go_quiet
    lea agent_go_quiet(%rip), %rax
    jmp agent_call_if_traced
    .cfi_endproc

function agent_call_find_context
    lea agent_find_context(%rip), %rax
    jmp agent_call_if_traced
    .cfi_endproc

/* Calls rax. A silent probe must stay cheap and make no system call, unless there are semaphores to lower. */
function agent_call_if_traced
    lea agent_process(%rip), %rcx
    cmpl $PROCESS_SILENT, PROCESS_STATE(%rcx)
    je 1f
    lea agent_shared(%rip), %rcx
    mov SHARED_OWNER(%rcx), %edx
    test $OWNER_DIED | OWNER_STOPPED, %edx
    jz call_with_frame
    lea agent_config(%rip), %rcx
    test $OWNER_DIED, %edx
    jz 1f
    cmpl $0, CONFIG_SEMAPHORE_COUNT(%rcx)
    jne call_with_frame
1:  xor %eax, %eax
    ret

call_with_frame:
    lea agent_config(%rip), %rdx
    unless_within CONFIG_ROOM_START, CONFIG_ROOM_END, %rdx, 2f
1:  complete_frame
    mov %rsp, %rdi
    call *%rax
    return_from_frame

/* Whoever's context is in the thread's slot, its room is some thread's own stack. */
2:  movslq CONFIG_TID_WORD(%rdx), %rcx
    cmp $NO_TID_WORD, %rcx
    je 3f
    mov %fs:(%rcx), %ecx
    and $THREAD_SLOT_MASK, %ecx
    lea agent_process(%rip), %rdx
    mov PROCESS_THREADS(%rdx, %rcx, 8), %rdx
    test %rdx, %rdx
    jz 3f
    unless_within CONTEXT_ROOM_START, CONTEXT_ROOM_END, %rdx, 3f
    jmp 1b
3:  lea (%rax, %rax), %rbx
    jmp call_aside
    .cfi_endproc

/* Into rdi: the frame of the side stack whose number is in eax. Sets the zero flag if it was free and is now ours. */
.macro take_side_stack
    mov %eax, %edi
    shl $SIDE_STACK_BITS, %edi
    lea agent_process(%rip), %rcx
    lea PROCESS_SIDE_FRAME(%rcx, %rdi), %rdi
    mov $1, %ecx
    xchg %ecx, SIDE_IS_TAKEN(%rdi)
    test %ecx, %ecx
.endm

.macro hash_stack_pointer
    mov %rsp, %rax
    shr $SIDE_STACK_BITS, %rax
    imul $0x9e3779b1 - (1 << 32), %eax, %eax
    shr $27, %eax
.endm

/* The mask is on top of the stack. */
.macro set_signal_mask old
    mov $SIG_SETMASK, %edi
    mov %rsp, %rsi
    mov \old, %rdx
    mov $8, %r10d
    mov $SYS_RT_SIGPROCMASK, %eax
    syscall
.endm

/* Has agent_run_aside carry out the task in rbx. r12 to r15 stand in for the registers that a system call changes. */
    .p2align 4
call_aside:
    .cfi_startproc
    .cfi_offset r12, SAVED_R12
    .cfi_offset r13, SAVED_R13
    .cfi_offset r14, SAVED_R14
    .cfi_offset r15, SAVED_R15
    mov %rdi, %r12
    mov %rsi, %r13
    mov %r10, %r14
    mov %r11, %r15
    pushf
    .cfi_adjust_cfa_offset 8
    lea agent_config(%rip), %rdx
    mov CALLED + 8 + SAVED_SITE(%rsp), %eax
    shl $6, %rax
    add CONFIG_SITES(%rdx), %rax
    testl $SITE_UNMASKED, SITE_FLAGS(%rax)
    jz 1f
/* These may be interrupted by a firing that needs a side stack too, so they keep to the lower half, and never wait. */
    hash_stack_pointer
    take_side_stack
    jnz 1f
    movl $0, SIDE_HAS_MASKED(%rdi)
    jmp 4f

/* The kernel kills a thread that steps with SIGTRAP blocked, and a seccomp filter may kill for the call. */
1:  testl $TRAP_FLAG, (%rsp)
    jnz 2f
    testl $1 << SYS_RT_SIGPROCMASK, CONFIG_ALLOWED_SYSCALLS(%rdx)
    jnz 3f
2:  lea -(SIDE_HAS_MASKED + 4)(%rsp), %rdi
    mov %rsp, %rax
    mov %rdi, %rsp
    .cfi_adjust_cfa_offset SIDE_HAS_MASKED + 4
    movl $0, SIDE_HAS_MASKED(%rdi)
    mov %rax, SIDE_LEFT_AT(%rdi)
    jmp 5f
    .cfi_adjust_cfa_offset -(SIDE_HAS_MASKED + 4)

3:  movq $-1, (%rsp)
    set_signal_mask %rsp
    hash_stack_pointer
31: and $SIDE_STACK_COUNT / 2 - 1, %eax
    add $SIDE_STACK_COUNT / 2, %eax
    take_side_stack
    jz 32f
    pause
    inc %eax
    jmp 31b
32: movl $1, SIDE_HAS_MASKED(%rdi)

4:  mov %rsp, %rax
    mov %rax, SIDE_LEFT_AT(%rdi)
    mov %rdi, %rsp
/* The caller's stack pointer is 16 above the word at SIDE_LEFT_AT: breg7 160, deref, plus_uconst 16. */
    .cfi_remember_state
    .cfi_escape 0x0f, 6, 0x77, 0xa0, 0x01, 0x06, 0x23, 16
5:  .set word, 0
    .rept SAVED_WORDS
    mov CALLED + 8 + 8 * word(%rax), %rcx
    mov %rcx, FRAME_TOP + 8 * word(%rsp)
    .set word, word + 1
    .endr
    load_program_stack CALLED+8, %rax, %rcx, %ecx
    .set word, 0
    .irp register, r13, r12, rbp, rcx, r8, r9, r14, r15
    mov %\register, 8 * word(%rsp)
    .set word, word + 1
    .endr
    mov %rbx, %rsi
    call agent_run_aside
    mov %rax, %rbx
    mov 32(%rsp), %r8
    mov 40(%rsp), %r9
    mov SIDE_HAS_MASKED(%rsp), %eax
    mov %rsp, %rdi
    mov SIDE_LEFT_AT(%rsp), %rsp
    .cfi_restore_state
    movl $0, SIDE_IS_TAKEN(%rdi)
    test %eax, %eax
    jz 6f
    set_signal_mask $0
6:  lea 8(%rsp), %rsp
    .cfi_adjust_cfa_offset -8
    mov %r12, %rdi
    mov %r13, %rsi
    mov %r14, %r10
    mov %r15, %r11
    btr $0, %rbx
    jc 7f
    mov %rbx, %rax
    mov CALLED + SAVED_R12(%rsp), %r12
    mov CALLED + SAVED_R13(%rsp), %r13
    mov CALLED + SAVED_R14(%rsp), %r14
    mov CALLED + SAVED_R15(%rsp), %r15
    ret
7:  mov CONTEXT_STATE(%rbx), %rax
    .set home, 0
    .irp n, 12, 13, 15, 14
    mov CONTEXT_STATE + 24 + 8 * home(%rbx), %r\n
    .set home, home + 1
    .endr
    ret
    .cfi_endproc

    .section .note.GNU-stack, "", @progbits
