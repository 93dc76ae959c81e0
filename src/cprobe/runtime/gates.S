/* The handlers that trampolines call (x86/patch.h). Those of entries and returns stand behind a guard. x86-64 */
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
.endm

.macro dispatch_guarded function
    mov 16(%rsp), %rcx
    dispatch \function
    mov %rcx, 16(%rsp)
    ret
.endm

.macro load_thread register
    mov local@gottpoff(%rip), \register
    mov %fs:(\register), \register
.endm

.macro leave_quick
    add $127, %al
    sahf
    pop %rdx; pop %rsi; pop %rdi; pop %rax
.endm

.macro gate name
    .globl \name
    .hidden \name
    .type \name, @function
    .balign 64
\name:
.endm

gate gate_entry
    lea -1(%rcx), %ecx
    jrcxz 1f
    jmp 3f
1:  push %rax; push %rdi; push %rsi; push %rdx
    mov 40(%rsp), %rsi
    lahf
    seto %al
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
3:  dispatch_guarded fire_entry
7:  leave_quick
    dispatch_guarded fire_quick_end

/* Most returns are of calls that have no activation, made within one that has: see is_under. */
gate gate_return
    push %rax; push %rdi; push %rsi; push %rdx
    lahf
    seto %al
    load_thread %rdi
    mov THREAD_CALLS(%rdi), %rdx
    test %rdx, %rdx
    jz 1f
    mov THREAD_STACK_TOP(%rdi), %rcx
    mov %rcx, %rsi
    sub ACTIVATION_STACK_POINTER(%rdx), %rsi
    lea 32+24+128(%rsp), %rdx
    sub %rdx, %rcx
    cmp %rcx, %rsi
    jae 2f
    cmp $USUAL_STACK_SIZE, %rcx
    jae 2f
1:  leave_quick
    ret
2:  leave_quick
    dispatch_guarded fire_return

gate gate_other
    dispatch fire_other
    ret

    .section .note.GNU-stack, "", @progbits
