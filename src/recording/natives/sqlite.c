/* The sqlite instrument: tells its script where a statement keeps its text, which is the one member that
 * sqlite3_sql() loads. That serves any version, and statements that were prepared before an attach. */
#include "image/image.h"
#include "process/process.h"
#include "recording/native.h"
#include "x86/idioms.h"

static bool sqlite_open(void **self, struct recorder *recorder, const struct instrument *instrument,
                        struct engine_request *targets, struct error *err) {
    (void)instrument;
    (void)targets;
    (void)err;
    *self = recorder;
    return true;
}

static struct image *open_image_at(pid_t pid, uint64_t address, struct error *err) {
    struct process process;
    if (!process_open(&process, pid, err))
        return NULL;
    struct arena arena = {0};
    mapping_vector mappings = {0};
    const struct mapping *mapping =
        process_mappings(&process, &arena, &mappings, err) ? mapping_at(&mappings, address) : NULL;
    int file = mapping ? process_open_mapped_file(&process, mapping, err) : -1;
    struct image *image = file < 0 ? NULL : image_open(file, mapping->path, process.root, NULL, err);
    arena_free(&arena);
    process_close(&process);
    return image;
}

static uint32_t text_offset_in(struct image *image) {
    const struct image_function *getter = image_function_at(image, image_unique_symbol(image, "sqlite3_sql"));
    size_t size = getter ? getter->ranges[0].end - getter->ranges[0].start : 0;
    const uint8_t *bytes = size ? image_bytes(image, getter->ranges[0].start, size) : NULL;
    return bytes ? idiom_loaded_member(bytes, size) : 0;
}

/* The value is an address in SQLite's code. The answer is -1 if the offset cannot be found. */
static int64_t sqlite_answer(void *self, const struct engine_question *question) {
    if (!string_equals(question->text, "sqlite-text-offset"))
        return 0;
    struct error err;
    error_set(&err, "its SQLite has no sqlite3_sql() that dowse can read");
    error_remedy(&err, "link that function in; until then, the track 'prepare' has the texts");
    struct image *image = open_image_at(question->pid, question->value, &err);
    uint32_t offset = image ? text_offset_in(image) : 0;
    if (image)
        image_close(image);
    if (offset)
        return offset;
    error_wrap(&err, "the statements of process %d have no text", question->pid);
    notice_error(recorder_notices(self), &err);
    return -1;
}

const struct recorder_native sqlite_native = {.name = "sqlite", .open = sqlite_open, .answer = sqlite_answer};
