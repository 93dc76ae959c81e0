#include "consume/histogram.h"

#include "base/digits.h"

#include <inttypes.h>
#include <stdio.h>

enum { BAR_WIDTH = 40, EIGHTHS = 8, LABEL_LIMIT = 32 };

/* The block elements U+2581 to U+2588 grow upwards; U+258F down to U+2588 grow to the right. */
enum { LOWEST_BLOCK = 0x81, FULL_BLOCK = 0x88, THINNEST_BLOCK = 0x8f };

static void append_block(struct text *out, unsigned last_byte) {
    text_append(out, (char[]){'\xe2', '\x96', (char)last_byte}, 3);
}

void bar_scale_add(struct bar_scale *scale, const struct options *options, int64_t count) {
    long double size = (long double)magnitude_of(count);
    /* Zoomed, the longest bar takes 95% of the width. */
    scale->full = options->aggzoom ? MAX(scale->full, size * (1 / 0.95)) : scale->full + size;
    scale->has_positive |= count > 0;
    scale->has_negative |= count < 0;
}

static long double share_of(const struct bar_scale *scale, int64_t count, size_t width) {
    return count ? (long double)magnitude_of(count) * (long double)width / scale->full : 0;
}

static size_t rounded_share_of(const struct bar_scale *scale, int64_t count, size_t width) {
    return (size_t)(2 * share_of(scale, count, width) + 1) / 2;
}

void histogram_print_heading(struct text *out, const char *label, int label_width) {
    text_printf(out, "\n%*s  ------------- Distribution ------------- count    \n", label_width, label);
}

static void draw_smooth_bar(struct text *out, long double length) {
    size_t whole = (size_t)length;
    unsigned eighths = (unsigned)((length - (long double)whole) * EIGHTHS);
    text_append_char(out, '|');
    for (size_t i = 0; i < whole; i++)
        append_block(out, FULL_BLOCK);
    if (eighths)
        append_block(out, THINNEST_BLOCK + 1 - eighths);
    text_repeat(out, ' ', BAR_WIDTH - whole - (eighths != 0));
}

/* Negative counts grow to the left of the axis. */
static void draw_bar(struct text *out, const struct bar_scale *scale, int64_t count) {
    size_t left = scale->has_negative ? BAR_WIDTH / (1 + scale->has_positive) : 0;
    size_t length = rounded_share_of(scale, count, count < 0 ? left : BAR_WIDTH - left);
    char *line = memset(text_extend(out, BAR_WIDTH + 1), ' ', BAR_WIDTH + 1);
    line[left] = '|';
    memset(count < 0 ? line + left - length : line + left + 1, '@', length);
}

void histogram_print_bar(struct text *out, const struct options *options, const struct bar_scale *scale, int64_t count,
                         int64_t normal) {
    if (options->encoding == ENCODING_UTF8 && !scale->has_negative)
        draw_smooth_bar(out, share_of(scale, count, BAR_WIDTH));
    else
        draw_bar(out, scale, count);
    text_printf(out, " %-9" PRId64 "\n", total_divide(count, normal));
}

void bucket_range_add(struct bucket_range *range, const struct ir_aggregation *aggregation, const struct total *total) {
    for (uint32_t i = 0; i < aggregation->word_count; i++)
        if (total->state[i])
            *range = (struct bucket_range){MIN(range->first, i), MAX(range->last, i)};
}

/* The used buckets, and an empty one on each side. */
static struct bucket_range shown_range(const struct ir_aggregation *aggregation, struct bucket_range used) {
    if (used.first > used.last) {
        static const uint32_t middles[] = {
            [IR_QUANTIZE] = IR_QUANTIZE_ZERO_BUCKET, [IR_LQUANTIZE] = 1, [IR_LLQUANTIZE] = 0};
        used.first = used.last = middles[aggregation->function];
    }
    return (struct bucket_range){used.first - (used.first > 0), MIN(used.last + 1, aggregation->word_count - 1)};
}

static const char *label_bucket(char label[LABEL_LIMIT], const struct ir_aggregation *aggregation, uint32_t bucket) {
    const char *relation = "";
    if (aggregation->function != IR_QUANTIZE && (bucket == 0 || bucket + 1 == aggregation->word_count))
        relation = bucket == 0 ? "< " : ">= ";
    snprintf(label, LABEL_LIMIT, "%s%" PRId64, relation, aggregation_bucket_label(aggregation, bucket));
    return label;
}

static struct bar_scale scale_of(const struct options *options, const struct total *total, struct bucket_range range) {
    struct bar_scale scale = {0};
    for (uint32_t i = range.first; i <= range.last; i++)
        bar_scale_add(&scale, options, total->state[i]);
    return scale;
}

void histogram_print(struct text *out, const struct options *options, const struct ir_aggregation *aggregation,
                     const struct total *total) {
    struct bucket_range range = NO_BUCKETS;
    bucket_range_add(&range, aggregation, total);
    range = shown_range(aggregation, range);
    struct bar_scale scale = scale_of(options, total, range);
    histogram_print_heading(out, "value", 16);
    for (uint32_t i = range.first; i <= range.last; i++) {
        char label[LABEL_LIMIT];
        text_printf(out, "%16s ", label_bucket(label, aggregation, i));
        histogram_print_bar(out, options, &scale, total->state[i], total->normal);
    }
}

struct packed_layout {
    struct bucket_range range;
    int first_width, last_width; /* of the labels at the two ends */
};

static int label_width(const struct ir_aggregation *aggregation, uint32_t bucket) {
    char label[LABEL_LIMIT];
    int length = (int)strlen(label_bucket(label, aggregation, bucket));
    return MAX(4, length);
}

static struct packed_layout lay_out_packed(const struct ir_aggregation *aggregation, struct bucket_range used) {
    if (aggregation->function != IR_QUANTIZE)
        return (struct packed_layout){{0, aggregation->word_count - 1}, 7, 8};
    struct bucket_range range = shown_range(aggregation, used);
    if (used.first == IR_QUANTIZE_ZERO_BUCKET || used.first > used.last)
        range.first = IR_QUANTIZE_ZERO_BUCKET;
    return (struct packed_layout){range, label_width(aggregation, range.first), label_width(aggregation, range.last)};
}

void histogram_print_packed_heading(struct text *out, const struct ir_aggregation *aggregation,
                                    struct bucket_range used, int key_width) {
    struct packed_layout layout = lay_out_packed(aggregation, used);
    text_printf(out, "\n%*s %*s .", key_width, key_width ? "key" : "", layout.first_width, "min");
    text_repeat(out, '-', layout.range.last - layout.range.first + 1);
    text_printf(out, ". %-*s | count\n", layout.last_width, "max");
}

static bool packs_as_ascii(const struct options *options) {
    const char *terminal = getenv("TERM");
    return options->encoding == ENCODING_ASCII ||
           (options->encoding == ENCODING_DEFAULT && terminal && string_equals(terminal, "dumb"));
}

static void draw_packed_bucket(struct text *out, const struct bar_scale *scale, int64_t count, bool ascii) {
    size_t height = rounded_share_of(scale, count, count < 0 ? 5 : EIGHTHS - 1);
    if (count == 0)
        text_append_char(out, ' ');
    else if (count < 0)
        text_append_char(out, height < 4 ? 'v' : 'V');
    else if (ascii)
        text_append_char(out, "_xxX"[height / 2]);
    else
        append_block(out, LOWEST_BLOCK + (unsigned)height);
}

void histogram_print_packed(struct text *out, const struct options *options, const struct ir_aggregation *aggregation,
                            struct bucket_range used, const struct total *total) {
    struct packed_layout layout = lay_out_packed(aggregation, used);
    struct bar_scale scale = scale_of(options, total, layout.range);
    bool ascii = packs_as_ascii(options);
    char label[LABEL_LIMIT];
    text_printf(out, "%*s :", layout.first_width + 1, label_bucket(label, aggregation, layout.range.first));
    uint64_t count = 0;
    for (uint32_t i = layout.range.first; i <= layout.range.last; i++) {
        draw_packed_bucket(out, &scale, total->state[i], ascii);
        count += (uint64_t)total->state[i];
    }
    text_printf(out, ": %-*s | %" PRId64 "\n", layout.last_width, label_bucket(label, aggregation, layout.range.last),
                (int64_t)count);
}
