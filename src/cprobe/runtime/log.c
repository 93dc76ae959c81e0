/* log(): raw values into a chunk of the mapped file that only this thread fills. */
#include "cprobe/runtime/runtime.h"

void ap_RegisterApdRingChangeCallback(void (*callback)(void)) {
    if (callback && runtime.callback_count < LIBRARY_LIMIT)
        runtime.callbacks[runtime.callback_count++] = callback;
}

void log_release(void) {
    if (local.chunk)
        __atomic_store_n(&local.chunk->is_held, false, __ATOMIC_RELEASE);
    local.chunk = NULL;
}

static bool is_mapped(const struct log_header *header, uint64_t sequence) {
    uint64_t end = log_end_of(header, sequence);
    return end <= __atomic_load_n(&runtime.log_mapped, __ATOMIC_SEQ_CST) || log_map_reach(end);
}

/* A ring passes over the chunks that threads are still filling. Sets `*has_moved` on entering another file. */
static bool take_chunk(bool *has_moved) {
    struct log_header *header = runtime.logs[0];
    uint64_t in_file = header->chunks_in_file, files = runtime.control->log_count;
    log_release();
    for (uint64_t tries = 0; tries < in_file * files; tries++) {
        if (files == 1 && __atomic_load_n(&header->chunks_taken, __ATOMIC_RELAXED) >= in_file)
            break;
        if (!is_mapped(header, __atomic_load_n(&header->chunks_taken, __ATOMIC_RELAXED)))
            break;
        uint64_t sequence = __atomic_fetch_add(&header->chunks_taken, 1, __ATOMIC_SEQ_CST);
        if ((files == 1 && sequence >= in_file) || !is_mapped(header, sequence))
            break;
        struct log_chunk *chunk = (struct log_chunk *)((char *)runtime.logs[sequence / in_file % files] +
                                                       LOG_HEADER_SIZE + sequence % in_file * header->chunk_size);
        *has_moved |= sequence && sequence % in_file == 0;
        if (__atomic_exchange_n(&chunk->is_held, true, __ATOMIC_ACQUIRE))
            continue;
        __atomic_fetch_add(&header->overwritten, chunk->fill.record_count, __ATOMIC_RELAXED);
        bool is_new = !chunk->tid;
        __atomic_store_n(&chunk->fill.word, 0, __ATOMIC_RELEASE);
        chunk->sequence = sequence;
        chunk->tid = local.thread ? local.thread->tid : header->pid;
        if (is_new)
            __atomic_fetch_add(&header->chunks_in_use, 1, __ATOMIC_RELEASE);
        local.chunk = chunk;
        return true;
    }
    __atomic_fetch_add(&header->dropped, 1, __ATOMIC_RELAXED);
    return false;
}

static inline char *put_word(char *at, uint64_t word, uint64_t *sum) {
    __builtin_memcpy(at, &word, sizeof(word));
    *sum = log_mix(*sum, word);
    return at + sizeof(word);
}

/* Adds the value to `*sum` too. Returns its end, or NULL if it does not fit. */
static inline char *put_value(char *at, const char *end, const struct ap_LogValue *shape, const void *value,
                              uint64_t *sum) {
    size_t size = shape->size;
    uint64_t word;
    uint32_t half;
    if (__builtin_expect(shape->kind == ap_String, 0)) {
        value = *(const char *const *)value ?: "(null)";
        for (size = 1; size <= (size_t)(end - at) && ((const char *)value)[size - 1];)
            size++;
    }
    if (__builtin_expect(size > (size_t)(end - at), 0))
        return NULL;
    if (__builtin_expect(size == sizeof(word), 1)) {
        __builtin_memcpy(&word, value, sizeof(word));
        return put_word(at, word, sum);
    }
    if (__builtin_expect(size == sizeof(half), 1)) {
        __builtin_memcpy(&half, value, sizeof(half));
        return put_word(at, half, sum);
    }
    const unsigned char *bytes = value;
    for (; size >= sizeof(word); size -= sizeof(word), bytes += sizeof(word)) {
        __builtin_memcpy(&word, bytes, sizeof(word));
        at = put_word(at, word, sum);
    }
    if (!size)
        return at;
    for (word = 0; size-- > 0;)
        word = word << 8 | bytes[size];
    return put_word(at, word, sum);
}

__attribute__((noinline)) static uint64_t ask_time(void) {
    ap_TimeT now;
    ap_GetTime(&now);
    return (uint64_t)now | (runtime.counts_cycles ? LOG_IN_NANOSECONDS : 0);
}

ALWAYS_INLINE bool put_record(struct log_chunk *chunk, const struct ap_LogSite *site, const void *const *values,
                              uint64_t time) {
    union log_fill fill = chunk->fill;
    char *start = chunk->records + fill.used, *at = start + sizeof(struct log_record);
    const char *end = chunk->records + runtime.chunk_room;
    if (at > end)
        return false;
    uint64_t sum = log_record_seed(chunk->sequence, chunk->tid, site->number);
    for (uint32_t i = 0; i < site->count; i++)
        if (site->values[i].kind != ap_Constant && !(at = put_value(at, end, &site->values[i], values[i], &sum)))
            return false;
    struct log_record *record = (struct log_record *)start;
    record->site = (uint16_t)site->number;
    record->size = (uint16_t)(at - start);
    record->checksum = log_record_checksum(sum, time);
    record->time = time;
    const union log_fill more = {.used = (uint32_t)(at - start), .record_count = 1};
    __atomic_store_n(&chunk->fill.word, fill.word + more.word, __ATOMIC_RELEASE);
    return true;
}

static inline uint64_t read_time(void) {
    return runtime.counts_cycles && !runtime.forbids_cycles ? __builtin_ia32_rdtsc() : ask_time(); /* x86-64 */
}

__attribute__((noinline)) static void put_in_next_chunk(const struct ap_LogSite *site, const void *const *values) {
    bool has_moved = false;
    bool is_fresh = local.chunk && local.chunk->fill.used == 0;
    if ((is_fresh || take_chunk(&has_moved)) && !put_record(local.chunk, site, values, read_time()))
        __atomic_fetch_add(&runtime.logs[0]->too_large, 1, __ATOMIC_RELAXED);
    for (uint32_t i = 0; has_moved && local.chunk && i < runtime.callback_count; i++) {
        floats_keep(local.thread);
        runtime.callbacks[i]();
    }
}

void ap_Log(const struct ap_LogSite *site, const void *const *values) {
    if (runtime.logs[0] && (!local.chunk || !put_record(local.chunk, site, values, read_time())))
        put_in_next_chunk(site, values);
}
