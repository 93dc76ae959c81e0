/* image/address_space.h: names the addresses of one process, also after it has gone. */
#pragma once

#include "base/arena.h"

#include <sys/types.h>

struct image;
struct address_space;

/* What an address is. The strings live as long as the address space and its images. */
struct address_name {
    const char *module;                    /* NULL if it lies in none */
    const char *function;                  /* demangled; NULL if it is not known */
    uint64_t module_start, function_start; /* in the process */
    const char *file;                      /* NULL without line information */
    uint32_t line;
    bool is_inlined;
};

/* Addresses that no program can map. As the innermost frame of a sample, each says what the thread was doing. */
#define ADDRESS_MARK_KERNEL UINT64_C(0x7ffffffffffff000)
#define ADDRESS_MARK_BLOCKED (ADDRESS_MARK_KERNEL + 16)
#define ADDRESS_MARK_DOWSE (ADDRESS_MARK_KERNEL + 32)

enum { ADDRESS_INLINE_LIMIT = 32 };

struct address_space *address_space_open(void);
void address_space_close(struct address_space *space);
/* `image` outlives the space. `bias` is what loading added to the file's addresses. */
void address_space_add(struct address_space *space, struct image *image, uint64_t bias);
/* The same for a file of which only this range of the process is mapped. */
void address_space_add_part(struct address_space *space, struct image *image, uint64_t bias, uint64_t start,
                            uint64_t end);
/* Names generated code from a perf map file, which is read when an address first needs it, and again as it grows.
 * `root` is a descriptor of the process's root folder, which the space duplicates. */
void address_space_use_perf_map(struct address_space *space, int root, pid_t inner_pid);
/* The process has gone, or changed: the space keeps its names, and lets go of its descriptors. Returns whether it
 * had no generated code to name, and so can serve another process. */
bool address_space_finish(struct address_space *space);
/* The file that holds the address, and what loading added to its addresses; or NULL. */
struct image *address_space_image(const struct address_space *space, uint64_t address, uint64_t *bias);
/* Names whatever lies in none of the space's images. `self` outlives the space. */
void address_space_use_namer(struct address_space *space, struct address_name (*name)(void *self, uint64_t address),
                             void *self);
/* The module and function alone. */
struct address_name address_space_name(struct address_space *space, uint64_t address);
/* With lines, and the inlined calls at that address first, innermost first. Returns how many, at least 1. */
size_t address_space_frames(struct address_space *space, uint64_t address,
                            struct address_name frames[ADDRESS_INLINE_LIMIT]);
