/* agent/side_stack.c: what calls.S runs once it is on a side stack, and the offsets that it needs. */
#include "agent/agent.h"
#include "agent/frame.inc"

#define AT_TOP(field) (offsetof(struct abi_frame, field) - ABI_FRAME_TOP)
#define BESIDE_FRAME(field) (offsetof(struct abi_side_stack, field) - offsetof(struct abi_side_stack, frame))

_Static_assert(SAVED_R14 == AT_TOP(r14) && SAVED_R15 == AT_TOP(r15) && SAVED_R13 == AT_TOP(r13) &&
                   SAVED_R12 == AT_TOP(r12) && SAVED_RBX == AT_TOP(rbx) && SAVED_RDX == AT_TOP(rdx) &&
                   SAVED_RCX == AT_TOP(rcx) && SAVED_RAX == AT_TOP(rax) && SAVED_SIZE == ABI_FRAME_SAVED &&
                   SAVED_SITE == AT_TOP(site) && SAVED_FLAGS == AT_TOP(flags) && FRAME_TOP == ABI_FRAME_TOP &&
                   FRAME_SIZE == sizeof(struct abi_frame) && 8 * SAVED_WORDS == FRAME_SIZE - FRAME_TOP &&
                   RED_ZONE == ABI_SITE_RED_ZONE,
               "the frame");
_Static_assert(SIDE_LEFT_AT == BESIDE_FRAME(left_at) && SIDE_IS_TAKEN == BESIDE_FRAME(is_taken) &&
                   SIDE_HAS_MASKED == BESIDE_FRAME(has_masked) && SIDE_STACK_COUNT == ABI_SIDE_STACKS &&
                   1 << SIDE_STACK_BITS == sizeof(struct abi_side_stack) && ABI_CALLEE_HOMES_SHIFT == 28,
               "a side stack");
_Static_assert(PENDING_BITS == ABI_PENDING_BITS && sizeof(struct abi_site) == 64, "the shifts");
_Static_assert(OWNER_DIED == ABI_OWNER_DIED && (OWNER_DIED | OWNER_STOPPED) == ABI_OWNER_QUIET, "the owner's flags");

#define EXPORT(name, value) __asm__(".globl " #name "; .set " #name ", %c0" : : "i"((int32_t)(value)))

static __attribute__((used)) void export_offsets(void) {
    EXPORT(CONTEXT_ROOM_START, offsetof(struct abi_context, room.start));
    EXPORT(CONTEXT_ROOM_END, offsetof(struct abi_context, room.end));
    EXPORT(CONTEXT_CALLEE, offsetof(struct abi_context, callee));
    EXPORT(CONTEXT_CALL, offsetof(struct abi_context, call));
    EXPORT(CONTEXT_STATE, offsetof(struct abi_context, handler_state));
    EXPORT(CALLEE_SUBROUTINE, ABI_CALLEE_SUBROUTINE);
    EXPORT(CALLEE_OFFSET_MASK, ABI_CALLEE_SUBROUTINE - 1);
    EXPORT(CONFIG_ROOM_START, offsetof(struct abi_config, main_room.start));
    EXPORT(CONFIG_ROOM_END, offsetof(struct abi_config, main_room.end));
    EXPORT(CONFIG_TID_WORD, offsetof(struct abi_config, tid_word));
    EXPORT(CONFIG_SITES, offsetof(struct abi_config, sites));
    EXPORT(CONFIG_ALLOWED_SYSCALLS, offsetof(struct abi_config, allowed_syscalls));
    EXPORT(CONFIG_SEMAPHORE_COUNT, offsetof(struct abi_config, semaphore_count));
    EXPORT(NO_TID_WORD, ABI_NO_TID_WORD);
    EXPORT(PROCESS_STATE, offsetof(struct abi_process, state));
    EXPORT(PROCESS_SILENT, ABI_PROCESS_SILENT);
    EXPORT(PROCESS_THREADS, offsetof(struct abi_process, threads));
    EXPORT(PROCESS_SIDE_FRAME, offsetof(struct abi_process, side_stacks[0].frame));
    EXPORT(THREAD_SLOT_MASK, ABI_THREAD_SLOTS - 1);
    EXPORT(SHARED_OWNER, offsetof(struct abi_shared, owner));
    EXPORT(SITE_FLAGS, offsetof(struct abi_site, flags));
    EXPORT(SITE_UNMASKED, ABI_SITE_UNMASKED);
}

static void call_for_handler(struct abi_frame *frame, struct abi_context *context) {
    typedef uint64_t callee(void *first, uint64_t second, uint64_t third, uint64_t fourth);
    struct abi_handler_state *state = &context->handler_state;
    struct abi_frame *original = context->busy;
    callee *function = (callee *)(agent_region + context->callee % ABI_CALLEE_SUBROUTINE);
    agent_note_place(context, frame);
    context->busy = frame;
    state->rax = function(context->callee & ABI_CALLEE_SUBROUTINE ? (void *)&context->call : context, state->rax,
                          state->rdx, state->rcx);
    context->busy = original;
}

/* An odd task is a context plus one, and comes back as it is. An even one is twice the address of a function, whose
 * result is a context or nothing. */
uint64_t agent_run_aside(struct abi_frame *frame, uint64_t task) {
    if (task % 2 == 0)
        return ((uint64_t(*)(struct abi_frame *))(task / 2))(frame) & ~UINT64_C(1);
    call_for_handler(frame, (struct abi_context *)(task - 1));
    return task;
}
