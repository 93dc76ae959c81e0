/* Rewrites the inside of actions and functions. */
#include "cprobe/emit.h"

enum { DEEPEST_BRACKETS = 1000 };

void emit_place(struct apc_emitter *emitter, const struct apc_token *token) {
    const struct apc_token *last = emitter->last;
    emitter->last = token;
    if (last && last->file == token->file && last->line == token->line) {
        if (last + 1 != token || last->column + strlen(last->text) < token->column)
            text_append_char(emitter->out, ' ');
        return;
    }
    if (last && last->file == token->file && last->line + 1 == token->line)
        text_append_char(emitter->out, '\n');
    else
        text_printf(emitter->out, "\n# %u %s%s\n", token->line, token->file, token->is_system ? " 3" : "");
    text_repeat(emitter->out, ' ', token->column);
}

void emit_verbatim(struct apc_emitter *emitter, struct apc_span span) {
    for (const struct apc_token *at = span.start; at < span.end; at++) {
        if (at->kind == APC_DIRECTIVE)
            emitter->last = NULL;
        emit_place(emitter, at);
        text_append_string(emitter->out, at->text);
        if (at->kind == APC_DIRECTIVE) {
            text_append_char(emitter->out, '\n');
            emitter->last = NULL;
        }
    }
}

static bool declares(const struct apc_probe *probe, const char *name) {
    VECTOR_EACH (member, &probe->members)
        if (apc_is(member->name, name))
            return true;
    VECTOR_EACH (object, &probe->objects)
        if (object->name && apc_is(object->name, name))
            return true;
    return false;
}

/* The probe whose variable the word is, or NULL. */
static const struct apc_probe *owner_of(const struct apc_emitter *emitter, const struct apc_token *word) {
    if (word->kind != APC_WORD || apc_is_among(word - 1, " . -> struct union enum goto "))
        return NULL;
    VECTOR_EACH (local, &emitter->locals)
        if (apc_is(word, *local))
            return NULL;
    const struct apc_probe *probe = emitter->probe;
    while (probe && !declares(probe, word->text))
        probe = probe->parent;
    return probe;
}

static bool emit_member(struct apc_emitter *emitter, const struct apc_token *word, const struct apc_probe *owner) {
    if (owner->kind < ap_FunctionProbe) {
        text_printf(emitter->out, "ap_data_%u->%s", owner->number, word->text);
        return true;
    }
    text_printf(emitter->out, "((struct ap_data_%u *)", owner->number);
    for (const struct apc_probe *probe = emitter->probe; probe != owner; probe = probe->parent) {
        if (probe->kind == ap_TypeProbe)
            return apc_fail(word, emitter->err, "a probe type cannot use '%s', which belongs to one call", word->text);
        text_append_string(emitter->out, "*(void **)");
    }
    text_printf(emitter->out, "ap_Data)->%s", word->text);
    return true;
}

static bool emit_dollar(struct apc_emitter *emitter, const struct apc_token *word) {
    if (emitter->probe->kind < ap_FunctionProbe || !emitter->probe->parent)
        return apc_fail(word, emitter->err, "%s can be used only in a function probe", word->text);
    struct emitted_variable variable = {word->text + 1, NULL, emitter->action ? emitter->action->place : ap_AtEntry};
    if (apc_is(word, "$") || word->text[1] == '0')
        return apc_fail(word, emitter->err, "expected $return, $NAME or an argument's number, from $1");
    if (apc_is(word, "$return")) {
        if (variable.place != ap_AtExit)
            return apc_fail(word, emitter->err, "$return can be used only in on_exit");
        variable.name = "";
    }
    size_t index = 0;
    while (index < emitter->variables.count && (emitter->variables.items[index].place != variable.place ||
                                                !string_equals(emitter->variables.items[index].name, variable.name)))
        index++;
    if (index == emitter->variables.count) {
        variable.type = emit_variable_type(emitter, variable.name);
        VECTOR_PUSH_IN(emitter->arena, &emitter->variables, variable);
    }
    text_printf(emitter->out, "(*(%s *)ap_Locate(&ap_type_%u, %zu))", emitter->variables.items[index].type,
                emitter->probe->number, index);
    return true;
}

static bool is_constant_text(struct apc_span span) {
    while (span.start < span.end && span.start->kind == APC_STRING)
        span.start++;
    return span.start == span.end;
}

/* log "(" values ")" [with ROUTINE]. Returns the token after it, or NULL. */
static const struct apc_token *emit_log(struct apc_emitter *emitter, const struct apc_token *word) {
    const struct apc_token *close = word[1].partner;
    const char *routine = apc_is(close + 1, "with") && close[2].kind == APC_WORD ? close[2].text : NULL;
    struct text shapes = {0}, pointers = {0};
    uint32_t count = 0;
    bool ok = true;
    text_append_string(emitter->out, "({");
    for (struct apc_span value = {word + 2, NULL}; ok && value.start < close; value.start = value.end + 1, count++) {
        value.end = apc_find((struct apc_span){value.start, close}, " , ");
        text_printf(emitter->out, "__auto_type ap_%u = ((void)0, ", count);
        ok = emit_code(emitter, value);
        text_printf(emitter->out, "); (void)ap_%u;", count);
        bool is_constant = is_constant_text(value);
        text_printf(&pointers, is_constant ? "0 * %u," : "&ap_%u,", count);
        text_printf(&shapes, is_constant ? "{ap_Constant, 0 * %u, " : "AP_SHAPE(ap_%u),", count);
        for (const struct apc_token *at = value.start; is_constant && at < value.end; at++)
            text_printf(&shapes, at + 1 < value.end ? "%s " : "%s},", at->text);
    }
    text_printf(emitter->out, "AP_LOG(%s, %u, %s); ap_Log(&ap_site, (const void *[]){%s 0}); })", routine ?: "0", count,
                text_string(&shapes), text_string(&pointers));
    text_free(&shapes);
    text_free(&pointers);
    if (ok && count > ap_LogValueLimit)
        ok = apc_fail(word, emitter->err, "log takes at most %d values; put them in a struct", ap_LogValueLimit);
    return ok ? close + (routine ? 3 : 1) : NULL;
}

/* new TYPE "(" function ["," data] ")" */
static const struct apc_token *emit_new(struct apc_emitter *emitter, const struct apc_token *word) {
    const struct apc_probe *type = apc_type_named(emitter->probe, word + 1);
    if (!type || !apc_is(word + 2, "(")) {
        apc_fail(word, emitter->err, type ? "expected new %s(FunctionId)" : "%s is not a probe type", word[1].text);
        return NULL;
    }
    struct apc_span arguments = {word + 3, word[2].partner};
    text_printf(emitter->out, "ap_New(&ap_type_%u, ", type->number);
    bool ok = emit_code(emitter, arguments);
    text_append_string(emitter->out, apc_find(arguments, " , ") == arguments.end ? ", 0)" : ")");
    return ok ? arguments.end + 1 : NULL;
}

static const struct apc_token *emit_delete(struct apc_emitter *emitter, struct apc_span span) {
    struct apc_span operand = {span.start + 1, apc_find(span, " ; ")};
    text_append_string(emitter->out, "ap_Delete(");
    bool ok = emit_code(emitter, operand);
    text_append_char(emitter->out, ')');
    return ok ? operand.end : NULL;
}

void emit_note_locals(struct apc_emitter *emitter, struct apc_span declarators) {
    for (const struct apc_token *at = declarators.start, *end; at < declarators.end; at = end + 1) {
        end = apc_find((struct apc_span){at, declarators.end}, " , ");
        const struct apc_token *name = apc_declared_name((struct apc_span){at, end});
        if (name)
            VECTOR_PUSH_IN(emitter->arena, &emitter->locals, name->text);
    }
}

/* So that the log() of <math.h> is left alone within expressions. */
static bool starts_statement(const struct apc_token *at) {
    const struct apc_token *before = at - 1;
    if (apc_is(before, ")"))
        return apc_is_among(before->partner - 1, " if while for switch on_line ");
    if (apc_is(before, ":"))
        while (!apc_is_among(before, " ? ; { } ") && before->kind != APC_END)
            before--;
    return before->kind == APC_DIRECTIVE || apc_is_among(before, " ; { } else do on_entry on_exit ");
}

static const struct apc_token *emit_group(struct apc_emitter *emitter, const struct apc_token *open) {
    size_t locals = emitter->locals.count;
    if (++emitter->depth > DEEPEST_BRACKETS) {
        apc_fail(open, emitter->err, "brackets are nested too deeply");
        return NULL;
    }
    emit_verbatim(emitter, (struct apc_span){open, open + 1});
    bool ok = emit_code(emitter, (struct apc_span){open + 1, open->partner});
    emit_verbatim(emitter, (struct apc_span){open->partner, open->partner + 1});
    emitter->depth--;
    if (!apc_is(open - 1, "for"))
        emitter->locals.count = locals;
    return ok ? open->partner + 1 : NULL;
}

/* What the head of a `for` declares is visible to the end of its body. */
static const struct apc_token *emit_for(struct apc_emitter *emitter, const struct apc_token *word) {
    size_t locals = emitter->locals.count;
    struct apc_span body = {word[1].partner + 1, apc_statement_end(word[1].partner + 1)};
    emit_verbatim(emitter, (struct apc_span){word, word + 1});
    bool ok = emit_group(emitter, word + 1) && emit_code(emitter, body);
    emitter->locals.count = locals;
    return ok ? body.end : NULL;
}

static const struct apc_token *emit_one(struct apc_emitter *emitter, struct apc_span span) {
    const struct apc_token *at = span.start;
    if (at->partner > at)
        return emit_group(emitter, at);
    bool is_statement = at->kind == APC_WORD && starts_statement(at);
    if ((is_statement || (apc_is(at - 1, "(") && apc_is(at - 2, "for"))) && apc_starts_declaration(at))
        emit_note_locals(emitter, (struct apc_span){at, apc_find(span, " ; ")});
    if (apc_is(at, "for") && apc_is(at + 1, "("))
        return emit_for(emitter, at);
    const struct apc_probe *owner = owner_of(emitter, at);
    bool is_log =
        is_statement && apc_is(at, "log") && apc_is(at + 1, "(") && apc_is_among(at[1].partner + 1, " ; with ");
    bool is_new = apc_is(at, "new") && at[1].kind == APC_WORD;
    bool is_delete = is_statement && apc_is(at, "delete") && (at[1].kind == APC_WORD || apc_is_among(at + 1, " ( * "));
    if (!owner && !is_log && !is_new && !is_delete && at->text[0] != '$') {
        emit_verbatim(emitter, (struct apc_span){at, at + 1});
        return at + 1;
    }
    emit_place(emitter, at);
    if (is_log || is_new)
        return is_log ? emit_log(emitter, at) : emit_new(emitter, at);
    if (is_delete)
        return emit_delete(emitter, span);
    return (owner ? emit_member(emitter, at, owner) : emit_dollar(emitter, at)) ? at + 1 : NULL;
}

bool emit_code(struct apc_emitter *emitter, struct apc_span span) {
    while (span.start && span.start < span.end)
        span.start = emit_one(emitter, span);
    return span.start != NULL;
}
