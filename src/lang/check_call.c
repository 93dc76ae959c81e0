/* Calls of subroutines, actions and aggregating functions: first against the prototype, then by their own rules. */
#include "lang/check.h"
#include "lang/script_limits.h"

struct node *node_call(struct unit *unit, const struct builtin_function *function, struct span span,
                       struct node *const *arguments, size_t count) {
    struct node *call = node_new(unit, NODE_CALL, builtin_type(&unit->types, function->result), span, arguments, count);
    call->function = function;
    call->is_destructive |= (function->flags & FUNCTION_DESTROYS) != 0;
    call->mentions_process |= function->id == CALL_PROGENYOF;
    call->assigns |= function->id == CALL_BCOPY || function->id == CALL_COPYINTO;
    return call;
}

static bool check_count(struct checker *checker, const struct builtin_function *function, struct span span,
                        size_t count) {
    const char *letters = function->parameters;
    size_t least = strcspn(letters, "|.");
    size_t most = strchr(letters, '.') ? SIZE_MAX : strlen(letters) - (letters[least] == '|');
    if (count >= least && count <= most)
        return true;
    size_t wanted = count < least ? least : most;
    const char *bound = count < least ? "at least " : "at most ";
    check_fail(checker, span, "D_PROTO_LEN", "%s() takes %s%zu argument%s, not %zu", function->name,
               least == most ? "" : bound, wanted, wanted == 1 ? "" : "s", count);
    return false;
}

static struct node *convert_argument(struct checker *checker, const struct builtin_function *function, size_t index,
                                     char letter, struct node *argument) {
    struct unit *unit = checker->unit;
    struct type *type = builtin_type(&unit->types, letter);
    if (letter == 'a' && (type_is(argument->type, TYPE_POINTER) || type_is(argument->type, TYPE_ARRAY)))
        return convert_by_cast(unit, argument, type);
    struct node *converted = convert_implicitly(unit, argument, type);
    if (converted)
        return converted;
    converted = check_fail(checker, argument->span, "D_PROTO_ARG", "argument #%zu of %s() is %s, not %s", index + 1,
                           function->name, letter == 'a' ? "an address" : type_name(&unit->types, type),
                           node_describe(unit, argument));
    if (letter == 's' && argument->kind == NODE_ARGUMENT)
        diagnostics_hint(&unit->diagnostics, "copyinstr() reads the string that an argument points to");
    return converted;
}

static void convert_arguments(struct checker *checker, const struct builtin_function *function, struct node **arguments,
                              size_t count) {
    const char *letter = function->parameters;
    for (size_t i = 0; i < count && *letter != '.'; i++, letter++) {
        letter += *letter == '|';
        /* strtok(NULL, ...) goes on with the last string, which strtok("", ...) does not. */
        bool continues = function->id == CALL_STRTOK && i == 0 && node_is_null(arguments[0]);
        if (*letter != '*' && !continues)
            arguments[i] = convert_argument(checker, function, i, *letter, arguments[i]);
    }
}

static struct node *check_stack(struct checker *checker, struct node *call) {
    bool is_kernel = call->function->id == CALL_STACK;
    struct node *const *arguments = call->operands;
    if (call->count > (is_kernel ? 1 : 2))
        return check_fail(checker, call->span, is_kernel ? "D_STACK_PROTO" : "D_USTACK_PROTO", "%s() takes at most %s",
                          call->function->name, is_kernel ? "1 argument" : "2 arguments");
    if (call->count > 0 && !node_is_positive_constant(arguments[0]))
        return check_fail(checker, arguments[0]->span, is_kernel ? "D_STACK_SIZE" : "D_USTACK_FRAMES",
                          "the number of frames is a positive integer constant");
    if (call->count > 1 && !node_is_positive_constant(arguments[1]) && !node_is_null(arguments[1]))
        return check_fail(checker, arguments[1]->span, "D_USTACK_STRSIZE",
                          "the room for names is an integer constant, and not negative");
    return call;
}

static struct node *check_trace(struct checker *checker, struct node *call) {
    static const char *const tags[][3] = {{"D_TRACE_VOID", "D_TRACE_DYN", "D_TRACE_AGG"},
                                          {"D_PRINT_VOID", "D_PRINT_DYN", "D_PRINT_AGG"}};
    struct unit *unit = checker->unit;
    struct node *value = call->operands[0];
    bool is_print = call->function->id == CALL_PRINT;
    bool is_text = type_is(value->type, TYPE_ARRAY) && type_holds_text(value->type);
    if (is_text && type_size(value->type) == 0) { /* with no size, only its text can be shown */
        value = convert_implicitly(unit, value, unit->types.string);
        return node_call(unit, call->function, call->span, &value, 1);
    }
    if (type_size(value->type) > 0)
        return call;
    size_t reason = type_is(value->type, TYPE_DYNAMIC) + (value->kind == NODE_AGGREGATION);
    struct node *unknown = check_fail(checker, value->span, tags[is_print][reason], "%s() cannot show %s",
                                      call->function->name, node_describe(unit, value));
    if (value->kind == NODE_AGGREGATION)
        diagnostics_hint(&unit->diagnostics, "did you mean printa()?");
    return unknown;
}

static struct node *check_tracemem(struct checker *checker, struct node *call) {
    struct unit *unit = checker->unit;
    struct node **arguments = call->operands;
    struct node *address = convert_by_cast(unit, arguments[0], unit->types.uint64);
    if (!address)
        return check_fail(checker, arguments[0]->span, "D_TRACEMEM_ADDR", "tracemem() needs an address, not %s",
                          node_describe(unit, arguments[0]));
    if (arguments[1]->kind != NODE_CONSTANT || arguments[1]->value <= 0 || arguments[1]->value > TRACEMEM_LIMIT)
        return check_fail(checker, arguments[1]->span, "D_TRACEMEM_SIZE",
                          "this size is a constant from 1 to %d; a third argument may vary", TRACEMEM_LIMIT);
    if (call->count > 3)
        return check_fail(checker, call->span, "D_TRACEMEM_ARGS", "tracemem() takes at most 3 arguments");
    if (call->count == 3 && !type_is_scalar(arguments[2]->type))
        return check_fail(checker, arguments[2]->span, "D_TRACEMEM_DYNSIZE",
                          "the number of bytes to show is an integer");
    arguments[0] = address;
    return node_call(unit, call->function, call->span, arguments, call->count);
}

/* clear(), trunc(), normalize() and denormalize(): an aggregation, then perhaps a number. */
static struct node *check_aggregation_action(struct checker *checker, struct node *call, const char *family,
                                             size_t least, size_t most) {
    struct unit *unit = checker->unit;
    const char *name = call->function->name;
    const char *then = least == 2 ? " and a number" : " and perhaps a number";
    if (call->count < least || call->count > most)
        return check_fail(checker, call->span, arena_printf(unit->arena, "D_%s_PROTO", family),
                          "%s() takes an aggregation%s", name, most == 1 ? "" : then);
    if (call->operands[0]->kind != NODE_AGGREGATION)
        return check_fail(checker, call->operands[0]->span, arena_printf(unit->arena, "D_%s_AGGARG", family),
                          "%s() needs an aggregation, not %s", name, node_describe(unit, call->operands[0]));
    if (call->count == 2 && !type_is_scalar(call->operands[1]->type))
        return check_fail(checker, call->operands[1]->span, arena_printf(unit->arena, "D_%s_SCALAR", family),
                          "%s() needs a number here, not %s", name, node_describe(unit, call->operands[1]));
    return call;
}

static struct node *check_own_rules(struct checker *checker, struct node *call) {
    switch (call->function->id) {
    case CALL_STACK:
    case CALL_USTACK:
    case CALL_JSTACK:
        return check_stack(checker, call);
    case CALL_TRACE:
    case CALL_PRINT:
        return check_trace(checker, call);
    case CALL_TRACEMEM:
        return check_tracemem(checker, call);
    case CALL_PRINTF:
    case CALL_SYSTEM:
    case CALL_FREOPEN:
        return check_printf(checker, call);
    case CALL_PRINTA:
        return check_printa(checker, call);
    case CALL_CLEAR:
        return check_aggregation_action(checker, call, "CLEAR", 1, 1);
    case CALL_TRUNC:
        return check_aggregation_action(checker, call, "TRUNC", 1, 2);
    case CALL_NORMALIZE:
        return check_aggregation_action(checker, call, "NORMALIZE", 2, 2);
    case CALL_DENORMALIZE:
        return check_aggregation_action(checker, call, "NORMALIZE", 1, 1);
    case CALL_STRTOK:
        checker->unit->uses_strtok = true;
        return call;
    default:
        return call;
    }
}

static void check_permission(struct checker *checker, const struct builtin_function *function, struct span span) {
    const struct compile_request *request = checker->unit->request;
    if (function->id == CALL_PANIC || function->id == CALL_BREAKPOINT) {
        check_fail(checker, span, "D_UNSUPPORTED", "%s() stops the kernel, which dowse never does", function->name);
        diagnostics_hint(&checker->unit->diagnostics, "stop() and raise() act on the traced process");
    } else if (!request->options->destructive && !request->only_checks) {
        check_fail(checker, span, "D_DESTRUCTIVE", "%s() is destructive, and destructive actions are not allowed",
                   function->name);
        diagnostics_hint(&checker->unit->diagnostics, "allow them with -w or #pragma D option destructive");
    }
}

/* Some of the library's inlines, such as objc_classname, are written like calls. */
static struct node *check_other_call(struct checker *checker, const struct syntax *syntax) {
    struct unit *unit = checker->unit;
    const struct symbol *symbol = unit_find_symbol(unit, syntax->text);
    if (symbol && symbol->is_library && symbol->parameters.count > 0)
        return check_inline_use(checker, symbol, syntax->text, syntax, 0);
    struct span name = syntax->span;
    name.length = MIN(name.length, (uint32_t)strlen(syntax->text));
    if (symbol || builtin_variable_named(syntax->text))
        return check_fail(checker, name, "D_FUNC_IDKIND", "'%s' is not a function", syntax->text);
    struct node *unknown = check_fail(checker, name, "D_FUNC_UNDEF", "unknown function '%s'", syntax->text);
    struct suggestions suggestions = {.wanted = syntax->text};
    builtin_suggest_functions(&suggestions);
    check_suggest_events(checker, &suggestions);
    diagnostics_suggest(&unit->diagnostics, &suggestions);
    return unknown;
}

/* A format stays with dowse, so unlike other strings it may be of any length. */
static bool starts_with_format(const struct builtin_function *function, const struct syntax *syntax) {
    return string_equals(function->parameters, "*.") && syntax->children.count > 0 &&
           syntax->children.items[0]->kind == SYNTAX_STRING;
}

struct node *check_call(struct checker *checker, const struct syntax *syntax) {
    struct unit *unit = checker->unit;
    struct node *event = check_event(checker, syntax);
    if (event)
        return event;
    const struct builtin_function *function = builtin_function_named(syntax->text);
    if (!function)
        return check_other_call(checker, syntax);
    size_t count = syntax->children.count;
    struct node **arguments = ARENA_ARRAY(unit->arena, struct node *, count + 1);
    for (size_t i = 0; i < count; i++) {
        const struct syntax *child = syntax->children.items[i];
        bool is_format = i == 0 && starts_with_format(function, syntax);
        arguments[i] = is_format ? node_string(unit, child->text, child->span) : check_expression(checker, child);
    }
    if (!check_count(checker, function, syntax->span, count))
        return node_unknown(unit, syntax->span);
    convert_arguments(checker, function, arguments, count);
    if (function->flags & FUNCTION_DESTROYS)
        check_permission(checker, function, syntax->span);
    struct node *call = node_call(unit, function, syntax->span, arguments, count);
    return node_is_unknown(call) ? call : check_own_rules(checker, call);
}
