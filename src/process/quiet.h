/* process/quiet.h: addresses that a process is likely to leave free, so that a mapping there can grow in place. */
#pragma once

#include "process/process.h"

/* The start of `size` bytes of them, or 0 with `err` set. Nothing is reserved: that would count against its limits. */
uint64_t quiet_addresses(const mapping_vector *mappings, uint64_t size, struct error *err);
