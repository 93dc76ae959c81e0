/* consume/histogram.h: draws distributions: a bar for each bucket, or under `aggpack` a character for each. */
#pragma once

#include "base/options.h"
#include "base/text.h"
#include "consume/totals.h"

/* What the bars of one drawing are measured against. Zero it, then add each count. */
struct bar_scale {
    long double full; /* the count that would fill the whole width */
    bool has_positive, has_negative;
};

void bar_scale_add(struct bar_scale *scale, const struct options *options, int64_t count);
void histogram_print_heading(struct text *out, const char *label, int label_width);
/* The bar and the count, to the end of the line. */
void histogram_print_bar(struct text *out, const struct options *options, const struct bar_scale *scale, int64_t count,
                         int64_t normal);
void histogram_print(struct text *out, const struct options *options, const struct ir_aggregation *aggregation,
                     const struct total *total);

struct bucket_range {
    uint32_t first, last; /* both included; `first` is the greater while there are none */
};

#define NO_BUCKETS ((struct bucket_range){UINT32_MAX, 0})

void bucket_range_add(struct bucket_range *range, const struct ir_aggregation *aggregation, const struct total *total);
/* For quantize() and lquantize(). `used` has the buckets that any row uses. */
void histogram_print_packed_heading(struct text *out, const struct ir_aggregation *aggregation,
                                    struct bucket_range used, int key_width);
void histogram_print_packed(struct text *out, const struct options *options, const struct ir_aggregation *aggregation,
                            struct bucket_range used, const struct total *total);
