#include "engine/known_ranges.h"

#include "process/proc.h"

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

/* What cannot be read is taken for the worst. */
static void ask_process(struct known_ranges *known, pid_t pid) {
    struct text text = {0};
    bool is_read = pid && proc_read(pid, "environ", &text);
    known->checks_go_module |= !is_read || turns_fips_on(text.bytes, text.length);
    is_read = pid && proc_read(pid, "cmdline", &text);
    known->copies_builtins |= !is_read || !has_text(text.bytes, text.length, "--no-short-builtin-calls");
    text_free(&text);
}

static void ask_processes(struct known_ranges *known) {
    if (!known->has_process)
        ask_process(known, 0);
    VECTOR_EACH (pid, &known->unasked)
        ask_process(known, *pid);
    known->unasked.count = 0;
}

void known_ranges_add_process(struct known_ranges *known, pid_t pid) {
    known->has_process = true;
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
    ask_processes(known);
    if (is_go_module && known->checks_go_module)
        return "Go's FIPS 140 self-test hashes this code; probe its callers, or build and run it with fips140 off";
    if (!is_go_module && known->copies_builtins)
        return "V8 runs a copy of its builtins; start the program with V8's --no-short-builtin-calls";
    return NULL;
}
