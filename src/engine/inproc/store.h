/* engine/inproc/store.h: dowse's side of the shared file (abi/shared.h): making it, and adding to its tables.
 * Whatever is counted here is dowse's own copy, which no target can change. */
#pragma once

#include "abi/region.h"
#include "base/map.h"
#include "base/options.h"
#include "base/probe_name.h"

#include <linux/futex.h>
#include <sys/types.h>

struct store {
    int descriptor;
    dev_t device;
    ino_t inode;
    struct abi_layout layout;
    char *bytes;
    struct abi_shared *shared;
    uint32_t owner;
    const char *limited_by;                       /* the name of dowse's own limit that made it smaller, or NULL */
    uint32_t site_count;                          /* above the index of every site */
    uint32_t probes, probe_count, probe_capacity; /* an array among the tables, which moves as it grows */
    uint64_t tables_used;
    struct map names;
    uint64_t counters[ABI_COUNTERS]; /* as last read */
    struct robust_list_head robust_head;
    struct robust_list robust_entry;
    void *earlier_robust_head;
    size_t earlier_robust_size;
};

/* The store must not move, and belongs to the calling thread: the targets go quiet when that ends. */
bool store_open(struct store *store, const struct options *options, struct error *err);
void store_close(struct store *store);
/* Points a config at the store, for a region at this address, with every part mapped in full. */
void store_describe(const struct store *store, uint64_t region, struct abi_config *config);
const struct abi_probe *store_probes(const struct store *store, uint64_t region);
/* Fails if a script's globals do not fit. */
bool store_check_globals(const struct store *store, uint64_t size, struct error *err);

/* These fail when the tables are full. A site's index is never 0. */
bool store_add_site(struct store *store, const struct abi_site *site, uint32_t *index, struct error *err);
bool store_add_table(struct store *store, const void *bytes, size_t size, uint32_t *offset, struct error *err);
/* Names the next probe id, from 1, for clauses that read `probefunc` and the like. */
bool store_add_probe(struct store *store, const struct probe_name *name, uint32_t string_size, struct error *err);
struct abi_site *store_site(const struct store *store, uint32_t index);

/* Silences every probe, for good. */
void store_stop(struct store *store);
/* Sleeps until a target rings, a signal comes or the time is up. */
void store_sleep(struct store *store, uint64_t timeout);
/* By how much a counter has grown since the last call. */
uint64_t store_count(struct store *store, enum abi_counter counter);

void futex_wake(uint32_t *word);
void futex_wait(uint32_t *word, uint32_t value, uint64_t timeout);
