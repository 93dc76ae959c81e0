#include "consume/json_output.h"

#include "consume/typed.h"

void json_output_probe_members(struct json_writer *json, uint32_t id, const struct probe_name *name) {
    static const char *const fields[PROBE_FIELDS] = {"provider", "module", "function", "name"};
    json_write_uint(json_key(json, "id"), id);
    for (size_t i = 0; i < PROBE_FIELDS; i++)
        json_write_string(json_key(json, fields[i]), name->fields[i]);
}

static void write_firing(struct json_writer *json, const struct printer *printer, const struct trace_firing *firing) {
    json_write_uint(json_key(json, "time"), firing->time);
    json_write_uint(json_key(json, "cpu"), firing->cpu);
    json_write_uint(json_key(json, "pid"), firing->pid);
    json_write_uint(json_key(json, "tid"), firing->tid);
    json_begin_object(json_key(json, "probe"));
    json_output_probe_members(json, firing->probe, symbols_probe(printer->symbols, firing->probe));
    json_end_object(json);
}

struct json_writer json_output_begin(const struct printer *printer, const char *type,
                                     const struct trace_firing *firing) {
    struct json_writer json = {.out = printer->out};
    json_begin_object(&json);
    json_write_string(json_key(&json, "type"), type);
    if (firing)
        write_firing(&json, printer, firing);
    return json;
}

void json_output_end(struct json_writer *json) {
    json_end_object(json);
    json_end_line(json);
}

static void write_stack(struct json_writer *json, const struct named_stack *stack) {
    json_begin_object(json);
    json_begin_array(json_key(json, "frames"));
    VECTOR_EACH (entry, &stack->frames) {
        const struct stack_frame *frame = *entry;
        json_begin_object(json);
        json_write_string(json_key(json, "symbol"), frame->text);
        json_write_uint(json_key(json, "address"), frame->address);
        json_write_string(json_key(json, "module"), frame->name.module);
        json_write_string(json_key(json, "function"), frame->name.function);
        if (frame->name.file) {
            json_write_string(json_key(json, "file"), frame->name.file);
            json_write_uint(json_key(json, "line"), frame->name.line);
        }
        if (frame->name.is_inlined)
            json_write_bool(json_key(json, "inlined"), true);
        json_end_object(json);
    }
    json_end_array(json);
    json_write_bool(json_key(json, "cut_short"), stack->cut_short);
    json_end_object(json);
}

static void write_bytes(struct json_writer *json, const char *bytes, size_t length) {
    json_begin_object(json);
    json_write_hex(json_key(json, "hex"), bytes, length);
    json_end_object(json);
}

static void write_value(struct json_writer *json, const struct printer *printer, const struct value *value) {
    switch (value->type->kind) {
    case IR_VALUE_INTEGER:
        if (value->type->is_signed)
            json_write_int(json, (int64_t)value->words[0]);
        else
            json_write_uint(json, value->words[0]);
        break;
    case IR_VALUE_FLOAT:
        json_write_double(json, (double)value_float(value->bytes, MIN(value->length, value->type->size)));
        break;
    case IR_VALUE_STRING:
        json_write_text(json, value->bytes, value->length);
        break;
    case IR_VALUE_BYTES:
        write_bytes(json, value->bytes, value->length);
        break;
    case IR_VALUE_USER_STACK:
    case IR_VALUE_KERNEL_STACK:
        write_stack(json, symbols_stack(printer->symbols, value->words[0]));
        break;
    case IR_VALUE_SYMBOL:
        json_write_string(json, print_symbol_text(printer, value));
        break;
    }
}

static void write_typed(struct json_writer *json, struct typed value, size_t depth);

/* The members of an anonymous member are the whole's own. */
static void write_members(struct json_writer *json, struct typed value, size_t depth) {
    for (size_t i = 0; i < value.type->member_count && depth < TYPED_DEPTH_LIMIT; i++) {
        const char *name = value.type->members[i].name;
        if (*name)
            write_typed(json_key(json, name), typed_member(value, i), depth + 1);
        else
            write_members(json, typed_member(value, i), depth + 1);
    }
}

static void write_typed(struct json_writer *json, struct typed value, size_t depth) {
    enum foreign_kind kind = depth < TYPED_DEPTH_LIMIT ? value.type->kind : FOREIGN_OPAQUE;
    size_t length = 0;
    if (kind == FOREIGN_INTEGER && value.type->is_signed) {
        json_write_int(json, typed_signed(value));
    } else if (kind == FOREIGN_INTEGER || kind == FOREIGN_POINTER) {
        json_write_uint(json, typed_unsigned(value));
    } else if (kind == FOREIGN_FLOAT) {
        json_write_double(json, (double)value_float(value.bytes, MIN(value.length, value.type->size)));
    } else if (kind == FOREIGN_ARRAY && typed_is_string(value, &length)) {
        json_write_text(json, value.bytes, length);
    } else if (kind == FOREIGN_ARRAY) {
        json_begin_array(json);
        for (size_t i = 0; i < typed_element_count(value); i++)
            write_typed(json, typed_element(value, i), depth + 1);
        json_end_array(json);
    } else if (kind == FOREIGN_STRUCT || kind == FOREIGN_UNION) {
        json_begin_object(json);
        write_members(json, value, depth);
        json_end_object(json);
    } else {
        json_write_null(json);
    }
}

static void write_formatted(struct json_writer *json, const struct printer *printer, const struct record_action *step) {
    struct text text = {0};
    struct printer into_text = print_into(printer, &text);
    print_format(&into_text, step->action->format, record_format_arguments(step));
    json_write_text(json, text_string(&text), text.length);
    text_free(&text);
}

static void write_action(struct json_writer *json, const struct printer *printer, const struct record_action *step) {
    static const char *const names[] = {
#define X(constant, name, ...) [IR_ACTION_##constant] = name,
        BUILTIN_RECORDED_ACTIONS(X)
#undef X
    };
    const struct ir_action *action = step->action;
    if (action->kind == IR_ACTION_SPECULATE || action->kind == IR_ACTION_COMMIT || action->kind == IR_ACTION_DISCARD)
        return;
    json_begin_object(json);
    json_write_string(json_key(json, "action"), names[action->kind]);
    if (action->format && action->kind != IR_ACTION_PRINTA)
        write_formatted(json_key(json, "text"), printer, step);
    json_begin_array(json_key(json, "values"));
    if (action->kind == IR_ACTION_PRINT)
        write_typed(json, typed_of(action->print_type, step->values), 0);
    else if (action->kind == IR_ACTION_TRACEMEM)
        write_bytes(json, step->values->bytes, record_tracemem_length(step));
    else
        for (uint32_t i = 0; i < action->value_count; i++)
            write_value(json, printer, &step->values[i]);
    json_end_array(json);
    json_end_object(json);
}

void json_output_record(const struct printer *printer, const struct record *record) {
    struct json_writer json = json_output_begin(printer, "record", &record->firing);
    json_begin_array(json_key(&json, "actions"));
    VECTOR_EACH (step, &record->actions)
        write_action(&json, printer, step);
    json_end_array(&json);
    json_output_end(&json);
}

/* The least and greatest value that a bucket holds. A negative bucket of quantize() is labelled by its greatest. */
static void write_bucket_limits(struct json_writer *json, const struct ir_aggregation *aggregation, uint32_t bucket) {
    int64_t label = aggregation_bucket_label(aggregation, bucket);
    int64_t least = bucket == 0 ? INT64_MIN : label;
    int64_t greatest = INT64_MAX;
    if (aggregation->function == IR_QUANTIZE && label < 0) {
        least = bucket == 0 ? INT64_MIN : 2 * label + 1;
        greatest = label;
    } else if (bucket + 1 < aggregation->word_count) {
        greatest = (int64_t)((uint64_t)aggregation_bucket_label(aggregation, bucket + 1) - 1);
    }
    json_write_int(json_key(json, "min"), least);
    json_write_int(json_key(json, "max"), greatest);
}

static void write_buckets(struct json_writer *json, const struct ir_aggregation *aggregation,
                          const struct total *total) {
    json_begin_array(json);
    for (uint32_t i = 0; i < aggregation->word_count; i++) {
        if (total->state[i] == 0)
            continue;
        json_begin_object(json);
        write_bucket_limits(json, aggregation, i);
        json_write_int(json_key(json, "count"), total_divide(total->state[i], total->normal));
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_row(const struct printer *printer, const struct ir_aggregation *aggregation, const struct row *row,
                      const struct trace_firing *firing) {
    static const char *const functions[] = {
        [IR_COUNT] = "count",
        [IR_SUM] = "sum",
        [IR_MIN] = "min",
        [IR_MAX] = "max",
        [IR_AVG] = "avg",
        [IR_STDDEV] = "stddev",
        [IR_QUANTIZE] = "quantize",
        [IR_LQUANTIZE] = "lquantize",
        [IR_LLQUANTIZE] = "llquantize",
    };
    struct json_writer json = json_output_begin(printer, "aggregation", NULL);
    if (firing)
        json_write_uint(json_key(&json, "time"), firing->time);
    json_write_string(json_key(&json, "name"), aggregation->name);
    json_write_string(json_key(&json, "function"), functions[aggregation->function]);
    json_begin_array(json_key(&json, "keys"));
    for (uint32_t i = 0; i < aggregation->key_count; i++)
        write_value(&json, printer, &row->keys[i]);
    json_end_array(&json);
    const struct total *total = row->cells[0].total;
    if (aggregation_has_buckets(aggregation))
        write_buckets(json_key(&json, "buckets"), aggregation, total);
    else
        json_write_int(json_key(&json, "value"), total_value(aggregation, total->state, total->normal));
    json_output_end(&json);
}

void json_output_totals(const struct printer *printer, struct totals *totals, const struct trace_firing *firing) {
    struct row_order order = row_order_of(printer->options);
    struct rows rows;
    rows_open(&rows, &totals, 1, &order);
    VECTOR_EACH (row, &rows.sorted) {
        write_row(printer, totals->aggregation, *row, firing);
        if (printer->output)
            output_flush_if_full(printer->output);
    }
    rows_close(&rows);
}
