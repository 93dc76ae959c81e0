/* engine/module_file.h: one ELF file, with what the decoder knows of it. Processes that map the same file share it. */
#pragma once

#include "engine/known_ranges.h"
#include "provider/provider.h"
#include "x86/code.h"

struct module_file {
    struct image *image;
    struct code_reader reader;
    struct arena arena;
    struct code_source source;
    struct code *code; /* NULL until it is needed */
    struct known_ranges known;
    /* Where an engine put its unwind rows. */
    uint32_t rows, row_count;
    bool has_rows;
};

/* Takes over the image. */
struct module_file *module_file_open(struct image *image);
void module_file_close(struct module_file *file);
struct code *module_file_code(struct module_file *file);
/* The decoder's index for one of the image's functions, and back. */
size_t module_file_index(struct module_file *file, const struct image_function *function);
const struct image_function *module_file_function(struct module_file *file, size_t index);
/* Whether its loaded bytes include this text. */
bool module_file_mentions(struct module_file *file, const char *text);
/* The function that holds a jump which `code_jumps_in` found; NULL unless it is a function of its own. */
const struct image_function *module_file_intruder(const struct module_file *file, uint64_t jump);
