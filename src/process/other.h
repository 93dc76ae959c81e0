/* process/other.h: what a traced process's probes may ask about another process, such as one that it signals. */
#pragma once

#include "abi/events.h"

#include <stddef.h>
#include <sys/types.h>

/* Writes the fact as text. It is empty if `id` is gone, or if the asker counts in a pid namespace of its own. An
 * asker of 0 is dowse. */
void other_process_fact(pid_t asker, pid_t id, enum abi_process_fact fact, char *text, size_t size);
