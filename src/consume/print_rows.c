/* consume/print_rows.c: a table of aggregations, by a format or in one of the default layouts. */
#include "consume/histogram.h"
#include "consume/print.h"

#include <math.h>

static void end_row(const struct printer *printer) {
    if (printer->output)
        output_flush_if_full(printer->output);
}

static void print_keys(const struct printer *printer, const struct rows *rows, const struct row *row, bool narrow) {
    for (uint32_t i = 0; i < rows->key_count; i++)
        print_key(printer, &row->keys[i], narrow);
}

static int narrow_keys_width(const struct ir_aggregation *aggregation) {
    int width = 0;
    for (uint32_t i = 0; i < aggregation->key_count; i++)
        width += print_narrow_key_width(&aggregation->keys[i]);
    return width;
}

static void print_plain_row(const struct printer *printer, const struct rows *rows, const struct row *row) {
    print_keys(printer, rows, row, false);
    for (size_t i = 0; i < rows->column_count; i++) {
        const struct ir_aggregation *aggregation = rows->columns[i]->aggregation;
        const struct total *total = row->cells[i].total;
        if (aggregation_has_buckets(aggregation)) {
            histogram_print(printer->out, printer->options, aggregation, total);
        } else {
            text_append_char(printer->out, ' ');
            print_integer(printer->out, (uint64_t)total_value(aggregation, total->state, total->normal), true, 16);
        }
    }
    text_append_char(printer->out, '\n');
}

/* agghist: a bar for each key. */
static void print_bars(const struct printer *printer, const struct rows *rows) {
    const struct ir_aggregation *aggregation = rows->columns[0]->aggregation;
    struct bar_scale scale = {0};
    VECTOR_EACH (row, &rows->sorted)
        bar_scale_add(&scale, printer->options, total_value(aggregation, (*row)->cells[0].total->state, 1));
    if (printer->options->aggzoom)
        scale.full = floorl(scale.full);
    int width = narrow_keys_width(aggregation);
    histogram_print_heading(printer->out, width ? "key" : "value", width ? width : 16);
    VECTOR_EACH (row, &rows->sorted) {
        const struct total *total = (*row)->cells[0].total;
        print_keys(printer, rows, *row, true);
        text_append_char(printer->out, ' ');
        histogram_print_bar(printer->out, printer->options, &scale, total_value(aggregation, total->state, 1),
                            total->normal);
        end_row(printer);
    }
}

/* aggpack: a line for each key. */
static void print_packed(const struct printer *printer, const struct rows *rows) {
    const struct ir_aggregation *aggregation = rows->columns[0]->aggregation;
    struct bucket_range used = NO_BUCKETS;
    VECTOR_EACH (row, &rows->sorted)
        bucket_range_add(&used, aggregation, (*row)->cells[0].total);
    histogram_print_packed_heading(printer->out, aggregation, used, narrow_keys_width(aggregation));
    VECTOR_EACH (row, &rows->sorted) {
        print_keys(printer, rows, *row, true);
        histogram_print_packed(printer->out, printer->options, aggregation, used, (*row)->cells[0].total);
        end_row(printer);
    }
}

void print_rows(const struct printer *printer, const struct rows *rows, const struct format *format) {
    enum ir_aggregating_function function = rows->columns[0]->aggregation->function;
    bool is_alone = !format && rows->column_count == 1 && rows->sorted.count > 0;
    if (is_alone && printer->options->agghist && function < IR_QUANTIZE && function != IR_MIN && function != IR_MAX) {
        print_bars(printer, rows);
        return;
    }
    if (is_alone && printer->options->aggpack && (function == IR_QUANTIZE || function == IR_LQUANTIZE)) {
        print_packed(printer, rows);
        return;
    }
    VECTOR_EACH (row, &rows->sorted) {
        const struct value *keys = (*row)->keys;
        if (format)
            print_format(printer, format, (struct format_arguments){keys, keys + rows->key_count, rows, *row, 0});
        else
            print_plain_row(printer, rows, *row);
        end_row(printer);
    }
}
