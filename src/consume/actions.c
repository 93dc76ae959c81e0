#include "consume/actions.h"

#include "consume/json_output.h"
#include "consume/shell.h"

#include <unistd.h>

static bool writes_json(const struct action_context *context) {
    return context->options->oformat == OUTPUT_JSON;
}

static void print_table(struct action_context *context, struct totals *const *columns, size_t count,
                        const struct format *format, const struct trace_firing *firing) {
    if (writes_json(context)) {
        for (size_t i = 0; i < count; i++)
            json_output_totals(&context->printer, columns[i], firing);
        return;
    }
    struct row_order order = row_order_of(context->options);
    struct rows rows;
    rows_open(&rows, columns, count, &order);
    print_rows(&context->printer, &rows, format);
    rows_close(&rows);
}

static void perform_printa(struct action_context *context, const struct ir_action *action,
                           const struct trace_firing *firing) {
    VECTOR(struct totals *) columns = {0};
    for (uint32_t i = 0; i < action->aggregation_count; i++) {
        struct totals *totals = &context->totals[action->aggregations[i]];
        totals->printed |= totals->entries.entries.count > 0;
        VECTOR_PUSH(&columns, totals);
    }
    if (!action->format && !writes_json(context))
        text_append_char(context->printer.out, '\n');
    if (columns.count)
        print_table(context, columns.items, columns.count, action->format, firing);
    VECTOR_FREE(&columns);
}

void actions_print_remaining(struct action_context *context) {
    if (!writes_json(context))
        text_append_char(context->printer.out, '\n');
    for (size_t i = 0; i < context->printer.program->aggregations.count; i++) {
        struct totals *totals = &context->totals[i];
        if (!totals->printed)
            print_table(context, &totals, 1, NULL, NULL);
    }
}

static bool change_totals(struct action_context *context, const struct record_action *step, struct error *err) {
    struct totals *totals = &context->totals[step->action->aggregations[0]];
    int64_t amount = step->action->value_count ? (int64_t)step->values[0].words[0] : 0;
    if (step->action->kind == IR_ACTION_CLEAR)
        totals_clear(totals);
    else if (step->action->kind == IR_ACTION_TRUNC)
        totals_truncate(totals, amount);
    else if (step->action->kind == IR_ACTION_DENORMALIZE)
        totals_normalize(totals, 1);
    else if (amount != 0)
        totals_normalize(totals, amount);
    else
        return error_set(err, "couldn't normalize @%s by zero", totals->aggregation->name);
    return true;
}

static bool perform_setopt(struct action_context *context, const struct record_action *step, struct error *err) {
    struct arena arena = {0};
    const char *words[] = {"", "1"};
    for (uint32_t i = 0; i < MIN(step->action->value_count, COUNT_OF(words)); i++)
        words[i] = arena_strndup(&arena, step->values[i].bytes, value_text_length(&step->values[i]));
    bool done = options_set_while_tracing(context->options, words[0], words[1], err) ||
                error_wrap(err, "couldn't set option \"%s\" to \"%s\"", words[0], words[1]);
    arena_free(&arena);
    return done;
}

static bool perform_freopen(struct action_context *context, const struct record_action *step, struct error *err) {
    struct text path = {0};
    struct printer into_path = print_into(&context->printer, &path);
    if (step->action->format)
        print_format(&into_path, step->action->format, record_format_arguments(step));
    bool done = output_redirect(context->printer.output, text_string(&path), err);
    text_free(&path);
    return done;
}

/* As in DTrace, the command's output follows freopen() but not -o. It stays out of a stream of JSON. */
static bool perform_system(struct action_context *context, const struct record_action *step, struct error *err) {
    struct output *output = context->printer.output;
    output_flush(output);
    int descriptor = STDOUT_FILENO;
    if (output->original == STDOUT_FILENO)
        descriptor = writes_json(context) ? STDERR_FILENO : output->descriptor;
    return shell_run(&context->printer, step, descriptor, err);
}

/* Returns false for an action that has no data to show. */
static bool show_data(const struct printer *printer, const struct record_action *step) {
    switch (step->action->kind) {
    case IR_ACTION_PRINTF:
        print_format(printer, step->action->format, record_format_arguments(step));
        return true;
    case IR_ACTION_TRACE:
        print_trace(printer, step->values);
        return true;
    case IR_ACTION_TRACEMEM:
        print_hex_dump(printer->out, step->values->bytes, record_tracemem_length(step));
        return true;
    case IR_ACTION_PRINT:
        print_typed(printer, step->action->print_type, step->values);
        return true;
    default:
        return false;
    }
}

static void take_effect(struct action_context *context, const struct record_action *step,
                        const struct trace_firing *firing) {
    struct error err;
    bool done = true;
    switch (step->action->kind) {
    case IR_ACTION_PRINTA:
        perform_printa(context, step->action, firing);
        break;
    case IR_ACTION_CLEAR:
    case IR_ACTION_TRUNC:
    case IR_ACTION_NORMALIZE:
    case IR_ACTION_DENORMALIZE:
        done = change_totals(context, step, &err);
        break;
    case IR_ACTION_SETOPT:
        done = perform_setopt(context, step, &err);
        break;
    case IR_ACTION_SYSTEM:
        done = perform_system(context, step, &err);
        break;
    case IR_ACTION_FREOPEN:
        done = perform_freopen(context, step, &err);
        break;
    case IR_ACTION_FTRUNCATE:
        output_truncate(context->printer.output);
        break;
    default:
        break;
    }
    if (!done)
        losses_failed_action(&context->losses, firing, &err);
}

static void perform_steps(struct action_context *context, const struct record *record) {
    bool as_text = !writes_json(context);
    if (!as_text)
        json_output_record(&context->printer, record);
    VECTOR_EACH (step, &record->actions)
        if (!as_text || !show_data(&context->printer, step))
            take_effect(context, step, &record->firing);
    if (as_text && !context->options->quiet)
        text_append_char(context->printer.out, '\n');
}

void actions_perform(struct action_context *context, const struct record *record, const struct trace_firing *next) {
    if (!writes_json(context))
        margin_print(&context->margin, &context->printer, &record->firing, next);
    perform_steps(context, record);
    output_flush_if_full(context->printer.output);
}

void actions_perform_into(struct action_context *context, const struct record *record, struct text *shown) {
    struct text *out = context->printer.out;
    context->printer.out = shown;
    perform_steps(context, record);
    context->printer.out = out;
}

void actions_show(struct action_context *context, const struct trace_firing *firing, const char *shown, size_t length) {
    if (!writes_json(context))
        margin_print(&context->margin, &context->printer, firing, NULL);
    text_append(context->printer.out, shown, length);
    output_flush_if_full(context->printer.output);
}

void actions_control(struct action_context *context, const struct record *record) {
    VECTOR_EACH (step, &record->actions)
        if (step->action->kind >= IR_ACTION_CLEAR && step->action->kind <= IR_ACTION_SETOPT)
            take_effect(context, step, &record->firing);
}
