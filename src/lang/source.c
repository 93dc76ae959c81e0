#include "lang/source.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MESSAGES_LIMIT = 64 << 10 };

/* For what is wrong with a script as a whole. */
static void report(struct unit *unit, const struct script *script, const char *message, const char *remedy) {
    text_printf(unit->diagnostics.errors, "%s: error: %s%s%s\n", script->name, message, *remedy ? "; " : "", remedy);
    unit->diagnostics.error_count++;
}

static bool starts_with_bytes(const struct script *script, const char *bytes) {
    return script->length >= strlen(bytes) && memcmp(script->text, bytes, strlen(bytes)) == 0;
}

static bool is_text(const struct script *script, struct error *err) {
    if (script->length > SCRIPT_SIZE_LIMIT)
        return error_set(err, "the script is larger than the limit, %d MiB", SCRIPT_SIZE_LIMIT >> 20);
    if (starts_with_bytes(script, "\xff\xfe") || starts_with_bytes(script, "\xfe\xff")) {
        error_set(err, "the script is saved as UTF-16 or UTF-32");
        return error_remedy(err, "save it as UTF-8");
    }
    if (script->length && memchr(script->text, '\0', script->length)) {
        error_set(err, "the script has NUL bytes, so it is a binary file or saved as UTF-16");
        return error_remedy(err, "give a text file, saved as UTF-8");
    }
    return true;
}

char *source_clean(struct unit *unit, const struct script *script) {
    struct error err = {0};
    if (!is_text(script, &err)) {
        report(unit, script, err.message, err.remedy);
        return NULL;
    }
    char *clean = arena_alloc(unit->arena, script->length + 1);
    char *next = clean;
    for (size_t i = starts_with_bytes(script, "\xef\xbb\xbf") ? 3 : 0; i < script->length; i++) {
        if (script->text[i] != '\r')
            *next++ = script->text[i];
        else if (i + 1 == script->length || script->text[i + 1] != '\n')
            *next++ = '\n';
    }
    return clean;
}

static string_vector cpp_command(struct unit *unit, const struct script *script) {
    static const char *const fixed[] = {"-x", "c", "-Ulinux", "-Uunix", "-D__SUNW_D=1", "-D__SUNW_D_64=1", "-iquote"};
    struct arena *arena = unit->arena;
    string_vector words = {0};
    const char *chosen = getenv("CPP");
    char *rest = arena_strdup(arena, chosen ? chosen : "");
    for (const char *word; (word = strsep(&rest, " \t"));)
        if (*word)
            VECTOR_PUSH_IN(arena, &words, word);
    if (words.count == 0)
        VECTOR_PUSH_IN(arena, &words, "cpp");
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        VECTOR_PUSH_IN(arena, &words, fixed[i]);
    int folder_length = (int)(path_basename(script->name) - script->name);
    VECTOR_PUSH_IN(arena, &words, arena_printf(arena, "%.*s.", folder_length, script->name));
    VECTOR_EACH (argument, &unit->request->cpp_arguments)
        VECTOR_PUSH_IN(arena, &words, *argument);
    VECTOR_PUSH_IN(arena, &words, "-");
    VECTOR_PUSH_IN(arena, &words, NULL);
    return words;
}

/* Fills `input` with the script, under its own name and without the #! line that cpp would refuse. */
static bool write_input(int input, const char *name, const char *text, struct error *err) {
    struct text contents = {0};
    text_append_string(&contents, "#line 1 \"");
    for (; *name; name++)
        text_printf(&contents, strchr("\"\\\n", *name) ? "\\%03o" : "%c", (unsigned char)*name);
    text_append_string(&contents, "\"\n");
    text_append_string(&contents, string_starts_with(text, "#!") ? strchrnul(text, '\n') : text);
    text_append_char(&contents, '\n');
    bool ok = file_write_all(input, contents.bytes, contents.length, err);
    text_free(&contents);
    return ok && (lseek(input, 0, SEEK_SET) == 0 || error_from_errno(err, errno, "lseek"));
}

static bool spawn(const string_vector *command, const int streams[3], pid_t *child, struct error *err) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < 3; i++)
        posix_spawn_file_actions_adddup2(&actions, streams[i], i);
    int cause = posix_spawnp(child, command->items[0], &actions, NULL, (char *const *)command->items, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (cause == 0)
        return true;
    error_from_errno(err, cause, "cannot run the C preprocessor, %s", command->items[0]);
    return error_remedy(err, "install the package cpp, or name another in $CPP");
}

static bool run(const string_vector *command, int input, int messages, struct text *output, struct error *err) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_from_errno(err, errno, "pipe");
    pid_t child = 0;
    bool started = spawn(command, (int[]){input, ends[1], messages}, &child, err);
    close(ends[1]);
    bool ok = started && (file_read_descriptor(ends[0], SCRIPT_SIZE_LIMIT, output, err) ||
                          error_wrap(err, "cannot read the preprocessor's output"));
    close(ends[0]);
    if (!started)
        return false;
    if (!ok)
        kill(child, SIGKILL);
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    return ok && (status == 0 || error_set(err, "the C preprocessor failed"));
}

/* What cpp said is passed on: with the error if it failed, else as a warning. */
static void pass_on_messages(struct unit *unit, int messages, bool ok) {
    struct text said = {0};
    struct error ignored;
    if (lseek(messages, 0, SEEK_SET) == 0)
        file_read_descriptor(messages, MESSAGES_LIMIT, &said, &ignored);
    if (said.length && ok)
        diagnostics_pass_on(&unit->diagnostics, said.bytes);
    else if (said.length)
        text_append(unit->diagnostics.errors, said.bytes, said.length);
    text_free(&said);
}

static const char *preprocess(struct unit *unit, const struct script *script, const char *text) {
    struct error err = {0};
    struct text output = {0};
    string_vector command = cpp_command(unit, script);
    int input = memfd_create("script", MFD_CLOEXEC);
    int messages = memfd_create("messages", MFD_CLOEXEC);
    bool ok = (input >= 0 && messages >= 0) || error_from_errno(&err, errno, "memfd_create");
    ok = ok && write_input(input, script->name, text, &err) && run(&command, input, messages, &output, &err);
    if (messages >= 0) {
        pass_on_messages(unit, messages, ok);
        close(messages);
    }
    if (input >= 0)
        close(input);
    const char *result = ok ? arena_strdup(unit->arena, text_string(&output)) : NULL;
    text_free(&output);
    if (!ok)
        report(unit, script, err.message, err.remedy);
    return result;
}

const char *source_prepare(struct unit *unit, const struct script *script) {
    const char *text = source_clean(unit, script);
    bool wants_cpp = script->origin == SCRIPT_FILE && unit->request->options->cpp;
    return text && wants_cpp ? preprocess(unit, script, text) : text;
}
