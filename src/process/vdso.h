/* process/vdso.h: adds code to a process's own copy of the vDSO, where unwinders find its rules. Private to this
 * folder. The loader has noted where the vDSO's segment ends, so the code must lie within that. It takes the place of
 * the kernel's alternative instructions, which are used only at boot. x86-64 */
#pragma once

#include "process/process.h"

struct vdso_code {
    const void *bytes;
    const uint8_t *rules; /* DWARF call frame instructions, which may assume nothing about the rules before them */
    size_t size, rules_size;
};

/* The rules go in the `size` spare bytes at `spare`. Returns the address of the code, which may have been there
 * already, or 0 if this kernel's vDSO has no room. */
uint64_t vdso_add_code(const struct process *process, const struct mapping *vdso, const struct vdso_code *code,
                       uint64_t spare, size_t size);
