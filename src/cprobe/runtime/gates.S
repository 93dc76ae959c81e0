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

.macro load_thread register
    mov local@gottpoff(%rip), \register
    mov %fs:(\register), \register
.endm

.macro leave_quick
    add $127, %al
    sahf
    pop %rdx; pop %rsi; pop %rdi; pop %rax; pop %rcx
.endm

.macro gate name
    .globl \name
    .hidden \name
    .type \name, @function
    .balign 64
\name:
.endm

/* These come before their gate, since jrcxz reaches only 128 bytes. */
    .balign 64
1:  pop %rax; pop %rcx
    ret
2:  pop %rcx
    jmp 3f

gate gate_entry
    push %rcx
    load_thread %rcx
    jrcxz 2b
    push %rax
    mov 8(%rcx), %rcx
    mov 24(%rsp), %rax
    mov (%rcx,%rax,4), %ecx
    jrcxz 1b
    push %rdi; push %rsi; push %rdx
    mov %rax, %rsi
    lahf
    seto %al
    dec %ecx
    jnz 6f
/* The only enabled probe is a quick one. Its action aligns the stack, and keeps every register but its arguments, so the
 * flags can wait in %rax. This does what firing_begin, action_run and firing_end do, and leaves the unusual to them. */
    load_thread %rdi
    shl $4, %rsi
    add THREAD_INSTANCES(%rdi), %rsi
    mov (%rsi), %rsi
    mov THREAD_IS_BUSY(%rdi), %edx
    or INSTANCE_NEXT(%rsi), %rdx
    jnz 6f
    movl $1, THREAD_IS_BUSY(%rdi)
    cmpb $0, runtime+RUNTIME_IS_RUNNING(%rip)
    je 5f
    mov runtime(%rip), %rdx
    testl $OWNER_MASK, (%rdx)
    jz 5f
    mov THREAD_ERRNO_AT(%rdi), %rdx
    mov (%rdx), %edx
    mov %edx, THREAD_SAVED_ERRNO(%rdi)
    mov %rsi, THREAD_QUICK(%rdi)
    mov THREAD_RUNNING(%rdi), %rdx
    mov INSTANCE_NUMBER(%rsi), %edi
    mov %edi, (%rdx)
    lea INSTANCE_OUTER(%rsi), %rdi
    mov INSTANCE_FUNCTION(%rsi), %rdx
    call *INSTANCE_QUICK_ACTION(%rsi) /* %ecx is 0, which is ap_EntryAction */
    load_thread %rdi
    mov THREAD_RUNNING(%rdi), %rdx
    movl $0, (%rdx)
    mov THREAD_ERRNO_AT(%rdi), %rdx
    mov (%rdx), %edx
    xor THREAD_SAVED_ERRNO(%rdi), %edx
    or THREAD_KEEPS_FLOATS(%rdi), %edx
    or THREAD_DEAD(%rdi), %rdx
    jnz 7f
5:  movl $0, THREAD_IS_BUSY(%rdi)
    leave_quick
    ret
6:  leave_quick
3:  dispatch fire_entry
7:  leave_quick
    dispatch fire_quick_end

gate gate_return
    push %rcx
    load_thread %rcx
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
