/* cli/build.c: -h and -G, which build static probes from provider files. */
#include "base/file.h"
#include "cli/console.h"
#include "cli/dtrace.h"
#include "process/launch.h"
#include "sdt/sdt.h"

/* As in DTrace: src/probes.d gives probes.h or probes.o, in the current folder. */
static const char *output_path(struct flags *flags, struct error *err) {
    const char *script = path_basename(flags->session.script.scripts.items[0].name);
    if (flags->output_path)
        return flags->output_path;
    if (string_ends_with(script, ".d"))
        return arena_printf(&flags->arena, "%.*s%c", (int)strlen(script) - 1, script,
                            flags->mode == MODE_HEADER ? 'h' : 'o');
    if (flags->mode == MODE_OBJECT)
        return "d.out";
    error_set(err, "the provider file's name does not end in .d, so the header has no name");
    error_remedy(err, "give it one with -o FILE");
    return NULL;
}

/* `-o probes.o *.o` names the last run's output as an input, which is no loss. */
static bool spares_inputs(const struct flags *flags, const char *output, struct error *err) {
    bool is_input = false;
    VECTOR_EACH (script, &flags->session.script.scripts)
        is_input |= script->origin == SCRIPT_FILE && file_is_same(script->name, output);
    VECTOR_EACH (object, &flags->objects)
        is_input |= file_is_same(*object, output) && !sdt_is_own_object(output);
    if (!is_input)
        return true;
    error_set(err, "the output, %s, is one of the inputs", output);
    return error_remedy(err, "name another with -o FILE");
}

static bool add_words(struct flags *flags, const char *variable, string_vector *words, struct error *err) {
    const char *value = getenv(variable);
    if (!value || !value[strspn(value, " \t\n")])
        return true;
    char **split = launch_split(&flags->arena, value, err);
    for (char **word = split; word && *word; word++)
        VECTOR_PUSH_IN(&flags->arena, words, *word);
    return split || error_wrap(err, "cannot use $%s", variable);
}

static bool make_object(struct flags *flags, const sdt_probe_vector *probes, struct text *object, struct error *err) {
    struct sdt_object_request request = {.probes = probes, .inputs = flags->objects, .notices = &console_notices};
    if (!add_words(flags, "CC", &request.compiler, err))
        return false;
    if (request.compiler.count == 0)
        VECTOR_PUSH_IN(&flags->arena, &request.compiler, "cc");
    if (!add_words(flags, "CFLAGS", &request.compiler, err))
        return false;
    if (flags->is_32_bit)
        VECTOR_PUSH_IN(&flags->arena, &request.compiler, "-m32");
    return sdt_make_object(&request, object, &flags->session.diagnostics, err);
}

static bool build(struct flags *flags, struct text *contents, struct error *err) {
    struct session *session = &flags->session;
    sdt_probe_vector probes = {0};
    session->script.options = &session->options;
    const char *path = output_path(flags, err);
    if (!path || !spares_inputs(flags, path, err) ||
        !sdt_read_probes(&session->arena, &session->script, &probes, &session->diagnostics))
        return false;
    if (flags->mode == MODE_HEADER)
        sdt_write_header(&probes, contents);
    else if (!make_object(flags, &probes, contents, err))
        return false;
    return flags->compile_only || file_replace(path, contents->bytes, contents->length, err);
}

int dtrace_build(struct flags *flags) {
    struct error err = {0};
    if (flags->session.script.scripts.count == 0) {
        error_set(&err, "-%s from a provider file: give one with -s FILE",
                  flags->mode == MODE_HEADER ? "h makes a header" : "G makes an object");
        return console_fail_usage(NULL, &err);
    }
    struct text contents = {0};
    bool ok = build(flags, &contents, &err);
    text_free(&contents);
    console_write(text_string(&flags->session.diagnostics), flags->session.diagnostics.length);
    return ok ? STATUS_OK : console_fail(&err);
}
