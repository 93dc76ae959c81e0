/* The handlers that trampolines call (x86/patch.h). Those of entries and returns stand behind a guard. x86-64 */
#include "cprobe/runtime/offsets.h"

#include <linux/mman.h>
#include <sys/syscall.h>

#define SIG_BLOCK 0
#define SIG_SETMASK 2
#define FAULT_SIGNALS 0x400004d8 /* ILL, TRAP, BUS, FPE, SEGV and SYS */
#define PTHREAD_LEAST_STACK 16384

    .text

.macro save register
    push \register
    .cfi_adjust_cfa_offset 8
.endm

.macro restore register
    pop \register
    .cfi_adjust_cfa_offset -8
.endm

/* Code that is reached by a jump, with this many words on the stack above the gate's return address. */
.macro holding words
    .cfi_def_cfa rsp, 8 * (\words + 1)
.endm

/* The flags wait in %rax. */
.macro enter_gate
    save %rax
    lahf
    seto %al
.endm

.macro leave_gate
    add $127, %al
    sahf
    restore %rax
    ret
.endm

/* `local` holds the offset of the thread's struct local. */
.macro unless_in_room local, label
    cmp %fs:LOCAL_ROOM_BOTTOM(\local), %rsp
    jb \label
    cmp %fs:LOCAL_ROOM_TOP(\local), %rsp
    jae \label
.endm

.macro set_signal_mask how, old
    mov $\how, %edi
    mov %rsp, %rsi
    mov \old, %rdx
    mov $8, %r10d
    mov $SYS_rt_sigprocmask, %eax
    syscall
.endm

/* After enter_gate and a push of rdx, off the thread's own stack. A fibre's or a signal handler's may have no room for an action, so this
 * calls `body` as a trampoline would, on a side stack, where no signal handler may run. It takes 240 bytes in all. */
.macro call_aside body
    mov runtime(%rip), %rdx
    cmpb $0, runtime+RUNTIME_IS_RUNNING(%rip)
    je .Lsilent\@
    testl $OWNER_MASK, (%rdx)
    jz .Lsilent\@
    cmpb $0, runtime+RUNTIME_FORBIDS_SIDE_STACKS(%rip)
    jne .Lstay\@
    mov local@gottpoff(%rip), %rdx
    cmpq $0, %fs:LOCAL_LEFT_AT(%rdx)
    jne .Lstay\@
/* A thread that has just started is right below its descriptor. */
    mov %fs:0, %rdx
    sub %rsp, %rdx
    cmp $PTHREAD_LEAST_STACK, %rdx
    jae .Lswitch\@
    mov local@gottpoff(%rip), %rdx
    cmpq $0, %fs:LOCAL_ROOM_TOP(%rdx)
    jne .Lswitch\@
.Lstay\@:
    restore %rdx
    jmp \body
    holding 2
.Lsilent\@:
    restore %rdx
    leave_gate

    holding 2
.Lswitch\@:
    save %rax; save %rcx; save %rsi; save %rdi; save %r10; save %r11
    mov $~FAULT_SIGNALS, %rax
    save %rax
    set_signal_mask SIG_BLOCK, %rsp
    mov local@gottpoff(%rip), %rdx
    mov %fs:LOCAL_SIDE_STACK(%rdx), %rax
    test %rax, %rax
    jnz .Lhas_stack\@
    save %r8; save %r9
    xor %edi, %edi
    mov $SIDE_STACK_SIZE, %esi
    mov $PROT_READ | PROT_WRITE, %edx
    mov $MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, %r10d
    mov $-1, %r8
    xor %r9d, %r9d
    mov $SYS_mmap, %eax
    syscall
    restore %r9; restore %r8
    test %rax, %rax
    js .Lrefused\@
    mov local@gottpoff(%rip), %rdx
    mov %rax, %fs:LOCAL_SIDE_STACK(%rdx)
.Lhas_stack\@:
    lea 8 * 12 + 128(%rsp), %rcx
    mov %rcx, %fs:LOCAL_LEFT_AT(%rdx)
    mov %rsp, %rcx
    lea SIDE_STACK_SIZE - 128(%rax), %rsp
    .cfi_remember_state
    .cfi_undefined rip
    mov %rcx, (%rsp)
    push 88(%rcx)
    push 80(%rcx)
    mov 8(%rcx), %r11; mov 16(%rcx), %r10; mov 24(%rcx), %rdi; mov 32(%rcx), %rsi; mov 56(%rcx), %rdx
    mov 48(%rcx), %eax
    add $127, %al
    sahf
    mov 64(%rcx), %rax
    mov 40(%rcx), %rcx
    call .Lenter\@
/* An action may have changed any register. */
    xchg %rcx, 16(%rsp)
    mov %r11, 8(%rcx); mov %r10, 16(%rcx); mov %rdi, 24(%rcx); mov %rsi, 32(%rcx); mov %rdx, 56(%rcx)
    mov %rax, 64(%rcx)
    mov 16(%rsp), %rax
    mov %rax, 40(%rcx)
    mov 8(%rsp), %rax
    mov %rax, 88(%rcx)
    mov %rcx, %rsp
    .cfi_restore_state
    mov local@gottpoff(%rip), %rdx
    movq $0, %fs:LOCAL_LEFT_AT(%rdx)
    jmp .Lunmask\@
.Lrefused\@:
    mov runtime(%rip), %rdx
    lock incl CONTROL_ERRORS(%rdx)
.Lunmask\@:
    set_signal_mask SIG_SETMASK, $0
    restore %rax
    restore %r11; restore %r10; restore %rdi; restore %rsi; restore %rcx; restore %rax; restore %rdx
    leave_gate

.Lenter\@:
    enter_gate
    jmp \body
.endm

/* After enter_gate: completes a struct frame, passes it to a C function, and leaves. */
.macro call_here function, is_guarded
    save %r15; save %r14; save %r13; save %r12; save %r11; save %r10; save %r9; save %r8
    save %rax; save %rbp; save %rdi; save %rsi; save %rbx
    .cfi_rel_offset rbx, 0
    .if \is_guarded
    mov 128(%rsp), %rcx
    .endif
    save %rcx; save %rdx
    mov 120(%rsp), %rax
    save %rax
    mov %rsp, %rdi
    mov %rsp, %rbx
    .cfi_def_cfa_register rbx
    and $-16, %rsp
    call \function
    mov %rbx, %rsp
    .cfi_def_cfa_register rsp
    restore %rax
    mov %rax, 120(%rsp)
    restore %rdx; restore %rcx
    .if \is_guarded
    mov %rcx, 128(%rsp)
    .endif
    restore %rbx
    .cfi_restore rbx
    restore %rsi; restore %rdi; restore %rbp; restore %rax
    restore %r8; restore %r9; restore %r10; restore %r11; restore %r12; restore %r13; restore %r14; restore %r15
    leave_gate
.endm

.macro dispatch function, is_guarded=1
    save %rdx
    mov local@gottpoff(%rip), %rdx
    unless_in_room %rdx, .Laside\@
    restore %rdx
.Lbody\@:
    call_here \function, \is_guarded
    holding 2
.Laside\@:
    call_aside .Lbody\@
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
    .cfi_startproc
.endm

gate gate_entry
    enter_gate
    dec %ecx
    jnz 3f
    save %rdi; save %rsi; save %rdx
    mov 40(%rsp), %rsi
/* The only enabled probe is a quick one. Its action aligns the stack, and keeps every register but its arguments, so the
 * flags can wait in %rax. This does what firing_begin, action_run and firing_end do, and leaves the unusual to them. */
    mov local@gottpoff(%rip), %rdi
    unless_in_room %rdi, 6f
    mov %fs:(%rdi), %rdi
    shl $4, %rsi
    add THREAD_INSTANCES(%rdi), %rsi
    mov (%rsi), %rsi
    mov THREAD_BUSY_AT(%rdi), %rdx
    or INSTANCE_NEXT(%rsi), %rdx
    jnz 6f
    mov %rsp, THREAD_BUSY_AT(%rdi)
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
5:  movq $0, THREAD_BUSY_AT(%rdi)
    restore %rdx; restore %rsi; restore %rdi
    leave_gate
    holding 4
6:  restore %rdx; restore %rsi; restore %rdi
3:  dispatch fire_entry
    holding 4
7:  restore %rdx; restore %rsi; restore %rdi
    call_here fire_quick_end, 1
    .cfi_endproc

/* Most returns are of calls that have no activation, made within one that has: see is_under. */
gate gate_return
    enter_gate
    save %rdi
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
1:  restore %rdi
    leave_gate
    holding 2
2:  restore %rdi
    dispatch fire_return
    .cfi_endproc

gate gate_other
    enter_gate
    dispatch fire_other, 0
    .cfi_endproc

/* These stand in for a function of two arguments, as patch_point's `may_return` describes. */
.macro unwinder_gate name
gate gate_\name
    save %rdi; save %rsi; save %rdx; save %r8; save %r9; save %r10; save %r11; save %rax
    mov %rsp, %rdx
    call unwinder_\name
    mov %eax, %ecx
    restore %rax; restore %r11; restore %r10; restore %r9; restore %r8; restore %rdx; restore %rsi; restore %rdi
    ret
    .cfi_endproc
.endm

    unwinder_gate find_frame
    unwinder_gate find_object

    .section .note.GNU-stack, "", @progbits
