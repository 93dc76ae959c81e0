/* x86/pointer_tables.h: the pointers to code in a module's data, and the instructions that name them. Private to this
 * folder. Nothing tells where a table ends, so it is taken to run on to the next one whose address is taken. */
#pragma once

#include "x86/module.h"

/* Appends a byte of each instruction, not given before, that may name a table which holds the piece's address. */
void pointer_tables_users(struct code *code, const struct piece *piece, address_vector *users);
/* Whether an instruction seems to name the address, close to a pointer. False until some piece has had users. */
bool pointer_tables_start_at(const struct code *code, uint64_t address);
/* The entry of the function that the slot points to, or 0. */
uint64_t pointer_tables_entry(const struct code *code, uint64_t slot);
/* Appends the functions from that slot to the end of its table. */
void pointer_tables_rest(const struct code *code, uint64_t slot, address_vector *entries);
