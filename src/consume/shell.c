#include "consume/shell.h"

#include "consume/spool.h"

#include <errno.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

enum quoting { UNQUOTED, SINGLE_QUOTED, DOUBLE_QUOTED, BACKQUOTED, PARENTHESISED, ARITHMETIC };

struct command {
    struct text line;
    size_t scanned;
    bool escaped; /* the scanned text ends with a backslash that is still open */
    VECTOR(enum quoting) nesting;
    string_vector environment;
    int descriptor;
    struct arena arena;
};

static enum quoting quoting_of(const struct command *command) {
    return command->nesting.count ? command->nesting.items[command->nesting.count - 1] : UNQUOTED;
}

static void toggle(struct command *command, enum quoting quoting) {
    if (quoting_of(command) == quoting)
        command->nesting.count--;
    else
        VECTOR_PUSH_IN(&command->arena, &command->nesting, quoting);
}

static void scan_character(struct command *command, char previous, char character) {
    enum quoting now = quoting_of(command);
    if (command->escaped)
        command->escaped = false;
    else if (character == '\'' && now != DOUBLE_QUOTED)
        toggle(command, SINGLE_QUOTED);
    else if (now == SINGLE_QUOTED)
        return;
    else if (character == '\\')
        command->escaped = true;
    else if (character == '"' || character == '`')
        toggle(command, character == '"' ? DOUBLE_QUOTED : BACKQUOTED);
    else if (character == '(' && (now != DOUBLE_QUOTED || previous == '$'))
        VECTOR_PUSH_IN(&command->arena, &command->nesting, previous == '(' ? ARITHMETIC : PARENTHESISED);
    else if (character == ')' && (now == PARENTHESISED || now == ARITHMETIC))
        command->nesting.count--;
}

static void scan(struct command *command) {
    for (; command->scanned < command->line.length; command->scanned++) {
        const char *at = command->line.bytes + command->scanned;
        scan_character(command, (char)(command->scanned ? at[-1] : ' '), *at);
    }
}

static bool is_in_arithmetic(const struct command *command) {
    VECTOR_EACH (quoting, &command->nesting)
        if (*quoting == ARITHMETIC)
            return true;
    return false;
}

static bool add_reference(struct command *command, const char *value, struct error *err) {
    scan(command);
    /* Some shells run commands that they find in an operand of arithmetic. */
    if (is_in_arithmetic(command) && value[strspn(value, "-0123456789")] != '\0')
        return error_set(err, "system() was not run: a traced string inside $(( )) is not a number");
    if (command->escaped)
        text_append_char(&command->line, '\n');
    const char *name = arena_printf(&command->arena, "DOWSE_VALUE_%zu", command->environment.count + 1);
    VECTOR_PUSH_IN(&command->arena, &command->environment, arena_printf(&command->arena, "%s=%s", name, value));
    enum quoting now = quoting_of(command);
    if (now == SINGLE_QUOTED)
        text_printf(&command->line, "'\"${%s}\"'", name);
    else
        text_printf(&command->line, now == DOUBLE_QUOTED || now == ARITHMETIC ? "${%s}" : "\"${%s}\"", name);
    return true;
}

/* Whether the text is a string constant of the script. The script's own copy decides, not the record. */
static bool is_own_text(const struct printer *printer, const struct ir_operand *operand, const char *text) {
    return operand->kind == IR_CONSTANT && string_equals(printer->program->constants + operand->value, text);
}

static bool compose(struct command *command, const struct printer *printer, const struct record_action *step,
                    struct error *err) {
    struct text value = {0};
    struct printer into_value = print_into(printer, &value);
    struct format_arguments arguments = record_format_arguments(step);
    bool composed = true;
    VECTOR_EACH (piece, &step->action->format->pieces) {
        text_append_string(&command->line, piece->literal);
        if (!piece->conversion || !composed)
            continue;
        text_truncate(&value, 0);
        print_conversion(&into_value, piece, &arguments);
        const struct ir_operand *operand = &step->origin->operands[arguments.next - step->values - 1];
        if (strchr("diouxXpeEfgG", piece->conversion) || is_own_text(printer, operand, text_string(&value)))
            text_append_string(&command->line, text_string(&value));
        else
            composed = add_reference(command, text_string(&value), err);
    }
    text_free(&value);
    return composed;
}

static void free_command(struct command *command) {
    text_free(&command->line);
    arena_free(&command->arena);
    free(command);
}

/* The spool's thread blocks every signal, which the command must not inherit. */
static int run(void *self) {
    struct command *command = self;
    const char *argv[] = {"sh", "-c", "--", text_string(&command->line), NULL};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, command->descriptor, STDOUT_FILENO);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    pid_t child = 0;
    int cause =
        posix_spawn(&child, "/bin/sh", &actions, &attributes, (char **)argv, (char **)command->environment.items);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    free_command(command);
    while (!cause && waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    return cause;
}

bool shell_run(const struct printer *printer, const struct record_action *step, int descriptor, struct error *err) {
    struct command *command = memory_alloc(1, sizeof(*command));
    command->descriptor = descriptor;
    if (!compose(command, printer, step, err)) {
        free_command(command);
        return false;
    }
    for (char **variable = environ; variable && *variable; variable++)
        if (!string_starts_with(*variable, "DOWSE_VALUE_"))
            VECTOR_PUSH_IN(&command->arena, &command->environment, *variable);
    VECTOR_PUSH_IN(&command->arena, &command->environment, NULL);
    spool_call(run, command, &printer->output->shell_failure);
    return true;
}
