/* x86/self_reads.h: finds where a module treats its own code as data, to copy or to check it. Private to this folder.
 * It follows addresses of code from register to register, and out of tables of pointers. Code is read if such an
 * address is loaded through, or is given to a function that reads. The range runs to a second address that the first is
 * subtracted from or compared with, or else covers one function. Addresses that are only compared, as by a profiler,
 * are not reads. */
#pragma once

#include "x86/module.h"

enum { SELF_READ_LENGTH_LIMIT = 16 << 10 }; /* of a constant length that is believed */

/* Whether a constant or a pointer is likely to be meant as an address of code. */
bool self_reads_is_landmark(const struct code *code, uint64_t address);
/* The address of code that the slot holds, if it lies in the global offset table; else 0. */
uint64_t self_reads_slot_target(const struct code *code, uint64_t slot);
/* Appends to `code->read_ranges`. Each of `sources` is a byte of an instruction of the piece that may take an address.
 */
void self_reads_follow(struct code *code, struct piece *piece, const uint64_t *sources, size_t count);
/* The same for one that may name a table of pointers, but less far. */
void self_reads_follow_table(struct code *code, struct piece *piece, uint64_t source);
