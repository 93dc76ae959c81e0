#include "recording/table.h"

#include <ctype.h>
#include <string.h>

enum { WIDEST_PADDING = 60, PART_SIZE = 1 << 20 };

void text_append_one_line(struct text *out, const char *text) {
    static const char breaks[] = "\n\t\r", letters[] = "ntr";
    while (*text) {
        size_t length = strcspn(text, breaks);
        output_append_harmless(out, text, length);
        text += length;
        if (*text)
            text_printf(out, "\\%c", letters[strchr(breaks, *text++) - breaks]);
    }
}

void output_line(struct output *output, const char *format, ...) {
    struct text line = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&line, format, arguments);
    va_end(arguments);
    text_append_one_line(&output->buffer, text_string(&line));
    text_append_char(&output->buffer, '\n');
    output_flush_if_full(output);
    text_free(&line);
}

static size_t width_of(const char *text) {
    size_t width = 0;
    for (; *text; text++)
        width += (*text & 0xc0) != 0x80;
    return width;
}

/* The cell is in `scratch`. */
static void end_cell(struct table *table, size_t column) {
    size_t start = table->cells.length;
    text_append_one_line(&table->cells, text_string(&table->scratch));
    text_append_char(&table->cells, '\0');
    size_t width = width_of(table->cells.bytes + start);
    table->widths[column] = MAX(table->widths[column], MIN(width, (size_t)WIDEST_PADDING));
    text_truncate(&table->scratch, 0);
}

static void advance(struct table *table) {
    end_cell(table, table->next_column);
    table->next_column = (table->next_column + 1) % table->column_count;
    if (table->next_column == 0 && table->cells.length > PART_SIZE)
        table_flush(table);
}

void table_heading(struct table *table, const char *title, bool is_text) {
    for (; *title; title++)
        text_append_char(&table->scratch, (char)toupper((unsigned char)*title));
    table->is_text[table->column_count] = is_text;
    end_cell(table, table->column_count++);
}

void table_cell(struct table *table, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&table->scratch, format, arguments);
    va_end(arguments);
    advance(table);
}

void table_quantity(struct table *table, enum column_type unit, int64_t quantity) {
    quantity_describe(&table->scratch, unit, quantity);
    advance(table);
}

static const char *print_row(const struct table *table, const char *cell) {
    struct text *out = &table->output->buffer;
    size_t owed = 0; /* blanks, which are left out at the end of the line */
    for (size_t i = 0; i < table->column_count; i++, cell += strlen(cell) + 1) {
        size_t padding = table->widths[i] - MIN(table->widths[i], width_of(cell));
        owed += 2 + (table->is_text[i] ? 0 : padding);
        if (*cell) {
            text_repeat(out, ' ', owed);
            text_append_string(out, cell);
            owed = 0;
        }
        owed += table->is_text[i] ? padding : 0;
    }
    text_append_char(out, '\n');
    return cell;
}

void table_flush(struct table *table) {
    for (size_t done = 0; done < table->cells.length; output_flush_if_full(table->output))
        done = (size_t)(print_row(table, table->cells.bytes + done) - table->cells.bytes);
    text_truncate(&table->cells, 0);
}

void table_close(struct table *table) {
    table_flush(table);
    text_free(&table->cells);
    text_free(&table->scratch);
}
