/* process/reaper.h: keeps PTRACE_SEIZE and an exec from waiting for each other. Private to this folder.
 * An exec takes the lock that PTRACE_SEIZE needs, kills the other threads, and waits until they are reaped: by dowse,
 * if it has seized them already. So while one thread of dowse's seizes, another stands by to reap. */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <sys/types.h>

struct reaper {
    pid_t pid;
    bool running;
    pthread_t thread;
    sem_t dismissed;
};

void reaper_start(struct reaper *reaper, pid_t pid);
/* Fine on a zeroed reaper. */
void reaper_stop(struct reaper *reaper);
