/* Plans entry and exit probes on every function of each ELF file, and on its system calls and static probes' nops,
 * then prints the share that can be armed and the time taken. Nothing is run. With -v it lists what was refused. */
#include "base/clock.h"
#include "base/text.h"
#include "engine/module_file.h"
#include "provider/usdt_note.h"
#include "x86/patch.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

typedef VECTOR(struct patch_point) point_vector;

struct survey {
    struct arena arena;
    struct image *image;
    struct module_file *file;
    struct code *code;
    const struct image_functions *functions;
    bool is_verbose;
};

/* As the engines see it, with nothing decoded yet. */
static void open_code(struct survey *survey) {
    if (survey->code)
        code_close(survey->code);
    survey->file->code = NULL;
    survey->code = module_file_code(survey->file);
}

static void report(const struct survey *survey, const char *what, uint64_t address, const char *reason) {
    const struct image_function *function = image_function_at(survey->image, address);
    if (survey->is_verbose)
        printf("  %s %s at %" PRIx64 ": %s\n", what, function ? function->names[0].symbol : "?", address, reason);
}

/* Returns how many groups were refused. Each point has one, and a group's points are together. */
static size_t arm(struct survey *survey, point_vector *points) {
    static const char *const moments[] = {"after", "entry", "before", "exit"};
    struct patch_plan *plan = patch_plan(&survey->arena, survey->code, points->items, points->count, NULL);
    uint64_t handler = image_facts(survey->image)->extent.end;
    struct patch_code code;
    struct error err;
    if (!patch_emit(plan, 0, align_up(handler, 4096), &handler, 1, &code, &err))
        fprintf(stderr, "coverage: %s\n", err.message);
    size_t refused = 0;
    uint32_t last_group = 0;
    VECTOR_EACH (point, points) {
        if (!point->refusal || point->group == last_group)
            continue;
        report(survey, moments[point->moment], point->address, point->refusal);
        last_group = point->group;
        refused++;
    }
    VECTOR_FREE(points);
    return refused;
}

static size_t arm_functions(struct survey *survey) {
    point_vector points = {0};
    code_exit_vector exits = {0};
    size_t refused = 0;
    for (size_t i = 0; i < survey->functions->count; i++) {
        uint64_t entry = survey->functions->items[i].ranges[0].start;
        struct error err;
        exits.count = 0;
        if (!code_exits(survey->code, i, &exits, &err)) {
            report(survey, "exits", entry, err.message);
            refused++;
            continue;
        }
        VECTOR_PUSH(&points, {entry, i, PATCH_ENTRY, .site = (uint32_t)points.count, .group = (uint32_t)i + 1});
        VECTOR_EACH (exit, &exits)
            VECTOR_PUSH(&points,
                        {exit->address, i, PATCH_EXIT, .site = (uint32_t)points.count, .group = (uint32_t)i + 1});
    }
    VECTOR_FREE(&exits);
    return refused + arm(survey, &points);
}

static void survey_syscalls(struct survey *survey) {
    code_syscall_vector syscalls = {0};
    point_vector points = {0};
    code_syscalls(survey->code, &syscalls);
    VECTOR_EACH (syscall, &syscalls) {
        uint32_t group = (uint32_t)points.count + 1;
        VECTOR_PUSH(&points, {syscall->address, syscall->function, PATCH_BEFORE, .group = group});
        VECTOR_PUSH(&points, {syscall->address, syscall->function, PATCH_AFTER, .group = group});
    }
    size_t refused = arm(survey, &points);
    printf("  system calls  %zu of %zu\n", syscalls.count - refused, syscalls.count);
    VECTOR_FREE(&syscalls);
}

static void survey_nops(struct survey *survey) {
    point_vector points = {0};
    size_t size;
    const uint8_t *section = image_section_bytes(survey->image, ".note.stapsdt", &size);
    uint64_t base = image_section(survey->image, ".stapsdt.base").start;
    usdt_note_vector notes = usdt_notes_parse(&survey->arena, section, size, base);
    VECTOR_EACH (note, &notes)
        VECTOR_PUSH(&points, {note->address, PATCH_NO_FUNCTION, PATCH_BEFORE, .group = (uint32_t)points.count + 1});
    size_t count = points.count;
    size_t refused = arm(survey, &points);
    printf("  static probes %zu of %zu\n", count - refused, count);
}

/* What one probe pays: the pass over the module's bytes, and the search for system calls. */
static void survey_start(struct survey *survey) {
    uint64_t start = clock_read(CLOCK_PROCESS_CPUTIME_ID);
    open_code(survey);
    code_syscall_vector syscalls = {0};
    code_syscalls(survey->code, &syscalls);
    VECTOR_FREE(&syscalls);
    point_vector points = {0};
    size_t middle = survey->functions->count / 2;
    if (survey->functions->count)
        VECTOR_PUSH(&points, {survey->functions->items[middle].ranges[0].start, middle, PATCH_ENTRY, .group = 1});
    arm(survey, &points);
    printf("  one entry     %.1f ms\n", (double)(clock_read(CLOCK_PROCESS_CPUTIME_ID) - start) / MILLISECOND);
}

static bool survey_file(const char *path, bool is_verbose) {
    struct error err;
    struct survey survey = {.is_verbose = is_verbose};
    survey.image = image_open(open(path, O_RDONLY | O_CLOEXEC), path, -1, NULL, &err);
    if (!survey.image) {
        fprintf(stderr, "coverage: %s\n", err.message);
        return false;
    }
    printf("%s\n", path);
    survey.file = module_file_open(survey.image);
    survey.functions = image_functions(survey.image);
    image_code_labels(survey.image);
    image_fixed_code(survey.image);
    survey_start(&survey);
    uint64_t start = clock_read(CLOCK_PROCESS_CPUTIME_ID);
    open_code(&survey);
    size_t count = survey.functions->count;
    size_t armed = count - arm_functions(&survey);
    printf("  functions     %zu of %zu (%.2f%%), decoded, planned and emitted in %" PRIu64 " ms\n", armed, count,
           100.0 * (double)armed / (double)MAX(count, 1), (clock_read(CLOCK_PROCESS_CPUTIME_ID) - start) / MILLISECOND);
    survey_syscalls(&survey);
    survey_nops(&survey);
    module_file_close(survey.file);
    arena_free(&survey.arena);
    return true;
}

int main(int argc, char **argv) {
    bool is_verbose = argc > 1 && string_equals(argv[1], "-v");
    if (argc < 2 + is_verbose) {
        fputs("usage: coverage [-v] FILE...\n", stderr);
        return 2;
    }
    bool succeeded = true;
    for (int i = 1 + is_verbose; i < argc; i++)
        succeeded &= survey_file(argv[i], is_verbose);
    return !succeeded;
}
