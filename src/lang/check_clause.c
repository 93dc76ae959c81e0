/* Clauses and statements, and the order that speculations impose on actions. */
#include "lang/check.h"

/* What the statements so far have done. */
struct order {
    bool recorded, speculated, committed; /* in this block; a branch inherits `speculated` */
    /* A clause makes one record, which a speculation holds back as a whole; so these look across branches. */
    bool may_have_recorded, may_have_speculated;
};

static struct node *check_block(struct checker *checker, const struct syntax *syntax, struct order *order);

static bool is_call_of(const struct node *node, enum builtin_function_id id) {
    return node->kind == NODE_CALL && node->function->id == id;
}

/* The tag and the reason if the statement may not come here, else NULL. */
static const char *misplaced(const struct node *statement, const struct order *order, bool records,
                             const char **reason) {
    bool speculates = is_call_of(statement, CALL_SPECULATE);
    bool commits = is_call_of(statement, CALL_COMMIT);
    bool aggregates = statement->kind == NODE_AGGREGATE;
    const struct {
        bool is_broken;
        const char *tag, *reason;
    } rules[] = {
        {commits && order->committed, "D_COMM_COMM", "a clause has only one commit()"},
        {commits && order->recorded, "D_COMM_DREC", "commit() cannot follow an action that records data"},
        {speculates && order->may_have_speculated, "D_SPEC_SPEC", "a clause has only one speculate()"},
        {speculates && order->committed, "D_SPEC_COMM", "speculate() cannot follow commit()"},
        {speculates && (order->recorded || order->may_have_recorded), "D_SPEC_DREC",
         "speculate() comes before the actions that record data"},
        {aggregates && order->committed, "D_AGG_COMM", "an aggregation cannot follow commit()"},
        {aggregates && order->speculated, "D_AGG_SPEC", "an aggregation cannot be speculative"},
        {statement->is_destructive && order->speculated, "D_ACT_SPEC", "a destructive action cannot be speculative"},
        {is_call_of(statement, CALL_EXIT) && order->speculated, "D_EXIT_SPEC", "exit() cannot be speculative"},
        {records && order->may_have_speculated && !order->speculated, "D_SPEC_DREC",
         "this follows a branch that speculates, and would be held back with it"},
        {records && order->committed, "D_DREC_COMM", "an action that records data cannot follow commit()"},
    };
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        if (rules[i].is_broken) {
            *reason = rules[i].reason;
            return rules[i].tag;
        }
    }
    return NULL;
}

static void check_order(struct checker *checker, const struct node *statement, struct order *order) {
    bool records = statement->kind == NODE_CALL && (statement->function->flags & FUNCTION_RECORDS);
    const char *reason = NULL;
    const char *tag = misplaced(statement, order, records, &reason);
    if (tag) {
        check_fail(checker, statement->span, tag, "%s", reason);
        diagnostics_hint(&checker->unit->diagnostics, "give it a clause of its own");
    }
    order->recorded |= (records || statement->kind == NODE_AGGREGATE) && !order->speculated;
    order->speculated |= is_call_of(statement, CALL_SPECULATE);
    order->committed |= is_call_of(statement, CALL_COMMIT);
    order->may_have_recorded |= records && !order->speculated;
    order->may_have_speculated |= order->speculated;
}

static struct node *check_condition(struct checker *checker, const struct syntax *syntax) {
    struct node *condition = check_expression(checker, syntax);
    if (node_is_unknown(condition) || type_is_scalar(condition->type))
        return condition;
    bool is_string = type_is(condition->type, TYPE_STRING);
    condition = check_fail(checker, syntax->span, "D_PRED_SCALAR", "a condition is an integer or a pointer, not %s",
                           node_describe(checker->unit, condition));
    if (is_string)
        diagnostics_hint(&checker->unit->diagnostics, "compare it with \"\"");
    return condition;
}

/* DTrace makes each branch a clause of its own, so commit() there minds nothing outside it. */
static struct node *check_if(struct checker *checker, const struct syntax *syntax, struct order *order) {
    struct node *operands[3] = {check_condition(checker, syntax->children.items[0])};
    struct order entry = *order;
    entry.recorded = entry.committed = false;
    for (size_t i = 1; i < syntax->children.count; i++) {
        struct order branch = entry;
        operands[i] = check_block(checker, syntax->children.items[i], &branch);
        order->may_have_recorded |= branch.may_have_recorded;
        order->may_have_speculated |= branch.may_have_speculated;
    }
    return node_new(checker->unit, NODE_IF, checker->unit->types.nothing, syntax->span, operands,
                    syntax->children.count);
}

static struct node *check_statement(struct checker *checker, const struct syntax *syntax, struct order *order) {
    if (syntax->kind == SYNTAX_IF)
        return check_if(checker, syntax, order);
    bool has_keys = syntax->kind == SYNTAX_INDEX && syntax_names_aggregation(syntax);
    struct node *statement = has_keys ? NULL : check_expression(checker, syntax);
    if (!statement || statement->kind == NODE_AGGREGATION) {
        statement = check_fail(checker, syntax->span, "D_AGG_NULL", "naming an aggregation does nothing");
        diagnostics_hint(&checker->unit->diagnostics, "assign it, as in @a = count(), or print it with printa()");
    } else if (statement->kind == NODE_CALL && (statement->function->flags & FUNCTION_AGGREGATES)) {
        statement = check_fail(checker, syntax->span, "D_AGG_FUNC", "%s() is assigned to an aggregation: @a = %s(...)",
                               statement->function->name, statement->function->name);
    }
    check_order(checker, statement, order);
    return statement;
}

static struct node *check_block(struct checker *checker, const struct syntax *syntax, struct order *order) {
    struct unit *unit = checker->unit;
    size_t errors = unit->diagnostics.error_count;
    struct node **statements = ARENA_ARRAY(unit->arena, struct node *, syntax->children.count);
    for (size_t i = 0; i < syntax->children.count; i++) {
        statements[i] = check_statement(checker, syntax->children.items[i], order);
        bool is_hopeless = checker->is_trial || !diagnostics_shows_last(&unit->diagnostics);
        if (is_hopeless && unit->diagnostics.error_count > errors)
            return node_unknown(unit, syntax->span);
    }
    return node_new(unit, NODE_BLOCK, unit->types.nothing, syntax->span, statements, syntax->children.count);
}

/* The body goes first, since a predicate may read what only the body gives a type to, as in /x == 0/ { x = 1; }.
 * If the body in turn reads what the predicate assigns, the predicate goes first after all. */
static void check_clause(struct checker *checker, struct clause *clause) {
    struct diagnostics *diagnostics = &checker->unit->diagnostics;
    struct diagnostics_mark mark = diagnostics_mark(diagnostics);
    checker->is_trial = clause->predicate_syntax != NULL;
    clause->body = check_block(checker, clause->body_syntax, &(struct order){0});
    if (!clause->predicate_syntax)
        return;
    if (diagnostics_rewind(diagnostics, mark)) {
        if (checker->met_undefined) {
            check_condition(checker, clause->predicate_syntax);
            diagnostics_rewind(diagnostics, mark);
        }
        checker->is_trial = false;
        clause->body = check_block(checker, clause->body_syntax, &(struct order){0});
    }
    checker->is_trial = false;
    clause->predicate = check_condition(checker, clause->predicate_syntax);
}

void check_clauses(struct unit *unit) {
    __typeof__(unit->clauses) written = unit->clauses;
    unit->clauses = (__typeof__(written)){0};
    VECTOR_EACH (original, &written) {
        unit_enter_script(unit, original->script);
        size_t errors = unit->diagnostics.error_count;
        if (errors > 0 && !diagnostics_shows_last(&unit->diagnostics))
            return;
        VECTOR_EACH (description, &original->descriptions) {
            struct checker checker = {.unit = unit, .description = description};
            struct clause clause = *original;
            check_clause(&checker, &clause);
            clause.uses_args = checker.met_args;
            if (checker.met_args) {
                clause.descriptions.items = description;
                clause.descriptions.count = clause.descriptions.capacity = 1;
            }
            VECTOR_PUSH_IN(unit->arena, &unit->clauses, clause);
            if (!checker.met_args || unit->diagnostics.error_count > errors)
                break;
        }
    }
}
