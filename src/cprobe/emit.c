/* Writes each probe: its types, its data, its functions, the probes in it, its actions, then its description. */
#include "cprobe/emit.h"

static const char prelude[] =
    "#define AP_INTEGER(x) (__builtin_classify_type(x) <= 4)\n"
    "#define AP_SHAPE(x) {_Generic(x, char *: ap_String, const char *: ap_String, char: ap_Character, "
    "signed char: ap_Signed, short: ap_Signed, int: ap_Signed, long: ap_Signed, long long: ap_Signed, float: ap_Real, "
    "double: ap_Real, long double: ap_Real, default: AP_INTEGER(x) && sizeof(x) <= 8 ? ap_Unsigned : "
    "__builtin_classify_type(x) == 5 ? ap_Pointer : ap_Bytes), sizeof(x), 0}\n"
    "#define AP_LIST(name) __attribute__((section(#name), used))\n"
    "#define AP_LOG(routine, count, ...) static struct ap_LogSite ap_site = {(void (*)(void))routine, count, AP_UNIT + "
    "__COUNTER__, "
    "{__VA_ARGS__}}; static struct ap_LogSite *ap_listed AP_LIST(ap_logs) = &ap_site\n"
    "#define AP_MAYBE __attribute__((unused))\n"
    "#define AP_ACTION(name) static void name(void *ap_Data AP_MAYBE, ap_ProbeInstancePtrT ap_ThisProbe AP_MAYBE, "
    "ap_FunctionIdT ap_FunctionId AP_MAYBE, ap_ProbeActionReasonT ap_ProbeActionReason AP_MAYBE)\n"
    "#define AP_KEEPS_REGISTERS __attribute__((no_caller_saved_registers, force_align_arg_pointer))\n"
    "#ifdef __clang__\n"
    "#define AP_NOFLOAT __attribute__((target(\"general-regs-only\")))\n"
    "#else\n"
    "#define AP_NOFLOAT __attribute__((target(\"general-regs-only\"), optimize(\"no-tree-loop-distribute-patterns\", "
    "\"no-strict-aliasing\")))\n"
    "#endif\n";

static bool emit_probe(struct apc_emitter *emitter, const struct apc_probe *probe);

/* Initialisers are left out, but one may give an array its length. */
static void emit_declaration(struct apc_emitter *emitter, struct apc_span declaration) {
    for (const struct apc_token *at = declaration.start; at < declaration.end;) {
        const struct apc_token *end = apc_find((struct apc_span){at, declaration.end}, " , ; ");
        const struct apc_token *equals = apc_find((struct apc_span){at, end}, " = ");
        const struct apc_token *name = apc_declared_name((struct apc_span){at, equals});
        if (equals < end && name && apc_is(name + 1, "[") && apc_is(name + 2, "]")) {
            emit_verbatim(emitter, (struct apc_span){at, name + 2});
            size_t count = 0;
            for (const struct apc_token *item = equals + 2; apc_is(equals + 1, "{") && item < end - 1; count++)
                item = apc_find((struct apc_span){item, end - 1}, " , ") + 1;
            text_printf(emitter->out, count ? "%zu" : "%zu + sizeof ", count);
            emit_verbatim(emitter, (struct apc_span){count ? end : equals + 1, end});
            at = name + 2;
        }
        emit_verbatim(emitter, (struct apc_span){at, equals});
        emit_verbatim(emitter, (struct apc_span){end, end + 1});
        at = end + 1;
    }
}

static void emit_data(struct apc_emitter *emitter, const struct apc_probe *probe) {
    uint32_t number = probe->number;
    emit_place(emitter, probe->at);
    text_printf(emitter->out, "static struct ap_ProbeType ap_type_%u; struct ap_data_%u { void *ap_outer;", number,
                number);
    VECTOR_EACH (declaration, &probe->declarations)
        emit_declaration(emitter, *declaration);
    VECTOR_EACH (object, &probe->objects)
        if (object->name)
            text_printf(emitter->out, "ap_ProbeInstancePtrT %s;", object->name->text);
    text_append_string(emitter->out, "};");
    if (probe->kind >= ap_FunctionProbe)
        return;
    text_printf(emitter->out,
                "static %s struct ap_data_%u *ap_data_%u; static void ap_bind_%u(void *data) { ap_data_%u = data; }",
                probe->kind == ap_ThreadProbe ? "__thread" : "", number, number, number, number);
}

static bool emit_function(struct apc_emitter *emitter, struct apc_span function) {
    const struct apc_token *body = function.end[-1].partner;
    if (body->is_system) {
        emit_verbatim(emitter, function);
        return true;
    }
    emit_verbatim(emitter, (struct apc_span){function.start, body});
    emit_note_locals(emitter, (struct apc_span){body[-1].partner + 1, body - 1});
    bool ok = emit_code(emitter, (struct apc_span){body, function.end});
    emitter->locals.count = 0;
    return ok;
}

static void begin_action(struct apc_emitter *emitter, const struct apc_token *at, size_t index) {
    emitter->last = NULL;
    emit_place(emitter, at);
    /* The run-time library's quickest way to an on_entry relies on this. */
    if (emitter->probe->is_nofloat && apc_is(at, "on_entry"))
        text_append_string(emitter->out, "AP_KEEPS_REGISTERS ");
    text_printf(emitter->out, "%s AP_ACTION(ap_action_%u_%zu) {", emitter->probe->is_nofloat ? "AP_NOFLOAT" : "",
                emitter->probe->number, index);
}

/* This is action 0. */
static bool emit_initialisers(struct apc_emitter *emitter, const struct apc_probe *probe, bool *has_any) {
    VECTOR_EACH (member, &probe->members) {
        if (member->initialiser.start == member->initialiser.end)
            continue;
        if (!*has_any)
            begin_action(emitter, probe->at, 0);
        *has_any = true;
        const char *name =
            arena_printf(emitter->arena, "((struct ap_data_%u *)ap_Data)->%s", probe->number, member->name->text);
        emit_place(emitter, member->name);
        text_printf(emitter->out, "{ __typeof__(%s) ap_first = ", name);
        if (!emit_code(emitter, member->initialiser))
            return false;
        text_printf(emitter->out, "; __builtin_memcpy((void *)&%s, (const void *)&ap_first, sizeof ap_first); }", name);
    }
    text_append_string(emitter->out, *has_any ? "}" : "");
    return true;
}

static void emit_where(struct apc_emitter *emitter, const struct apc_token *at) {
    text_printf(emitter->out, ".where = %s \":%u\", ", at->file, at->line);
}

static void emit_objects(struct apc_emitter *emitter, const struct apc_probe *probe) {
    text_printf(emitter->out, ".object_count = %zu, .objects = (struct ap_Object[]){", probe->objects.count);
    VECTOR_EACH (object, &probe->objects) {
        const struct apc_target *target = &object->target;
        text_printf(emitter->out, "{.type = &ap_type_%u, ", object->type->number);
        emit_where(emitter, object->at);
        if (target->function)
            text_printf(emitter->out, ".function = %s, ", target->function->text);
        if (target->module)
            text_printf(emitter->out, ".module = %s, ", target->module->text);
        if (target->file)
            text_printf(emitter->out, ".file = %s, ", target->file->kind == APC_STRING ? target->file->text : "\"\"");
        if (object->name)
            text_printf(emitter->out, ".handle = __builtin_offsetof(struct ap_data_%u, %s)", probe->number,
                        object->name->text);
        text_append_string(emitter->out, "}, ");
    }
    text_append_string(emitter->out, "{0}}, ");
}

static void emit_description(struct apc_emitter *emitter, const struct apc_probe *probe, bool has_initialisers) {
    struct text *out = emitter->out;
    uint32_t number = probe->number, lines = 0;
    text_printf(out,
                "static struct ap_ProbeType ap_type_%u = {.kind = %d, .is_nofloat = %d, .data_size = sizeof(struct "
                "ap_data_%u), ",
                number, probe->kind, probe->is_nofloat, number);
    text_printf(out, ".number = AP_UNIT + %u, ", number);
    emit_where(emitter, probe->at);
    emit_objects(emitter, probe);
    if (has_initialisers)
        text_printf(out, ".initialise = ap_action_%u_0, ", number);
    if (probe->kind < ap_FunctionProbe)
        text_printf(out, ".bind = ap_bind_%u, ", number);
    for (size_t i = 0; i < probe->actions.count; i++)
        if (probe->actions.items[i].place < 0)
            text_printf(out, ".%s = (ap_ProbeActionT)ap_action_%u_%zu, ", probe->actions.items[i].at->text, number,
                        i + 1);
    text_append_string(out, ".lines = (const struct ap_LineAction[]){");
    for (size_t i = 0; i < probe->actions.count; i++) {
        if (probe->actions.items[i].place > 0)
            text_printf(out, "{%d, ap_action_%u_%zu}, ", probe->actions.items[i].place, number, i + 1);
        lines += probe->actions.items[i].place > 0;
    }
    text_printf(out, "{0}}, .line_count = %u, .variable_count = %zu, .variables = (struct ap_Variable[]){", lines,
                emitter->variables.count);
    VECTOR_EACH (variable, &emitter->variables)
        text_printf(out, "{\"%s\", %d, %d, 0}, ", variable->name, variable->place,
                    string_equals(variable->type, "float") || string_equals(variable->type, "double"));
    text_printf(out, "{0}}}; static struct ap_ProbeType *ap_listed_%u AP_LIST(ap_types) = &ap_type_%u;", number,
                number);
}

/* The program's structs that the actions turn out to need must come before them. */
static bool emit_actions(struct apc_emitter *emitter, const struct apc_probe *probe) {
    struct text *out = emitter->out, actions = {0};
    bool has_initialisers = false;
    emitter->out = &actions;
    emitter->probe = probe;
    emitter->variables.count = 0;
    bool ok = emit_initialisers(emitter, probe, &has_initialisers);
    for (size_t i = 0; ok && i < probe->actions.count; i++) {
        emitter->action = &probe->actions.items[i];
        begin_action(emitter, emitter->action->at, i + 1);
        ok = emit_code(emitter, emitter->action->body);
        text_append_char(&actions, '}');
        emitter->locals.count = 0;
    }
    emitter->action = NULL;
    emitter->out = out;
    text_printf(out, "%s%s", text_string(&emitter->definitions), text_string(&actions));
    text_truncate(&emitter->definitions, 0);
    text_free(&actions);
    emit_description(emitter, probe, has_initialisers);
    return ok;
}

static bool emit_probe(struct apc_emitter *emitter, const struct apc_probe *probe) {
    VECTOR_EACH (item, &probe->items) {
        if (item->probe && probe->parent)
            text_printf(emitter->out, "static struct ap_ProbeType ap_type_%u;", item->probe->number);
        else if (!item->is_function && probe->parent)
            emit_verbatim(emitter, item->code);
    }
    if (probe->parent)
        emit_data(emitter, probe);
    /* In a probe every function comes before the probes that may call it; in the file all keeps its order. */
    VECTOR_EACH (item, &probe->items) {
        emitter->probe = probe;
        if (item->is_function ? !emit_function(emitter, item->code)
                              : item->probe && !probe->parent && !emit_probe(emitter, item->probe))
            return false;
        if (!item->is_function && !probe->parent)
            emit_verbatim(emitter, item->code);
    }
    VECTOR_EACH (item, &probe->items)
        if (item->probe && probe->parent && !emit_probe(emitter, item->probe))
            return false;
    return !probe->parent || emit_actions(emitter, probe);
}

bool apc_translate(const char *text, struct image *program, struct text *out, struct error *err) {
    struct arena arena = {0};
    struct apc_emitter emitter = {.arena = &arena, .out = out, .program = program, .err = err};
    const struct apc_token *tokens = apc_tokenize(&arena, text, err);
    const struct apc_probe *file = tokens ? apc_parse(&arena, tokens, err) : NULL;
    text_append_string(out, prelude);
    bool ok = file && emit_probe(&emitter, file);
    text_append_char(out, '\n');
    map_free(&emitter.structs);
    text_free(&emitter.definitions);
    arena_free(&arena);
    return ok;
}
