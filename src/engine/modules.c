#include "engine/modules.h"

#include "base/text.h"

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

/* Code generators map plain files as executable too, and those are no loss. */
static bool looks_like_elf(const struct process *process, const mapping_vector *mappings, const struct mapping *code) {
    for (const struct mapping *mapping = code; mapping >= mappings->items; mapping--) {
        char magic[SELFMAG];
        if (mapping->inode == code->inode && mapping->offset == 0)
            return process_read(process, mapping->start, magic, SELFMAG) && memcmp(magic, ELFMAG, SELFMAG) == 0;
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

static bool holds(const struct module *module, uint64_t address) {
    return address >= module->extent.start && address < module->extent.end;
}

void modules_scan(struct module_files *files, const struct process *process, const struct process_facts *facts,
                  const mapping_vector *mappings, module_vector *modules) {
    size_t first = modules->count;
    struct module module = {0};
    VECTOR_EACH (mapping, mappings) {
        bool is_vdso = string_equals(mapping->path, "[vdso]");
        if (!mapping->executable || mapping->shared || (!mapping->inode && !is_vdso) || holds(&module, mapping->start))
            continue;
        struct module_file *file = file_of(files, process, mappings, mapping);
        uint64_t bias = 0;
        if (!file || !find_bias(image_facts(file->image), mapping, &bias))
            continue;
        struct address_range extent = image_facts(file->image)->extent;
        module = (struct module){file, bias, {extent.start + bias, extent.end + bias}, .is_vdso = is_vdso};
        module.is_executable = holds(&module, facts->entry);
        module.is_loader = holds(&module, facts->loader_base) && facts->loader_base;
        VECTOR_PUSH(modules, module);
        known_ranges_add_process(&file->known, process->pid);
        if (module.is_executable) {
            modules->items[modules->count - 1] = modules->items[first];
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
    struct address_range extent = image_facts(file->image)->extent;
    *module = (struct module){file, bias, {extent.start + bias, extent.end + bias}, .is_vdso = !mapping->inode};
    return true;
}
