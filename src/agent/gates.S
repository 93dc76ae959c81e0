/* agent/gates.S: the handlers that trampolines call to reach the agent's C code. Each builds a struct abi_frame,
 * calls `agent_on_NAME` with it, and restores the program's registers and flags. */
#include "agent/frame.inc"

    .text

.macro start_gate name
    .globl agent_\name\()_gate
    .hidden agent_\name\()_gate
    .p2align 4
agent_\name\()_gate:
    .cfi_startproc
.endm

.macro open_frame
    lea -SAVED_SIZE(%rsp), %rsp
    .cfi_adjust_cfa_offset SAVED_SIZE
    mov %rax, SAVED_RAX(%rsp)
    mov %rcx, SAVED_RCX(%rsp)
    lahf
    seto %al
    mov %eax, SAVED_FLAGS(%rsp)
.endm

.macro close_frame
    mov SAVED_FLAGS(%rsp), %eax
    add $127, %al
    sahf
    mov SAVED_RAX(%rsp), %rax
    mov SAVED_RCX(%rsp), %rcx
    lea SAVED_SIZE(%rsp), %rsp
    .cfi_adjust_cfa_offset -SAVED_SIZE
    ret
    .cfi_adjust_cfa_offset SAVED_SIZE
.endm

.macro end_gate name
    lea agent_on_\name(%rip), %rax
    jmp pass_gate
    .cfi_endproc
.endm

.macro gate name
    start_gate \name
    open_frame
    end_gate \name
.endm

/* Most calls and returns have nothing pending, and learn so here. The hash is that of tail.c. */
.macro pending_gate name
    start_gate \name
    open_frame
    mov %rdx, SAVED_RDX(%rsp)
    load_program_stack 0, %rsp, %rcx, %ecx
    imul $0x9e3779b1 - (1 << 32), %ecx, %eax
    shr $33 - PENDING_BITS, %eax
    shl $4, %eax
    lea agent_pending(%rip), %rdx
    add %rdx, %rax
    mov SAVED_RDX(%rsp), %rdx
    cmp %rcx, (%rax)
    je 1f
    cmp %rcx, 8(%rax)
    je 1f
    close_frame
1:  end_gate \name
.endm

    gate loader
    gate mapped
    gate mmap
    gate thread_end
    gate new_stack
    gate syscall_entry
    gate syscall_return
    gate event_entry
    gate event_return
    gate cancellable_entry
    gate program_start
    gate lock_entry
    gate lock_wait
    gate lock_return
    gate super_message
    gate add_method
    gate set_method
    gate tail_jump
    gate folded_jump
    gate shared_code
    pending_gate tail_pass
    pending_gate tail_entry
    pending_gate tail_return

/* Every Objective-C message comes here, and few are to nil. No flag changes. */
    start_gate message
    xchg %rdi, %rcx
    jrcxz 1f
    xchg %rdi, %rcx
    ret
1:  xchg %rdi, %rcx
    jmp agent_nil_message_gate
    .cfi_endproc
    gate nil_message

/* These stand in for a function of two arguments, at its entry, as patch_point's `may_return` describes. They work in
 * a silent process too, and the unwinder that they serve needs far more stack than they do. */
.macro unwinder_gate name
    start_gate \name
    .irp register, rdi, rsi, rdx, r8, r9, r10, r11, rax
    push %\register
    .cfi_adjust_cfa_offset 8
    .endr
    mov %rsp, %rdx
    call agent_on_\name
    mov %eax, %ecx
    .irp register, rax, r11, r10, r9, r8, rdx, rsi, rdi
    pop %\register
    .cfi_adjust_cfa_offset -8
    .endr
    ret
    .cfi_endproc
.endm

    unwinder_gate find_frame
    unwinder_gate find_object

pass_gate:
    .cfi_startproc
    .cfi_adjust_cfa_offset SAVED_SIZE
    mov %rdx, SAVED_RDX(%rsp)
    mov %rbx, SAVED_RBX(%rsp)
    .cfi_rel_offset rbx, SAVED_RBX
    mov %r12, SAVED_R12(%rsp)
    mov %r13, SAVED_R13(%rsp)
    mov %r14, SAVED_R14(%rsp)
    mov %r15, SAVED_R15(%rsp)
    call agent_call_if_traced
    mov SAVED_RDX(%rsp), %rdx
    mov SAVED_RBX(%rsp), %rbx
    .cfi_restore rbx
    close_frame
    .cfi_endproc

    .section .note.GNU-stack, "", @progbits
