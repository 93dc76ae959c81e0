/* bpf/routine.c: eBPF for the routines of bpf/runtime. A loop's body becomes a callback of bpf_loop(). */
#include "base/text.h"
#include "bpf/generator.h"

enum { LOOP_LIMIT = 1 << 23, GO_ON = 0, LEAVE_LOOP = 1 };

struct binding {
    const char *name;
    struct value value;
};

/* One routine, or one expansion of an inline one. */
struct scope {
    VECTOR(struct binding) bindings;
    ebpf_label end;
    unsigned loop_depth;
    struct value has_returned, result; /* for a return from within a loop */
};

static void generate_term(struct generator *g, const struct term *term);
static void generate_statement(struct generator *g, const struct term *term);

static const struct binding *find_binding(const struct scope *scope, const char *name) {
    VECTOR_EACH (binding, &scope->bindings)
        if (string_equals(binding->name, name))
            return binding;
    return NULL;
}

static struct value value_of_name(struct generator *g, const char *name) {
    const struct binding *binding = find_binding(g->scope, name);
    struct value value = CONSTANT(0);
    if (!binding && !names_resolve(g, name, &value))
        generator_fail(g, "internal error: a routine uses the unknown name %s", name);
    return binding ? binding->value : value;
}

static int64_t compute(int code, bool is_comparison, int64_t a, int64_t b) {
    uint64_t x = (uint64_t)a;
    uint64_t y = (uint64_t)b;
    if (is_comparison) {
        if (a == b)
            return code == BPF_JEQ || code == BPF_JSLE || code == BPF_JSGE;
        return code == BPF_JNE || (a < b ? code == BPF_JSLT || code == BPF_JSLE : code == BPF_JSGT || code == BPF_JSGE);
    }
    const uint64_t results[] = {[BPF_ADD >> 4] = x + y,         [BPF_SUB >> 4] = x - y,
                                [BPF_MUL >> 4] = x * y,         [BPF_DIV >> 4] = y ? x / y : 0,
                                [BPF_MOD >> 4] = y ? x % y : x, [BPF_OR >> 4] = x | y,
                                [BPF_AND >> 4] = x & y,         [BPF_XOR >> 4] = x ^ y,
                                [BPF_LSH >> 4] = x << (y & 63), [BPF_RSH >> 4] = x >> (y & 63)};
    return (int64_t)results[code >> 4];
}

static bool simplify(struct generator *g, const struct term *term, struct value *value);

static bool is_constant(struct generator *g, const struct term *term, int64_t *number) {
    struct value value = CONSTANT(0);
    bool is_known = simplify(g, term, &value) && value.kind == VALUE_CONSTANT;
    *number = value.number;
    return is_known;
}

static bool simplify_binary(struct generator *g, const struct term *term, struct value *value) {
    const struct binary_operator *binary = term->binary;
    bool is_logical = binary->kind == OPERATOR_AND || binary->kind == OPERATOR_OR;
    int64_t right = 0;
    if (!simplify(g, term->first, value))
        return false;
    if (is_logical && value->kind == VALUE_CONSTANT && (value->number != 0) == (binary->kind == OPERATOR_OR)) {
        value->number = value->number != 0;
        return true;
    }
    bool is_sum = binary->kind == OPERATOR_ARITHMETIC && binary->code == BPF_ADD;
    if ((value->kind != VALUE_CONSTANT && (value->kind != VALUE_CONTEXT || !is_sum)) ||
        !is_constant(g, term->second, &right))
        return false;
    value->number =
        is_logical ? right != 0 : compute(binary->code, binary->kind == OPERATOR_COMPARISON, value->number, right);
    return true;
}

/* Whether the term needs no code. */
static bool simplify(struct generator *g, const struct term *term, struct value *value) {
    struct ebpf_member member;
    int64_t number = 0;
    switch (term->kind) {
    case TERM_NUMBER:
        *value = CONSTANT(term->value);
        return true;
    case TERM_NAME:
        *value = value_of_name(g, term->name);
        return true;
    case TERM_ADDRESS:
        *value = value_of_name(g, term->name);
        value->kind = value->kind == VALUE_SHARED ? VALUE_CONSTANT : VALUE_CONTEXT;
        return true;
    case TERM_NOT:
        if (!is_constant(g, term->first, &number))
            return false;
        *value = CONSTANT(!number);
        return true;
    case TERM_BINARY:
        return simplify_binary(g, term, value);
    case TERM_CALL:
        if (string_equals(term->name, "has"))
            *value = CONSTANT(g->setup->find_member(g->setup->self, term->first->name + 1, &member));
        else if (string_equals(term->name, "sizeof"))
            *value = CONSTANT(names_member(g, term->first->name).size);
        else
            return false;
        return true;
    default:
        return false;
    }
}

/* It may take a local. A word of `this` or `shared` is copied, since what runs before its use could change it. */
static struct value evaluate(struct generator *g, const struct term *term) {
    struct value value;
    bool may_change = term->kind == TERM_NAME && term->name[0] != '@' && strchr(term->name, '.');
    if (!may_change && simplify(g, term, &value))
        return value;
    generate_term(g, term);
    return generator_keep(g);
}

/* Leaves the left one in R0. */
static struct value generate_operands(struct generator *g, const struct term *term) {
    struct value right;
    uint32_t mark = g->locals_used;
    if (!simplify(g, term->second, &right))
        right = evaluate(g, term->second);
    generate_term(g, term->first);
    g->locals_used = mark;
    return right;
}

/* Jumps if the term's truth is `truth`. */
static void generate_test(struct generator *g, const struct term *term, bool truth, ebpf_label label) {
    enum operator_kind kind = term->kind == TERM_BINARY ? term->binary->kind : OPERATOR_ARITHMETIC;
    int64_t number = 0;
    if (is_constant(g, term, &number)) {
        if ((number != 0) == truth)
            ebpf_jump(g->out, label);
    } else if (term->kind == TERM_NOT) {
        generate_test(g, term->first, !truth, label);
    } else if (kind == OPERATOR_COMPARISON) {
        generate_branch(g, truth ? term->binary->code : term->binary->opposite, generate_operands(g, term), label);
    } else if (kind == OPERATOR_ARITHMETIC) {
        generate_term(g, term);
        ebpf_branch_constant(g->out, truth ? BPF_JNE : BPF_JEQ, R0, 0, label);
    } else {
        bool decisive = kind == OPERATOR_OR;
        ebpf_label decided = ebpf_label_new(g->out);
        generate_test(g, term->first, decisive, truth == decisive ? label : decided);
        generate_test(g, term->second, truth, label);
        ebpf_bind(g->out, decided);
    }
}

static void generate_truth(struct generator *g, const struct term *term) {
    ebpf_label is_false = ebpf_label_new(g->out);
    ebpf_label done = ebpf_label_new(g->out);
    generate_test(g, term, false, is_false);
    ebpf_set(g->out, R0, 1);
    ebpf_jump(g->out, done);
    ebpf_bind(g->out, is_false);
    ebpf_set(g->out, R0, 0);
    ebpf_bind(g->out, done);
}

/* Finds a base register and an offset for a place in memory. It may use R0. */
static int generate_address(struct generator *g, const struct term *address, int64_t *offset) {
    struct value value;
    if (simplify(g, address, &value) && (value.kind == VALUE_CONSTANT || value.kind == VALUE_CONTEXT)) {
        *offset = value.number;
        return value.kind == VALUE_CONSTANT ? MEMORY : CONTEXT;
    }
    *offset = 0;
    generate_term(g, address);
    generate_masked_pointer(g, R0, 1);
    return R0;
}

static void generate_call(struct generator *g, const struct term *call) {
    struct value arguments[EBPF_PARAMETERS];
    size_t count = 0;
    uint32_t mark = g->locals_used;
    for (const struct term *argument = call->first; argument && count < COUNT_OF(arguments); argument = argument->next)
        arguments[count++] = evaluate(g, argument);
    if (!generate_intrinsic(g, call, arguments, count))
        generate_routine(g, call->name, arguments, count);
    g->locals_used = mark;
}

static void generate_term(struct generator *g, const struct term *term) {
    struct value value;
    if (simplify(g, term, &value)) {
        generate_value(g, R0, value);
    } else if (term->kind == TERM_MEMORY) {
        int64_t offset = 0;
        int base = generate_address(g, term->first, &offset);
        ebpf_load(g->out, (unsigned)term->value, R0, base, offset);
    } else if (term->kind == TERM_CALL) {
        generate_call(g, term);
    } else if (term->kind == TERM_BINARY && term->binary->kind == OPERATOR_ARITHMETIC) {
        generate_operation(g, term->binary->code, generate_operands(g, term));
    } else {
        generate_truth(g, term);
    }
}

static void generate_assignment(struct generator *g, const struct term *term) {
    if (term->first->kind == TERM_NAME) {
        struct value target = value_of_name(g, term->first->name);
        generate_term(g, term->second);
        ebpf_store(g->out, 8, target.kind == VALUE_SHARED ? MEMORY : CONTEXT, target.number, R0);
        return;
    }
    uint32_t mark = g->locals_used;
    struct value value = evaluate(g, term->second);
    int64_t offset = 0;
    int base = generate_address(g, term->first->first, &offset);
    generate_value(g, R1, value);
    ebpf_store(g->out, (unsigned)term->first->value, base, offset, R1);
    g->locals_used = mark;
}

static void generate_if(struct generator *g, const struct term *term) {
    int64_t number = 0;
    if (is_constant(g, term->first, &number)) {
        generate_statement(g, number ? term->second : term->third);
        return;
    }
    ebpf_label otherwise = ebpf_label_new(g->out);
    ebpf_label done = ebpf_label_new(g->out);
    generate_test(g, term->first, false, otherwise);
    generate_statement(g, term->second);
    if (term->third)
        ebpf_jump(g->out, done);
    ebpf_bind(g->out, otherwise);
    generate_statement(g, term->third);
    ebpf_bind(g->out, done);
}

/* The result is in R0. */
static void generate_return(struct generator *g) {
    if (g->scope->loop_depth == 0) {
        ebpf_jump(g->out, g->scope->end);
        return;
    }
    ebpf_store(g->out, 8, CONTEXT, g->scope->result.number, R0);
    generate_set_word(g, g->scope->has_returned.number, CONSTANT(1));
    ebpf_return_constant(g->out, LEAVE_LOOP);
}

static bool has_return(const struct term *term) {
    for (; term; term = term->next)
        if (term->kind == TERM_RETURN || has_return(term->first) || has_return(term->second) || has_return(term->third))
            return true;
    return false;
}

static struct ebpf_function *generate_loop_body(struct generator *g, const struct term *loop) {
    struct ebpf_function *outer = g->out;
    struct ebpf_function *body = g->out = ebpf_function_new(g->arena, EBPF_CALLBACK);
    ebpf_label over = ebpf_label_new(body);
    ebpf_load(body, 8, R1, R2, 0);
    ebpf_load(body, 8, R2, R2, 8);
    generate_prologue(g);
    g->scope->loop_depth++;
    generate_test(g, loop->first, false, over);
    generate_statement(g, loop->second);
    g->scope->loop_depth--;
    ebpf_return_constant(body, GO_ON);
    ebpf_bind(body, over);
    ebpf_return_constant(body, LEAVE_LOOP);
    g->out = outer;
    return body;
}

static void generate_loop(struct generator *g, const struct term *loop) {
    struct scope *scope = g->scope;
    uint32_t mark = g->locals_used;
    bool returns = has_return(loop->second);
    if (returns && scope->loop_depth == 0) {
        scope->has_returned = generator_local(g);
        scope->result = generator_local(g);
        generate_set_word(g, scope->has_returned.number, CONSTANT(0));
    }
    struct ebpf_function *body = generate_loop_body(g, loop);
    ebpf_store(g->out, 8, R10, -16, CONTEXT_OFFSET);
    ebpf_store(g->out, 8, R10, -8, HOOK_ARGUMENT);
    ebpf_set(g->out, R1, LOOP_LIMIT);
    ebpf_set_callback(g->out, R2, body);
    ebpf_alu(g->out, BPF_MOV, R3, R10);
    ebpf_alu_constant(g->out, BPF_ADD, R3, -16);
    ebpf_set(g->out, R4, 0);
    ebpf_call_helper(g->out, BPF_FUNC_loop);
    if (returns) {
        ebpf_label goes_on = ebpf_label_new(g->out);
        generate_value(g, R0, scope->has_returned);
        ebpf_branch_constant(g->out, BPF_JEQ, R0, 0, goes_on);
        generate_value(g, R0, scope->result);
        generate_return(g);
        ebpf_bind(g->out, goes_on);
    }
    g->locals_used = mark;
}

static void generate_statement(struct generator *g, const struct term *term) {
    if (!term || g->has_failed)
        return;
    switch (term->kind) {
    case TERM_BLOCK:
        for (const struct term *inner = term->first; inner; inner = inner->next)
            generate_statement(g, inner);
        break;
    case TERM_ASSIGN:
        return generate_assignment(g, term);
    case TERM_IF:
        return generate_if(g, term);
    case TERM_WHILE:
        return generate_loop(g, term);
    case TERM_BREAK:
    case TERM_CONTINUE:
        return ebpf_return_constant(g->out, term->kind == TERM_BREAK ? LEAVE_LOOP : GO_ON);
    case TERM_RETURN:
        generate_term(g, term->first ? term->first : &(struct term){.kind = TERM_NUMBER});
        return generate_return(g);
    default:
        generate_term(g, term);
    }
}

static bool is_assigned(const struct routine *routine, const char *name) {
    VECTOR_EACH (assigned, &routine->assigned)
        if (string_equals(*assigned, name))
            return true;
    return false;
}

static void generate_body(struct generator *g, const struct routine *routine, const struct value *arguments) {
    struct scope scope = {.end = ebpf_label_new(g->out)};
    struct scope *outer = g->scope;
    uint32_t mark = g->locals_used;
    VECTOR_EACH (name, &routine->parameters) {
        struct value value = *arguments++;
        if (!routine->is_inline || is_assigned(routine, *name)) {
            generate_value(g, R0, value);
            value = generator_keep(g);
        }
        VECTOR_PUSH_IN(g->arena, &scope.bindings, {*name, value});
    }
    VECTOR_EACH (name, &routine->assigned)
        if (!find_binding(&scope, *name))
            VECTOR_PUSH_IN(g->arena, &scope.bindings, {*name, generator_local(g)});
    g->scope = &scope;
    generate_statement(g, routine->body);
    ebpf_set(g->out, R0, 0);
    ebpf_bind(g->out, scope.end);
    g->scope = outer;
    g->locals_used = mark;
}

static struct ebpf_function *function_of(struct generator *g, const struct routine *routine) {
    VECTOR_EACH (pending, &g->routines)
        if (pending->routine == routine)
            return pending->function;
    struct ebpf_function *function = ebpf_function_new(g->arena, EBPF_GLOBAL);
    VECTOR_PUSH_IN(g->arena, &g->routines, {routine, function});
    return function;
}

void generate_routine(struct generator *g, const char *name, const struct value *arguments, size_t count) {
    struct error err;
    const struct routine *routine = routines_find(g->setup->routines, name, &err);
    if (!routine) {
        generator_fail(g, "%s", err.message);
    } else if (routine->parameters.count != count) {
        generator_fail(g, "internal error: routine %s is given %zu arguments", name, count);
    } else if (routine->is_inline) {
        generate_body(g, routine, arguments);
    } else {
        for (size_t i = 0; i < count; i++)
            generate_set_word(g, CONTEXT_WORD(parameters) + 8 * (int64_t)i, arguments[i]);
        generate_function_call(g, function_of(g, routine));
    }
}

/* No routine calls itself, so each can keep its variables in words of its own. */
void generate_pending_routines(struct generator *g) {
    struct value parameters[EBPF_PARAMETERS];
    for (size_t i = 0; i < COUNT_OF(parameters); i++)
        parameters[i] = WORD_AT(CONTEXT_WORD(parameters) + 8 * (int64_t)i);
    for (size_t i = 0; i < g->routines.count && !g->has_failed; i++) {
        g->out = g->routines.items[i].function;
        g->locals_used = g->locals_peak;
        generate_prologue(g);
        generate_body(g, g->routines.items[i].routine, parameters);
        ebpf_return(g->out);
    }
}
