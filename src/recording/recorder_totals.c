/* Keeps the instruments' aggregations in the file, with their keys as text. */
#include "recording/recorder_private.h"

#include "recording/wire.h"

enum { ROWS_WORTH_REPEATING = 2000 };

static const char *spell_key(struct recorder *recorder, struct arena *arena, const struct value *key) {
    struct text text = {0};
    if (key->type->kind == IR_VALUE_USER_STACK || key->type->kind == IR_VALUE_KERNEL_STACK) {
        VECTOR_EACH (frame, &symbols_stack(&recorder->symbols, key->words[0])->frames)
            text_printf(&text, "%s%s", text.length ? "\n" : "", (*frame)->text);
    } else if (key->type->kind == IR_VALUE_SYMBOL) {
        text_append_string(&text, print_symbol_text(&recorder->context.printer, key));
    } else if (key->type->kind == IR_VALUE_STRING) {
        text_append(&text, key->bytes, key->length);
    } else if (key->type->kind == IR_VALUE_BYTES) {
        for (size_t i = 0; i < key->length; i++)
            text_printf(&text, "%02x", (unsigned char)key->bytes[i]);
    } else if (key->type->kind == IR_VALUE_FLOAT) {
        text_printf(&text, "%Lg", value_float(key->bytes, key->type->size));
    } else {
        enum column_type type = key->type->is_signed ? COLUMN_INT : COLUMN_UINT;
        datum_spell(&text, key->type->is_pointer ? COLUMN_POINTER : type, &(struct datum){.bits = key->words[0]});
    }
    const char *spelled = arena_strdup(arena, text_string(&text));
    text_free(&text);
    return spelled;
}

static struct aggregation_row convert_row(struct recorder *recorder, struct arena *arena,
                                          const struct ir_aggregation *aggregation, const struct row *row) {
    const struct total *total = row->cells[0].total;
    struct aggregation_row converted = {.keys = ARENA_ARRAY(arena, const char *, aggregation->key_count + 1)};
    for (uint32_t i = 0; i < aggregation->key_count; i++)
        converted.keys[i] = spell_key(recorder, arena, &row->keys[i]);
    if (!aggregation_has_buckets(aggregation)) {
        converted.value = total_value(aggregation, total->state, total->normal);
        return converted;
    }
    uint32_t first = 0, end = aggregation->word_count;
    while (first < end && total->state[first] == 0)
        first++;
    while (end > first && total->state[end - 1] == 0)
        end--;
    for (uint32_t i = first; i < end; i++) {
        int64_t count = total_divide(total->state[i], total->normal);
        bool is_below = i == 0 && aggregation->function != IR_QUANTIZE;
        VECTOR_PUSH_IN(arena, &converted.buckets,
                       {is_below ? INT64_MIN : aggregation_bucket_label(aggregation, i), count});
        converted.value = add_wrapping(converted.value, count);
    }
    return converted;
}

/* NULL if no clause updates it. */
static const struct instrument_state *owner_of(const struct recorder *recorder, size_t aggregation) {
    VECTOR_EACH (clause, &recorder->session.program->clauses)
        VECTOR_EACH (instruction, &clause->instructions)
            if (instruction->opcode == IR_AGGREGATE && instruction->id == aggregation)
                return &recorder->instruments.items[clause->source];
    return NULL;
}

/* After such an action, two savings no longer differ by just the updates between them. */
static bool is_rewritten(const struct ir_program *program, size_t aggregation) {
    VECTOR_EACH (action, &program->actions) {
        bool rewrites =
            action->kind == IR_ACTION_CLEAR || action->kind == IR_ACTION_TRUNC || action->kind == IR_ACTION_NORMALIZE;
        for (uint32_t i = 0; rewrites && i < action->aggregation_count; i++)
            if (action->aggregations[i] == aggregation)
                return true;
    }
    return false;
}

static void save(struct recorder *recorder, struct totals *totals, uint32_t instrument) {
    static const char *const functions[] = {"count",  "sum",      "min",       "max",       "avg",
                                            "stddev", "quantize", "lquantize", "llquantize"};
    const struct ir_aggregation *aggregation = totals->aggregation;
    struct recording_aggregation saved = {.instrument = instrument,
                                          .name = aggregation->name,
                                          .function = functions[aggregation->function],
                                          .key_count = aggregation->key_count};
    struct rows rows;
    rows_open(&rows, &totals, 1, &(struct row_order){.reversed = true});
    VECTOR_EACH (row, &rows.sorted)
        VECTOR_PUSH_IN(&rows.arena, &saved.rows, convert_row(recorder, &rows.arena, aggregation, *row));
    writer_put_aggregation(recorder->writer, &saved);
    rows_close(&rows);
}

void totals_note_update(struct recorder *recorder, uint32_t aggregation) {
    if (!recorder->unsaved[aggregation].exist)
        recorder->unsaved[aggregation] = (struct unsaved_updates){true, recorder->totals_saved_at};
}

void totals_save(struct recorder *recorder, bool is_final) {
    const struct ir_program *program = recorder->session.program;
    uint64_t now = recorder_now(recorder);
    if (!is_final && program->aggregations.count)
        engine_snapshot(recorder->session.engine);
    for (size_t i = 0; i < program->aggregations.count; i++) {
        struct totals *totals = &recorder->context.totals[i];
        struct unsaved_updates *unsaved = &recorder->unsaved[i];
        const struct instrument_state *owner = owner_of(recorder, i);
        if (!owner || !(is_final || (unsaved->exist && totals->entries.entries.count <= ROWS_WORTH_REPEATING)))
            continue;
        if (!is_rewritten(program, i))
            writer_date_aggregation(recorder->writer, unsaved->exist ? unsaved->since : now, now);
        save(recorder, totals, owner->index);
        unsaved->exist = false;
    }
    recorder->totals_saved_at = now;
}
