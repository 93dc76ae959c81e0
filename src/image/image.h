/* image/image.h: one ELF file. Addresses are the file's own, before any load bias.
 * Each kind of fact is read when first asked for, and is owned by the image. The file may be damaged or hostile. */
#pragma once

#include "abi/unwind.h"
#include "base/error.h"
#include "base/flow_step.h"
#include "base/vector.h"

struct image;

struct address_range {
    uint64_t start, end;
};

struct image_segment {
    uint64_t address, memory_size, file_offset, file_size;
    const uint8_t *bytes; /* `file_size` of them */
    bool executable, writable;
};

struct image_name {
    const char *symbol; /* as in the file, without a version */
    const char *stem;   /* demangled, without parameters or a Rust hash; else the same as `symbol` */
    const char *shown;  /* the same, but with the parameters if the file has another overload */
    bool is_ifunc;      /* it stands for whichever function this one returns */
    bool is_local;      /* its symbol is not global */
    bool is_secondary;  /* weak, superseded or sizeless, as symbols are that only rename another */
};

struct image_function;

/* Functions of the source whose calls cannot be told apart, since equal code was folded into one copy. */
struct image_sharing {
    const char *name;                                /* `first|second` */
    VECTOR(const struct image_function *) functions; /* all that bear any of those names */
};

/* One piece of code that is called. Functions do not overlap, except that one may run on into another's start. */
struct image_function {
    const struct address_range *ranges; /* the first starts at the entry; the others are its cold parts */
    uint32_t range_count;
    const struct image_name *names; /* every alias, the best first; `sub_4a2f0` if only an unwind table knows it */
    uint32_t name_count;
    bool is_ifunc_resolver; /* one of its names `is_ifunc` */
    bool is_anonymous;      /* known only from an unwind table */
    bool is_guessed;        /* known only from a jump to it, and may take in its neighbours; it has no probes */
    bool is_folded;         /* its names are those of several functions of the source */
    bool is_go;             /* compiled by Go: its ABI, its stack check, its rules */
    bool is_signal_stub;    /* signal handlers return to it; nothing calls it */
    const char *hazard;     /* NULL, or why a user's probe in it could harm the program */
    const struct image_sharing *sharing; /* NULL unless it, or a namesake, `is_folded` */
};

typedef VECTOR(const struct image_function *) function_vector;

struct image_functions {
    const struct image_function *items; /* by entry address */
    size_t count;
};

struct image_facts {
    const char *path;        /* as the process sees it */
    const char *name;        /* the module name: the soname of a library, else the base name */
    const char *interpreter; /* NULL if it asks for none */
    const uint8_t *build_id;
    size_t build_id_size;
    const struct image_segment *segments; /* the loaded ones, by address */
    size_t segment_count;
    struct address_range extent; /* of the segments, from the start of the first page */
    uint64_t entry;
    bool is_go;
    bool is_dynamic_program; /* and not a library that can also be run, as glibc can */
};

/* Takes over `descriptor`. `root` is a descriptor of the process's root folder, for finding debug files, or -1;
 * the image duplicates it. `notices`, which may be NULL, outlives the image. */
struct image *image_open(int descriptor, const char *path, int root, const struct notices *notices, struct error *err);
/* For the vDSO: copies the bytes. */
struct image *image_open_memory(const void *bytes, size_t size, const char *name, struct error *err);
void image_close(struct image *image);

/* Decodes the instruction at `address`, of at most `size` bytes, into `step`. Returns its length, or 0. */
typedef size_t image_decoder(const uint8_t *bytes, size_t size, uint64_t address, struct flow_step *step);

/* Lets `image_functions`, if it has not yet run, find those that have neither a symbol nor an unwind entry. */
void image_set_decoder(struct image *image, image_decoder *decoder);

const struct image_facts *image_facts(const struct image *image);
/* NULL unless the file holds all `size` bytes. */
const uint8_t *image_bytes(const struct image *image, uint64_t address, size_t size);
/* A section's addresses; empty if there is none. */
struct address_range image_section(struct image *image, const char *name);
/* A section's contents, loaded or not; NULL if there is none. */
const uint8_t *image_section_bytes(struct image *image, const char *name, size_t *size);
/* The word at `address` once the file is relocated with no bias; 0 if it is not in the file, or points into another. */
uint64_t image_pointer(struct image *image, uint64_t address);
/* The words that the loader relocates, by address: for each, its address and then what `image_pointer` gives. */
const uint64_t *image_relocated_words(struct image *image, size_t *count);
/* The name of the function that the loader binds this PLT slot to, or NULL. */
const char *image_lazy_symbol(const struct image *image, uint64_t slot);
/* The file's own IFUNC resolver that fills this PLT slot, or 0. */
uint64_t image_ifunc_resolver(struct image *image, uint64_t slot);
/* A word where the loader stores what the IFUNC resolver at `resolver` chose, or 0 if there is none. */
uint64_t image_ifunc_slot(struct image *image, uint64_t resolver);
/* NULL unless the file holds a whole string there. */
const char *image_string(const struct image *image, uint64_t address);
/* Any defined symbol, function or data. Returns 0 if there is none. Reads only the file itself, so it is quick. */
uint64_t image_symbol(struct image *image, const char *name);
/* The same, also from a debug file; 0 too if the name has several addresses, as two statics can. */
uint64_t image_unique_symbol(struct image *image, const char *name);
const struct image_functions *image_functions(struct image *image);
/* By address, those with that shown name or stem, or with that before a dot, as a clone has. NULL for the first few
 * calls: the caller then goes through them all. */
const function_vector *image_functions_named(struct image *image, const char *name);
/* False only if no function has that name, or is a clone of one that has. It is far quicker than listing them. */
bool image_may_have_function(struct image *image, const char *name);
/* The one name for code that several share. It sorts `names`. */
const char *image_shared_name(struct arena *arena, const char **names, size_t count);
/* Whether only its exported functions have names, even with its debug files. */
bool image_is_stripped(struct image *image);
/* The function, or the owner of the cold part, that holds the address; or NULL. */
const struct image_function *image_function_at(struct image *image, uint64_t address);
/* Sorted code addresses where control arrives with no branch in sight: landing pads, symbols within functions, and
 * the targets of relocations (computed gotos, tables of labels). */
const address_vector *image_code_labels(struct image *image);

struct image_ranges {
    const struct address_range *items; /* sorted */
    size_t count;
};

/* Code whose addresses the kernel or an unwinder recognises: signal return stubs and rseq critical sections.
 * Also code that the loader relocates, whose bytes in the file are not those that run. */
struct image_ranges image_fixed_code(struct image *image);

struct image_unwind_rows {
    const struct abi_unwind_row *items;
    size_t count;
};

struct image_unwind_rows image_unwind_rows(struct image *image);
/* The rule at one address, without flattening the whole table. */
struct abi_unwind_rule image_unwind_rule_at(struct image *image, uint64_t address);

struct image_symbol_entry {
    uint64_t address, size;
    const char *name;
    const char *file; /* NULL unless it is a static whose source file is known */
    bool is_data;
};

/* The variable that holds the address, with its name demangled; or NULL. */
const struct image_symbol_entry *image_variable_at(struct image *image, uint64_t address);
/* Each function and variable in the fullest symbol table that there is. */
void image_each_symbol(struct image *image, void (*visit)(void *self, const struct image_symbol_entry *symbol),
                       void *self);
