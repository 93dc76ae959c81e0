/* image/private.h: what the files of this folder share. Each cache is filled by the one function that returns it. */
#pragma once

#include "base/map.h"
#include "image/elf_file.h"
#include "image/image.h"

typedef VECTOR(struct address_range) range_vector;

/* A word that the loader fills in. */
struct relocation {
    uint64_t address;
    uint64_t target; /* 0 if it lies in another file */
};

typedef VECTOR(struct relocation) relocation_vector;

/* A range of code, and the function that it belongs to. */
struct owned_range {
    struct address_range range;
    const struct image_function *function;
};

/* A symbol in code that starts no function. */
struct label {
    uint64_t address;
    const char *name;
};

struct image {
    struct arena arena;
    struct elf_file file;
    struct image_facts facts;
    int root;
    const struct notices *notices;
    image_decoder *decoder; /* may be NULL */

    struct {
        bool debug_file, mini_debug_file, relocations, functions, labels, signal_stubs, fixed, rows, variables;
    } have;
    struct elf_file debug_file, mini_debug_file;
    bool debug_file_is_installed;
    unsigned symbol_searches;
    struct map symbols_by_name; /* to addresses; made once `image_symbol` has been asked often */
    unsigned function_searches;
    struct map functions_by_name; /* to function_vectors */
    relocation_vector relocations;
    struct image_functions functions;
    VECTOR(struct owned_range) owners;           /* sorted */
    VECTOR(struct label) inner_symbols;          /* sorted */
    VECTOR(struct image_symbol_entry) variables; /* sorted */
    address_vector labels;
    range_vector signal_stubs, fixed;
    VECTOR(struct abi_unwind_row) rows;
    struct frame_table *frames;
    struct go_table *go;
    struct objc_methods *objc;
    struct debug_info *debug_info;
};

static inline bool range_holds(struct address_range range, uint64_t address) {
    return address >= range.start && address < range.end;
}

/* In a sorted array of such a type: the last item that begins at or before `address`, or NULL. */
const void *find_by_leading_address(const void *items, size_t count, size_t item_size, uint64_t address);
#define VECTOR_FIND(vector, address)                                                                                   \
    ((const __typeof__(*(vector)->items) *)find_by_leading_address((vector)->items, (vector)->count,                   \
                                                                   sizeof(*(vector)->items), address))

void debug_info_close(struct debug_info *info);

bool image_is_code(const struct image *image, uint64_t address);
/* By address. */
const relocation_vector *image_relocations(struct image *image);
/* The separate debug file, which is zeroed if there is none. */
const struct elf_file *image_debug_file(struct image *image);
/* The file's own full symbol table, else its debug file's, else its MiniDebugInfo's. It may be empty. */
const struct elf_symbols *image_full_symbols(struct image *image);
/* Sorted: the code that asks the kernel to return from a signal handler. */
const range_vector *image_signal_stubs(struct image *image);
/* Opens a file to read as a process whose root folder is `root` would, or as dowse would if that is -1.
 * It does not block, in case the name is a FIFO's. */
int open_under_root(int root, const char *path, int more_flags);
