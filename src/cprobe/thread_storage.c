/* Lets a run take over the thread-local storage of an earlier one. glibc has little of it to spare for libraries that
 * are loaded late, never gets it back, and the program may need it. So the first run's library has a block with room
 * for the probes' too, and later libraries are rewritten to use that block and to ask for none. x86-64 */
#include "cprobe/run.h"
#include "image/elf_file.h"

#include <stddef.h>
#include <unistd.h>

typedef VECTOR(struct storage_use) use_vector;

static void find_uses(const struct process *process, const mapping_vector *mappings, use_vector *uses) {
    VECTOR_EACH (mapping, mappings) {
        struct storage_use use;
        if (string_equals(mapping->path, "/memfd:dowse-control") && mapping->offset == 0 &&
            process_read(process, mapping->start + offsetof(struct control, storage), &use, sizeof(use)) &&
            use.mark == STORAGE_MARK)
            VECTOR_PUSH(uses, use);
    }
}

static bool is_library_of(const struct storage_use *use, const mapping_vector *mappings, const struct mapping *code) {
    for (size_t i = 0; i < COUNT_OF(use->libraries); i++) {
        const struct mapping *library = mapping_at(mappings, use->libraries[i]);
        if (library && library->inode == code->inode && library->device == code->device)
            return true;
    }
    return false;
}

/* A thread may be stuck in an action, or be one that an action started. */
static bool is_in_use(const struct hold *hold, const mapping_vector *mappings, const use_vector *uses, int64_t offset) {
    address_vector bounds = {0};
    VECTOR_EACH (mapping, mappings) {
        bool is_theirs = false;
        VECTOR_EACH (use, uses)
            is_theirs |= mapping->executable && use->offset == offset && is_library_of(use, mappings, mapping);
        if (is_theirs) {
            VECTOR_PUSH(&bounds, mapping->start);
            VECTOR_PUSH(&bounds, mapping->end);
        }
    }
    bool is_used = hold_refers_to(hold, mappings, &bounds);
    VECTOR_FREE(&bounds);
    return is_used;
}

/* Or it may be in a trampoline, on its way to one. */
static bool is_any_in_trampoline(const struct hold *hold, const mapping_vector *mappings) {
    VECTOR_EACH (thread, &hold->threads) {
        const struct mapping *code = mapping_at(mappings, thread->registers.rip);
        if (code && !code->path[0] && !code->writable)
            return true;
    }
    return false;
}

static off_t place_in_file(const struct elf_file *elf, const void *bytes) {
    return (const uint8_t *)bytes - elf->bytes;
}

/* With `offset` 0 it only checks that each reference is a constant offset to a variable of the library's own. */
static bool relocate(const struct elf_file *elf, int descriptor, int64_t offset) {
    struct cursor table = elf_loaded(elf, elf_dynamic(elf, DT_RELA));
    for (size_t left = elf_dynamic(elf, DT_RELASZ); left >= sizeof(Elf64_Rela); left -= sizeof(Elf64_Rela)) {
        off_t place = place_in_file(elf, table.next);
        uint64_t address = cursor_unsigned(&table, 8), info = cursor_unsigned(&table, 8);
        uint64_t value = cursor_unsigned(&table, 8) + (uint64_t)offset, type = ELF64_R_TYPE(info);
        if (type == R_X86_64_DTPMOD64 || type == R_X86_64_TLSDESC || cursor_left(&table) < left - sizeof(Elf64_Rela))
            return false;
        struct cursor slot = elf_loaded(elf, address);
        if (type == R_X86_64_TPOFF64 && (ELF64_R_SYM(info) != 0 || cursor_left(&slot) < sizeof(value)))
            return false;
        if (type == R_X86_64_TPOFF64 && offset &&
            (pwrite(descriptor, &value, sizeof(value), place_in_file(elf, slot.next)) < 0 ||
             pwrite(descriptor, &(Elf64_Rela){0}, sizeof(Elf64_Rela), place) < 0))
            return false;
    }
    return true;
}

/* Returns how much of the room it has taken, which is 0 if it keeps storage of its own. */
static size_t move_storage(const struct memory_file *file, int64_t offset, size_t room, bool may_have_values) {
    struct elf_file elf = {0};
    struct error ignored;
    const Elf64_Phdr *storage = elf_file_map(&elf, file->descriptor, &ignored) ? elf_segment(&elf, PT_TLS) : NULL;
    size_t size = storage && storage->p_memsz <= room ? align_up(storage->p_memsz, sizeof(uint64_t)) : 0;
    bool is_moved = size && storage->p_align <= sizeof(uint64_t) && (may_have_values || !storage->p_filesz) &&
                    relocate(&elf, file->descriptor, 0) && relocate(&elf, file->descriptor, offset) &&
                    pwrite(file->descriptor, &(Elf64_Phdr){0}, sizeof(*storage), place_in_file(&elf, storage)) > 0;
    elf_file_close(&elf);
    return is_moved ? size : 0;
}

static void take_over(struct probe_run *run, const struct hold *hold, const struct storage_use *use) {
    if (!move_storage(&run->runtime, use->offset, sizeof(struct local), true))
        return;
    run->control->storage.first_guards = use->first_guards;
    size_t taken = offsetof(struct local, spare);
    for (size_t i = 0; i < run->request->libraries.count; i++)
        taken +=
            move_storage(&run->libraries[i].file, use->offset + (int64_t)taken, sizeof(struct local) - taken, false);
    const struct local fresh = {.guards = (const uint32_t *)use->first_guards};
    VECTOR_EACH (thread, &hold->threads) {
        uint64_t pointer = thread->registers.fs_base, itself = 0;
        if (process_read(&run->process, pointer, &itself, sizeof(itself)) && itself == pointer)
            process_write(&run->process, pointer + (uint64_t)use->offset, &fresh, sizeof(fresh));
    }
}

void thread_storage_reuse(struct probe_run *run, const struct hold *hold, const mapping_vector *mappings) {
    use_vector uses = {0};
    struct map tried = {0};
    if (!is_any_in_trampoline(hold, mappings))
        find_uses(&run->process, mappings, &uses);
    VECTOR_EACH (use, &uses) {
        struct map_entry *entry = map_insert(&tried, &use->offset, sizeof(use->offset));
        if (!entry->value && !is_in_use(hold, mappings, &uses, use->offset)) {
            take_over(run, hold, use);
            break;
        }
        entry->value = run;
    }
    map_free(&tried);
    VECTOR_FREE(&uses);
}
