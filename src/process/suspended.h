/* process/suspended.h: finds the green threads that a timer's handler has switched away from. Each will go on at any
 * instruction, from a signal frame on a stack that no thread is on, so the process's memory is searched. */
#pragma once

#include "process/hold.h"

/* Like `hold_signal_frames`, and adds none that `slots` has. A frame whose handler has returned may be among them. */
void suspended_find_frames(const struct hold *hold, const mapping_vector *mappings, address_vector *slots);
