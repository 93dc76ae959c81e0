/* agent/gates.S: the handlers that trampolines call to reach the agent's C code. Each builds a struct abi_frame,
 * calls `agent_on_NAME` with it, and restores the program's registers and flags. header.c checks the numbers. */
    .text

.macro open_frame name
    .globl agent_\name\()_gate
    .hidden agent_\name\()_gate
    .p2align 4
agent_\name\()_gate:
    lea -136(%rsp), %rsp
    mov %rax, (%rsp)
    mov %rcx, 16(%rsp)
    lahf
    seto %al
    mov %eax, 128(%rsp)
.endm

.macro close_frame
    mov 128(%rsp), %eax
    add $127, %al
    sahf
    mov (%rsp), %rax
    mov 16(%rsp), %rcx
    lea 136(%rsp), %rsp
    ret
.endm

.macro gate name
    open_frame \name
    lea agent_on_\name(%rip), %rax
    jmp call_agent
.endm

/* Most calls and returns have nothing pending, and learn so here. The hash is that of tail.c. */
.macro pending_gate name
    open_frame \name
    lea 288(%rsp), %rcx
    imul $0x9e3779b1 - (1 << 32), %ecx, %eax
    shr $18, %eax
    shl $4, %eax
    lea agent_pending(%rip), %rcx
    add %rcx, %rax
    lea 288(%rsp), %rcx
    cmp %rcx, (%rax)
    je 1f
    cmp %rcx, 8(%rax)
    je 1f
    close_frame
1:  lea agent_on_\name(%rip), %rax
    jmp call_agent
.endm

    gate loader
    gate mapped
    gate thread_end
    gate syscall_entry
    gate syscall_return
    gate event_entry
    gate event_return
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
    .globl agent_message_gate
    .hidden agent_message_gate
    .p2align 4
agent_message_gate:
    xchg %rdi, %rcx
    jrcxz 1f
    xchg %rdi, %rcx
    ret
1:  xchg %rdi, %rcx
    jmp agent_nil_message_gate
    gate nil_message

/* agent_call_on_stack(frame, function, top) */
    .globl agent_call_on_stack
    .hidden agent_call_on_stack
agent_call_on_stack:
    mov %rsp, -8(%rdx)
    lea -8(%rdx), %rsp
    call *%rsi
    pop %rsp
    ret

call_agent:
    mov %rdx, 8(%rsp)
    mov %rbx, 24(%rsp)
    mov %rsi, 32(%rsp)
    mov %rdi, 40(%rsp)
    mov %rbp, 48(%rsp)
    .irp n, 8, 9, 10, 11, 12, 13, 14, 15
    mov %r\n, 8 * \n(%rsp)
    .endr
    mov %rsp, %rdi
    call *%rax
    mov 8(%rsp), %rdx
    mov 32(%rsp), %rsi
    mov 40(%rsp), %rdi
    .irp n, 8, 9, 10, 11
    mov 8 * \n(%rsp), %r\n
    .endr
    close_frame

    .section .note.GNU-stack, "", @progbits
