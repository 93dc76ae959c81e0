/* engine/named_processes.h: finds the running processes that a request names. */
#pragma once

#include "engine/engine.h"
#include "process/find.h"

/* Appends, on the heap and once each, those of -p, then the one of -W when it has started. */
bool named_processes(const struct engine_request *request, pid_vector *pids, struct error *err);
void pids_add(pid_vector *pids, pid_t pid);
bool pids_contain(const pid_vector *pids, pid_t pid);
