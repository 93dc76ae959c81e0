/* What glibc, musl and Go keep where. All of it is for x86-64. */
#include "engine/inproc/inproc.h"
#include "process/guards.h"

#include <ctype.h>

enum { GLIBC_TID_WORD = 0x2d0, MUSL_TID_WORD = 0x30, GO_TID_WORD = -72 };
enum { G_STACK_HIGH = 1, G_SAVED_SP = 7, G_WORDS = 8, PREEMPTION_FRAMES = 2048, SCAN_BLOCK = 1 << 20 };

static const struct module *executable_of(const struct target *target) {
    VECTOR_EACH (loaded, &target->modules)
        if (loaded->module.is_executable)
            return &loaded->module;
    return NULL;
}

static int32_t expected_tid_word(const struct target *target) {
    VECTOR_EACH (loaded, &target->modules) {
        const char *name = module_name(&loaded->module);
        if (loaded->module.is_loader && string_starts_with(name, "ld-linux"))
            return GLIBC_TID_WORD;
        if (loaded->module.is_loader)
            return module_file_mentions(loaded->module.file, "musl libc") ? MUSL_TID_WORD : ABI_NO_TID_WORD;
    }
    const struct module *executable = executable_of(target);
    if (!executable)
        return ABI_NO_TID_WORD;
    struct image *image = executable->file->image;
    if (image_facts(image)->is_go && !image_section(image, ".tdata").end && !image_section(image, ".init_array").end)
        return GO_TID_WORD;
    if (module_file_mentions(executable->file, "GLIBC_TUNABLES"))
        return GLIBC_TID_WORD;
    bool is_musl = image_symbol(image, "__init_tp") || module_file_mentions(executable->file, "No error information");
    return is_musl ? MUSL_TID_WORD : ABI_NO_TID_WORD;
}

/* The agent checks each thread's word against the kernel, once. It cannot see two that share one, or survive one that
 * is not there. */
int32_t runtime_tid_word(const struct target *target, const struct hold *hold) {
    int32_t offset = expected_tid_word(target);
    address_vector pointers = {0};
    VECTOR_EACH (thread, &hold->threads) {
        uint64_t pointer = thread->registers.fs_base;
        uint32_t word = 0;
        if (pointer && !process_read(&target->process, pointer + (uint64_t)(int64_t)offset, &word, sizeof(word)))
            offset = ABI_NO_TID_WORD;
        if (pointer)
            VECTOR_PUSH(&pointers, pointer);
    }
    size_t count = pointers.count;
    addresses_sort(&pointers);
    bool is_shared = pointers.count < count;
    VECTOR_FREE(&pointers);
    return is_shared ? ABI_NO_TID_WORD : offset;
}

/* `g` gained a word before `goid` in Go 1.23, and lost another in 1.25. */
uint32_t runtime_goroutine_id(const struct target *target) {
    static const char prefix[] = "go1.";
    VECTOR_EACH (loaded, &target->modules) {
        struct image *image = loaded->module.file->image;
        size_t size = 0;
        const uint8_t *info = image_facts(image)->is_go ? image_section_bytes(image, ".go.buildinfo", &size) : NULL;
        const uint8_t *version = info ? memmem(info, size, prefix, strlen(prefix)) : NULL;
        if (!version || version + strlen(prefix) + 2 > info + size)
            continue;
        version += strlen(prefix);
        int minor = isdigit(version[1]) ? 10 * (version[0] - '0') + version[1] - '0' : 0;
        return minor == 23 || minor == 24 ? 160 : 152;
    }
    return 152;
}

static void scan_words(const struct target *target, const struct module *module, uint64_t start, uint64_t end,
                       address_vector *addresses) {
    uint64_t *words = memory_alloc(MIN(end - start, SCAN_BLOCK), 1);
    for (uint64_t at = align_up(start, 8); at + 8 <= end; at += SCAN_BLOCK) {
        size_t count = MIN(end - at, SCAN_BLOCK) / 8;
        guards_read_around(&target->process, at, words, 8 * count);
        for (size_t i = 0; i < count; i++)
            if (words[i] >= module->extent.start && words[i] < module->extent.end)
                VECTOR_PUSH(addresses, words[i]);
    }
    free(words);
}

static bool scan_goroutines(const struct target *target, const struct module *module, address_vector *addresses) {
    uint64_t symbol = image_symbol(module->file->image, "runtime.allgs");
    uint64_t slice[2];
    if (!symbol || !process_read(&target->process, symbol + module->bias, slice, sizeof(slice)))
        return false;
    for (uint64_t i = 0, pointer = 0, g[G_WORDS]; i < slice[1]; i++) {
        if (!process_read(&target->process, slice[0] + 8 * i, &pointer, sizeof(pointer)) ||
            !process_read(&target->process, pointer, g, sizeof(g)))
            return false;
        if (g[G_SAVED_SP] && g[G_SAVED_SP] < g[G_STACK_HIGH])
            scan_words(target, module, g[G_SAVED_SP], MIN(g[G_STACK_HIGH], g[G_SAVED_SP] + PREEMPTION_FRAMES),
                       addresses);
    }
    return true;
}

/* Preemption pushes the interrupted address as if it had made a call. Without symbols, every stack is somewhere in the
 * heap. */
void runtime_parked_goroutines(const struct target *target, const struct hold *hold, const mapping_vector *mappings,
                               const struct module *module, address_vector *addresses) {
    VECTOR_EACH (thread, &hold->threads) {
        const struct mapping *stack = mapping_at(mappings, thread->registers.rsp);
        if (stack)
            scan_words(target, module, thread->registers.rsp,
                       MIN(stack->end, thread->registers.rsp + PREEMPTION_FRAMES), addresses);
    }
    if (!scan_goroutines(target, module, addresses)) {
        VECTOR_EACH (mapping, mappings) {
            bool is_heap = !mapping->path[0] || string_starts_with(mapping->path, "[anon: Go: heap");
            if (is_heap && mapping->writable && !mapping->shared && mapping->start - target->region > ABI_SHARED_AT)
                scan_words(target, module, mapping->start, mapping->end, addresses);
        }
    }
    addresses_sort(addresses);
}
