/* x86/idioms.h: what a function's first instructions give away. */
#pragma once

#include "x86/code.h"

/* How far above the stack pointer a function keeps its frame pointer once its prologue has run; -1 if that does not
 * show. It is too little for a function that later calls alloca. */
int64_t idiom_frame_pointer_height(const struct code *code, uint64_t entry);
/* The offset of the only word that a getter's code loads through a pointer, or 0 if it is not such a function. */
uint32_t idiom_loaded_member(const uint8_t *bytes, size_t size);
/* The variables that the code from `start` to `end` loads directly, in order. */
void idiom_loaded_variables(const struct code *code, uint64_t start, uint64_t end, address_vector *addresses);
