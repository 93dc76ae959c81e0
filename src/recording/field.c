#include "recording/field.h"

#include <stdlib.h>

/* x86-64: these loops need AVX2 to be vectorised well; the loader picks the version.
 * Only on static functions: clang 14 does not export the plain name of a cloned one. */
#define VECTORISED __attribute__((target_clones("avx2", "default")))

enum field_mode { FIELD_FROM_LEAST, FIELD_RISING, FIELD_WANDERING, FIELD_MODES };
enum plane_mode { PLANE_CONSTANT, PLANE_RAW, PLANE_ZSTD };
/* Short matches in noise cost time and save nothing. */
enum { COMPRESSION_LEVEL = 1, SHORTEST_MATCH = 7, SMALLEST_TO_COMPRESS = 32 };
/* A third of the time, for two or three times the bytes. */
enum { HURRIED_LEVEL = -50, HURRIED_HASH_BITS = 8 };

static size_t compress(struct field_codec *codec, const void *bytes, size_t size) {
    if (!codec->compressor && !(codec->compressor = ZSTD_createCCtx()))
        abort();
    ZSTD_CCtx_reset(codec->compressor, ZSTD_reset_session_only); /* the last plane may not have fitted */
    ZSTD_CCtx_setParameter(codec->compressor, ZSTD_c_compressionLevel,
                           codec->is_hurried ? HURRIED_LEVEL : COMPRESSION_LEVEL);
    ZSTD_CCtx_setParameter(codec->compressor, ZSTD_c_hashLog, codec->is_hurried ? HURRIED_HASH_BITS : 0);
    ZSTD_CCtx_setParameter(codec->compressor, ZSTD_c_minMatch, SHORTEST_MATCH);
    text_truncate(&codec->compressed, 0);
    return ZSTD_compress2(codec->compressor, text_extend(&codec->compressed, size), size, bytes, size);
}

void plane_pack(struct field_codec *codec, struct text *out, const void *bytes, size_t size) {
    const uint8_t *plane = bytes;
    if (size > 0 && memcmp(plane, plane + 1, size - 1) == 0) {
        WIRE_PUT(out, PLANE_CONSTANT, plane[0]);
        return;
    }
    size_t compressed = size < SMALLEST_TO_COMPRESS ? size : compress(codec, bytes, size);
    bool is_smaller = compressed < size; /* zstd's errors are huge numbers */
    wire_put(out, is_smaller ? PLANE_ZSTD : PLANE_RAW);
    wire_put_bytes(out, is_smaller ? codec->compressed.bytes : bytes, is_smaller ? compressed : size);
}

bool plane_unpack(struct field_codec *codec, struct wire *wire, void *bytes, size_t size) {
    uint64_t mode = wire_get_below(wire, PLANE_ZSTD + 1);
    if (mode == PLANE_CONSTANT) {
        memset(bytes, (int)wire_get_below(wire, UINT8_MAX + 1), size);
        return !wire->has_failed;
    }
    struct wire stored = wire_get_bytes(wire);
    if (stored.has_failed || (mode == PLANE_RAW && wire_left(&stored) != size))
        return false;
    if (mode == PLANE_RAW) {
        memcpy(bytes, stored.next, size);
        return true;
    }
    if (!codec->decompressor && !(codec->decompressor = ZSTD_createDCtx()))
        abort();
    return ZSTD_decompressDCtx(codec->decompressor, bytes, size, stored.next, wire_left(&stored)) == size;
}

static unsigned width_of(uint64_t bits) {
    return bits ? 64 - (unsigned)__builtin_clzll(bits) : 0;
}

/* Leaves each number's distance from the one before, and returns all their bits. */
VECTORISED static uint64_t take_steps(uint64_t *restrict steps, const uint64_t *restrict values, size_t count) {
    uint64_t bits = steps[0] = 0;
    for (size_t i = 1; i < count; i++)
        bits |= steps[i] = values[i] - values[i - 1];
    return bits;
}

VECTORISED static uint64_t fold_signs(uint64_t *steps, size_t count) {
    uint64_t bits = 0;
    for (size_t i = 0; i < count; i++)
        bits |= steps[i] = steps[i] << 1 ^ -(steps[i] >> 63);
    return bits;
}

/* Returns the distance from the least to the greatest. */
VECTORISED static uint64_t find_range(const uint64_t *values, size_t count, uint64_t *least) {
    int64_t low = INT64_MAX, high = INT64_MIN;
    for (size_t i = 0; i < count; i++) {
        low = MIN(low, (int64_t)values[i]);
        high = MAX(high, (int64_t)values[i]);
    }
    *least = (uint64_t)low;
    return (uint64_t)high - (uint64_t)low;
}

VECTORISED static void split_plane(uint8_t *restrict plane, const uint64_t *restrict numbers, size_t count,
                                   uint64_t base, unsigned shift) {
    for (size_t i = 0; i < count; i++)
        plane[i] = (uint8_t)((numbers[i] - base) >> shift);
}

VECTORISED static void join_plane(uint64_t *restrict numbers, const uint8_t *restrict plane, size_t count,
                                  unsigned shift) {
    for (size_t i = 0; i < count; i++)
        numbers[i] += (uint64_t)plane[i] << shift;
}

VECTORISED static void fill(uint64_t *numbers, size_t count, uint64_t value) {
    for (size_t i = 0; i < count; i++)
        numbers[i] = value;
}

void field_fill(uint64_t *numbers, size_t count, uint64_t value) {
    fill(numbers, count, value);
}

void field_pack(struct field_codec *codec, struct text *out, const uint64_t *values, size_t count) {
    enum field_mode mode = FIELD_FROM_LEAST;
    uint64_t base = values[0], bits = 0;
    if (memcmp(values, values + 1, (count - 1) * sizeof(*values)) != 0) {
        bits = take_steps(codec->numbers, values, count);
        mode = (int64_t)bits < 0 ? FIELD_WANDERING : FIELD_RISING;
    }
    if (mode == FIELD_WANDERING) {
        uint64_t least = 0, range = find_range(values, count, &least);
        bits = fold_signs(codec->numbers, count);
        if (width_of(range) <= width_of(bits)) {
            mode = FIELD_FROM_LEAST;
            base = least;
            bits = range;
        }
    }
    unsigned plane_count = (width_of(bits) + 7) / 8;
    text_truncate(&codec->packed, 0);
    WIRE_PUT(&codec->packed, mode, base, plane_count);
    for (unsigned i = 0; i < plane_count; i++) {
        bool is_direct = mode == FIELD_FROM_LEAST;
        split_plane(codec->plane, is_direct ? values : codec->numbers, count, is_direct ? base : 0, 8 * i);
        plane_pack(codec, &codec->packed, codec->plane, count);
    }
    wire_put_bytes(out, codec->packed.bytes, codec->packed.length);
}

bool field_unpack(struct field_codec *codec, struct wire field, uint64_t *values, size_t count) {
    uint64_t mode = wire_get_below(&field, FIELD_MODES);
    uint64_t base = wire_get(&field);
    unsigned plane_count = wire_get_id(&field, sizeof(uint64_t) + 1);
    field_fill(values, count, mode == FIELD_FROM_LEAST ? base : 0);
    for (unsigned i = 0; i < plane_count; i++) {
        if (!plane_unpack(codec, &field, codec->plane, count))
            return false;
        join_plane(values, codec->plane, count, 8 * i);
    }
    for (size_t i = 0; mode != FIELD_FROM_LEAST && i < count; i++)
        values[i] = base += mode == FIELD_RISING ? values[i] : (uint64_t)unzigzag(values[i]);
    return !field.has_failed;
}

void field_codec_close(struct field_codec *codec) {
    ZSTD_freeCCtx(codec->compressor);
    ZSTD_freeDCtx(codec->decompressor);
    text_free(&codec->packed);
    text_free(&codec->compressed);
}
