#include "cli/console.h"

#include "base/clock.h"
#include "base/file.h"
#include "consume/output.h"
#include "consume/spool.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* timeout(1) and sudo(8) may pass one signal on twice, which is not impatience. */
#define ECHO_INTERVAL (300 * MILLISECOND)

/* A signal handler can reach nothing else. */
static struct interruption interruption;

const char *console_program_name(void) {
    return program_invocation_short_name;
}

/* Messages quote names from the traced program and lines from scripts. */
void console_write(const char *lines, size_t length) {
    struct text harmless = {0};
    output_append_harmless(&harmless, lines, length);
    spool_write(STDERR_FILENO, text_string(&harmless), harmless.length, NULL);
    text_free(&harmless);
}

static void say(void *self, const char *message) {
    (void)self;
    struct text line = {0};
    text_printf(&line, "%s: %s\n", console_program_name(), message);
    console_write(line.bytes, line.length);
    text_free(&line);
}

const struct notices console_notices = {.say = say};

int console_fail(const struct error *err) {
    if (err->message[0])
        notice_error(&console_notices, err);
    return STATUS_FAILED;
}

int console_fail_usage(const char *subcommand, const struct error *err) {
    struct error advised = *err;
    if (!advised.remedy[0])
        error_remedy(&advised, "'%s%s%s --help' shows the usage", console_program_name(), subcommand ? " " : "",
                     subcommand ? subcommand : "");
    console_fail(&advised);
    return STATUS_USAGE;
}

int console_print_help(const char *help) {
    struct error err;
    if (file_write_all(STDOUT_FILENO, help, strlen(help), &err) || err.cause == EPIPE)
        return STATUS_OK;
    error_from_errno(&err, err.cause, "cannot write to <stdout>");
    return console_fail(&err);
}

static void on_signal(int signal, siginfo_t *info, void *context) {
    (void)context;
    bool is_keystroke = signal == SIGINT && info->si_code == SI_KERNEL;
    if (signal == SIGPIPE)
        return;
    if (!interruption.requested) {
        interruption.requested_at = clock_now();
        interruption.is_keystroke = is_keystroke;
        interruption.requested = signal;
    } else if (is_keystroke || clock_now() - interruption.requested_at > ECHO_INTERVAL) {
        interruption.repeated = 1;
    }
}

/* SIGPIPE is caught, not ignored, so that the commands of system() start with its default action. */
const struct interruption *console_catch_signals(void) {
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO};
    sigfillset(&action.sa_mask);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGPIPE, &action, NULL);
    struct sigaction hang_up;
    if (sigaction(SIGHUP, NULL, &hang_up) == 0 && hang_up.sa_handler != SIG_IGN) /* as under nohup(1) */
        sigaction(SIGHUP, &action, NULL);
    return &interruption;
}
