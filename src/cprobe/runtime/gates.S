/* The handlers that trampolines call (x86/patch.h). The first two leave at once, with the flags untouched, if the
 * thread has nothing to do there. x86-64 */
#include "cprobe/runtime/offsets.h"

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

.macro leave_quick
    pop %rax
    add $127, %al
    sahf
    pop %rbp; pop %rdx; pop %rsi; pop %rdi; pop %rax; pop %rcx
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
/* The only enabled probe is a quick one. Its action keeps every register, so this saves just those that it uses itself.
 * It does what firing_begin, action_run and firing_end do, and leaves whatever is unusual to them. */
4:  push %rdi; push %rsi; push %rdx; push %rbp
    mov %rax, %rsi
    lahf
    seto %al
    push %rax
    mov local@gottpoff(%rip), %rax
    mov %fs:(%rax), %rax
    shl $4, %rsi
    add THREAD_INSTANCES(%rax), %rsi
    mov (%rsi), %rsi
    mov THREAD_IS_BUSY(%rax), %edx
    or INSTANCE_NEXT(%rsi), %rdx
    jnz 6f
    cmpq $0, INSTANCE_QUICK_ACTION(%rsi)
    je 6f
    movl $1, THREAD_IS_BUSY(%rax)
    cmpb $0, runtime+RUNTIME_IS_RUNNING(%rip)
    je 5f
    mov runtime(%rip), %rdx
    testl $OWNER_MASK, (%rdx)
    jz 5f
    mov THREAD_ERRNO_AT(%rax), %rdx
    mov (%rdx), %edx
    mov %edx, THREAD_SAVED_ERRNO(%rax)
    mov %rsi, THREAD_QUICK(%rax)
    mov THREAD_RUNNING(%rax), %rdx
    mov INSTANCE_NUMBER(%rsi), %edi
    mov %edi, (%rdx)
    mov %rsp, %rbp
    and $-16, %rsp
    lea INSTANCE_OUTER(%rsi), %rdi
    mov INSTANCE_FUNCTION(%rsi), %rdx
    call *INSTANCE_QUICK_ACTION(%rsi) /* %ecx is 0, which is ap_EntryAction */
    mov %rbp, %rsp
    mov THREAD_RUNNING(%rax), %rdx
    movl $0, (%rdx)
    mov THREAD_KEEPS_FLOATS(%rax), %edx
    or THREAD_DEAD(%rax), %rdx
    jnz 7f
    mov THREAD_ERRNO_AT(%rax), %rdx
    mov THREAD_SAVED_ERRNO(%rax), %ecx
    mov %ecx, (%rdx)
5:  movl $0, THREAD_IS_BUSY(%rax)
    leave_quick
    ret
6:  leave_quick
3:  dispatch fire_entry
7:  leave_quick
    dispatch fire_quick_end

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
