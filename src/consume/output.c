#include "consume/output.h"

#include "base/utf8.h"
#include "consume/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static int close_file(void *descriptor) {
    close((int)(intptr_t)descriptor);
    return 0;
}

static int empty_file(void *descriptor) {
    if (ftruncate((int)(intptr_t)descriptor, 0) == 0)
        lseek((int)(intptr_t)descriptor, 0, SEEK_SET);
    return 0;
}

static void when_written(const struct output *output, int (*act)(void *descriptor)) {
    if (spool_is_empty())
        act((void *)(intptr_t)output->descriptor);
    else
        spool_call(act, (void *)(intptr_t)output->descriptor, NULL);
}

static void use_descriptor(struct output *output, int descriptor) {
    if (output->descriptor != output->original)
        when_written(output, close_file);
    output->descriptor = descriptor;
    output->is_terminal = isatty(descriptor);
}

void output_open(struct output *output, int descriptor, const volatile sig_atomic_t *abandoned) {
    *output = (struct output){.descriptor = descriptor, .original = descriptor, .abandoned = abandoned};
    use_descriptor(output, descriptor);
}

void output_hand_over(struct output *output) {
    if (output->buffer.length && output->abandoned && *output->abandoned && !output->failure)
        output->failure = EINTR;
    spool_write(output->descriptor, output->buffer.bytes, output->buffer.length, &output->failure);
    text_truncate(&output->buffer, 0);
}

void output_flush(struct output *output) {
    output_hand_over(output);
    spool_await(SPOOL_FULL);
}

bool output_redirect(struct output *output, const char *path, struct error *err) {
    output_flush(output);
    spool_await_calls(); /* a command may be about to make its folder, or to move the last file of that name */
    int descriptor = *path ? open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0666) : output->original;
    if (descriptor < 0)
        return error_from_errno(err, errno, "couldn't freopen() \"%s\"", path);
    use_descriptor(output, descriptor);
    return true;
}

void output_truncate(struct output *output) {
    output_flush(output);
    when_written(output, empty_file);
}

void output_close(struct output *output) {
    output_flush(output);
    use_descriptor(output, output->original);
    spool_await(0);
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
