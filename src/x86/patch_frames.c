/* The unwind tables of trampolines and relays. Each stands for an instruction of the module, as if that had called it.
 */
#include "x86/eh_frame.h"
#include "x86/plan.h"

enum { ORIGINS_IN_A_FRAME = 32, INDEX_ALIGNMENT = 8 };

static void describe_trampolines(const struct patch_plan *plan, struct eh_frames *frames) {
    for (size_t i = 0; i < plan->origins.count; i++) {
        const struct patch_origin *origin = &plan->origins.items[i];
        bool is_first = i % ORIGINS_IN_A_FRAME == 0;
        if (is_first)
            eh_frame_start(frames, origin->offset);
        if (is_first || origin->address != origin[-1].address)
            eh_frame_stand_for(frames, origin->offset, origin->address + plan->bias);
        if (is_first || origin->stack_depth != origin[-1].stack_depth)
            eh_frame_set_depth(frames, origin->offset, origin->stack_depth);
    }
}

/* Returns where the last one ends. A short jump has changed nothing, so a relay stands for that jump. */
static uint32_t describe_relays(const struct patch_plan *plan, struct eh_frames *frames) {
    uint32_t end = 0;
    for (const struct change *change = plan->changes; change < plan->changes + plan->change_count; change++) {
        if (change->kind != CHANGE_RELAY)
            continue;
        uint32_t at = (uint32_t)(change->address + plan->bias - plan->trampolines_at);
        eh_frame_start(frames, at);
        eh_frame_stand_for(frames, at, change->instruction->address + plan->bias);
        eh_frame_set_depth(frames, at, 0);
        end = at + JUMP_SIZE;
    }
    return end;
}

static uint32_t append(struct text *all, struct eh_frames *frames, uint32_t end) {
    text_repeat(all, 0, align_up(all->length, INDEX_ALIGNMENT) - all->length);
    uint32_t at = (uint32_t)all->length;
    eh_frames_finish(frames, end, at, all);
    return at;
}

void patch_frames_append(const struct patch_plan *plan, struct patch_code *result) {
    struct eh_frames trampolines = {0}, relays = {0};
    struct text all = {0};
    text_append(&all, result->trampolines, result->trampolines_size);
    describe_trampolines(plan, &trampolines);
    result->frame_index = append(&all, &trampolines, (uint32_t)result->trampolines_size);
    result->relay_index = append(&all, &relays, describe_relays(plan, &relays));
    result->trampolines = arena_copy(plan->arena, all.bytes, all.length);
    result->trampolines_size = all.length;
    text_free(&all);
}
