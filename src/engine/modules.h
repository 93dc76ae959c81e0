/* engine/modules.h: which ELF files a process has loaded, and where. */
#pragma once

#include "base/map.h"
#include "engine/module_file.h"
#include "process/process.h"

/* Every file opened so far, by device and inode. They stay open, to name addresses after their process has gone. */
struct module_files {
    struct map by_identity;
    const struct notices *notices;
};

struct module {
    struct module_file *file;
    uint64_t bias;
    struct address_range extent; /* in the process */
    bool is_executable, is_loader, is_vdso;
    bool is_copy; /* `extent` is some of the code of a file that is also loaded elsewhere, and there is no data */
    struct objc_added_methods added; /* if there are any, it stands for these alone */
};

typedef VECTOR(struct module) module_vector;

void module_files_close(struct module_files *files);
/* A file that no process need have loaded. */
bool modules_open_path(struct module_files *files, const char *path, struct module *module, struct error *err);
/* Appends on the heap, the executable first. A file that cannot be read is left out, with one notice. */
void modules_scan(struct module_files *files, const struct process *process, const struct process_facts *facts,
                  const mapping_vector *mappings, module_vector *modules);
/* Code that the kernel said a process has mapped. The process may have gone, so the file is also looked for by its
 * path; another inode is never taken for it. A mapping without an inode is the vDSO. */
bool modules_open_reported(struct module_files *files, pid_t pid, const struct mapping *mapping, struct module *module);
/* The same for a file that has no place yet. Returns a descriptor of it, or -1. */
int modules_open_loading(struct module_files *files, pid_t pid, const struct mapping *mapping, struct module *module);

static inline bool module_equals(const struct module *a, const struct module *b) {
    bool overlaps = a->extent.start < b->extent.end && b->extent.start < a->extent.end;
    return a->file == b->file && a->bias == b->bias && (overlaps || (!a->is_copy && !b->is_copy));
}

static inline bool module_holds(const struct module *module, uint64_t address) {
    return address >= module->extent.start && address < module->extent.end;
}

static inline const char *module_name(const struct module *module) {
    return image_facts(module->file->image)->name;
}
