/* provider/flow_graph.h: one function's instructions as a graph, to tell whether a probe in it would count exactly. */
#pragma once

#include "provider/provider.h"

typedef VECTOR(struct flow_node *) flow_node_vector;

struct flow_node {
    struct flow_step step;
    flow_node_vector successors, predecessors;
    bool is_root;   /* control can arrive from outside the graph */
    bool leaves;    /* and go there */
    unsigned marks; /* for the user of the graph */
};

/* A zeroed one is empty. */
struct flow_graph {
    const struct image_function *function;
    VECTOR(struct flow_node) nodes; /* by address */
    struct arena arena;
};

/* Makes `graph` that of `function`, unless it already is. Without a code reader it has no nodes. */
void flow_graph_load(struct flow_graph *graph, const struct provider_query *query,
                     const struct image_function *function);
void flow_graph_free(struct flow_graph *graph);
/* NULL unless an instruction starts there. */
struct flow_node *flow_graph_node(const struct flow_graph *graph, uint64_t address);

static inline bool flow_node_is_join(const struct flow_node *node) {
    return node->predecessors.count + node->is_root > 1;
}
