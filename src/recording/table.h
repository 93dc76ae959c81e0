/* recording/table.h: columns of text for a terminal. Traced text in a cell stays on its line, and commands nothing.
 * A long table is printed in parts, so its columns may widen on the way. */
#pragma once

#include "base/vector.h"
#include "consume/output.h"
#include "recording/track.h"

enum { TABLE_COLUMNS = COLUMN_LIMIT + 8 };

/* Set `output`, and zero the rest. */
struct table {
    struct output *output;
    size_t column_count, next_column;
    size_t widths[TABLE_COLUMNS];
    bool is_text[TABLE_COLUMNS]; /* such a column is aligned to the left */
    struct text cells;           /* each ends with a NUL */
    struct text scratch;
};

/* All of these come before the first cell. */
void table_heading(struct table *table, const char *title, bool is_text);
/* Cells fill the rows from left to right. */
void table_cell(struct table *table, const char *format, ...) PRINTF_LIKE(2, 3);
void table_quantity(struct table *table, enum column_type unit, int64_t quantity);
/* Prints the whole rows so far. */
void table_flush(struct table *table);
void table_close(struct table *table);

/* As output_append_harmless, with newlines and tabs escaped too. */
void text_append_one_line(struct text *out, const char *text);
/* Prints a line in which the arguments may be traced text. */
void output_line(struct output *output, const char *format, ...) PRINTF_LIKE(2, 3);
