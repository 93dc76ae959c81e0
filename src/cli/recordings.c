#include "cli/recordings.h"

#include "cli/console.h"

#include <errno.h>

enum { ALWAYS_VERIFIED = 256 << 20 /* bytes */ };

struct recording *recordings_open(const char *path, bool verifies, struct error *err) {
    struct recording *recording = recording_open(path, err);
    if (!recording)
        return NULL;
    const struct recording_contents *contents = recording_contents(recording);
    if ((verifies || contents->size <= ALWAYS_VERIFIED) && !recording_verify(recording, err)) {
        recording_close(recording);
        return NULL;
    }
    if (!contents->is_complete) {
        struct text duration = {0};
        quantity_describe(&duration, COLUMN_TIME, (int64_t)contents->duration);
        notice(&console_notices,
               "%s was cut off, or is still being written; it is read up to its last whole chunk, at %s", path,
               duration.bytes);
        text_free(&duration);
    }
    return recording;
}

bool recordings_close_output(struct output *output, const char *path, struct error *err) {
    output_close(output);
    return !output->failure || output->failure == EPIPE ||
           error_from_errno(err, output->failure, "cannot write to %s", path ? path : "<stdout>");
}
