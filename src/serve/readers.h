/* serve/readers.h: open recordings, lent to one thread at a time. A few may be open for one file, so that a slow search
 * does not hold up the timeline. */
#pragma once

#include "recording/recording.h"

#include <pthread.h>
#include <sys/stat.h>

struct reader {
    struct recording *recording;
    struct stat file; /* as it was when last read */
    uint64_t last_use;
    bool is_lent;
};

struct readers {
    pthread_mutex_t lock;
    pthread_cond_t returned;
    VECTOR(struct reader *) all;
};

void readers_open(struct readers *readers);
/* A reader that has taken in all that the file holds now, or NULL. */
struct reader *readers_borrow(struct readers *readers, const char *path, struct error *err);
void readers_return(struct readers *readers, struct reader *reader);
/* Closes the idle readers of a file, so that deleting it frees its space. */
void readers_forget(struct readers *readers, const char *path);
void readers_close(struct readers *readers);
