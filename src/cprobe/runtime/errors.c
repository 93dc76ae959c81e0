/* Messages. Variadic functions need vector registers. */
#include "cprobe/runtime/runtime.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

bool fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (!runtime.has_failed)
        vsnprintf(runtime.control->failure, sizeof(runtime.control->failure), format, arguments);
    va_end(arguments);
    runtime.has_failed = true;
    return false;
}

void ap_Error(ap_SeverityT severity, const char *format, ...) {
    static const char *const words[] = {"note", "warning", "error", "fatal"};
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    if (severity >= ap_FatalSev && runtime.may_instrument) {
        fail("%s", message);
        return;
    }
    dprintf(STDERR_FILENO, "dowse: probe %s: %s\n", words[severity & 3], message);
    if (severity >= ap_FatalSev && runtime.is_running) {
        runtime.control->had_fatal_error = true;
        runtime.is_running = false;
    }
}

const char *limit_behind(int cause) {
    if (cause == ENOMEM || cause == EAGAIN)
        return cause == ENOMEM ? "; check its `ulimit -v`" : "; check its `ulimit -l`";
    return cause == EMFILE ? "; check its `ulimit -n`" : "";
}
