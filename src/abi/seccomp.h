/* abi/seccomp.h: reads, inside the program, a seccomp filter that it is about to install. x86-64. */
#pragma once

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Reads memory that may not be there. */
typedef bool abi_peek(uint32_t tid, void *to, uint64_t from, uint64_t size);

static inline bool abi_is_jump_taken(const struct sock_filter *jump, uint32_t value) {
    uint32_t test = BPF_OP(jump->code);
    return test == BPF_JEQ   ? value == jump->k
           : test == BPF_JGT ? value > jump->k
           : test == BPF_JGE ? value >= jump->k
                             : (value & jump->k) != 0;
}

/* `address` is that of a sock_fprog, or 0. False too if the filter looks at more than the architecture and the call's
 * number. Jumps only go forward. */
static inline bool abi_filter_allows(abi_peek *peek, uint32_t tid, uint64_t address, uint32_t number) {
    struct sock_fprog filter = {0};
    struct sock_filter step = {0};
    uint32_t value = 0;
    if (!address || !peek(tid, &filter, address, sizeof(filter)))
        return false;
    for (uint64_t at = 0; at < filter.len && peek(tid, &step, (uint64_t)(filter.filter + at), sizeof(step)); at++) {
        if (step.code == (BPF_LD | BPF_W | BPF_ABS) && step.k == offsetof(struct seccomp_data, nr))
            value = number;
        else if (step.code == (BPF_LD | BPF_W | BPF_ABS) && step.k == offsetof(struct seccomp_data, arch))
            value = AUDIT_ARCH_X86_64;
        else if (step.code == (BPF_JMP | BPF_JA))
            at += step.k;
        else if (BPF_CLASS(step.code) == BPF_JMP && BPF_SRC(step.code) == BPF_K)
            at += abi_is_jump_taken(&step, value) ? step.jt : step.jf;
        else
            return step.code == (BPF_RET | BPF_K) && step.k == SECCOMP_RET_ALLOW;
    }
    return false;
}
