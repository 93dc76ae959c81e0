#include "cli/ui.h"

#include "base/clock.h"
#include "base/text.h"
#include "cli/console.h"
#include "cli/words.h"
#include "serve/keeper.h"
#include "serve/server.h"

#include <stdio.h>

static const char help[] = "Usage: dowse ui [--port PORT] [--no-browser] [FILE]\n"
                           "Serves a page for recording programs and looking at recordings, until Ctrl-C.\n"
                           "\n"
                           "  FILE           a recording, or a log of probes in C, to show first\n"
                           "  --port PORT    listen on this port of 127.0.0.1; the default is any that is free\n"
                           "  --no-browser   only print the address\n"
                           "\n"
                           "Examples:\n"
                           "  dowse ui run.dowse\n"
                           "  ssh -L 7070:127.0.0.1:7070 HOST dowse ui --port 7070\n";

struct ui_flags {
    struct server_request request;
    bool has_no_browser, wants_help;
};

enum { PORT = WORD_LONG_ONLY, NO_BROWSER };

static const struct word_option options[] = {
    {"port", PORT, true}, {"no-browser", NO_BROWSER, false}, {"help", 'h', false}, {NULL, 0, false}};

static bool take_option(void *self, int id, const char *value, struct error *err) {
    struct ui_flags *flags = self;
    uint64_t port = flags->request.port;
    if (id == PORT && !words_read_count("port", value, UINT16_MAX, &port, err))
        return false;
    if (id == WORD_OPERAND && flags->request.file)
        return error_set(err, "give one recording; the page opens more");
    if (id == WORD_OPERAND)
        flags->request.file = value;
    flags->request.port = (uint16_t)port;
    flags->has_no_browser |= id == NO_BROWSER;
    flags->wants_help |= id == 'h';
    return true;
}

static int serve(const struct ui_flags *flags) {
    struct error err;
    const struct interruption *interruption = console_catch_signals();
    struct server *server = server_open(&flags->request, &err);
    if (!server)
        return console_fail(&err);
    printf("%s\n", server_url(server));
    fflush(stdout);
    if (!flags->has_no_browser && !server_open_browser(server, &err))
        notice(&console_notices, "open that address in a browser (%s)", err.message);
    while (!interruption->requested)
        clock_sleep(100 * MILLISECOND);
    signal(SIGINT, SIG_DFL); /* a second Ctrl-C does not wait for the answers that are under way */
    server_close(server, &console_notices);
    return STATUS_OK;
}

int ui_main(int argc, char **argv) {
    struct error err;
    if (argc > 3 && string_equals(argv[1], KEEPER_FLAG))
        return keeper_run(argv[2], argv + 3, &console_catch_signals()->requested, &err) ? STATUS_OK
                                                                                        : console_fail(&err);
    struct ui_flags flags = {0};
    if (!words_parse(argv, options, take_option, &flags, NULL, &err))
        return console_fail_usage("ui", &err);
    return flags.wants_help ? console_print_help(help) : serve(&flags);
}
