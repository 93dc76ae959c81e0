/* `dowse cc`: the system's preprocessor, the translator, then the system's compiler. */
#include "base/file.h"
#include "cprobe/library.h"
#include "cprobe/shared.h"
#include "cprobe/syntax.h"
#include "process/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

/* Each function of the API is a jump through the table. x86-64 */
#define X(name) "AP_IMPORT(" #name ")\n"
static const char glue[] =
    "#include <aprobe.h>\n"
    "#pragma GCC visibility push(hidden)\n"
    "__asm__(\".set ap_count, 0\");\n"
    "#define AP_IMPORT(name) __asm__(\".pushsection .text; .globl \" #name \"; .hidden \" #name \"; \" #name \": "
    "jmp *ap_imports + 8 * ap_count(%rip); .set ap_count, ap_count + 1; .popsection\"); "
    "enum { ap_index_##name = __COUNTER__ };\n" CPROBE_IMPORTS(
        X) "enum { ap_import_count = __COUNTER__ };\n"
           "void (*ap_imports[ap_import_count])(void);\n"
           "int ap_UalArgc; char **ap_UalArgv;\n"
           "static void *ap_no_types[0] __attribute__((section(\"ap_types\"), used));\n"
           "static void *ap_no_logs[0] __attribute__((section(\"ap_logs\"), used));\n"
           "extern struct ap_ProbeType *__start_ap_types[], *__stop_ap_types[];\n"
           "extern struct ap_LogSite *__start_ap_logs[], *__stop_ap_logs[];\n"
           "__attribute__((visibility(\"default\"))) const struct ap_Library ap_Library = {ap_InterfaceVersion, "
           "ap_import_count, ap_imports, &ap_UalArgc, &ap_UalArgv, __start_ap_types, __stop_ap_types, __start_ap_logs, "
           "__stop_ap_logs};\n";
#undef X

/* A folder that lasts as long as one build. */
struct workshop {
    struct arena arena;
    const char *folder;
    string_vector files;
    char **compiler;
    struct image *program;
};

static const char *workshop_path(struct workshop *shop, const char *name) {
    VECTOR_PUSH_IN(&shop->arena, &shop->files, arena_printf(&shop->arena, "%s/%s", shop->folder, name));
    return shop->files.items[shop->files.count - 1];
}

static const char *workshop_write(struct workshop *shop, const char *name, const char *text, struct error *err) {
    const char *path = workshop_path(shop, name);
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    bool ok = file >= 0 ? file_write_all(file, text, strlen(text), err)
                        : error_from_errno(err, errno, "cannot write %s", path);
    if (file >= 0)
        close(file);
    return ok ? path : NULL;
}

struct image *compile_open_program(const char *path, struct error *err) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        error_from_errno(err, errno, "cannot read %s", path);
        return NULL;
    }
    char *real = realpath(path, NULL); /* which gives the module its name */
    struct image *image = image_open(file, real ?: path, -1, NULL, err);
    free(real);
    return image;
}

static bool workshop_open(struct workshop *shop, struct error *err) {
    const char *compiler = getenv("CC");
    if (!(shop->compiler = launch_split(&shop->arena, compiler && *compiler ? compiler : "cc", err)))
        return error_wrap(err, "CC");
    if (!(shop->folder = file_make_temporary_folder(&shop->arena, err)))
        return false;
    return workshop_write(shop, "aprobe.h", embedded_header, err) &&
           workshop_write(shop, "selection.apc", embedded_selection, err);
}

static void workshop_close(struct workshop *shop) {
    if (shop->folder)
        file_remove_tree(shop->folder);
    arena_free(&shop->arena);
}

static void add_words(struct workshop *shop, string_vector *words, const char *const *more, size_t count) {
    for (size_t i = 0; i < count; i++)
        VECTOR_PUSH_IN(&shop->arena, words, more[i]);
}

#define ADD_WORDS(shop, words, ...)                                                                                    \
    add_words(shop, words, (const char *[]){__VA_ARGS__}, COUNT_OF(((const char *[]){__VA_ARGS__})))

static string_vector start_command(struct workshop *shop, const struct cprobe_build *build) {
    string_vector words = {0};
    for (char **word = shop->compiler; *word; word++)
        ADD_WORDS(shop, &words, *word);
    ADD_WORDS(shop, &words, "-O2", "-g", "-fPIC", "-fno-strict-aliasing", "-ftls-model=initial-exec",
              "-U_FORTIFY_SOURCE", "-Werror=implicit-function-declaration", "-isystem", shop->folder);
    if (*(getenv("NO_COLOR") ?: ""))
        ADD_WORDS(shop, &words, "-fdiagnostics-color=never");
    add_words(shop, &words, build->compiler_flags.items, build->compiler_flags.count);
    return words;
}

static bool run_compiler(struct workshop *shop, string_vector *words, struct error *err) {
    pid_t pid;
    int status = 0;
    ADD_WORDS(shop, words, NULL);
    int cause = posix_spawnp(&pid, words->items[0], NULL, NULL, (char *const *)words->items, environ);
    if (cause) {
        error_from_spawn(err, cause, "cannot run %s", words->items[0]);
        return !err->remedy[0] && error_remedy(err, "probes in C need a C compiler: install one, or name it in CC");
    }
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    return status == 0 || error_set(err, "the probes did not compile");
}

/* Returns the path of the C, or NULL. */
static const char *translate(struct workshop *shop, const struct cprobe_build *build, const char *input,
                             struct error *err) {
    struct text expanded = {0}, code = {0};
    const char *name = arena_printf(&shop->arena, "probes-%zu.c", shop->files.count), *path = workshop_path(shop, name);
    string_vector words = start_command(shop, build);
    text_printf(&code, "#define AP_UNIT (%zuU << 20)\n", shop->files.count);
    ADD_WORDS(shop, &words, "-E", "-include", "stdio.h", "-include", "aprobe.h", "-x", "c", input, "-o", path);
    bool ok = (access(input, R_OK) == 0 || error_from_errno(err, errno, "cannot read %s", input)) &&
              run_compiler(shop, &words, err) && file_read(path, LARGEST_PROBE_FILE, &expanded, err) &&
              apc_translate(text_string(&expanded), shop->program, &code, err) &&
              workshop_write(shop, name, code.bytes, err);
    text_free(&expanded);
    text_free(&code);
    return ok ? path : NULL;
}

static bool build_in(struct workshop *shop, const struct cprobe_build *build, struct error *err) {
    string_vector words = start_command(shop, build);
    const char *path = workshop_write(shop, "glue.c", glue, err);
    ADD_WORDS(shop, &words, "-shared", "-Wl,-z,now,-z,defs,-Bsymbolic", "-o", build->output, path);
    for (size_t i = 0; path && i < build->inputs.count; i++) {
        path = build->inputs.items[i];
        path = library_is_source(path) ? translate(shop, build, path, err) : path;
        ADD_WORDS(shop, &words, path);
    }
    add_words(shop, &words, build->linker_flags.items, build->linker_flags.count);
    ADD_WORDS(shop, &words, "-Wl,--as-needed", "-lm");
    return path && run_compiler(shop, &words, err);
}

bool cprobe_compile(const struct cprobe_build *build, struct error *err) {
    struct workshop shop = {0};
    if (build->program && !(shop.program = compile_open_program(build->program, err)))
        return false;
    bool ok = workshop_open(&shop, err) && build_in(&shop, build, err);
    if (shop.program)
        image_close(shop.program);
    workshop_close(&shop);
    return ok;
}

bool compile_source(const char *path, const char *text, struct image *program, struct text *library,
                    struct error *err) {
    struct workshop shop = {.program = program};
    bool ok = workshop_open(&shop, err) &&
              (!text || (path = workshop_write(&shop, arena_printf(&shop.arena, "%s.apc", path), text, err)));
    const char *output = ok ? workshop_path(&shop, "probes.so") : NULL;
    ok = ok && build_in(&shop, &(struct cprobe_build){.inputs = {&path, 1, 1}, .output = output}, err) &&
         file_read(output, LARGEST_PROBE_FILE, library, err);
    workshop_close(&shop);
    return ok;
}
