#include "engine/modules.h"

#include "base/text.h"
#include "process/proc.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PAGE_BYTES = 4096, LARGEST_VDSO = 1 << 20 };

/* Stands in the map for a file that could not be read. */
static const char unreadable;

struct file_identity {
    uint64_t device, inode;
};

void module_files_close(struct module_files *files) {
    MAP_EACH (entry, &files->by_identity)
        if (entry->value && entry->value != &unreadable)
            module_file_close(entry->value);
    map_free(&files->by_identity);
}

bool modules_open_path(struct module_files *files, const char *path, struct module *module, struct error *err) {
    struct map_entry *entry = map_insert(&files->by_identity, path, strlen(path) + 1);
    if (!entry->value) {
        int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        if (descriptor < 0)
            return error_from_errno(err, errno, "cannot open %s", path);
        struct image *image = image_open(descriptor, path, -1, files->notices, err);
        if (!image)
            return false;
        entry->value = module_file_open(image);
    }
    *module = (struct module){.file = entry->value, .is_executable = true};
    return true;
}

static struct image *open_vdso(const struct process *process, const struct mapping *mapping) {
    struct error ignored;
    size_t size = MIN(mapping->end - mapping->start, LARGEST_VDSO);
    void *bytes = memory_alloc(size, 1);
    bool is_read = process_read(process, mapping->start, bytes, size);
    struct image *image = is_read ? image_open_memory(bytes, size, "[vdso]", &ignored) : NULL;
    free(bytes);
    return image;
}

static bool starts_like_elf(const struct process *process, const struct mapping *mapping) {
    char magic[SELFMAG];
    return process_read(process, mapping->start, magic, SELFMAG) && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

/* Code generators map plain files as executable too, and those are no loss. */
static bool looks_like_elf(const struct process *process, const mapping_vector *mappings, const struct mapping *code) {
    for (const struct mapping *mapping = code; mapping >= mappings->items; mapping--) {
        if (mapping->inode == code->inode && mapping->offset == 0)
            return starts_like_elf(process, mapping);
        if (mapping == mappings->items)
            break;
    }
    return false;
}

static struct image *open_mapped(const struct module_files *files, const struct process *process,
                                 const mapping_vector *mappings, const struct mapping *mapping) {
    struct error err;
    int descriptor = process_open_mapped_file(process, mapping, &err);
    struct image *image =
        descriptor < 0 ? NULL : image_open(descriptor, mapping->path, process->root, files->notices, &err);
    if (!image && looks_like_elf(process, mappings, mapping)) {
        error_wrap(&err, "%s gets no probes and no names", mapping->path);
        notice_error(files->notices, &err);
    }
    return image;
}

/* An inode cannot be used again while its image keeps the file mapped. */
static struct module_file *file_of(struct module_files *files, const struct process *process,
                                   const mapping_vector *mappings, const struct mapping *mapping) {
    struct file_identity identity = {mapping->device, mapping->inode};
    void *file = map_get(&files->by_identity, &identity, sizeof(identity));
    if (!file) {
        struct image *image =
            mapping->inode ? open_mapped(files, process, mappings, mapping) : open_vdso(process, mapping);
        file = image ? module_file_open(image) : (void *)&unreadable;
        if (image || process_is_alive(process))
            map_put(&files->by_identity, &identity, sizeof(identity), file);
    }
    return file == &unreadable ? NULL : file;
}

static bool find_bias(const struct image_facts *facts, const struct mapping *mapping, uint64_t *bias) {
    for (size_t i = 0; i < facts->segment_count; i++) {
        const struct image_segment *segment = &facts->segments[i];
        if (segment->executable && mapping->offset >= align_down(segment->file_offset, PAGE_BYTES) &&
            mapping->offset < segment->file_offset + segment->file_size) {
            *bias = mapping->start - mapping->offset + segment->file_offset - segment->address;
            return true;
        }
    }
    return false;
}

static struct module whole_module(struct module_file *file, uint64_t bias) {
    struct address_range extent = image_facts(file->image)->extent;
    return (struct module){file, bias, .extent = {extent.start + bias, extent.end + bias}};
}

/* Whether a loader put the file there, rather than one mmap: its data is in place too. */
static bool has_data(const mapping_vector *mappings, const struct module *module, const struct mapping *of_file) {
    const struct image_facts *facts = image_facts(module->file->image);
    for (const struct image_segment *data = facts->segments; data < facts->segments + facts->segment_count; data++) {
        uint64_t address = data->address + module->bias;
        const struct mapping *mapping = data->writable ? mapping_at(mappings, address) : NULL;
        if (mapping && mapping->inode == of_file->inode && !mapping->executable &&
            mapping->offset + address - mapping->start == data->file_offset)
            return true;
    }
    return false;
}

struct scan {
    struct module_files *files;
    const struct process *process;
    const mapping_vector *mappings;
};

/* lld packs a small file's segments into one page, so a mapping of that page can pass for any of them. The file's code,
 * where some is still mapped, tells which it is. */
static bool belongs_elsewhere(const struct scan *scan, const struct module *guess, const struct mapping *beside) {
    VECTOR_EACH (mapping, scan->mappings) {
        uint64_t bias;
        if (mapping->inode != beside->inode || !mapping->executable ||
            !find_bias(image_facts(guess->file->image), mapping, &bias) || bias == guess->bias)
            continue;
        struct module loaded = whole_module(guess->file, bias);
        if (module_holds(&loaded, beside->start) && has_data(scan->mappings, &loaded, mapping))
            return true;
    }
    return false;
}

/* Code that was moved to huge pages has no file, but lies where the file of a mapping beside it has its code. */
static bool find_moved(const struct scan *scan, const struct mapping *code, const struct mapping *beside,
                       struct module *module) {
    if (!beside->inode || beside->shared || beside->executable)
        return false;
    struct file_identity identity = {beside->device, beside->inode};
    if (!map_get(&scan->files->by_identity, &identity, sizeof(identity)) &&
        !looks_like_elf(scan->process, scan->mappings, beside) && !starts_like_elf(scan->process, code))
        return false;
    struct module_file *file = file_of(scan->files, scan->process, scan->mappings, beside);
    const struct image_facts *facts = file ? image_facts(file->image) : NULL;
    for (size_t i = 0; facts && i < facts->segment_count; i++) {
        const struct image_segment *segment = &facts->segments[i];
        *module = whole_module(file, beside->start - beside->offset + segment->file_offset - segment->address);
        for (const struct image_segment *text = facts->segments; text < facts->segments + facts->segment_count; text++)
            if (text->executable && mapping_at(scan->mappings, text->address + module->bias) == code &&
                has_data(scan->mappings, module, beside) && !belongs_elsewhere(scan, module, beside))
                return true;
    }
    return false;
}

static bool find_module(const struct scan *scan, const struct mapping *mapping, struct module *module) {
    const mapping_vector *mappings = scan->mappings;
    bool is_vdso = string_equals(mapping->path, "[vdso]");
    struct module_file *file =
        mapping->inode || is_vdso ? file_of(scan->files, scan->process, mappings, mapping) : NULL;
    uint64_t bias = 0;
    if (file && find_bias(image_facts(file->image), mapping, &bias)) {
        *module = whole_module(file, bias);
        module->is_vdso = is_vdso;
        module->is_copy = !is_vdso && !has_data(mappings, module, mapping);
        return true;
    }
    const struct mapping *after = mapping + 1, *end = mappings->items + mappings->count;
    while (after < end && after->executable && after->start == after[-1].end)
        after++;
    return (mapping > mappings->items && find_moved(scan, mapping, mapping - 1, module)) ||
           (after < end && find_moved(scan, mapping, after, module));
}

static const struct module *find_original(const struct module *first, const struct module *end,
                                          const struct module_file *file) {
    for (; first < end; first++)
        if (first->file == file && !first->is_copy)
            return first;
    return NULL;
}

void modules_scan(struct module_files *files, const struct process *process, const struct process_facts *facts,
                  const mapping_vector *mappings, module_vector *modules) {
    const struct scan scan = {files, process, mappings};
    size_t first = modules->count;
    module_vector without_data = {0};
    struct module module, last = {0};
    VECTOR_EACH (mapping, mappings) {
        if (!mapping->executable || mapping->shared || module_holds(&last, mapping->start) ||
            !find_module(&scan, mapping, &module))
            continue;
        module.is_executable = facts->is_started_by_loader ? image_facts(module.file->image)->is_dynamic_program
                                                           : module_holds(&module, facts->entry);
        module.is_loader = module_holds(&module, facts->loader_base) && facts->loader_base;
        known_ranges_add_process(&module.file->known, process->pid);
        if (module.is_copy) {
            module.extent = (struct address_range){mapping->start, mapping->end};
            VECTOR_PUSH(&without_data, module);
        } else {
            VECTOR_PUSH(modules, last = module);
        }
    }
    size_t whole_end = modules->count;
    VECTOR_EACH (part, &without_data) {
        const struct module *original = find_original(modules->items + first, modules->items + whole_end, part->file);
        struct module *previous = modules->count > whole_end ? &modules->items[modules->count - 1] : NULL;
        if (original) {
            part->is_executable = original->is_executable;
            part->is_loader = false;
        } else { /* it has no data, or has moved that too */
            part->is_copy = false;
            part->extent = whole_module(part->file, part->bias).extent;
        }
        if (!previous || previous->file != part->file || previous->bias != part->bias ||
            previous->extent.end < part->extent.start)
            VECTOR_PUSH(modules, *part);
        else
            previous->extent.end = part->extent.end;
    }
    VECTOR_FREE(&without_data);
    for (size_t i = first; i < modules->count; i++) {
        if (modules->items[i].is_executable && !modules->items[i].is_copy) {
            module = modules->items[i];
            modules->items[i] = modules->items[first];
            modules->items[first] = module;
        }
    }
}

static int open_by_inode(const char *path, ino_t inode) {
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_ino != inode)
        return -1;
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static int find_reported(pid_t pid, const struct mapping *mapping) {
    struct arena arena = {0};
    pid = proc_live_thread(pid);
    int descriptor = open_by_inode(
        arena_printf(&arena, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start, mapping->end),
        mapping->inode);
    if (descriptor < 0)
        descriptor = open_by_inode(arena_printf(&arena, "/proc/%d/root%s", pid, mapping->path), mapping->inode);
    /* The path starts at the root of a mount namespace, which is above dowse's own if that is in a chroot. */
    for (const char *path = mapping->path; path && descriptor < 0; path = strchr(path + 1, '/'))
        descriptor = open_by_inode(path, mapping->inode);
    arena_free(&arena);
    return descriptor;
}

int modules_open_loading(struct module_files *files, pid_t pid, const struct mapping *mapping, struct module *module) {
    struct file_identity identity = {mapping->device, mapping->inode};
    struct module_file *file = map_get(&files->by_identity, &identity, sizeof(identity));
    struct error ignored;
    int descriptor = (const void *)file == &unreadable ? -1 : find_reported(pid, mapping);
    if (descriptor >= 0 && !file) {
        struct image *image = image_open(fcntl(descriptor, F_DUPFD_CLOEXEC, 0), mapping->path, -1, NULL, &ignored);
        if (!image) {
            close(descriptor);
            return -1;
        }
        file = module_file_open(image);
        map_put(&files->by_identity, &identity, sizeof(identity), file);
    }
    *module = (struct module){.file = file};
    return descriptor;
}

static struct image *open_reported(const struct module_files *files, pid_t pid, const struct mapping *mapping) {
    struct error ignored;
    if (!mapping->inode) /* every 64-bit process has the one that dowse has */
        return image_open_memory((const void *)getauxval(AT_SYSINFO_EHDR), mapping->end - mapping->start, "[vdso]",
                                 &ignored);
    int descriptor = find_reported(pid, mapping);
    if (descriptor >= 0)
        return image_open(descriptor, mapping->path, -1, files->notices, &ignored);
    notice(files->notices, "%s gets no names: its process has ended, and no file here is the one that it ran",
           mapping->path);
    return NULL;
}

bool modules_open_reported(struct module_files *files, pid_t pid, const struct mapping *mapping,
                           struct module *module) {
    struct file_identity identity = {mapping->device, mapping->inode};
    struct module_file *file = map_get(&files->by_identity, &identity, sizeof(identity));
    uint64_t bias = 0;
    if (!file) {
        struct image *image = open_reported(files, pid, mapping);
        if (!image)
            return false;
        file = module_file_open(image);
        map_put(&files->by_identity, &identity, sizeof(identity), file);
    }
    if ((const void *)file == &unreadable || !find_bias(image_facts(file->image), mapping, &bias))
        return false;
    *module = whole_module(file, bias);
    module->is_vdso = !mapping->inode;
    return true;
}
