/* Takes any bytes for a module's code, and plans every probe on it. The writes must be in order, apart, inside the
 * code and clear of every system call. The first bytes say where functions end and what is known of them. */
#include "x86/patch.h"

enum { FUNCTIONS = 6, HEADER = FUNCTIONS + 2, BASE = 0x1000 - 100 };

typedef VECTOR(struct patch_point) point_vector;

static int frame_is_gone(void *self, uint64_t address) {
    return (int)((address + *(const uint8_t *)self) % 3) - 1;
}

static void add_function(struct code *code, size_t function, uint64_t entry, bool is_dense, point_vector *points) {
    code_exit_vector exits = {0};
    address_vector starts = {0};
    struct error err;
    VECTOR_PUSH(points, {.address = entry, .function = function, .moment = PATCH_ENTRY});
    if (code_exits(code, function, &exits, &err))
        VECTOR_EACH (exit, &exits)
            VECTOR_PUSH(points, {exit->address, function, PATCH_EXIT, .group = (uint32_t)function + 1});
    code_ifunc_choices(code, function, &starts);
    if (is_dense)
        code_instructions(code, function, &starts);
    VECTOR_EACH (start, &starts)
        VECTOR_PUSH(points, {.address = *start, .function = function, .moment = PATCH_BEFORE});
    VECTOR_FREE(&starts);
    VECTOR_FREE(&exits);
}

static void check(struct patch_plan *plan, const struct code_segment *segment, const code_syscall_vector *syscalls) {
    uint64_t handler = 0;
    struct patch_code patch;
    struct error err;
    if (!patch_emit(plan, 0, 1 << 20, &handler, 1, &patch, &err))
        return;
    uint64_t end = segment->address;
    for (const struct patch_write *write = patch.writes; write < patch.writes + patch.write_count; write++) {
        if (write->address < end)
            abort();
        end = write->address + write->length;
        VECTOR_EACH (syscall, syscalls)
            if (syscall->address + 2 > write->address && syscall->address < end)
                abort();
    }
    if (end > segment->address + segment->size || patch.frame_index > patch_size(plan))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size <= HEADER)
        return 0;
    uint8_t options = data[FUNCTIONS];
    struct code_segment segment = {BASE, size - HEADER, data + HEADER, true};
    struct code_range ranges[FUNCTIONS];
    struct code_function functions[FUNCTIONS];
    size_t count = 0;
    uint64_t at = BASE;
    for (size_t i = 0; i < FUNCTIONS; i++) {
        ranges[i] = (struct code_range){at, at + 1 + data[i] % 32};
        at = ranges[i].end + (data[i] & 32 ? 7 : 0);
        if (count && (data[i] & 64))
            functions[count - 1].range_count++;
        else
            functions[count++] = (struct code_function){&ranges[i], 1, data[i] & 128};
    }
    address_vector labels = {0};
    VECTOR_PUSH(&labels, BASE + data[FUNCTIONS + 1]);
    struct code *code = code_open(&(struct code_source){.segments = &segment,
                                                        .segment_count = 1,
                                                        .functions = functions,
                                                        .function_count = count,
                                                        .labels = &labels,
                                                        .is_position_dependent = options & 1,
                                                        .frame_is_gone = frame_is_gone,
                                                        .self = &options});
    point_vector points = {0};
    for (size_t i = 0; i < count; i++)
        add_function(code, i, functions[i].ranges->start, options & 2, &points);
    code_syscall_vector syscalls = {0};
    code_syscalls(code, &syscalls);
    VECTOR_EACH (syscall, &syscalls)
        VECTOR_PUSH(&points, {.address = syscall->address, .function = syscall->function, .moment = PATCH_AFTER});
    struct arena arena = {0};
    check(patch_plan(&arena, code, points.items, points.count, options & 4 ? &labels : NULL), &segment, &syscalls);
    arena_free(&arena);
    VECTOR_FREE(&syscalls);
    VECTOR_FREE(&points);
    VECTOR_FREE(&labels);
    code_close(code);
    return 0;
}
