/* recording/field.h: packs one field of a block's events, and unpacks it.
 * The numbers become small, as distances from the least or from the one before. They are then split into planes, each
 * with one byte of every number, and zstd compresses each plane by its own statistics. */
#pragma once

#include "recording/format.h"
#include "recording/wire.h"

#include <zstd.h>

/* A zeroed codec is ready. */
struct field_codec {
    ZSTD_CCtx *compressor;
    ZSTD_DCtx *decompressor;
    bool is_hurried; /* compresses less, and sooner */
    struct text packed, compressed;
    uint64_t numbers[BLOCK_EVENTS];
    uint8_t plane[BLOCK_EVENTS];
};

/* `count` is from 1 to BLOCK_EVENTS. The field starts with its length, so wire_get_bytes finds or skips it. */
void field_pack(struct field_codec *codec, struct text *out, const uint64_t *values, size_t count);
bool field_unpack(struct field_codec *codec, struct wire field, uint64_t *values, size_t count);
void field_fill(uint64_t *numbers, size_t count, uint64_t value);

/* A run of bytes whose length the reader knows. */
void plane_pack(struct field_codec *codec, struct text *out, const void *bytes, size_t size);
bool plane_unpack(struct field_codec *codec, struct wire *wire, void *bytes, size_t size);
void field_codec_close(struct field_codec *codec);
