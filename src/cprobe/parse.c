/* Finds the probes in a file, and checks how they nest. */
#include "cprobe/syntax.h"

enum { DEEPEST_NESTING = 200 };

struct parser {
    struct arena *arena;
    const struct apc_token *at;
    uint32_t last_number, depth;
    struct error *err;
};

static bool parse_body(struct parser *parser, struct apc_probe *probe, const struct apc_token *end);

const struct apc_probe *apc_type_named(const struct apc_probe *scope, const struct apc_token *name) {
    for (; scope && name->kind == APC_WORD; scope = scope->parent)
        VECTOR_EACH (item, &scope->items)
            if (item->probe && item->probe->kind == ap_TypeProbe && item->probe->name &&
                apc_is(item->probe->name, name->text))
                return item->probe;
    return NULL;
}

/* target: [("FILE" | extern) ":"] "FUNCTION" [in "MODULE"] */
static bool parse_target(struct parser *parser, struct apc_target *target) {
    if (apc_is(parser->at + 1, ":") && (parser->at->kind == APC_STRING || apc_is(parser->at, "extern"))) {
        target->file = parser->at;
        parser->at += 2;
    }
    if (parser->at->kind != APC_STRING)
        return apc_fail(parser->at, parser->err,
                        "expected program, thread, format, all, or a function's name in quotes");
    target->function = parser->at++;
    if (!apc_is(parser->at, "in"))
        return true;
    target->module = parser->at + 1;
    parser->at += 2;
    return target->module->kind == APC_STRING ||
           apc_fail(target->module, parser->err, "expected a module's name in quotes");
}

static bool holds_objects(const struct apc_probe *probe) {
    return probe->parent && probe->kind != ap_ProgramProbe && probe->kind != ap_FormatProbe;
}

static bool check_nesting(const struct apc_probe *probe, const struct apc_probe *outer, struct error *err) {
    if (!outer->parent && probe->kind != ap_FunctionProbe && probe->kind != ap_AllProbe)
        return true;
    if (outer->parent && outer->kind == ap_FormatProbe)
        return apc_fail(probe->at, err, "a format probe cannot hold other probes");
    if (probe->kind == ap_ProgramProbe || probe->kind == ap_FormatProbe)
        return apc_fail(probe->at, err, "a %s probe cannot be nested in another probe", probe->at[1].text);
    if (probe->kind == ap_ThreadProbe)
        return outer->kind == ap_ProgramProbe ||
               apc_fail(probe->at, err, "a thread probe can be nested only in a program probe");
    if (probe->kind == ap_TypeProbe || holds_objects(outer))
        return true;
    apc_fail(probe->at, err, "a function probe must be nested in a thread probe or in another function probe");
    return error_remedy(err, "put probe thread { ... } around it");
}

/* probe: [typedef] probe [program | thread | format | all | target] "{" body "}" [NAME ";"] */
static bool parse_probe(struct parser *parser, struct apc_probe *outer) {
    static const char *const kinds[] = {
        [ap_ProgramProbe] = "program", [ap_ThreadProbe] = "thread", [ap_FormatProbe] = "format", [ap_AllProbe] = "all"};
    struct apc_probe *probe = ARENA_NEW(parser->arena, struct apc_probe);
    bool is_type = apc_is(parser->at, "typedef");
    *probe = (struct apc_probe){.at = parser->at + is_type,
                                .parent = outer,
                                .number = ++parser->last_number,
                                .kind = is_type ? ap_TypeProbe : ap_FunctionProbe};
    parser->at = probe->at + 1;
    for (size_t i = 0; i < COUNT_OF(kinds) && !is_type; i++)
        if (kinds[i] && apc_is(parser->at, kinds[i]))
            probe->kind = (enum ap_ProbeKind)i;
    parser->at += probe->kind != ap_FunctionProbe && !is_type;
    if ((probe->kind == ap_FunctionProbe && !parse_target(parser, &probe->target)) ||
        !check_nesting(probe, outer, parser->err))
        return false;
    if (!apc_is(parser->at, "{"))
        return apc_fail(parser->at, parser->err, is_type ? "expected '{': a probe type has no target" : "expected '{'");
    if (++parser->depth > DEEPEST_NESTING)
        return apc_fail(parser->at, parser->err, "probes are nested too deeply");
    if (!parse_body(parser, probe, parser->at++->partner))
        return false;
    parser->depth--;
    parser->at++;
    if (probe->kind >= ap_FunctionProbe && parser->at->kind == APC_WORD && apc_is(parser->at + 1, ";") &&
        !apc_is_among(parser->at, " on_entry on_exit "))
        probe->name = parser->at++;
    if (is_type && !probe->name)
        return apc_fail(parser->at - 1, parser->err, "a probe type needs a name and a ';' after its '}'");
    VECTOR_PUSH_IN(parser->arena, &outer->items, {.probe = probe});
    if (probe->kind == ap_FunctionProbe || probe->kind == ap_AllProbe)
        VECTOR_PUSH_IN(parser->arena, &outer->objects, {probe->at, probe->name, probe, probe->target});
    return true;
}

/* object: TYPE NAME "(" target ")" ";" */
static bool parse_object(struct parser *parser, struct apc_probe *probe, const struct apc_probe *type) {
    struct apc_object object = {.at = parser->at, .name = parser->at + 1, .type = type};
    if (!holds_objects(probe))
        return apc_fail(object.at, parser->err, "a probe object can be declared only in a thread or function probe");
    bool is_shaped = object.name->kind == APC_WORD && apc_is(parser->at + 2, "(");
    parser->at += 3;
    if (is_shaped && !parse_target(parser, &object.target))
        return false;
    if (!is_shaped || !apc_is(parser->at++, ")") || !apc_is(parser->at, ";"))
        return apc_fail(object.at, parser->err, "expected %s NAME(\"function\");", object.at->text);
    VECTOR_PUSH_IN(parser->arena, &probe->objects, object);
    return true;
}

static const struct apc_token *statement_end(const struct apc_token *at, int depth) {
    if (depth > DEEPEST_NESTING)
        return at;
    while (apc_is_among(at, " if while for switch ") && apc_is(at + 1, "(")) {
        const struct apc_token *end = statement_end(apc_skip(at + 1), depth + 1);
        if (!apc_is(at, "if") || !apc_is(end, "else"))
            return end;
        at = end + 1;
    }
    if (apc_is(at, "{"))
        return apc_skip(at);
    at = apc_find((struct apc_span){apc_is(at, "do") ? statement_end(at + 1, depth + 1) : at, NULL}, " ; ");
    return at + apc_is(at, ";");
}

const struct apc_token *apc_statement_end(const struct apc_token *start) {
    return statement_end(start, 0);
}

/* action: (on_entry | on_exit | on_line "(" NUMBER ")") statement */
static bool parse_action(struct parser *parser, struct apc_probe *probe) {
    const struct apc_token *at = parser->at++;
    struct apc_action action = {.at = at, .place = apc_is(at, "on_entry") ? ap_AtEntry : ap_AtExit};
    if (apc_is(at, "on_line")) {
        if (probe->kind != ap_FunctionProbe)
            return apc_fail(at, parser->err, "on_line can be used only in a probe on one named function");
        char *rest;
        long line = strtol(at[2].text, &rest, 10);
        if (!apc_is(at + 1, "(") || !apc_is(at + 3, ")") || *rest || line <= 0 || line > INT32_MAX)
            return apc_fail(at, parser->err, "expected on_line(NUMBER)");
        action.place = (int32_t)line;
        parser->at += 3;
    }
    VECTOR_EACH (other, &probe->actions)
        if (other->place == action.place)
            return apc_fail(at, parser->err, "this probe has this %s already, at line %u", at->text, other->at->line);
    action.body = (struct apc_span){parser->at, apc_statement_end(parser->at)};
    parser->at = action.body.end;
    VECTOR_PUSH_IN(parser->arena, &probe->actions, action);
    return true;
}

static void add_members(struct parser *parser, struct apc_probe *probe, struct apc_span declaration) {
    VECTOR_PUSH_IN(parser->arena, &probe->declarations, declaration);
    for (const struct apc_token *at = declaration.start, *end; at < declaration.end; at = end + 1) {
        end = apc_find((struct apc_span){at, declaration.end}, " , ; ");
        const struct apc_token *equals = apc_find((struct apc_span){at, end}, " = ");
        const struct apc_token *name = apc_declared_name((struct apc_span){at, equals});
        if (name)
            VECTOR_PUSH_IN(parser->arena, &probe->members, {name, {equals + (equals < end), end}});
    }
}

/* A declaration, or a function. */
static bool parse_c(struct parser *parser, struct apc_probe *probe) {
    struct apc_span span = {parser->at, apc_find((struct apc_span){parser->at, NULL}, " ; { = ")};
    while (apc_is(span.end, "{") && (!apc_is(span.end - 1, ")") || apc_is(span.end[-1].partner - 1, "__attribute__")))
        span.end = apc_find((struct apc_span){apc_skip(span.end), NULL}, " ; { = ");
    bool is_function = apc_is(span.end, "{");
    const struct apc_token *name = apc_declared_name((struct apc_span){span.start, apc_find(span, " , ")});
    span.end = is_function ? span.end->partner : apc_find((struct apc_span){span.start, NULL}, " ; ");
    if (!is_function && !apc_is(span.end, ";"))
        return apc_fail(span.start, parser->err, "expected ';' at the end of this declaration");
    parser->at = ++span.end;
    if (probe->parent && !apc_starts_declaration(span.start) && !is_function && !(name && apc_is(name - 1, "*"))) {
        apc_fail(span.start, parser->err, "expected a declaration, a probe or an action, not '%s'", span.start->text);
        return error_remedy(parser->err, "statements belong in on_entry, on_exit or on_line; several need braces");
    }
    if (is_function && probe->parent && probe->kind >= ap_FunctionProbe) {
        apc_fail(span.start, parser->err, "a function probe can declare variables, but no function");
        return error_remedy(parser->err, "move the function to the thread probe");
    }
    if (!probe->parent || is_function || !name || apc_is(name + 1, "(") ||
        apc_is_among(span.start, " typedef static extern "))
        VECTOR_PUSH_IN(parser->arena, &probe->items, {NULL, span, is_function});
    else
        add_members(parser, probe, span);
    return true;
}

static bool parse_item(struct parser *parser, struct apc_probe *probe) {
    const struct apc_token *at = parser->at;
    const struct apc_token *word = at + apc_is(at, "typedef");
    const struct apc_probe *type = at->is_system ? NULL : apc_type_named(probe, at);
    if (at->kind == APC_DIRECTIVE && string_starts_with(at->text, "#pragma nofloat")) {
        probe->is_nofloat = true;
        parser->at++;
        return probe->parent != NULL || apc_fail(at, parser->err, "#pragma nofloat belongs inside a probe");
    }
    if (at->kind == APC_DIRECTIVE)
        VECTOR_PUSH_IN(parser->arena, &probe->items, {NULL, {at, at + 1}, false});
    if (at->kind == APC_DIRECTIVE || apc_is(at, ";")) {
        parser->at++;
        return true;
    }
    if (apc_is(word, "probe") && !word->is_system)
        return parse_probe(parser, probe);
    if (apc_is_among(at, " on_entry on_exit on_line "))
        return probe->parent ? parse_action(parser, probe)
                             : apc_fail(at, parser->err, "%s belongs inside a probe", at->text);
    return type ? parse_object(parser, probe, type) : parse_c(parser, probe);
}

static bool parse_body(struct parser *parser, struct apc_probe *probe, const struct apc_token *end) {
    while (parser->at != end && parser->at->kind != APC_END)
        if (!parse_item(parser, probe))
            return false;
    return true;
}

struct apc_probe *apc_parse(struct arena *arena, const struct apc_token *tokens, struct error *err) {
    struct parser parser = {.arena = arena, .at = tokens, .err = err};
    struct apc_probe *file = ARENA_NEW(arena, struct apc_probe);
    return parse_body(&parser, file, NULL) ? file : NULL;
}
