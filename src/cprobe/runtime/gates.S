/* The handlers that trampolines call (x86/patch.h). The first two leave at once, with the flags untouched, if the
 * thread has nothing to do there. x86-64 */
    .text

/* Builds a struct frame, and passes it to a C function. */
.macro dispatch function
    push %rax
    push %r15; push %r14; push %r13; push %r12; push %r11; push %r10; push %r9; push %r8
    lea -8(%rsp), %rsp
    push %rbp; push %rdi; push %rsi; push %rbx; push %rcx; push %rdx; push %rax
    lahf
    seto %al
    mov %rax, 128(%rsp)
    mov %rsp, %rdi
    mov %rsp, %rbx
    and $-16, %rsp
    call \function
    mov %rbx, %rsp
    mov 128(%rsp), %rax
    add $127, %al
    sahf
    pop %rax; pop %rdx; pop %rcx; pop %rbx; pop %rsi; pop %rdi; pop %rbp
    lea 8(%rsp), %rsp
    pop %r8; pop %r9; pop %r10; pop %r11; pop %r12; pop %r13; pop %r14; pop %r15
    lea 8(%rsp), %rsp
    ret
.endm

.macro gate name
    .globl \name
    .hidden \name
    .type \name, @function
    .balign 64
\name:
.endm

gate gate_entry
    push %rcx
    mov local@gottpoff(%rip), %rcx
    mov %fs:(%rcx), %rcx
    jrcxz 2f
    push %rax
    mov 8(%rcx), %rcx
    mov 24(%rsp), %rax
    mov (%rcx,%rax,4), %ecx
    jrcxz 1f
    lea -1(%rcx), %ecx
    jrcxz 4f
    pop %rax
2:  pop %rcx
    jmp 3f
1:  pop %rax; pop %rcx
    ret
/* The only probe is a quick one, which needs no frame: save just what a C function may change. */
4:  push %rdi
    mov %rax, %rdi
    lahf
    seto %al
    push %rax; push %rdx; push %rsi; push %r8; push %r9; push %r10; push %r11; push %rbp
    mov %rsp, %rbp
    and $-16, %rsp
    call fire_quickly
    leave
    pop %r11; pop %r10; pop %r9; pop %r8; pop %rsi; pop %rdx; pop %rax
    add $127, %al
    sahf
    pop %rdi; pop %rax; pop %rcx
    ret
3:  dispatch fire_entry

gate gate_return
    push %rcx
    mov local@gottpoff(%rip), %rcx
    mov %fs:(%rcx), %rcx
    jrcxz 1f
    mov (%rcx), %rcx
    jrcxz 1f
    pop %rcx
    jmp 2f
1:  pop %rcx
    ret
2:  dispatch fire_return

gate gate_other
    dispatch fire_other

    .section .note.GNU-stack, "", @progbits
