#include "cli/flags.h"

#include "base/file.h"
#include "cli/console.h"
#include "process/launch.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char plain_flags[] = "CeFGhHlqSvVwZ";
static const char flags_with_values[] = "36bcDfiILmnopPsUWxX";

static bool fail_usage(struct flags *flags) {
    flags->is_misused = true;
    return false;
}

static bool set_mode(struct flags *flags, enum command_mode mode, struct error *err) {
    if (flags->mode != MODE_TRACE && flags->mode != mode)
        return error_set(err, "only one of -l, -h, -G, -V and --help can be given") || fail_usage(flags);
    flags->mode = mode;
    return true;
}

static void add_cpp_argument(struct flags *flags, const char *flag, const char *value) {
    VECTOR_PUSH_IN(&flags->arena, &flags->session.script.cpp_arguments,
                   arena_printf(&flags->arena, "%s%s", flag, value));
}

/* `setting` is NAME=VALUE, or a NAME to remove. */
static void change_environment(struct flags *flags, const char *setting) {
    string_vector *environment = &flags->environment;
    size_t length = strcspn(setting, "=");
    size_t kept = 0;
    VECTOR_EACH (variable, environment)
        if (strncmp(*variable, setting, length) != 0 || (*variable)[length] != '=')
            environment->items[kept++] = *variable;
    environment->count = kept;
    if (setting[length])
        VECTOR_PUSH_IN(&flags->arena, environment, setting);
}

/* The options that have no place in struct options. */
static void apply_outer_option(struct flags *flags, const char *name, const char *value) {
    if (string_equals(name, "define"))
        add_cpp_argument(flags, "-D", value);
    else if (string_equals(name, "undef"))
        add_cpp_argument(flags, "-U", value);
    else if (string_equals(name, "incdir"))
        add_cpp_argument(flags, "-I", value);
    else if (string_equals(name, "cpphdrs"))
        add_cpp_argument(flags, "-H", "");
    else if (string_equals(name, "cpppath"))
        setenv("CPP", value, 1);
    else if (string_equals(name, "libdir") || string_equals(name, "syslibdir"))
        VECTOR_PUSH_IN(&flags->arena, &flags->session.script.library_folders, value);
    else if (string_equals(name, "setenv"))
        change_environment(flags, strchr(value, '=') ? value : arena_printf(&flags->arena, "%s=", value));
    else if (string_equals(name, "unsetenv"))
        change_environment(flags, arena_strndup(&flags->arena, value, strcspn(value, "=")));
}

static bool set_option(struct flags *flags, const char *name, const char *value, struct error *err) {
    if (!options_set(&flags->session.options, name, value, err))
        return error_wrap(err, "failed to set -x %s", name);
    VECTOR_PUSH_IN(&flags->arena, &flags->session.script.fixed_options, name);
    apply_outer_option(flags, name, value ? value : "");
    return true;
}

static bool set_named_option(struct flags *flags, const char *setting, struct error *err) {
    const char *equals = strchr(setting, '=');
    if (!equals)
        return set_option(flags, setting, NULL, err);
    return set_option(flags, arena_strndup(&flags->arena, setting, (size_t)(equals - setting)), equals + 1, err);
}

static bool add_script(struct flags *flags, enum script_origin origin, const char *name, const char *text,
                       size_t length) {
    VECTOR_PUSH_IN(&flags->arena, &flags->session.script.scripts, {name, text, length, .origin = origin});
    return true;
}

static bool add_script_file(struct flags *flags, const char *path, struct error *err) {
    struct text text = {0};
    bool is_read = string_equals(path, "-") ? file_read_descriptor(STDIN_FILENO, SCRIPT_SIZE_LIMIT, &text, err)
                                            : file_read(path, SCRIPT_SIZE_LIMIT, &text, err);
    if (is_read)
        add_script(flags, SCRIPT_FILE, path, arena_strndup(&flags->arena, text.bytes, text.length), text.length);
    else if (err->cause == EFBIG)
        error_remedy(err, "a script may have at most %d MiB", SCRIPT_SIZE_LIMIT >> 20);
    text_free(&text);
    return is_read;
}

static bool add_command(struct flags *flags, char **argv) {
    if (argv)
        VECTOR_PUSH_IN(&flags->arena, &flags->session.targets.commands, argv);
    return argv != NULL;
}

static const char *option_of_flag(char letter) {
    static const struct {
        char letter;
        const char *option;
    } shorthands[] = {
        {'b', "bufsize"}, {'C', "cpp"},   {'D', "define"}, {'F', "flowindent"},  {'H', "cpphdrs"}, {'I', "incdir"},
        {'L', "libdir"},  {'q', "quiet"}, {'U', "undef"},  {'w', "destructive"}, {'X', "stdc"},    {'Z', "zdefs"},
    };
    for (size_t i = 0; i < COUNT_OF(shorthands); i++)
        if (shorthands[i].letter == letter)
            return shorthands[i].option;
    return NULL;
}

static bool apply_plain_flag(struct flags *flags, char letter, struct error *err) {
    if (option_of_flag(letter))
        return set_option(flags, option_of_flag(letter), NULL, err);
    if (letter == 'l' || letter == 'V')
        return set_mode(flags, letter == 'l' ? MODE_LIST : MODE_VERSION, err);
    if (letter == 'h' || letter == 'G')
        return set_mode(flags, letter == 'h' ? MODE_HEADER : MODE_OBJECT, err);
    flags->compile_only |= letter == 'e';
    flags->shows_code |= letter == 'S';
    flags->verbose |= letter == 'v';
    return true;
}

static bool apply_flag(struct flags *flags, char letter, const char *value, struct error *err) {
    switch (letter) {
    case 's':
        return add_script_file(flags, value, err);
    case 'n':
        return add_script(flags, SCRIPT_NAME, "-n", value, strlen(value));
    case 'P':
        return add_script(flags, SCRIPT_PROVIDER, "-P", value, strlen(value));
    case 'm':
        return add_script(flags, SCRIPT_MODULE, "-m", value, strlen(value));
    case 'f':
        return add_script(flags, SCRIPT_FUNCTION, "-f", value, strlen(value));
    case 'i':
        return add_script(flags, SCRIPT_ID, "-i", value, strlen(value));
    case 'c':
        return add_command(flags, launch_split(&flags->arena, value, err));
    case 'p':
        VECTOR_PUSH_IN(&flags->arena, &flags->session.targets.processes, value);
        return true;
    case 'W':
        flags->session.targets.awaited = value;
        return true;
    case 'o':
        flags->output_path = value;
        return true;
    case 'x':
        return set_named_option(flags, value, err);
    case '3':
    case '6': /* -32 and -64 choose a data model, which matters only to -G */
        flags->is_32_bit = letter == '3';
        return string_equals(value, letter == '3' ? "2" : "4") ||
               error_set(err, "illegal option -- %c%s", letter, value) || fail_usage(flags);
    default:
        return set_option(flags, option_of_flag(letter), value, err);
    }
}

/* Builds pass these for SystemTap's dtrace, or Apple's. */
static bool skip_build_flag(struct flags *flags, const char *word, char ***next) {
    static const char *const known[] = {"-fPIC", "-fpic", "-fPIE", "-fpie", "--no-pyparsing", "--types", "-arch"};
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (string_equals(word, known[i])) {
            flags->build_flag = word;
            *next += string_equals(word, "-arch") && **next;
            return true;
        }
    }
    return false;
}

/* Reads a word such as "-qs", and the next word too if it is the last flag's value. */
static bool read_flag_word(struct flags *flags, char ***next, struct error *err) {
    const char *word = *(*next)++;
    if (string_equals(word, "--help") || string_equals(word, "--version"))
        return set_mode(flags, word[2] == 'h' ? MODE_HELP : MODE_VERSION, err);
    if (skip_build_flag(flags, word, next))
        return true;
    if (word[1] == '-')
        return error_set(err, "unknown option %s", word) || fail_usage(flags);
    for (const char *letter = word + 1; *letter; letter++) {
        if (strchr(flags_with_values, *letter)) {
            if (!letter[1] && !**next)
                return error_set(err, "option requires an argument -- %c", *letter) || fail_usage(flags);
            return apply_flag(flags, *letter, letter[1] ? letter + 1 : *(*next)++, err);
        }
        if (!strchr(plain_flags, *letter))
            return error_set(err, "illegal option -- %c", *letter) || fail_usage(flags);
        if (!apply_plain_flag(flags, *letter, err))
            return false;
    }
    return true;
}

static void add_argument(struct flags *flags, const char *word) {
    VECTOR_PUSH_IN(&flags->arena, &flags->session.script.arguments, word);
}

/* No command starts with a dash, so such words are macro arguments, as all words after `--` are in DTrace. */
static void read_after_dashes(struct flags *flags, char **next) {
    if (*next && **next != '-')
        add_command(flags, next);
    else
        while (*next)
            add_argument(flags, *next++);
}

static bool is_interpreter_line(const char *path, const char *words) {
    struct text script = {0};
    struct error ignored;
    struct stat status;
    bool is_its = stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
                  file_read(path, SCRIPT_SIZE_LIMIT, &script, &ignored) &&
                  string_starts_with(text_string(&script), "#!") &&
                  memmem(script.bytes, strcspn(script.bytes, "\n"), words, strlen(words));
    text_free(&script);
    return is_its;
}

/* Linux passes all that follows the interpreter on a #! line as one word, with the CR of a CRLF. macOS splits it. */
static char **split_interpreter_line(struct flags *flags, int argc, char **argv) {
    static const char spaces[] = " \t\r";
    if (argc < 3 || argv[1][0] != '-' || !strpbrk(argv[1], spaces) || !is_interpreter_line(argv[2], argv[1]))
        return argv + 1;
    VECTOR(char *) words = {0};
    char *rest = NULL;
    for (char *word = strtok_r(arena_strdup(&flags->arena, argv[1]), spaces, &rest); word;
         word = strtok_r(NULL, spaces, &rest))
        VECTOR_PUSH_IN(&flags->arena, &words, word);
    for (int i = 2; i <= argc; i++)
        VECTOR_PUSH_IN(&flags->arena, &words, argv[i]);
    return words.items;
}

static const char *first_script_file(const struct flags *flags) {
    VECTOR_EACH (script, &flags->session.script.scripts)
        if (script->origin == SCRIPT_FILE)
            return script->name;
    return NULL;
}

static bool uses_arguments(const struct flags *flags) {
    VECTOR_EACH (script, &flags->session.script.scripts)
        for (const char *dollar = script->text; (dollar = strchr(dollar, '$')); dollar++)
            if (dollar[1] >= '1' && dollar[1] <= '9')
                return true;
    return false;
}

static void take_operands(struct flags *flags, string_vector *files) {
    string_vector *arguments = &flags->session.script.arguments;
    for (size_t i = 1; i < arguments->count; i++)
        VECTOR_PUSH_IN(&flags->arena, files, arguments->items[i]);
    arguments->count = 1;
}

/* With no process to look in, `-l -m /path` means that file. */
static void take_module_paths(struct flags *flags) {
    struct engine_request *targets = &flags->session.targets;
    struct compile_request *request = &flags->session.script;
    if (targets->commands.count || targets->processes.count || targets->awaited)
        return;
    size_t kept = 0;
    VECTOR_EACH (script, &request->scripts) {
        if (script->origin == SCRIPT_MODULE && strchr(script->text, '/') && !strpbrk(script->text, "{:"))
            VECTOR_PUSH_IN(&flags->arena, &targets->files, script->text);
        else
            request->scripts.items[kept++] = *script;
    }
    request->scripts.count = kept;
}

/* What operands mean depends on the mode, which may be given after them. */
static bool settle_operands(struct flags *flags, struct error *err) {
    if (flags->build_flag && flags->mode != MODE_HEADER && flags->mode != MODE_OBJECT)
        return error_set(err, "%s goes only with -h or -G", flags->build_flag) || fail_usage(flags);
    if (flags->mode == MODE_OBJECT)
        take_operands(flags, &flags->objects);
    if (flags->mode == MODE_LIST && !uses_arguments(flags))
        take_operands(flags, &flags->session.targets.files);
    if (flags->mode == MODE_LIST)
        take_module_paths(flags);
    return true;
}

bool flags_parse(struct flags *flags, int argc, char **argv, struct error *err) {
    *flags = (struct flags){.session = {.options = options_default(), .notices = &console_notices}};
    for (char **variable = environ; variable && *variable; variable++)
        VECTOR_PUSH_IN(&flags->arena, &flags->environment, *variable);
    add_argument(flags, argv[0]);
    for (char **next = split_interpreter_line(flags, argc, argv); *next;) {
        if (string_equals(*next, "--")) {
            read_after_dashes(flags, next + 1);
            break;
        }
        if ((*next)[0] != '-' || !(*next)[1])
            add_argument(flags, *next++);
        else if (!read_flag_word(flags, &next, err))
            return false;
    }
    if (first_script_file(flags))
        flags->session.script.arguments.items[0] = first_script_file(flags);
    VECTOR_PUSH_IN(&flags->arena, &flags->environment, NULL);
    flags->session.targets.environment = (char **)flags->environment.items;
    flags->session.targets.can_await = true;
    return settle_operands(flags, err);
}

void flags_free(struct flags *flags) {
    session_close(&flags->session);
    arena_free(&flags->arena);
}
