/* The handlers that trampolines call (x86/patch.h). Those of entries and returns stand behind a guard. x86-64 */
#include "cprobe/runtime/offsets.h"

    .text

/* The flags wait in %rax. */
.macro enter_gate
    push %rax
    lahf
    seto %al
.endm

.macro leave_gate
    add $127, %al
    sahf
    pop %rax
    ret
.endm

/* After enter_gate: completes a struct frame, passes it to a C function, and leaves. */
.macro dispatch function, is_guarded=1
    push %r15; push %r14; push %r13; push %r12; push %r11; push %r10; push %r9; push %r8
    push %rax; push %rbp; push %rdi; push %rsi; push %rbx
    .if \is_guarded
    mov 128(%rsp), %rcx
    .endif
    push %rcx; push %rdx
    mov 120(%rsp), %rax
    push %rax
    mov %rsp, %rdi
    mov %rsp, %rbx
    and $-16, %rsp
    call \function
    mov %rbx, %rsp
    pop %rax
    mov %rax, 120(%rsp)
    pop %rdx; pop %rcx
    .if \is_guarded
    mov %rcx, 128(%rsp)
    .endif
    pop %rbx; pop %rsi; pop %rdi; pop %rbp; pop %rax
    pop %r8; pop %r9; pop %r10; pop %r11; pop %r12; pop %r13; pop %r14; pop %r15
    leave_gate
.endm

.macro load_thread register
    mov local@gottpoff(%rip), \register
    mov %fs:(\register), \register
.endm

.macro gate name
    .globl \name
    .hidden \name
    .type \name, @function
    .balign 64
\name:
.endm

gate gate_entry
    enter_gate
    dec %ecx
    jnz 3f
    push %rdi; push %rsi; push %rdx
    mov 40(%rsp), %rsi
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
    pop %rdx; pop %rsi; pop %rdi
    leave_gate
6:  pop %rdx; pop %rsi; pop %rdi
3:  dispatch fire_entry
7:  pop %rdx; pop %rsi; pop %rdi
    dispatch fire_quick_end

/* Most returns are of calls that have no activation, made within one that has: see is_under. */
gate gate_return
    enter_gate
    push %rdi
    load_thread %rdi
    mov THREAD_CALLS(%rdi), %rcx
    jrcxz 1f
    mov ACTIVATION_STACK_POINTER(%rcx), %rcx
    sub $16 + 24 + 128, %rcx /* as %rsp would be, were this that call's return */
    cmp %rsp, %rcx
    jbe 2f
    cmp THREAD_STACK_TOP(%rdi), %rcx
    jae 2f
    cmp THREAD_STACK_BOTTOM(%rdi), %rsp
    jb 2f
1:  pop %rdi
    leave_gate
2:  pop %rdi
    dispatch fire_return

gate gate_other
    enter_gate
    dispatch fire_other, 0

    .section .note.GNU-stack, "", @progbits
