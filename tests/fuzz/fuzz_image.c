/* Reads every table of a damaged ELF file. Small programs and libraries make good seeds. */
#include "image/address_space.h"
#include "provider/provider.h"

static void check_probe(void *image, const struct provider_probe *probe) {
    for (size_t i = 0; i < probe->site_count; i++) {
        const struct site *site = &probe->sites[i];
        bool has_address = site->function || site->kind == SITE_NOP; /* the engine finds system calls itself */
        if (site->argument_count > ABI_ARGUMENT_LIMIT || (has_address && !image_bytes(image, site->address, 1)))
            abort();
    }
}

static void list_probes(struct image *image) {
    struct arena arena = {0};
    struct probe_name everything = {.provider = "", .module = "", .function = "", .name = ""};
    struct provider_query query = {&everything, image, .arena = &arena, .found = check_probe, .self = image};
    for (const struct provider *const *provider = providers; *provider; provider++)
        (*provider)->list_probes(&query);
    arena_free(&arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct error err;
    struct image *image = image_open_memory(data, size, "fuzzed", &err);
    if (!image)
        return 0;
    image_symbol(image, "main");
    image_code_labels(image);
    image_fixed_code(image);
    struct image_unwind_rows rows = image_unwind_rows(image);
    for (size_t i = 1; i < rows.count; i++)
        if (rows.items[i].address < rows.items[i - 1].address)
            abort();
    list_probes(image);
    image_close(image);
    return 0;
}
