/* recording/natives/pages.h: a held process's memory, read a word at a time, and only where it has been touched. */
#pragma once

#include "process/process.h"

enum { PAGES_SIZE = 4096, PAGES_WORD = 8 };

struct cached_page {
    uint64_t address;
    uint64_t words[PAGES_SIZE / PAGES_WORD];
};

struct pages {
    const struct process *process;
    mapping_vector mappings;     /* a guard inside a mapping is one of its own here, which is not readable */
    address_vector starts, ends; /* of the runs of touched pages */
    address_vector unreadable;   /* touched pages that could not be read; one may be there twice */
    struct cached_page *cache;
};

void pages_open(struct pages *pages, const struct process *process);
void pages_close(struct pages *pages);
/* Add every mapping, by address. One that is not wanted reads as zeroes. */
void pages_add(struct pages *pages, const struct mapping *mapping, bool is_wanted);
/* The words of the page at this address. */
const uint64_t *pages_read(struct pages *pages, uint64_t address);

static inline uint64_t pages_word(struct pages *pages, uint64_t address) {
    return pages_read(pages, align_down(address, PAGES_SIZE))[address % PAGES_SIZE / PAGES_WORD];
}

/* The index of the first run that ends after the address. */
static inline size_t pages_run_from(const struct pages *pages, uint64_t address) {
    return addresses_lower_bound(&pages->ends, address + 1);
}
