#include "image/unwinder.h"

#include <string.h>

/* In a ucontext, in bytes. */
enum { SIGNAL_RBP = 120, SIGNAL_RBX = 128, SIGNAL_RSP = 160, SIGNAL_RIP = 168 };

/* Leaves `word` as it was unless the copy has it. In an epilogue a saved register's slot is already below the copy,
 * and the register has its caller's value again. */
static bool read_word(const struct unwinder *walk, uint64_t address, uint64_t *word) {
    uint64_t offset = address - walk->copy_start;
    if (offset >= walk->copy_size || walk->copy_size - offset < sizeof(*word))
        return false;
    memcpy(word, walk->copy + offset, sizeof(*word));
    return true;
}

static bool find_frame(const struct unwinder *walk, const struct abi_unwind_rule *rule, uint64_t *cfa) {
    const uint64_t registers[] = {[ABI_RBX] = walk->rbx, [ABI_RBP] = walk->rbp, [ABI_RSP] = walk->sp};
    if (rule->kind == ABI_UNWIND_PLT) {
        *cfa = walk->sp + (walk->pc % 16 >= 11 ? 16 : 8);
        return true;
    }
    if (rule->cfa_register > ABI_RSP || !registers[rule->cfa_register])
        return false;
    *cfa = registers[rule->cfa_register] + (uint64_t)(int64_t)rule->cfa_offset;
    return rule->kind == ABI_UNWIND_REGISTER || (rule->kind == ABI_UNWIND_INDIRECT && read_word(walk, *cfa, cfa));
}

bool unwinder_step(struct unwinder *walk, const struct abi_unwind_rule *rule) {
    uint64_t cfa = 0;
    walk->is_exact = rule->kind == ABI_UNWIND_SIGNAL;
    if (rule->kind == ABI_UNWIND_SIGNAL)
        return read_word(walk, walk->sp + SIGNAL_RBP, &walk->rbp) &&
               read_word(walk, walk->sp + SIGNAL_RBX, &walk->rbx) &&
               read_word(walk, walk->sp + SIGNAL_RIP, &walk->pc) && read_word(walk, walk->sp + SIGNAL_RSP, &walk->sp);
    if (!find_frame(walk, rule, &cfa) || cfa <= walk->sp)
        return false;
    uint64_t saved = rule->kind == ABI_UNWIND_INDIRECT ? walk->rbp : cfa;
    if (rule->rbx_offset != ABI_UNWIND_SAME)
        read_word(walk, saved + (uint64_t)rule->rbx_offset, &walk->rbx);
    if (rule->rbp_offset != ABI_UNWIND_SAME)
        read_word(walk, saved + (uint64_t)rule->rbp_offset, &walk->rbp);
    walk->sp = cfa;
    return read_word(walk, cfa - 8, &walk->pc) && walk->pc != 0;
}
