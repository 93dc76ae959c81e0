/* Call trees. The top-down tree is built from groups, and the other views from it. Nothing here recurses, since a
 * tree is as deep as the traced program's recursion. */
#include "recording/scan.h"

#include "base/map.h"

#include <inttypes.h>

enum { DEEPEST_BOTTOM_UP = 128, OUTSIDE = 1, ROOT = 2 /* numbers of nodes */ };

struct function {
    const char *name, *module, *file;
    uint32_t line, thread;
    bool is_hidden;
    uint32_t active; /* how often it is on the way to the node that flattening has reached */
};

struct heaviest {
    uint32_t stack;
    int64_t value;
};

struct node {
    struct tree_node shown; /* first, so that its links lead here */
    uint32_t number, function, depth;
    uint64_t own_count;
    int64_t own_value; /* where events nest, it takes in the children */
    struct heaviest own_heaviest, heaviest;
};

/* Nodes are numbered from 1, each after its parent. */
struct grove {
    struct arena *arena;
    VECTOR(struct node *) nodes;
    struct id_table children;
};

struct builder {
    const struct recording_contents *contents;
    const struct tree_request *request;
    struct arena *arena;
    uint32_t depth_limit;
    bool follows_paths, is_inclusive;
    VECTOR(struct function) functions;
    struct map function_numbers;
    struct text key;
    struct id_table placed; /* from a link of a chain and the node that the chain starts at, to its node */
    VECTOR(uint32_t) pending;
    struct grove top_down;
};

enum column_type measure_unit(const struct track_shape *shape, enum tree_measure measure) {
    if (measure == MEASURE_COUNT || (!track_is_timed(shape) && shape->weight_column == NO_COLUMN))
        return COLUMN_INT;
    enum column_type type = track_is_timed(shape) ? COLUMN_TIME : shape->columns[shape->weight_column].type;
    return type == COLUMN_TIME || type == COLUMN_BYTES ? type : COLUMN_INT;
}

int64_t measure_of(const struct track_shape *shape, enum tree_measure measure, const struct tally *tally) {
    if (measure == MEASURE_LIVE || measure == MEASURE_GROWTH)
        return subtract_wrapping(tally->live_weight, measure == MEASURE_GROWTH ? tally->freed_weight : 0);
    if (measure == MEASURE_NATURAL && track_is_timed(shape))
        return (int64_t)tally->time;
    return measure == MEASURE_NATURAL && shape->weight_column != NO_COLUMN ? tally->weight : (int64_t)tally->count;
}

uint64_t measure_count(enum tree_measure measure, const struct tally *tally) {
    return measure == MEASURE_LIVE || measure == MEASURE_GROWTH ? tally->live_count : tally->count;
}

const struct tree_node *tree_next(const struct tree_node *node, bool enters, size_t *depth) {
    if (enters && node->first_child) {
        ++*depth;
        return node->first_child;
    }
    for (; node->parent && !node->next_sibling; node = node->parent)
        --*depth;
    return node->next_sibling;
}

static bool is_system_module(const struct recording_contents *contents, const char *name) {
    static const char *const folders[] = {"/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/", "/usr/local/lib/", "["};
    VECTOR_EACH (module, &contents->modules)
        for (size_t i = 0; i < COUNT_OF(folders) && string_equals(module->name, name); i++)
            if (string_starts_with(module->path, folders[i]))
                return true;
    return false;
}

static uint32_t function_number(struct builder *builder, struct function function) {
    text_truncate(&builder->key, 0);
    wire_put(&builder->key, function.thread);
    wire_put_string(&builder->key, function.module);
    wire_put_string(&builder->key, function.name);
    struct map *known = &builder->function_numbers;
    const struct map_entry *entry = map_insert(known, builder->key.bytes, builder->key.length);
    size_t number = (size_t)(entry - known->entries.items);
    if (number == builder->functions.count) {
        function.is_hidden = builder->request->hides_system && is_system_module(builder->contents, function.module);
        VECTOR_PUSH(&builder->functions, function);
    }
    return (uint32_t)number;
}

static struct node *add_node(struct grove *grove, struct node *parent, uint32_t function) {
    struct node *node = ARENA_NEW(grove->arena, struct node);
    *node = (struct node){.number = (uint32_t)grove->nodes.count, .function = function};
    if (parent) {
        node->shown.parent = &parent->shown;
        node->shown.next_sibling = parent->shown.first_child;
        parent->shown.first_child = &node->shown;
    }
    VECTOR_PUSH(&grove->nodes, node);
    return node;
}

static void grove_open(struct grove *grove, struct arena *arena) {
    *grove = (struct grove){.arena = arena};
    while (grove->nodes.count <= ROOT)
        add_node(grove, NULL, 0)->shown = (struct tree_node){.name = "", .module = "", .file = ""};
}

static void grove_close(struct grove *grove) {
    VECTOR_FREE(&grove->nodes);
    id_table_free(&grove->children);
}

static struct node *child_of(const struct builder *builder, struct grove *grove, struct node *parent, uint32_t number) {
    struct id_slot *slot = id_table_find(&grove->children, parent->number, number);
    if (slot->id)
        return grove->nodes.items[slot->id];
    const struct function *function = &builder->functions.items[number];
    struct node *node = add_node(grove, parent, number);
    node->depth = function->thread ? 0 : parent->depth + 1;
    node->shown.name = function->name;
    node->shown.module = function->module;
    node->shown.file = function->file;
    node->shown.line = function->line;
    node->shown.thread = function->thread;
    id_table_fill(&grove->children, slot, parent->number, number, node->number);
    return node;
}

static struct node *top_node(struct builder *builder, uint32_t id) {
    struct node *root = builder->top_down.nodes.items[ROOT];
    if (!builder->request->by_thread || id == 0)
        return root;
    const struct recording_thread *thread = &builder->contents->threads.items[id];
    struct id_slot *slot = id_table_find(&builder->placed, id, 0);
    if (slot->id)
        return builder->top_down.nodes.items[slot->id];
    const char *name = arena_printf(builder->arena, "thread %" PRIu32 " %s", thread->tid, thread->name);
    struct node *node = child_of(builder, &builder->top_down, root,
                                 function_number(builder, (struct function){name, "", "", .thread = id}));
    id_table_fill(&builder->placed, slot, id, 0, node->number);
    return node;
}

/* A chain is a path or a stack; a link is one of its ids. */
static uint32_t function_of_link(struct builder *builder, bool is_path, uint32_t link) {
    const struct recording_contents *contents = builder->contents;
    if (is_path) {
        const struct recording_path *path = &contents->paths.items[link];
        return function_number(builder, (struct function){.name = path->name, .module = path->module, .file = ""});
    }
    const struct recording_frame *frame = &contents->frames.items[contents->stacks.items[link].frame];
    return function_number(builder,
                           (struct function){frame->function, frame->module, frame->file, frame->line, 0, false, 0});
}

/* What is left out is charged to the node above it. */
static struct node *descend(struct builder *builder, struct node *top, struct node *node, uint32_t number) {
    const struct function *function = &builder->functions.items[number];
    if (node->number == OUTSIDE)
        return string_equals(function->name, builder->request->focus)
                   ? child_of(builder, &builder->top_down, top, number)
                   : node;
    if (function->is_hidden || node->depth == builder->depth_limit)
        return node;
    return child_of(builder, &builder->top_down, node, number);
}

/* 0 if the link has not been placed. */
static uint32_t placed_at(struct builder *builder, const struct node *top, bool is_path, uint32_t link) {
    if (link == 0)
        return builder->request->focus ? OUTSIDE : top->number;
    return id_table_find(&builder->placed, id_pair(is_path, link), top->number)->id;
}

static uint32_t link_above(const struct builder *builder, bool is_path, uint32_t link) {
    return is_path ? builder->contents->paths.items[link].parent : builder->contents->stacks.items[link].caller;
}

static struct node *place(struct builder *builder, struct node *top, bool is_path, uint32_t link) {
    uint32_t number = 0;
    for (; !(number = placed_at(builder, top, is_path, link)); link = link_above(builder, is_path, link))
        VECTOR_PUSH(&builder->pending, link);
    struct node *node = builder->top_down.nodes.items[number];
    while (builder->pending.count) {
        link = builder->pending.items[--builder->pending.count];
        node = descend(builder, top, node, function_of_link(builder, is_path, link));
        uint64_t key = id_pair(is_path, link);
        id_table_fill(&builder->placed, id_table_find(&builder->placed, key, top->number), key, top->number,
                      node->number);
    }
    return node;
}

static void keep_heavier(struct heaviest *kept, struct heaviest other) {
    if (other.stack && (!kept->stack || other.value > kept->value))
        *kept = other;
}

static void offer_stack(struct node *node, struct heaviest offered) {
    keep_heavier(&node->heaviest, offered);
    node->shown.stack = node->heaviest.stack;
}

static void add_group(struct builder *builder, const struct track_shape *shape, const struct event_group *group) {
    int64_t value = measure_of(shape, builder->request->measure, &group->tally);
    uint64_t count = measure_count(builder->request->measure, &group->tally);
    if (!value && !count)
        return;
    struct node *top = top_node(builder, group->thread);
    bool is_path = builder->follows_paths || !group->stack;
    struct node *node = place(builder, top, is_path, is_path ? group->path : group->stack);
    if (builder->follows_paths && placed_at(builder, top, true, link_above(builder, true, group->path)) == node->number)
        return; /* a call that is left out is within its caller's time already */
    keep_heavier(&node->own_heaviest, (struct heaviest){group->stack, value});
    node->own_count += count;
    node->own_value = add_wrapping(node->own_value, value);
}

static void add_upwards(const struct builder *builder) {
    const struct grove *grove = &builder->top_down;
    for (size_t i = grove->nodes.count - 1; i >= ROOT; i--) {
        struct node *node = grove->nodes.items[i];
        struct tree_node *shown = &node->shown;
        shown->self =
            builder->is_inclusive ? MAX(0, subtract_wrapping(node->own_value, shown->total)) : node->own_value;
        shown->total = add_wrapping(shown->total, shown->self);
        shown->count += node->own_count;
        offer_stack(node, node->own_heaviest);
        if (shown->parent && !builder->follows_paths)
            offer_stack((struct node *)shown->parent, node->heaviest);
        if (shown->parent) {
            shown->parent->total = add_wrapping(shown->parent->total, shown->total);
            shown->parent->count += shown->count;
        }
        if (builder->follows_paths && node->depth > 0)
            shown->count = node->own_count;
    }
}

/* The root, or a thread's node, in another view. */
static struct node *copy_top(const struct builder *builder, struct grove *view, const struct node *top) {
    struct node *copy = view->nodes.items[ROOT];
    if (top->shown.thread)
        copy = child_of(builder, view, copy, top->function);
    copy->shown.count = top->shown.count;
    copy->shown.total = top->shown.total;
    copy->shown.self = top->shown.self;
    return copy;
}

static void add_callers(const struct builder *builder, struct grove *view, struct node *top, const struct node *node,
                        uint32_t depth_limit) {
    struct node *place = top;
    for (const struct node *caller = node; caller->depth > 0 && place->depth < depth_limit;
         caller = (const struct node *)caller->shown.parent) {
        place = child_of(builder, view, place, caller->function);
        offer_stack(place, node->own_heaviest);
        place->shown.count += node->own_count;
        place->shown.total = add_wrapping(place->shown.total, node->shown.self);
        if (caller == node)
            place->shown.self = place->shown.total;
    }
}

static void add_flat(struct builder *builder, struct grove *view, struct node *top, const struct node *node) {
    struct node *place = child_of(builder, view, top, node->function);
    struct tree_node *row = &place->shown;
    offer_stack(place, node->heaviest);
    bool is_outermost = builder->functions.items[node->function].active == 0;
    row->self = add_wrapping(row->self, node->shown.self);
    row->total = add_wrapping(row->total, is_outermost ? node->shown.total : 0);
    row->count += builder->follows_paths || is_outermost ? node->shown.count : 0;
}

static void derive_view(struct builder *builder, struct grove *view, uint32_t depth_limit) {
    const struct node *root = builder->top_down.nodes.items[ROOT];
    struct node *top = copy_top(builder, view, root);
    size_t depth = 0;
    builder->pending.count = 0; /* the functions on the way to the node */
    for (const struct tree_node *at = &root->shown; (at = tree_next(at, true, &depth));) {
        const struct node *node = (const struct node *)at;
        while (builder->pending.count >= depth)
            builder->functions.items[builder->pending.items[--builder->pending.count]].active--;
        if (at->thread)
            top = copy_top(builder, view, node);
        else if (builder->request->view == TREE_FLAT)
            add_flat(builder, view, top, node);
        else if (at->self || node->own_count)
            add_callers(builder, view, top, node, depth_limit);
        builder->functions.items[node->function].active++;
        VECTOR_PUSH(&builder->pending, node->function);
    }
}

static int compare_nodes(const void *a, const void *b, void *by_self) {
    const struct tree_node *first = *(struct tree_node *const *)a, *second = *(struct tree_node *const *)b;
    if (*(const bool *)by_self && first->self != second->self)
        return first->self < second->self ? 1 : -1;
    if (first->total != second->total)
        return first->total < second->total ? 1 : -1;
    return strcmp(first->name, second->name);
}

static void sort_children(struct grove *grove, bool by_self) {
    VECTOR(struct tree_node *) children = {0};
    VECTOR_EACH (node, &grove->nodes) {
        children.count = 0;
        for (struct tree_node *child = (*node)->shown.first_child; child; child = child->next_sibling)
            VECTOR_PUSH(&children, child);
        if (children.count < 2)
            continue;
        qsort_r((void *)children.items, children.count, sizeof(struct tree_node *), compare_nodes, &by_self);
        (*node)->shown.first_child = children.items[0];
        for (size_t i = 0; i < children.count; i++)
            children.items[i]->next_sibling = i + 1 < children.count ? children.items[i + 1] : NULL;
    }
    VECTOR_FREE(&children);
}

void tree_from_groups(const struct query *query, const struct tree_request *request, const group_vector *groups,
                      struct arena *arena, struct tree *tree) {
    const struct track_shape *shape = &query->track->shape;
    bool is_derived = request->view != TREE_TOP_DOWN;
    struct arena scratch = {0};
    struct builder builder = {.contents = recording_contents(query->recording),
                              .request = request,
                              .arena = arena,
                              .depth_limit =
                                  query->depth && request->view != TREE_BOTTOM_UP ? query->depth : UINT32_MAX,
                              .follows_paths = track_nests(shape) && !request->by_stack};
    builder.is_inclusive = track_nests(shape) && request->measure == MEASURE_NATURAL;
    grove_open(&builder.top_down, is_derived ? &scratch : arena);
    VECTOR_EACH (group, groups)
        add_group(&builder, shape, group);
    add_upwards(&builder);
    struct grove view = {0};
    if (is_derived) {
        grove_open(&view, arena);
        derive_view(&builder, &view, query->depth ? query->depth : DEEPEST_BOTTOM_UP);
    }
    struct grove *result = is_derived ? &view : &builder.top_down;
    sort_children(result, request->view == TREE_FLAT);
    *tree = (struct tree){result->nodes.items[ROOT]->shown, measure_unit(shape, request->measure)};
    for (struct tree_node *child = tree->root.first_child; child; child = child->next_sibling)
        child->parent = &tree->root;
    grove_close(&view);
    grove_close(&builder.top_down);
    VECTOR_FREE(&builder.functions);
    VECTOR_FREE(&builder.pending);
    map_free(&builder.function_numbers);
    id_table_free(&builder.placed);
    text_free(&builder.key);
    arena_free(&scratch);
}

bool query_tree(const struct query *query, const struct tree_request *request, struct arena *arena, struct tree *tree,
                struct error *err) {
    struct arena scratch = {0};
    struct query every_depth = *query;
    every_depth.depth = 0;
    group_vector groups;
    bool is_done = groups_collect(&every_depth, true, &scratch, &groups, err);
    tree_from_groups(query, request, &groups, arena, tree);
    arena_free(&scratch);
    return is_done;
}
