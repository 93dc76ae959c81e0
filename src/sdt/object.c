/* The object of -G. It defines every semaphore, and a function with a site for each __dtrace_provider___name that the
 * inputs call. DTrace rewrites those calls instead, which cannot work under LTO.
 * The build's own compiler makes it, so that it has the build's target and hardening marks. */
#include "base/file.h"
#include "base/tool.h"
#include "sdt/sdt.h"

#include <ctype.h>

#define FIRE_PREFIX "__dtrace_"
#define TEST_PREFIX "__dtraceenabled_"
#define OWN_MARK "dowse -G"
#define INPUT_LIMIT ((size_t)4 << 30)

enum { OUTPUT_LIMIT = 256 << 20 };

struct stub {
    const struct sdt_probe *probe;
    bool is_test, is_called;
};

struct linking {
    const struct sdt_object_request *request;
    struct map stubs;      /* by symbol */
    struct map undeclared; /* symbols that were warned of */
    struct arena arena;
};

static void list_stubs(struct linking *linking) {
    VECTOR_EACH (probe, linking->request->probes) {
        for (int is_test = 0; is_test < 2; is_test++) {
            struct stub stub = {probe, is_test, false};
            const char *symbol = arena_printf(&linking->arena, "%s%s___%s", is_test ? TEST_PREFIX : FIRE_PREFIX,
                                              probe->provider, probe->name);
            map_put_string(&linking->stubs, symbol, arena_copy(&linking->arena, &stub, sizeof(stub)));
        }
    }
}

/* A call of another provider's probe is for another run of -G. */
static void warn_if_undeclared(struct linking *linking, const char *path, const char *symbol) {
    MAP_EACH (entry, &linking->stubs) {
        const struct sdt_probe *probe = ((const struct stub *)entry->value)->probe;
        size_t prefix = entry->key_size - strlen(probe->name);
        if (strncmp(symbol, entry->key, prefix) != 0 || map_get_string(&linking->undeclared, symbol))
            continue;
        map_put_string(&linking->undeclared, symbol, linking);
        notice(linking->request->notices, "%s calls %s, which will not link: declare `probe %s(...);` in provider %s",
               path, symbol, symbol + prefix, probe->provider);
    }
}

/* Symbols' names stand as plain text in ELF, in archives and in both compilers' LTO objects. In LLVM's, nothing
 * separates one from the next, so the longest that is declared is taken. */
static void find_calls(struct linking *linking, const char *path, const struct text *file) {
    const char *end = text_string(file) + file->length;
    bool is_bitcode = memmem(text_string(file), file->length, "BC\xc0\xde", 4) != NULL;
    for (const char *at = text_string(file); (at = memmem(at, (size_t)(end - at), "__dtrace", 8)); at++) {
        enum { LONGEST_SYMBOL = 1024 };
        size_t length = 0;
        while (length < LONGEST_SYMBOL && (isalnum((unsigned char)at[length]) || at[length] == '_'))
            length++;
        struct stub *stub = map_get(&linking->stubs, at, length);
        for (size_t shorter = length; !stub && is_bitcode && shorter > 0; shorter--)
            stub = map_get(&linking->stubs, at, shorter);
        if (stub)
            stub->is_called = true;
        else if (!at[length])
            warn_if_undeclared(linking, path, arena_strndup(&linking->arena, at, length));
    }
}

/* A thin archive has only its members' paths, each ending in "/\n", in a first or second member named "//". */
static void list_thin_members(struct linking *linking, const char *path, const struct text *file,
                              string_vector *members) {
    enum { MEMBER_HEADER_SIZE = 60, SIZE_AT = 48 };
    const char *header = memmem(file->bytes, file->length, "//              ", 16);
    if (!header || strlen(header) < MEMBER_HEADER_SIZE)
        return;
    const char *next = header + MEMBER_HEADER_SIZE;
    const char *end = next + strnlen(next, strtoul(header + SIZE_AT, NULL, 10));
    for (const char *stop; (stop = memmem(next, (size_t)(end - next), "/\n", 2)); next = stop + 2) {
        int folder = *next == '/' ? 0 : (int)(path_basename(path) - path);
        VECTOR_PUSH_IN(&linking->arena, members,
                       arena_printf(&linking->arena, "%.*s%.*s", folder, path, (int)(stop - next), next));
    }
}

/* DTrace refuses other files and SystemTap ignores them, so a build that works with either must go on. */
static void warn_unless_object(const struct linking *linking, const char *path, const struct text *file) {
    static const char *const signatures[] = {"\177ELF", "!<arch>\n", "!<thin>\n", "BC\xc0\xde"};
    for (size_t i = 0; i < COUNT_OF(signatures); i++)
        if (string_starts_with(text_string(file), signatures[i]))
            return;
    notice(linking->request->notices, "%s is not an object or an archive: give -G what the compiler makes with -c",
           path);
}

static bool read_inputs(struct linking *linking, struct error *err) {
    const string_vector *given = &linking->request->inputs;
    string_vector members = {0};
    struct text file = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < given->count + members.count; i++) {
        const char *path = i < given->count ? given->items[i] : members.items[i - given->count];
        text_truncate(&file, 0);
        ok = file_read(path, INPUT_LIMIT, &file, err);
        if (ok)
            warn_unless_object(linking, path, &file);
        if (ok && i < given->count && string_starts_with(text_string(&file), "!<thin>\n"))
            list_thin_members(linking, path, &file, &members);
        else if (ok)
            find_calls(linking, path, &file);
    }
    text_free(&file);
    return ok;
}

static void write_stub(struct text *source, const char *symbol, const struct stub *stub) {
    const struct sdt_probe *probe = stub->probe;
    text_append_string(source, "__attribute__((weak, visibility(\"hidden\"), no_instrument_function))\n");
    if (stub->is_test) {
        text_printf(source, "int %s(void) { return %s_ENABLED(); }\n", symbol, probe->macro);
        return;
    }
    text_printf(source, "void %s(%s", symbol, probe->arguments.count ? "" : "void");
    for (size_t i = 0; i < probe->arguments.count; i++) {
        const struct sdt_argument *argument = &probe->arguments.items[i];
        const char *type = strchr(argument->c_type, '*') ? "void *" : argument->c_type;
        text_printf(source, "%s%s arg%zu", i ? ", " : "", type, i);
    }
    text_printf(source, ") { %s(", probe->macro);
    for (size_t i = 0; i < probe->arguments.count; i++)
        text_printf(source, "%sarg%zu", i ? ", " : "", i);
    text_append_string(source, "); }\n");
}

static void write_source(const struct linking *linking, struct text *source) {
    sdt_write_header(linking->request->probes, source);
    text_append_string(source, "__asm__(\".ident \\\"" OWN_MARK "\\\"\");\n");
    VECTOR_EACH (probe, linking->request->probes)
        text_printf(source, "__asm__(DOWSE_SDT_SEMAPHORE(\"%s_%s_semaphore\"));\n", probe->provider, probe->name);
    MAP_EACH (entry, &linking->stubs)
        if (((const struct stub *)entry->value)->is_called)
            write_stub(source, entry->key, entry->value);
}

/* In a folder of its own, since flags such as -MD make files beside the output. */
static bool compile_source(struct linking *linking, const struct text *source, struct text *object,
                           struct text *messages, struct error *err) {
    static const char *const fixed[] = {"-fPIC", "-fno-lto", "-O1", "-g0", "-w", "-c", "-x", "c", "-", "-o"};
    const char *folder = file_make_temporary_folder(&linking->arena, err);
    if (!folder)
        return false;
    const char *path = arena_printf(&linking->arena, "%s/probes.o", folder);
    struct tool compiler = {"the C compiler", "install the package gcc, or name another in $CC", .input = source,
                            .output_limit = OUTPUT_LIMIT};
    VECTOR_EACH (word, &linking->request->compiler)
        VECTOR_PUSH_IN(&linking->arena, &compiler.command, *word);
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        VECTOR_PUSH_IN(&linking->arena, &compiler.command, fixed[i]);
    VECTOR_PUSH_IN(&linking->arena, &compiler.command, path);
    VECTOR_PUSH_IN(&linking->arena, &compiler.command, NULL);
    bool ok = tool_run(&compiler, messages, messages, err) && file_read(path, OUTPUT_LIMIT, object, err);
    file_remove_tree(folder);
    return ok;
}

bool sdt_make_object(const struct sdt_object_request *request, struct text *object, struct text *messages,
                     struct error *err) {
    struct linking linking = {.request = request};
    struct text source = {0};
    list_stubs(&linking);
    bool ok = read_inputs(&linking, err);
    write_source(&linking, &source);
    ok = ok && compile_source(&linking, &source, object, messages, err);
    text_free(&source);
    map_free(&linking.stubs);
    map_free(&linking.undeclared);
    arena_free(&linking.arena);
    return ok;
}

bool sdt_is_own_object(const char *path) {
    struct text file = {0};
    struct error ignored;
    bool is_own = file_read(path, OUTPUT_LIMIT, &file, &ignored) &&
                  memmem(text_string(&file), file.length, OWN_MARK, sizeof(OWN_MARK));
    text_free(&file);
    return is_own;
}
