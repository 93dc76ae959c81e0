/* process/find.h: lists processes. No list holds dowse itself, a zombie or a kernel thread. Each appends by pid. */
#pragma once

#include "process/process.h"

typedef VECTOR(pid_t) pid_vector;

void find_all(pid_vector *pids);
/* By the base name of its executable, of its argv[0], or its comm. */
void find_by_name(const char *name, pid_vector *pids);
/* Children, grandchildren and so on. */
void find_descendants(pid_t ancestor, pid_vector *pids);
/* Those that map this file: forked children that still carry a tracer's memory, wherever they were reparented. */
void find_mappers(dev_t device, ino_t inode, pid_vector *pids);
/* Translates a tid in the process's own pid namespace to ours; 0 if it has no such thread. */
pid_t find_thread(pid_t pid, pid_t inner_tid);
