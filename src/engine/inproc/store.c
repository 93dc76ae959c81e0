#include "engine/inproc/store.h"

#include "base/clock.h"
#include "base/limits.h"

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

enum { GREATEST_SHRINK = 10, VARIABLE_BUCKETS = 1 << ABI_VARIABLE_BUCKET_BITS, BYTES_IN_A_CHAIN = 128 };

/* These are the most that each part can grow to. Only dowse maps them in full. */
static struct abi_layout lay_out(const struct options *options, unsigned shrink) {
    uint64_t string_slack = 2 * options->strsize + ABI_PAGE;
    uint64_t variables = shrink ? MIN(options->dynvarsize, MEGABYTES(256) >> shrink) : options->dynvarsize;
    uint64_t pool = MAX(MEGABYTES(1024), 4 * (options->bufsize + options->aggsize));
    uint32_t chains = (uint32_t)(variables / VARIABLE_BUCKETS / BYTES_IN_A_CHAIN);
    struct abi_layout layout = {.size = ABI_GLOBALS_AT, .variable_chains = chains < 4 ? 0 : chains};
    layout.globals = place(&layout, ABI_GLOBALS_LIMIT >> shrink, ABI_PAGE);
    layout.tables = place(&layout, MEGABYTES(512) >> shrink, string_slack);
    layout.stack_buckets = place(&layout, sizeof(uint32_t) << ABI_STACK_BUCKET_BITS, 0);
    layout.stack_nodes = place(&layout, MEGABYTES(192) >> shrink, ABI_PAGE);
    layout.variable_buckets = place(&layout, VARIABLE_BUCKETS * sizeof(struct abi_variable_bucket), 0);
    layout.variable_nodes = place(&layout, variables + (layout.variable_chains ? variables / 16 : 0), string_slack);
    layout.pool_offset = MEGABYTES(256) >> shrink;
    layout.heap = place(&layout, align_up(layout.pool_offset + (pool >> shrink), ABI_PAGE), 0);
    return layout;
}

/* dowse maps the file twice, and needs room for the programs' files beside it. */
static bool fit_own_limits(struct store *store, const struct options *options, struct error *err) {
    static const struct {
        int resource;
        uint64_t share;
    } limits[] = {{RLIMIT_FSIZE, 1}, {RLIMIT_AS, 6}, {RLIMIT_DATA, 4}};
    unsigned shrink = 0;
    store->layout = lay_out(options, shrink);
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        uint64_t most = limit_of(limits[i].resource) / limits[i].share;
        for (; store->layout.size > most; store->layout = lay_out(options, ++shrink)) {
            store->limited_by = limit_name(limits[i].resource);
            if (shrink < GREATEST_SHRINK)
                continue;
            error_set(err, "`%s` leaves no room for the memory that dowse shares with programs", store->limited_by);
            return error_remedy(err, "raise it to %zu MB or more",
                                (size_t)(store->layout.size * limits[i].share >> 20) + 1);
        }
    }
    return true;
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

bool store_open(struct store *store, const struct options *options, struct error *err) {
    *store = (struct store){.site_count = 1, .tables_used = sizeof(struct abi_site)};
    if (!fit_own_limits(store, options, err))
        return false;
    store->descriptor = memfd_create("dowse", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    struct stat status;
    void *bytes = MAP_FAILED;
    if (store->descriptor >= 0 && ftruncate(store->descriptor, (off_t)store->layout.size) == 0 &&
        fcntl(store->descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0 &&
        fstat(store->descriptor, &status) == 0)
        bytes = mmap(NULL, store->layout.size, PROT_READ | PROT_WRITE, MAP_SHARED, store->descriptor, 0);
    if (bytes == MAP_FAILED) {
        error_from_errno(err, errno, "cannot make the memory that dowse shares with programs");
        if (store->descriptor >= 0)
            close(store->descriptor);
        return false;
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

const struct abi_probe *store_probes(const struct store *store, uint64_t region) {
    return (const void *)(region + ABI_SHARED_AT + store->layout.tables.offset + store->probes);
}

static struct abi_extent whole_extent(uint64_t start, uint64_t end) {
    end = align_up(end, ABI_PAGE);
    return (struct abi_extent){.start = start, .end = end, .limit = end};
}

void store_describe(const struct store *store, uint64_t region, struct abi_config *config) {
    const struct abi_layout *layout = &store->layout;
    uint64_t address = region + ABI_SHARED_AT, heap = address + layout->heap.offset;
    config->layout = *layout;
    config->tables = (void *)(address + layout->tables.offset);
    config->sites = (void *)config->tables;
    config->probes = store_probes(store, region);
    config->names_mask = layout->tables.size - 8;
    config->stack_buckets = (void *)(address + layout->stack_buckets.offset);
    config->stack_nodes = (void *)(address + layout->stack_nodes.offset);
    config->variable_buckets = (void *)(address + layout->variable_buckets.offset);
    config->variable_nodes = (void *)(address + layout->variable_nodes.offset);
    config->heap = (void *)heap;
    struct abi_extent *extents = config->extents;
    extents[ABI_PART_PENDING] =
        whole_extent(region + ABI_PENDING_AT, region + ABI_PENDING_AT + sizeof(struct abi_pending));
    extents[ABI_PART_STACKS] =
        whole_extent((uintptr_t)config->stack_buckets, (uintptr_t)config->stack_nodes + layout->stack_nodes.size);
    extents[ABI_PART_VARIABLES] = whole_extent((uintptr_t)config->variable_buckets,
                                               (uintptr_t)config->variable_nodes + layout->variable_nodes.size);
    extents[ABI_PART_CONTEXTS] = whole_extent(heap, heap + layout->pool_offset);
    extents[ABI_PART_POOL] = whole_extent(heap + layout->pool_offset, heap + layout->heap.size);
}

static bool is_full(const struct store *store, const char *what, struct error *err) {
    error_set(err, "dowse has no more room for %s", what);
    if (store->limited_by)
        return error_remedy(err, "raise `%s`", store->limited_by);
    return error_remedy(err, "enable fewer probes, or trace fewer programs in one run");
}

bool store_check_globals(const struct store *store, uint64_t size, struct error *err) {
    return size <= store->layout.globals.size || is_full(store, "the script's variables", err);
}

static char *table_at(const struct store *store, uint64_t offset) {
    return store->bytes + store->layout.tables.offset + offset;
}

static bool take_room(struct store *store, uint64_t size, uint64_t alignment, uint32_t *offset) {
    uint64_t start = align_up(store->tables_used, alignment);
    if (size > store->layout.tables.size - start)
        return false;
    *offset = (uint32_t)start;
    store->tables_used = align_up(start + size, 8);
    return true;
}

struct abi_site *store_site(const struct store *store, uint32_t index) {
    return (struct abi_site *)table_at(store, 0) + index;
}

bool store_add_site(struct store *store, const struct abi_site *site, uint32_t *index, struct error *err) {
    uint32_t offset = 0;
    if (!take_room(store, sizeof(*site), sizeof(*site), &offset))
        return is_full(store, "sites", err);
    *index = offset / sizeof(*site);
    store->site_count = *index + 1;
    *store_site(store, *index) = *site;
    return true;
}

bool store_add_table(struct store *store, const void *bytes, size_t size, uint32_t *offset, struct error *err) {
    if (!take_room(store, size, 8, offset))
        return is_full(store, "unwind rules", err);
    if (size)
        memcpy(table_at(store, *offset), bytes, size);
    return true;
}

/* A target goes on with the old array, which has all of its probes, until it is armed again. */
static bool grow_probes(struct store *store) {
    uint32_t capacity = MAX(64, 2 * store->probe_capacity), offset = 0;
    if (!take_room(store, capacity * sizeof(struct abi_probe), 8, &offset))
        return false;
    memcpy(table_at(store, offset), table_at(store, store->probes), store->probe_capacity * sizeof(struct abi_probe));
    store->probes = offset;
    store->probe_capacity = capacity;
    return true;
}

bool store_add_probe(struct store *store, const struct probe_name *name, uint32_t string_size, struct error *err) {
    if (store->probe_count + 1 >= store->probe_capacity && !grow_probes(store))
        return is_full(store, "probes", err);
    struct abi_probe *probe = (struct abi_probe *)table_at(store, store->probes) + store->probe_count + 1;
    for (int field = 0; field < PROBE_FIELDS; field++) {
        size_t length = strnlen(name->fields[field], string_size - 1);
        struct map_entry *entry = map_insert(&store->names, name->fields[field], length);
        if (!entry->value) {
            uint32_t offset = 0;
            if (!take_room(store, length + 1, 8, &offset))
                return is_full(store, "the names of probes", err);
            entry->value = (void *)(uintptr_t)offset;
            memcpy(table_at(store, offset), entry->key, length);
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
