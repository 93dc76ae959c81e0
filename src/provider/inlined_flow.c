#include "provider/inlined_flow.h"

enum mark {
    IS_ENTRY = 1 << 0,    /* one of the call's */
    IS_BYPASSED = 1 << 1, /* control can come here without passing the entry in hand */
    IS_REACHED = 1 << 2,  /* from that entry, and only from it */
    IS_INSIDE = 1 << 3,   /* reached, and some of the call's code is still to come */
    IS_LAST = 1 << 4,     /* inside, and chosen as an exit */
    IS_AFTER = 1 << 5,    /* outside, and chosen as an exit */
};

static bool is_own(const struct inlined_call *call, const struct flow_node *node) {
    return debug_scope_holds(call->scope, node->step.address);
}

/* Whether the call has an instruction before the next place where paths meet or part. */
static bool begins_own_code(const struct inlined_call *call, const struct flow_node *node) {
    while (!is_own(call, node) && node->successors.count == 1 && !flow_node_is_join(node->successors.items[0]))
        node = node->successors.items[0];
    return is_own(call, node);
}

/* Where paths meet, the mark may belong before the meeting, to just one of them: the call then starts with a loop of
 * its own, shares its code with another call, or has none left. */
static bool entry_is_exact(const struct inlined_call *call, const struct flow_node *entry,
                           const address_vector *all_entries) {
    if (!flow_node_is_join(entry))
        return true;
    VECTOR_EACH (from, &entry->predecessors) {
        bool jumps = (*from)->step.next != entry->step.address;
        if (jumps && (is_own(call, *from) || addresses_contain(all_entries, (*from)->step.address)))
            return false;
    }
    return begins_own_code(call, entry);
}

/* With no mark, only code in one piece with one way in tells where it starts. */
static bool has_one_way_in(const struct flow_graph *graph, const struct inlined_call *call,
                           const struct flow_node *entry) {
    VECTOR_EACH (from, &entry->predecessors)
        if (*from >= entry) /* the loop may be the call's own, with the code before it hoisted away */
            return false;
    const struct flow_node *end = graph->nodes.items + graph->nodes.count;
    for (const struct flow_node *node = entry + 1; node < end && is_own(call, node); node++)
        VECTOR_EACH (from, &node->predecessors)
            if (!is_own(call, *from))
                return false;
    return call->scope->range_count == 1;
}

bool inlined_entries_are_exact(const struct flow_graph *graph, const struct inlined_call *call,
                               const address_vector *all_entries) {
    VECTOR_EACH (address, &call->entries) {
        const struct flow_node *entry = flow_graph_node(graph, *address);
        if (!entry || !entry_is_exact(call, entry, all_entries) ||
            (!call->is_marked && !has_one_way_in(graph, call, entry)))
            return false;
    }
    return true;
}

/* Gives `mark` to all that the pending nodes lead to, through nodes whose marks within `mask` equal `wanted`. */
static void spread(flow_node_vector *pending, bool backwards, unsigned mark, unsigned mask, unsigned wanted) {
    VECTOR_EACH (node, pending)
        (*node)->marks |= mark;
    while (pending->count) {
        const struct flow_node *node = pending->items[--pending->count];
        VECTOR_EACH (next, backwards ? &node->predecessors : &node->successors) {
            if (((*next)->marks & (mask | mark)) == wanted) {
                (*next)->marks |= mark;
                VECTOR_PUSH(pending, *next);
            }
        }
    }
}

bool inlined_may_be_vectorised(struct flow_graph *graph, const struct inlined_call *call) {
    flow_node_vector pending = {0};
    VECTOR_EACH (node, &graph->nodes) {
        node->marks = 0;
        if (node->step.is_packed && is_own(call, node))
            VECTOR_PUSH(&pending, node);
    }
    spread(&pending, false, IS_REACHED, 0, 0);
    bool comes_back = false;
    VECTOR_EACH (address, &call->entries)
        VECTOR_EACH (from, &flow_graph_node(graph, *address)->predecessors)
            comes_back |= ((*from)->marks & IS_REACHED) != 0;
    VECTOR_FREE(&pending);
    return comes_back;
}

/* The region has one way in, so control leaves it once for each time that it enters. */
static void mark_region(struct flow_graph *graph, const struct inlined_call *call, struct flow_node *entry) {
    flow_node_vector pending = {0};
    VECTOR_EACH (node, &graph->nodes)
        node->marks = 0;
    VECTOR_EACH (address, &call->entries)
        flow_graph_node(graph, *address)->marks = IS_ENTRY;
    VECTOR_EACH (node, &graph->nodes)
        if (node != entry && (node->is_root || node->marks))
            VECTOR_PUSH(&pending, node);
    spread(&pending, false, IS_BYPASSED, IS_ENTRY, 0);
    VECTOR_PUSH(&pending, entry);
    spread(&pending, false, IS_REACHED, IS_BYPASSED, 0);
    entry->marks |= IS_INSIDE;
    VECTOR_EACH (node, &graph->nodes)
        if (node != entry && (node->marks & IS_REACHED) && is_own(call, node))
            VECTOR_PUSH(&pending, node);
    spread(&pending, true, IS_INSIDE, IS_REACHED, IS_REACHED);
    VECTOR_FREE(&pending);
}

static bool is_outside(const struct flow_node *node) {
    return !(node->marks & IS_INSIDE) || (node->marks & IS_ENTRY); /* to come back to the entry is to call again */
}

static bool always_exits(const struct flow_node *node) {
    VECTOR_EACH (next, &node->successors)
        if (!is_outside(*next))
            return false;
    return !node->step.is_call && !node->step.is_switch && (node->successors.count || node->leaves);
}

static bool follows_only_region(const struct flow_node *node) {
    VECTOR_EACH (from, &node->predecessors)
        if (((*from)->marks & (IS_INSIDE | IS_LAST)) != IS_INSIDE)
            return false;
    return !node->is_root;
}

static bool can_probe_after(const struct flow_node *node) {
    VECTOR_EACH (next, &node->successors)
        if (is_outside(*next) && !follows_only_region(*next))
            return false;
    return !node->leaves && (!node->step.is_switch || node->successors.count);
}

/* A probe goes after the region where nothing else leads there, else on its last instruction. Each choice of the
 * second kind may rule out one of the first. */
static bool choose_last_instructions(struct flow_graph *graph) {
    for (bool changed = true; changed;) {
        changed = false;
        VECTOR_EACH (node, &graph->nodes) {
            if ((node->marks & (IS_INSIDE | IS_LAST)) != IS_INSIDE || can_probe_after(node))
                continue;
            if (!always_exits(node))
                return false;
            node->marks |= IS_LAST;
            changed = true;
        }
    }
    return true;
}

static void list_exits(struct flow_graph *graph, inlined_exit_vector *exits) {
    VECTOR_EACH (node, &graph->nodes) {
        if (node->marks & IS_LAST)
            VECTOR_PUSH(exits, {node->step.address, SITE_LATE});
        if ((node->marks & (IS_INSIDE | IS_LAST)) != IS_INSIDE)
            continue;
        VECTOR_EACH (next, &node->successors) {
            if (is_outside(*next) && !((*next)->marks & IS_AFTER)) {
                (*next)->marks |= IS_AFTER;
                VECTOR_PUSH(exits, {(*next)->step.address, SITE_EARLY});
            }
        }
    }
}

bool inlined_find_exits(struct flow_graph *graph, const struct inlined_call *call, inlined_exit_vector *exits) {
    size_t known = exits->count;
    VECTOR_EACH (address, &call->entries) {
        mark_region(graph, call, flow_graph_node(graph, *address));
        if (!choose_last_instructions(graph)) {
            exits->count = known;
            return false;
        }
        list_exits(graph, exits);
    }
    return true;
}
