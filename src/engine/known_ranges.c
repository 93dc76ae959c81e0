#include "engine/known_ranges.h"

#include "process/proc.h"
#include "process/process.h"

#include <unistd.h>

/* The bounds of what each hashes as it starts: BoringSSL and AWS-LC, wolfCrypt, and OpenSSL's old FIPS canister. */
static const char *const fips_bounds[][2] = {{"BORINGSSL_bcm_text_start", "BORINGSSL_bcm_text_end"},
                                             {"wolfCrypt_FIPS_first", "wolfCrypt_FIPS_last"},
                                             {"FIPS_text_start", "FIPS_text_end"}};

static struct address_range find_fips_module(struct image *image) {
    for (size_t i = 0; i < COUNT_OF(fips_bounds); i++) {
        uint64_t start = image_symbol(image, fips_bounds[i][0]);
        if (start)
            return (struct address_range){start, image_symbol(image, fips_bounds[i][1])};
    }
    return (struct address_range){0};
}

/* Go's linker leaves a mark, a checksum, the table's own address, and then the bounds of the module's code. */
static struct address_range find_go_module(struct image *image) {
    enum { BOUNDS_AT = 16 + 32 + 8 };
    uint64_t table = image_section(image, ".go.fipsinfo").start;
    if (!table)
        return (struct address_range){0};
    return (struct address_range){image_pointer(image, table + BOUNDS_AT),
                                  image_pointer(image, table + BOUNDS_AT + sizeof(uint64_t))};
}

static bool has_text(const void *bytes, size_t size, const char *text) {
    return bytes && memmem(bytes, size, text, strlen(text));
}

static bool turns_fips_on(const void *settings, size_t size) {
    return has_text(settings, size, "fips140=on") || has_text(settings, size, "fips140=debug");
}

/* Node may be told, also through a file, to move its code to memory that has no file. */
static bool may_move_code(const struct text *settings) {
    return has_text(settings->bytes, settings->length, "largepages") ||
           has_text(settings->bytes, settings->length, "env-file") ||
           has_text(settings->bytes, settings->length, "config-file");
}

/* V8 maps its builtins from the file again, which dowse arms like the first, if they start a page and /proc leads it to
 * that file. Otherwise it copies the bytes, jumps and all. Only Node is known to have no sandbox in the way. */
static bool can_remap_builtins(struct image *image, pid_t pid) {
    const struct image_facts *facts = image_facts(image);
    uint64_t start = image_symbol(image, "v8_Default_embedded_blob_code_"), offset = 0;
    if (!start || start % (uint64_t)getpagesize() || !image_symbol(image, "_ZN4node5StartEiPPc") ||
        !image_symbol(image, "_ZN2v84base2OS10RemapPagesEPKvmPvNS1_16MemoryPermissionE") ||
        access(proc_path(pid, "root/proc/version").text, F_OK) != 0)
        return false;
    for (const struct image_segment *code = facts->segments; code < facts->segments + facts->segment_count; code++)
        if (start - code->address < code->file_size)
            offset = start - code->address + code->file_offset;
    struct arena arena = {0};
    mapping_vector mappings = {0};
    struct error ignored;
    bool has_file = false;
    process_mappings(&(struct process){.pid = pid}, &arena, &mappings, &ignored);
    VECTOR_EACH (mapping, &mappings)
        has_file |= mapping->executable && !mapping->deleted && string_equals(mapping->path, facts->path) &&
                    offset - mapping->offset < mapping->end - mapping->start;
    arena_free(&arena);
    return has_file;
}

/* What cannot be read is taken for the worst. */
static void ask_process(struct known_ranges *known, struct image *image, pid_t pid) {
    struct text text = {0};
    pid = pid ? proc_live_thread(pid) : 0;
    bool is_read = pid && proc_read(pid, "environ", &text);
    known->checks_go_module |= !is_read || turns_fips_on(text.bytes, text.length);
    bool may_copy = !is_read || may_move_code(&text);
    is_read = pid && proc_read(pid, "cmdline", &text);
    known->copies_builtins |= !is_read || (!has_text(text.bytes, text.length, "--no-short-builtin-calls") &&
                                           (may_copy || may_move_code(&text) || !can_remap_builtins(image, pid)));
    text_free(&text);
}

static void ask_processes(struct known_ranges *known, struct image *image) {
    if (!known->has_process)
        ask_process(known, image, 0);
    VECTOR_EACH (pid, &known->unasked)
        ask_process(known, image, *pid);
    known->unasked.count = 0;
}

static int compare_pids(const void *a, const void *b) {
    return *(const pid_t *)a - *(const pid_t *)b;
}

static void forget_ended(struct known_ranges *known) {
    size_t kept = 0;
    VECTOR_SORT(&known->unasked, compare_pids);
    VECTOR_EACH (pid, &known->unasked)
        if ((!kept || known->unasked.items[kept - 1] != *pid) && proc_live_thread(*pid))
            known->unasked.items[kept++] = *pid;
    known->unasked.count = kept;
}

void known_ranges_add_process(struct known_ranges *known, pid_t pid) {
    enum { MANY = 256 };
    known->has_process = true;
    if (known->unasked.count >= MANY && known->unasked.count % MANY == 0)
        forget_ended(known);
    if (!known->unasked.count || known->unasked.items[known->unasked.count - 1] != pid)
        VECTOR_PUSH(&known->unasked, pid);
}

static bool holds(struct address_range range, uint64_t address) {
    return address >= range.start && address < range.end;
}

/* V8 has moved its builtins next to the code that it compiles for as long as it has had this option. Without symbols
 * they are no functions, and so get no probes. */
static bool is_movable_builtin(struct known_ranges *known, struct image *image, uint64_t address) {
    const struct image_function *function = image_function_at(image, address);
    bool is_builtin = false;
    for (size_t i = 0; function && i < function->name_count; i++)
        is_builtin |= string_starts_with(function->names[i].symbol, "Builtins_");
    if (is_builtin && !known->has_short_calls) {
        size_t size = 0;
        const uint8_t *constants = image_section_bytes(image, ".rodata", &size);
        known->has_short_calls = has_text(constants, size, "short_builtin_calls") ? 1 : -1;
    }
    return is_builtin && known->has_short_calls > 0;
}

const char *known_ranges_reason(struct known_ranges *known, struct image *image, uint64_t address) {
    if (!known->is_read) {
        size_t size = 0;
        const uint8_t *settings = image_section_bytes(image, ".go.buildinfo", &size);
        known->checks_go_module |= turns_fips_on(settings, size);
        known->fips_module = find_fips_module(image);
        known->go_module = find_go_module(image);
        known->is_read = true;
    }
    if (holds(known->fips_module, address))
        return "the program's FIPS self-test hashes this code; probe its callers, or use a build without FIPS";
    bool is_go_module = holds(known->go_module, address);
    if (!is_go_module && !is_movable_builtin(known, image, address))
        return NULL;
    ask_processes(known, image);
    if (is_go_module && known->checks_go_module)
        return "Go's FIPS 140 self-test hashes this code; probe its callers, or build and run it with fips140 off";
    if (!is_go_module && known->copies_builtins)
        return "V8 runs a copy of its builtins; start the program with V8's --no-short-builtin-calls";
    return NULL;
}
