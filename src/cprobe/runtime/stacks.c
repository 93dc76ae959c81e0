#include "cprobe/runtime/stacks.h"

enum { PAGE = 4096, USUAL_STACK_SIZE = 8 << 20, TID_BITS = 16, NOTE_LIMIT = 1 << 14 };
enum { DESCRIPTOR_WORDS = 2048 / sizeof(uint64_t), MOST_ABOVE_DESCRIPTOR = 2 * PAGE }; /* glibc's struct pthread */

extern void *__libc_stack_end; // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): glibc's name

/* The latest call at each of some stack pointers: that pointer, then the low bits of its thread's id. */
static uint64_t notes[NOTE_LIMIT];

/* A thread's descriptor lies at the top of its stack's block, and holds that block's start and size side by side.
 * pthread_getattr_np would give them, but it calls malloc. */
struct stack_span stack_find_own(void) {
    if (system_tid() == runtime.pid)
        return (struct stack_span){(uintptr_t)__libc_stack_end - runtime.first_stack_size, (uintptr_t)__libc_stack_end};
    uint64_t self = pthread_self();
    for (const uint64_t *word = (const uint64_t *)self; word < (const uint64_t *)self + DESCRIPTOR_WORDS; word++)
        if (word[0] >= PAGE && word[0] < self && word[1] < word[0] && word[0] + word[1] - self < MOST_ABOVE_DESCRIPTOR)
            return (struct stack_span){word[0], self};
    return (struct stack_span){self - USUAL_STACK_SIZE, self};
}

static uint64_t *note_place(uint64_t address) {
    return &notes[(address * UINT64_C(0x9e3779b97f4a7c15) >> 32) % NOTE_LIMIT];
}

static uint64_t note_of(const struct thread *thread) {
    return frame_stack(thread->frame) << TID_BITS | (uint16_t)thread->tid;
}

/* Part of the return address, and never 0. At a page's edge the stack may be empty, with nothing mapped above it. */
static uint32_t caller_of(const struct frame *frame) {
    return frame_stack(frame) % PAGE ? *(const uint32_t *)frame_stack(frame) << 1 | 1 : 1;
}

void stack_note_call(struct thread *thread) {
    uint64_t address = frame_stack(thread->frame);
    __atomic_store_n(note_place(address), note_of(thread), __ATOMIC_RELAXED);
    for (struct activation *call = thread->calls; call && call->stack_pointer == address; call = call->older)
        call->caller = caller_of(thread->frame);
}

bool stack_is_reused(const struct thread *thread, const struct activation *call) {
    uint64_t difference = __atomic_load_n(note_place(call->stack_pointer), __ATOMIC_RELAXED) ^ note_of(thread);
    return call->caller && (call->caller != caller_of(thread->frame) || (difference && difference >> TID_BITS == 0));
}
