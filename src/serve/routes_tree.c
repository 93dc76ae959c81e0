/* Call trees, a part at a time: the children of one node, and whatever under them is wide enough to draw. */
#include "serve/routes.h"

#include "base/digits.h"
#include "recording/query.h"

enum { CHILD_LIMIT = 2000, NODE_LIMIT = 20000, SMALLEST_SHARE = 2000 };

static bool read_request(struct call *call, struct tree_request *request) {
    static const char *const views[] = {"top-down", "bottom-up", "flat"};
    static const char *const measures[] = {"natural", "count", "live", "growth"};
    size_t view, measure;
    if (!call_choice(call, "view", views, COUNT_OF(views), &view) ||
        !call_choice(call, "measure", measures, COUNT_OF(measures), &measure))
        return false;
    *request = (struct tree_request){
        .view = (enum tree_view)view,
        .measure = (enum tree_measure)measure,
        .by_thread = call_flag(call, "by_thread"),
        .by_stack = call_flag(call, "by_stack"),
        .hides_system = call_flag(call, "hide_system"),
        .focus = *call_string(call, "focus") ? call_string(call, "focus") : NULL,
    };
    return true;
}

static const char *or_empty(const char *text) {
    return text ? text : "";
}

/* `steps` are the names and modules of the nodes on the way down. */
static const struct tree_node *descend(const struct tree_node *node, const json_t *steps) {
    for (size_t i = 0; node && i < json_array_size(steps); i++) {
        const json_t *step = json_array_get(steps, i);
        for (node = node->first_child; node; node = node->next_sibling)
            if (string_equals(or_empty(node->name), member_string(step, "name")) &&
                string_equals(or_empty(node->module), member_string(step, "module")))
                break;
    }
    return node;
}

static void write_node(struct json_writer *json, const struct tree_node *node, size_t depth) {
    uint64_t children = 0;
    for (const struct tree_node *child = node->first_child; child; child = child->next_sibling)
        children++;
    json_begin_object(json);
    json_write_uint(json_key(json, "depth"), depth);
    json_write_string(json_key(json, "name"), or_empty(node->name));
    json_write_string(json_key(json, "module"), or_empty(node->module));
    json_write_string(json_key(json, "file"), or_empty(node->file));
    json_write_uint(json_key(json, "line"), node->line);
    json_write_uint(json_key(json, "stack"), node->stack);
    json_write_uint(json_key(json, "count"), node->count);
    json_write_int(json_key(json, "total"), node->total);
    json_write_int(json_key(json, "self"), node->self);
    json_write_uint(json_key(json, "child_count"), children);
    json_end_object(json);
}

/* Depth first, so that the depths alone give the shape. */
static void write_nodes(struct json_writer *json, const struct tree_node *top) {
    uint64_t least = magnitude_of(top->total) / SMALLEST_SHARE;
    size_t depth = 0, nodes = 0, children = 0;
    write_node(json, top, 0);
    const struct tree_node *node = tree_next(top, true, &depth);
    while (node && (ptrdiff_t)depth > 0 &&
           children < CHILD_LIMIT) { /* the walk goes on past `top`, to depths below 1 */
        bool is_shown = depth == 1 || (nodes < NODE_LIMIT && magnitude_of(node->total) >= least);
        if (is_shown)
            write_node(json, node, depth);
        nodes += is_shown;
        children += depth == 1;
        node = tree_next(node, is_shown, &depth);
    }
}

bool route_tree(struct call *call) {
    struct query query;
    struct tree_request request;
    struct tree tree;
    if (!read_request(call, &request) || !call_query(call, &query) ||
        !query_tree(&query, &request, &call->arena, &tree, &call->err))
        return false;
    const struct tree_node *top = descend(&tree.root, json_object_get(call->parameters, "at"));
    json_write_string(json_key(&call->json, "unit"), column_type_word(tree.unit));
    json_begin_array(json_key(&call->json, "nodes"));
    if (top)
        write_nodes(&call->json, top);
    json_end_array(&call->json);
    return true;
}
