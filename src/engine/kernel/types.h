/* engine/kernel/types.h: the running kernel's structures and tracepoints, from its BTF.
 * The BTF is read when first needed, which a script with only BEGIN and END seldom does. A zeroed struct is ready. */
#pragma once

#include "base/foreign_type.h"
#include "base/map.h"
#include "bpf/program.h"

struct tracepoint {
    const char *name;
    uint32_t type; /* of its btf_trace_ typedef */
};

typedef VECTOR(struct tracepoint) tracepoint_vector;

struct kernel_types {
    struct btf *btf;
    bool is_read;
    struct arena arena;
    struct map structures; /* name to type id */
    struct map converted;  /* type id to foreign type */
    tracepoint_vector tracepoints;
};

void kernel_types_close(struct kernel_types *types);
/* As `find_member` of struct ebpf_setup. */
bool kernel_types_member(void *self, const char *path, struct ebpf_member *member);
const tracepoint_vector *kernel_types_tracepoints(struct kernel_types *types);
/* NULL if there is none of that name. */
const struct tracepoint *kernel_types_tracepoint(struct kernel_types *types, const char *name);
uint32_t kernel_types_argument_count(const struct kernel_types *types, const struct tracepoint *tracepoint);
const struct foreign_signature *kernel_types_signature(struct kernel_types *types, const struct tracepoint *tracepoint);
