#include "serve/readers.h"

#include "base/clock.h"

#include <errno.h>

/* Most queries are over sooner than another reader could be opened. */
#define PATIENCE (60 * MILLISECOND)

enum { READER_LIMIT = 6 };

void readers_open(struct readers *readers) {
    *readers = (struct readers){.lock = PTHREAD_MUTEX_INITIALIZER, .returned = PTHREAD_COND_INITIALIZER};
}

static bool reads(const struct reader *reader, const struct stat *file) {
    return reader->file.st_dev == file->st_dev && reader->file.st_ino == file->st_ino;
}

static void discard(struct readers *readers, size_t index) {
    struct reader *reader = readers->all.items[index];
    readers->all.items[index] = readers->all.items[--readers->all.count];
    if (reader->recording)
        recording_close(reader->recording);
    free(reader);
}

static void discard_oldest(struct readers *readers) {
    struct reader *const *all = readers->all.items;
    size_t oldest = SIZE_MAX;
    for (size_t i = 0; i < readers->all.count; i++)
        if (!all[i]->is_lent && (oldest == SIZE_MAX || all[i]->last_use < all[oldest]->last_use))
            oldest = i;
    if (oldest != SIZE_MAX)
        discard(readers, oldest);
}

static struct reader *await_idle(struct readers *readers, const struct stat *file) {
    struct timespec deadline = clock_timespec(clock_now() + PATIENCE);
    for (;;) {
        bool is_open = false;
        VECTOR_EACH (reader, &readers->all) {
            if (reads(*reader, file) && !(*reader)->is_lent)
                return *reader;
            is_open |= reads(*reader, file);
        }
        if (!is_open || pthread_cond_clockwait(&readers->returned, &readers->lock, CLOCK_MONOTONIC, &deadline) != 0)
            return NULL;
    }
}

static struct reader *take(struct readers *readers, const struct stat *file, struct stat *before) {
    pthread_mutex_lock(&readers->lock);
    struct reader *reader = await_idle(readers, file);
    if (!reader) {
        if (readers->all.count >= READER_LIMIT)
            discard_oldest(readers);
        reader = memory_alloc(1, sizeof(*reader));
        VECTOR_PUSH(&readers->all, reader);
    }
    *before = reader->file;
    reader->file = *file;
    reader->is_lent = true;
    pthread_mutex_unlock(&readers->lock);
    return reader;
}

/* A file that changes once it is complete, or that shrinks, was overwritten. */
static bool catch_up(struct reader *reader, const struct stat *before, struct error *err) {
    const struct stat *now = &reader->file;
    if (now->st_size == before->st_size && now->st_mtim.tv_sec == before->st_mtim.tv_sec &&
        now->st_mtim.tv_nsec == before->st_mtim.tv_nsec)
        return true;
    return !recording_contents(reader->recording)->is_complete && now->st_size >= before->st_size &&
           recording_refresh(reader->recording, err);
}

struct reader *readers_borrow(struct readers *readers, const char *path, struct error *err) {
    struct stat file, before;
    if (stat(path, &file) != 0) {
        error_from_errno(err, errno, "cannot open the recording");
        return NULL;
    }
    struct reader *reader = take(readers, &file, &before);
    if (reader->recording && catch_up(reader, &before, err))
        return reader;
    if (reader->recording)
        recording_close(reader->recording);
    reader->recording = recording_open(path, err);
    if (reader->recording)
        return reader;
    readers_return(readers, reader);
    return NULL;
}

void readers_return(struct readers *readers, struct reader *reader) {
    pthread_mutex_lock(&readers->lock);
    reader->is_lent = false;
    reader->last_use = clock_now();
    pthread_cond_broadcast(&readers->returned);
    pthread_mutex_unlock(&readers->lock);
}

void readers_forget(struct readers *readers, const char *path) {
    struct stat file;
    if (stat(path, &file) != 0)
        return;
    pthread_mutex_lock(&readers->lock);
    for (size_t i = readers->all.count; i-- > 0;)
        if (!readers->all.items[i]->is_lent && reads(readers->all.items[i], &file))
            discard(readers, i);
    pthread_mutex_unlock(&readers->lock);
}

void readers_close(struct readers *readers) {
    while (readers->all.count)
        discard(readers, 0);
    VECTOR_FREE(&readers->all);
}
