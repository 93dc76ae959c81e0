/* Input that starts as a log does is read and formatted as one; any other is translated as preprocessed probes.
 * Seeds: examples/c-probes, and tests/data. */
#include "cprobe/cprobe.h"
#include "cprobe/embedded.h"
#include "cprobe/log_reader.h"
#include "cprobe/syntax.h"

#include <stdio.h>

static void ignore(void *self, const char *message) {
    (void)self;
    (void)message;
}

/* As format routines would. */
static void look_up_symbols(const char *path) {
    struct log_reader reader = {0};
    struct error err;
    bool is_open = log_reader_open(&reader, path, &err);
    for (uint64_t id = 1; is_open && id <= reader.symbols->module_count; id++) {
        table_module_is_named(reader.symbols, (ap_ModuleIdT)id, "libc");
        table_find(reader.symbols, id << 32, &(struct symbol_query){"main", "shop.c", ap_FunctionSymbol});
    }
    log_reader_close(&reader);
}

static void read_log(const uint8_t *data, size_t size) {
    struct memory_file file = {0};
    struct error err;
    if (!memory_file_open(&file, "log", data, size, &err))
        abort();
    look_up_symbols(file.path);
    cprobe_report(&(struct cprobe_report){file.path, .shows_time = true, .is_raw = true,
                                          .notices = &(struct notices){.say = ignore}},
                  &err);
    memory_file_close(&file);
}

static void translate(const uint8_t *data, size_t size) {
    struct text source = {0}, code = {0};
    struct error err;
    text_append(&source, data, size);
    apc_translate(text_string(&source), NULL, &code, &err);
    text_free(&source);
    text_free(&code);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static bool is_silenced;
    is_silenced = is_silenced || freopen("/dev/null", "w", stdout);
    if (size >= strlen(LOG_MAGIC) && memcmp(data, LOG_MAGIC, strlen(LOG_MAGIC)) == 0)
        read_log(data, size);
    else
        translate(data, size);
    return 0;
}
