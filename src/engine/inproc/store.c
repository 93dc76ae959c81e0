#include "engine/inproc/store.h"

#include "base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MEGABYTES(count) ((uint64_t)(count) << 20)

static struct abi_area place(struct abi_layout *layout, uint64_t size, uint64_t slack) {
    struct abi_area area = {layout->size, size};
    layout->size += align_up(size + slack, ABI_PAGE);
    return area;
}

static uint64_t power_of_two_above(uint64_t value) {
    return UINT64_C(1) << (64 - __builtin_clzll(value | 1));
}

/* Address space is all that these cost until they are used. */
static struct abi_layout lay_out(const struct options *options, bool is_small) {
    unsigned shrink = is_small ? 5 : 0;
    uint64_t string_slack = 2 * options->strsize + ABI_PAGE;
    uint64_t variables = is_small ? MIN(options->dynvarsize, MEGABYTES(8)) : options->dynvarsize;
    uint64_t pool = MAX(MEGABYTES(1024), 4 * (options->bufsize + options->aggsize));
    struct abi_layout layout = {.size = ABI_GLOBALS_AT + ABI_GLOBALS_LIMIT + ABI_PAGE};
    layout.sites = place(&layout, MEGABYTES(256) >> shrink, 0);
    layout.probes = place(&layout, MEGABYTES(32) >> shrink, 0);
    layout.names = place(&layout, MEGABYTES(64) >> shrink, string_slack);
    layout.tables = place(&layout, MEGABYTES(256) >> shrink, 0);
    layout.stack_buckets = place(&layout, MEGABYTES(4) >> shrink, 0);
    layout.stack_nodes = place(&layout, MEGABYTES(128) >> shrink, 0);
    layout.variable_buckets = place(&layout, MAX(ABI_PAGE, power_of_two_above(variables / 32)), 0);
    layout.variable_nodes = place(&layout, variables, string_slack);
    layout.pool_offset = MEGABYTES(256) >> shrink;
    layout.heap = place(&layout, layout.pool_offset + (pool >> shrink), 0);
    return layout;
}

/* However this thread ends, the kernel marks the owner word. The list is in dowse's own memory. */
static void claim_ownership(struct store *store) {
    store->owner = store->shared->owner = (uint32_t)gettid();
    store->robust_entry.next = &store->robust_head.list;
    store->robust_head = (struct robust_list_head){
        .list.next = &store->robust_entry,
        .futex_offset = (long)((uintptr_t)&store->shared->owner - (uintptr_t)&store->robust_entry)};
    syscall(SYS_get_robust_list, 0, &store->earlier_robust_head, &store->earlier_robust_size);
    syscall(SYS_set_robust_list, &store->robust_head, sizeof(store->robust_head));
}

bool store_open(struct store *store, const struct options *options, bool is_small, struct error *err) {
    *store = (struct store){.layout = lay_out(options, is_small), .site_count = 1, .names_used = 8, .tables_used = 8};
    store->descriptor = memfd_create("dowse", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    struct stat status;
    void *bytes = MAP_FAILED;
    if (store->descriptor >= 0 && ftruncate(store->descriptor, (off_t)store->layout.size) == 0 &&
        fcntl(store->descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0 &&
        fstat(store->descriptor, &status) == 0)
        bytes = mmap(NULL, store->layout.size, PROT_READ | PROT_WRITE, MAP_SHARED, store->descriptor, 0);
    if (bytes == MAP_FAILED) {
        error_from_errno(err, errno, "cannot set aside %zu MB of address space", (size_t)(store->layout.size >> 20));
        if (store->descriptor >= 0)
            close(store->descriptor);
        return error_remedy(err, "raise `ulimit -v` and `ulimit -f`; little of it is ever used");
    }
    madvise(bytes, store->layout.size, MADV_DONTDUMP);
    store->device = status.st_dev;
    store->inode = status.st_ino;
    store->bytes = bytes;
    store->shared = bytes;
    claim_ownership(store);
    return true;
}

void store_close(struct store *store) {
    if (!store->bytes)
        return;
    __atomic_fetch_or(&store->shared->owner, ABI_OWNER_QUIET, __ATOMIC_SEQ_CST);
    syscall(SYS_set_robust_list, store->earlier_robust_head, store->earlier_robust_size);
    munmap(store->bytes, store->layout.size);
    close(store->descriptor);
    map_free(&store->names);
    store->bytes = NULL;
}

void store_describe(const struct store *store, uint64_t address, struct abi_config *config) {
    const struct abi_layout *layout = &store->layout;
    config->layout = *layout;
    config->sites = (void *)(address + layout->sites.offset);
    config->probes = (void *)(address + layout->probes.offset);
    config->names = (void *)(address + layout->names.offset);
    config->names_mask = layout->names.size - 8;
    config->tables = (void *)(address + layout->tables.offset);
    config->stack_buckets = (void *)(address + layout->stack_buckets.offset);
    config->stack_nodes = (void *)(address + layout->stack_nodes.offset);
    config->variable_buckets = (void *)(address + layout->variable_buckets.offset);
    config->variable_nodes = (void *)(address + layout->variable_nodes.offset);
    config->heap = (void *)(address + layout->heap.offset);
}

static bool is_full(const char *table, struct error *err) {
    error_set(err, "dowse's table of %s is full", table);
    return error_remedy(err, "enable fewer probes, or trace fewer programs in one run");
}

struct abi_site *store_site(const struct store *store, uint32_t index) {
    return (struct abi_site *)(store->bytes + store->layout.sites.offset) + index;
}

bool store_add_site(struct store *store, const struct abi_site *site, uint32_t *index, struct error *err) {
    if (store->site_count >= store->layout.sites.size / sizeof(*site))
        return is_full("sites", err);
    *index = store->site_count++;
    *store_site(store, *index) = *site;
    return true;
}

bool store_add_table(struct store *store, const void *bytes, size_t size, uint32_t *offset, struct error *err) {
    if (size > store->layout.tables.size - store->tables_used)
        return is_full("unwind rules", err);
    *offset = (uint32_t)store->tables_used;
    if (size)
        memcpy(store->bytes + store->layout.tables.offset + *offset, bytes, size);
    store->tables_used += align_up(size, 8);
    return true;
}

bool store_add_probe(struct store *store, const struct probe_name *name, uint32_t string_size, struct error *err) {
    if (store->probe_count + 1 >= store->layout.probes.size / sizeof(struct abi_probe))
        return is_full("probes", err);
    struct abi_probe *probe = (struct abi_probe *)(store->bytes + store->layout.probes.offset) + store->probe_count + 1;
    for (int field = 0; field < PROBE_FIELDS; field++) {
        size_t length = strnlen(name->fields[field], string_size - 1);
        struct map_entry *entry = map_insert(&store->names, name->fields[field], length);
        if (!entry->value) {
            if (length >= store->layout.names.size - store->names_used)
                return is_full("names", err);
            entry->value = (void *)(uintptr_t)store->names_used;
            memcpy(store->bytes + store->layout.names.offset + store->names_used, entry->key, length);
            store->names_used += align_up(length + 1, 8);
        }
        probe->fields[field] = (uint32_t)(uintptr_t)entry->value;
    }
    store->probe_count++;
    return true;
}

void store_stop(struct store *store) {
    __atomic_fetch_or(&store->shared->owner, ABI_OWNER_STOPPED, __ATOMIC_SEQ_CST);
}

void futex_wake(uint32_t *word) {
    syscall(SYS_futex, word, FUTEX_WAKE, INT32_MAX, NULL, NULL, 0);
}

void futex_wait(uint32_t *word, uint32_t value, uint64_t timeout) {
    struct timespec duration = clock_timespec(timeout);
    syscall(SYS_futex, word, FUTEX_WAIT, value, &duration, NULL, 0);
}

void store_sleep(struct store *store, uint64_t timeout) {
    if (timeout)
        futex_wait(&store->shared->doorbell, 0, timeout);
    __atomic_store_n(&store->shared->doorbell, 0, __ATOMIC_SEQ_CST);
}

uint64_t store_count(struct store *store, enum abi_counter counter) {
    uint64_t earlier = store->counters[counter];
    store->counters[counter] = MAX(earlier, __atomic_load_n(&store->shared->counters[counter], __ATOMIC_RELAXED));
    return store->counters[counter] - earlier;
}
