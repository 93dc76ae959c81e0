#include "cli/dtrace.h"

#include "cli/console.h"
#include "consume/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

bool dtrace_open_session(struct flags *flags, struct error *err) {
    struct session *session = &flags->session;
    session->script.only_checks = flags->compile_only || flags->mode == MODE_LIST;
    bool is_open = session_open(session, err);
    if (is_open && flags->shows_code)
        ir_print(session->program, &session->diagnostics);
    console_write(text_string(&session->diagnostics), session->diagnostics.length);
    return is_open;
}

static int print_version(struct flags *flags, struct output *output) {
    (void)flags;
    text_printf(&output->buffer, "%s: dowse " DOWSE_VERSION "\n", console_program_name());
    return STATUS_OK;
}

/* Where both streams go to one place, a message belongs after the output that came before it. */
static void say_after_output(void *self, const char *message) {
    output_hand_over(self);
    notice(&console_notices, "%s", message);
}

/* The modes that print, to stdout or at the end of the file that -o names. */
static int run_printing(struct flags *flags, int (*mode)(struct flags *, struct output *)) {
    struct error err;
    const char *path = flags->output_path;
    int descriptor = path ? open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0666) : STDOUT_FILENO;
    if (descriptor < 0) {
        error_from_errno(&err, errno, "failed to open output file '%s'", path);
        return console_fail(&err);
    }
    const struct interruption *interruption = console_catch_signals();
    flags->session.targets.interruption = interruption;
    spool_open(&interruption->repeated);
    struct output output;
    output_open(&output, descriptor, &interruption->repeated);
    flags->session.notices = &(struct notices){say_after_output, &output};
    int status = mode(flags, &output);
    session_close(&flags->session);
    flags->session.notices = &console_notices;
    output_close(&output);
    if (path)
        close(descriptor);
    /* A reader that has had enough, or a user who has, is no failure. */
    if (output.failure == 0 || output.failure == EPIPE || output.failure == EINTR)
        return status;
    error_from_errno(&err, output.failure, "failed to write to %s", path ? path : "<stdout>");
    return console_fail(&err);
}

static int run_mode(struct flags *flags) {
    switch (flags->mode) {
    case MODE_TRACE:
        return run_printing(flags, dtrace_trace);
    case MODE_LIST:
        return run_printing(flags, dtrace_list);
    case MODE_HEADER:
    case MODE_OBJECT:
        return dtrace_build(flags);
    case MODE_VERSION:
        return run_printing(flags, print_version);
    case MODE_HELP:
        return run_printing(flags, dtrace_help);
    }
    return STATUS_USAGE;
}

int dtrace_main(int argc, char **argv) {
    struct flags flags;
    struct error err;
    int status = STATUS_OK;
    if (flags_parse(&flags, argc, argv, &err))
        status = run_mode(&flags);
    else
        status = flags.is_misused ? console_fail_usage(NULL, &err) : console_fail(&err);
    flags_free(&flags);
    return status;
}
