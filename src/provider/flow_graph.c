#include "provider/flow_graph.h"

static int compare_with_node(const void *address, const void *node) {
    return compare_u64(*(const uint64_t *)address, ((const struct flow_node *)node)->step.address);
}

struct flow_node *flow_graph_node(const struct flow_graph *graph, uint64_t address) {
    if (graph->nodes.count == 0)
        return NULL;
    return bsearch(&address, graph->nodes.items, graph->nodes.count, sizeof(struct flow_node), compare_with_node);
}

static void link_nodes(struct flow_graph *graph, struct flow_node *from, struct flow_node *to) {
    VECTOR_PUSH_IN(&graph->arena, &from->successors, to);
    VECTOR_PUSH_IN(&graph->arena, &to->predecessors, from);
}

static void link_direct(struct flow_graph *graph, struct flow_node *node) {
    struct flow_node *next = flow_graph_node(graph, node->step.next);
    struct flow_node *target = flow_graph_node(graph, node->step.target);
    if (next)
        link_nodes(graph, node, next);
    if (target && target != next)
        link_nodes(graph, node, target);
    node->leaves = node->step.leaves || (node->step.target && !target);
}

static bool starts_cold_part(const struct image_function *function, const struct flow_node *node) {
    for (size_t i = 1; i < function->range_count; i++)
        if (function->ranges[i].start == node->step.address)
            return true;
    return false;
}

void flow_graph_load(struct flow_graph *graph, const struct provider_query *query,
                     const struct image_function *function) {
    if (graph->function == function)
        return;
    flow_graph_free(graph);
    graph->function = function;
    flow_step_vector steps = {0};
    if (query->code && query->code->steps)
        query->code->steps(query->code->self, function, &steps);
    VECTOR_EACH (step, &steps)
        VECTOR_PUSH(&graph->nodes, {.step = *step});
    VECTOR_FREE(&steps);
    struct flow_node *only_switch = NULL;
    size_t switches = 0;
    VECTOR_EACH (node, &graph->nodes) {
        link_direct(graph, node);
        switches += node->step.is_switch;
        only_switch = node->step.is_switch ? node : only_switch;
    }
    /* With several switches, it is not known which leads where. */
    VECTOR_EACH (node, &graph->nodes) {
        bool is_entry = node->step.address == function->ranges[0].start;
        if (node->predecessors.count && starts_cold_part(function, node))
            continue; /* the decoder assumes that anything may enter there */
        if (node->step.is_entered && !is_entry && switches == 1)
            link_nodes(graph, only_switch, node);
        else
            node->is_root = is_entry || node->step.is_entered;
    }
}

void flow_graph_free(struct flow_graph *graph) {
    VECTOR_FREE(&graph->nodes);
    arena_free(&graph->arena);
    graph->function = NULL;
}
