/* engine/named_processes.h: finds the running processes that a request names. */
#pragma once

#include "engine/engine.h"
#include "process/find.h"

/* Appends, on the heap and once each, those of -p, then the one of -W when it has started. */
bool named_processes(const struct engine_request *request, pid_vector *pids, struct error *err);
/* The process that a description names by the digits that end its provider, or 0 if they are part of a name, as in
 * http2. `is_provider` tells whether the processes and files that the request names have such a provider. */
pid_t described_process(const struct engine_request *request, const struct ir_description *description,
                        bool is_provider, const struct notices *notices);
void pids_add(pid_vector *pids, pid_t pid);
bool pids_contain(const pid_vector *pids, pid_t pid);
