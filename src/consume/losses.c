#include "consume/losses.h"

#include "consume/json_output.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

enum { FAULTS_IN_FULL = 20 };

struct clause_faults {
    uint64_t told, unreported;
    struct trace_fault last;
};

static const struct loss_wording {
    const char *kind, *tag, *noun, *detail;
} wordings[LOSS_KINDS] = {
    [TRACE_DROP_RECORD] = {"record", "PRINCIPAL", "drop", "; raise -x bufsize, or use -x bufpolicy=wait"},
    [TRACE_DROP_AGGREGATION] = {"aggregation", "AGGREGATION", "aggregation drop", "; raise -x aggsize"},
    [TRACE_DROP_VARIABLE] = {"variable", "DYNAMIC", "dynamic variable drop",
                             "; raise -x dynvarsize, or assign 0 to what is no longer needed"},
    [TRACE_DROP_LOCK] = {"lock", "DYNRINSE", "dynamic variable drop",
                         " while a stopped thread held the array; use self-> or an aggregation"},
    [TRACE_DROP_SPECULATION_UNAVAILABLE] = {"speculation", "SPECUNAVAIL", "failed speculation",
                                            " (no speculative buffer available); raise -x nspec"},
    [TRACE_DROP_STACK] = {"stack", "STKSTROVERFLOW", "stack drop",
                          " (the table of stacks is full); lower -x ustackframes"},
    [TRACE_DROP_FIRING] = {"firing", "UNKNOWN", "skipped firing",
                           " (too many threads, or signal handlers nested too deeply)"},
    [TRACE_DROP_DOUBLE_ERROR] = {"error", "DBLERROR", "error", " in ERROR probe enabling"},
    [TRACE_DROP_SAMPLE] = {"sample", "UNKNOWN", "sample",
                           " lost while dowse was busy; use a lower rate, or raise `ulimit -l`"},
    [LOSS_SPECULATION] = {"speculative", "SPEC", "speculative drop", "; raise -x specsize"},
    [LOSS_AFTER_FILL] = {"fill", "PRINCIPAL", "drop", " after the buffer filled; raise -x bufsize to trace for longer"},
    [LOSS_DAMAGED] = {"damaged", "UNKNOWN", "damaged record", " (the traced program wrote over dowse's memory)"},
};

void losses_open(struct losses *losses, const struct printer *printer, const struct notices *notices) {
    *losses = (struct losses){.printer = printer, .notices = notices};
    losses->faults = memory_alloc(printer->program->clauses.count + 1, sizeof(*losses->faults));
}

static void describe_fault(struct text *out, const struct trace_fault *fault) {
    static const char *const causes[] = {
        [ABI_FAULT_BAD_ADDRESS] = "invalid address",
        [ABI_FAULT_BAD_ALIGNMENT] = "invalid alignment",
        [ABI_FAULT_ILLEGAL_OPERATION] = "illegal operation",
        [ABI_FAULT_DIVIDE_BY_ZERO] = "divide-by-zero",
        [ABI_FAULT_NO_SCRATCH] = "out of scratch space",
        [ABI_FAULT_NO_PRIVILEGE] = "invalid user access",
        [ABI_FAULT_UNREADABLE_ARGUMENT] = "unreadable argument",
    };
    const char *cause = (size_t)fault->fault < COUNT_OF(causes) ? causes[fault->fault] : NULL;
    text_append_string(out, cause ? cause : "unknown fault");
    if (fault->fault == ABI_FAULT_BAD_ADDRESS || fault->fault == ABI_FAULT_BAD_ALIGNMENT)
        text_printf(out, " (0x%" PRIx64 ")", fault->value);
    if (fault->statement)
        text_printf(out, " in action #%" PRIu32, fault->statement);
    else
        text_append_string(out, " in predicate");
    text_printf(out, " at line %" PRIu32, fault->line);
    if (fault->fault == ABI_FAULT_NO_SCRATCH)
        text_append_string(out, "; raise -x scratchsize, or -x strsize for strjoin()");
    else if (fault->fault == ABI_FAULT_NO_PRIVILEGE)
        text_append_string(out, "; the program's seccomp filter forbids it");
}

/* `more` is how many errors a summary stands for, or 0 for a single one. */
static void tell_error(const struct losses *losses, const struct trace_firing *firing, const char *message,
                       uint64_t more) {
    const struct printer *printer = losses->printer;
    if (printer->options->oformat == OUTPUT_JSON) {
        struct json_writer json = json_output_begin(printer, "error", firing);
        json_write_string(json_key(&json, "message"), message);
        json_write_uint(json_key(&json, "count"), MAX(more, 1));
        json_output_end(&json);
    }
    struct text lead = {0};
    if (more)
        text_printf(&lead, "%" PRIu64 " more error%s, the last", more, more > 1 ? "s" : "");
    const struct probe_name *probe = symbols_probe(printer->symbols, firing->probe);
    notice(losses->notices, "%s on enabled probe ID %" PRIu32 " (ID %" PRIu32 ": %s:%s:%s:%s): %s",
           more ? lead.bytes : "error", firing->clause + 1, firing->probe, probe->provider, probe->module,
           probe->function, probe->name, message);
    text_free(&lead);
}

static void tell_fault(const struct losses *losses, const struct trace_fault *fault, uint64_t more) {
    struct text message = {0};
    describe_fault(&message, fault);
    tell_error(losses, &fault->firing, message.bytes, more);
    text_free(&message);
}

void losses_fault(struct losses *losses, const struct trace_fault *fault) {
    if (fault->firing.clause >= losses->printer->program->clauses.count) {
        losses->unreported[LOSS_DAMAGED]++;
        return;
    }
    if (losses->printer->options->noerror)
        return;
    struct clause_faults *faults = &losses->faults[fault->firing.clause];
    if (faults->told < FAULTS_IN_FULL) {
        faults->told++;
        tell_fault(losses, fault, 0);
    } else {
        faults->unreported++;
        faults->last = *fault;
    }
}

void losses_failed_action(struct losses *losses, const struct trace_firing *firing, const struct error *err) {
    struct text message = {0};
    text_printf(&message, "%s%s%s", err->message, err->remedy[0] ? "; " : "", err->remedy);
    tell_error(losses, firing, message.bytes, 0);
    text_free(&message);
}

static void tell_drops(const struct losses *losses, const struct loss_wording *wording, uint64_t count) {
    const struct options *options = losses->printer->options;
    if (options->oformat == OUTPUT_JSON) {
        struct json_writer json = json_output_begin(losses->printer, "drop", NULL);
        json_write_string(json_key(&json, "kind"), wording->kind);
        json_write_uint(json_key(&json, "count"), count);
        json_output_end(&json);
    }
    struct text tag = {0};
    if (options->droptags)
        text_printf(&tag, "[DTRACEDROP_%s] ", wording->tag);
    notice(losses->notices, "%s%" PRIu64 " %s%s%s", text_string(&tag), count, wording->noun, count > 1 ? "s" : "",
           wording->detail);
    text_free(&tag);
}

void losses_report(struct losses *losses) {
    int cause = atomic_exchange(&losses->printer->output->shell_failure, 0);
    if (cause)
        notice(losses->notices, "system() could not start /bin/sh: %s", strerror(cause));
    for (size_t i = 0; i < losses->printer->program->clauses.count; i++) {
        struct clause_faults *faults = &losses->faults[i];
        if (faults->unreported)
            tell_fault(losses, &faults->last, faults->unreported);
        faults->unreported = 0;
    }
    for (size_t kind = 0; kind < LOSS_KINDS; kind++) {
        if (losses->unreported[kind])
            tell_drops(losses, &wordings[kind], losses->unreported[kind]);
        losses->unreported[kind] = 0;
    }
}

void losses_close(struct losses *losses) {
    free(losses->faults);
}
