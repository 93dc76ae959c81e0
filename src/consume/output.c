#include "consume/output.h"

#include "base/utf8.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

static void use_descriptor(struct output *output, int descriptor) {
    if (output->descriptor != output->original)
        close(output->descriptor);
    output->descriptor = descriptor;
    output->is_terminal = isatty(descriptor);
}

void output_open(struct output *output, int descriptor, const volatile sig_atomic_t *abandoned) {
    *output = (struct output){.descriptor = descriptor, .original = descriptor, .abandoned = abandoned};
    use_descriptor(output, descriptor);
}

void output_flush(struct output *output) {
    for (size_t done = 0; done < output->buffer.length && !output->failure;) {
        if (output->abandoned && *output->abandoned) {
            output->failure = EINTR;
            break;
        }
        ssize_t written = write(output->descriptor, output->buffer.bytes + done, output->buffer.length - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = output->descriptor, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            output->failure = errno;
    }
    text_truncate(&output->buffer, 0);
}

bool output_redirect(struct output *output, const char *path, struct error *err) {
    output_flush(output);
    int descriptor = *path ? open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0666) : output->original;
    if (descriptor < 0)
        return error_from_errno(err, errno, "couldn't freopen() \"%s\"", path);
    use_descriptor(output, descriptor);
    return true;
}

void output_truncate(struct output *output) {
    output_flush(output);
    if (ftruncate(output->descriptor, 0) == 0)
        lseek(output->descriptor, 0, SEEK_SET);
}

void output_close(struct output *output) {
    output_flush(output);
    use_descriptor(output, output->original);
    text_free(&output->buffer);
}

/* The length of the harmless character at the start, or 0. */
static size_t harmless_length(const char *bytes, size_t length) {
    unsigned char first = (unsigned char)bytes[0];
    if (first == '\r')
        return length > 1 && bytes[1] == '\n';
    if (first < 0x80)
        return (first >= ' ' && first != 0x7f) || first == '\n' || first == '\t';
    bool is_c1_control = first == 0xc2 && length > 1 && (unsigned char)bytes[1] < 0xa0;
    return is_c1_control ? 0 : utf8_length(bytes, length);
}

void output_append_harmless(struct text *out, const char *bytes, size_t length) {
    size_t start = 0;
    for (size_t i = 0; i < length;) {
        size_t step = harmless_length(bytes + i, length - i);
        if (step == 0) {
            text_append(out, bytes + start, i - start);
            text_printf(out, "\\%03o", (unsigned char)bytes[i]);
            start = ++i;
        }
        i += step;
    }
    text_append(out, bytes + start, length - start);
}
