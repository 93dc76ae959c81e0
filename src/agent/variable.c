/* agent/variable.c: associative arrays, in one table that every traced process and dowse itself share.
 * This code also runs in dowse, on nodes that a target may have scribbled on, so each is checked before it is used. */
#include "agent/agent.h"

enum { NODE_UNIT = 16, SPINS = 200, LOCK_PATIENCE = 100, CHAIN_LIMIT = 1 << 16, CROWDED = 2 };

struct node {
    uint32_t next;
    uint16_t size_class, key_words;
    uint64_t words[]; /* the key, then the value */
};

/* The key lies in the context: the variable's id, the thread if it is `self->`, then the subscripts. */
static const uint64_t *key_of(const struct abi_context *context) {
    return (const uint64_t *)((const char *)context + agent_config.program.key);
}

/* Four classes to each doubling. */
static uint64_t class_size(uint32_t size_class) {
    return (uint64_t)NODE_UNIT * (size_class < 4 ? size_class + 1 : (5 + size_class % 4) << (size_class / 4 - 1));
}

static struct node *node_at(uint32_t number) {
    return (struct node *)(agent_config.variable_nodes + (uint64_t)number * NODE_UNIT);
}

/* Another process may have made the node, beyond what this one has mapped. */
static bool node_holds(uint32_t number, uint64_t size) {
    return agent_reach(ABI_PART_VARIABLES, (char *)node_at(number) + size);
}

static OUT_OF_LINE uint32_t take_node(uint64_t size) {
    uint32_t size_class = 0;
    while (class_size(size_class) < size)
        size_class++;
    size = class_size(size_class);
    uint64_t area = agent_config.layout.variable_nodes.size;
    if (size + NODE_UNIT > area)
        return 0;
    uint32_t number = agent_pop(ABI_PART_VARIABLES, &agent_shared.free_variables[size_class],
                                agent_config.variable_nodes, NODE_UNIT, size);
    while (!number) {
        uint64_t used = LOAD(&agent_shared.variables_used);
        if (used > area || !node_holds((uint32_t)(used / NODE_UNIT + 1), size) || used > area - size - NODE_UNIT)
            return 0;
        if (EXCHANGE_IF(&agent_shared.variables_used, used, used + size))
            number = (uint32_t)(used / NODE_UNIT + 1);
    }
    node_at(number)->size_class = (uint16_t)size_class;
    return number;
}

static void remove_node(uint32_t *link, uint32_t number) {
    struct node *node = node_at(number);
    *link = node->next;
    abi_stack_push(&agent_shared.free_variables[node->size_class % ABI_VARIABLE_CLASSES], number, &node->next);
}

/* The holder may be the firing that this signal handler interrupted, or a thread that a debugger stopped. */
static OUT_OF_LINE bool wait_for_lock(uint32_t *lock, uint32_t self) {
    for (int round = 0; round < SPINS + LOCK_PATIENCE && !agent_is_quiet(); round++) {
        uint32_t holder = LOAD(lock);
        if (holder == self)
            break;
        if (!holder && EXCHANGE_IF(lock, 0, self))
            return true;
        if (round < SPINS / 2)
            __builtin_ia32_pause(); /* x86-64 */
        else if (round < SPINS)
            agent_syscall3(__NR_sched_yield, 0, 0, 0);
        else if (holder)
            agent_doze(lock, holder);
        if (LOAD(lock) != holder && round >= SPINS)
            round = 0; /* busy, not stuck */
    }
    agent_count(ABI_DROPPED_AT_LOCK);
    return false;
}

static uint64_t hash_key(const struct abi_context *context, const uint64_t *key_end) {
    uint64_t hash = 0;
    for (const uint64_t *word = key_of(context); word < key_end; word++)
        hash = (hash ^ *word) * ABI_HASH_MULTIPLIER;
    return hash;
}

static struct abi_variable_bucket *lock_bucket(struct abi_context *context, uint64_t hash) {
    uint64_t index = hash >> (64 - ABI_VARIABLE_BUCKET_BITS);
    struct abi_variable_bucket *bucket = &agent_config.variable_buckets[index];
    uint32_t self = (uint32_t)context->thread_key;
    if (!EXCHANGE_IF(&bucket->lock, 0, self) && !wait_for_lock(&bucket->lock, self))
        return NULL;
    context->held_lock = (uint32_t)index + 1;
    return bucket;
}

void agent_release_lock(struct abi_context *context) {
    uint32_t held = context->held_lock;
    context->held_lock = 0;
    if (held)
        STORE(&agent_config.variable_buckets[held - 1].lock, 0);
}

struct element {
    uint32_t *link; /* to it, or else where it belongs; NULL if that cannot be known */
    uint32_t number;
    uint32_t passed; /* how many others */
};

static inline struct element search_chain(uint32_t *first, const uint64_t *key, uint64_t key_words,
                                          uint64_t value_size) {
    uint32_t *link = first;
    uint32_t passed = 0;
    for (uint32_t number; passed < CHAIN_LIMIT && (number = LOAD(link)); passed++) {
        struct node *node = node_at(number);
        if (!node_holds(number, sizeof(*node)))
            return (struct element){0};
        if (node->key_words == (uint16_t)key_words) {
            if (!node_holds(number, sizeof(*node) + 8 * key_words))
                return (struct element){0};
            uint64_t same = 0;
            while (same < key_words && node->words[same] == key[same])
                same++;
            if (same == key_words && !node_holds(number, class_size(node->size_class % ABI_VARIABLE_CLASSES)))
                return (struct element){0};
            if (same == key_words && node_holds(number, sizeof(*node) + 8 * key_words + value_size))
                return (struct element){link, number, passed};
        }
        link = &node->next;
    }
    return (struct element){first, 0, passed};
}

static uint64_t chains_size(void) {
    return sizeof(struct node) + agent_config.layout.variable_chains * sizeof(uint32_t);
}

static uint32_t *chain_for(uint32_t chains, uint64_t hash) {
    uint64_t further_bits = hash << ABI_VARIABLE_BUCKET_BITS >> 32;
    return (uint32_t *)node_at(chains)->words + (further_bits * agent_config.layout.variable_chains >> 32);
}

/* The elements that it has stay where they are, so a process may die here and lose none. */
static OUT_OF_LINE void add_chains(struct abi_variable_bucket *bucket) {
    uint32_t chains = take_node(chains_size());
    if (chains)
        agent_zero_bytes(NULL, (char *)node_at(chains)->words, chains_size() - sizeof(struct node));
    STORE(&bucket->chains, chains);
}

/* Locks the key's bucket, and finds its node, which has room for `value_size` bytes. */
static struct element find_element(struct abi_context *context, const uint64_t *key_end, uint64_t value_size) {
    uint64_t hash = hash_key(context, key_end);
    struct abi_variable_bucket *bucket = lock_bucket(context, hash);
    if (!bucket)
        return (struct element){0};
    const uint64_t *key = key_of(context);
    uint64_t key_words = (uint64_t)(key_end - key);
    uint32_t chains = LOAD(&bucket->chains);
    struct element element = {0};
    if (!chains) {
        element = search_chain(&bucket->first, key, key_words, value_size);
        if (element.passed >= CROWDED && agent_config.layout.variable_chains)
            add_chains(bucket);
    } else if (node_holds(chains, chains_size())) {
        element = search_chain(chain_for(chains, hash), key, key_words, value_size);
        if (element.link && !element.number) {
            struct element early = search_chain(&bucket->first, key, key_words, value_size);
            element = early.number || !early.link ? early : element;
        }
    }
    if (!element.link) {
        agent_count(ABI_DROPPED_VARIABLES);
        agent_release_lock(context);
    }
    return element;
}

static char *value_of(const struct abi_context *context, uint32_t number, const uint64_t *key_end) {
    return (char *)(node_at(number)->words + (key_end - key_of(context)));
}

static uint32_t add_element(struct abi_context *context, uint32_t *link, const uint64_t *key_end, uint64_t value_size) {
    uint64_t key_words = (uint64_t)(key_end - key_of(context));
    uint32_t number = take_node(sizeof(struct node) + 8 * key_words + value_size);
    if (!number) {
        agent_count(ABI_DROPPED_VARIABLES);
        return 0;
    }
    struct node *node = node_at(number);
    node->key_words = (uint16_t)key_words;
    agent_copy_bytes(NULL, (char *)node->words, (const char *)key_of(context), 8 * key_words);
    node->next = *link;
    STORE(link, number);
    return number;
}

/* A string takes only the room that it needs, and the area has a string's length of slack at its end. */
static uint64_t least_size(uint64_t type) {
    return type & ABI_VALUE_STRING ? 8 : type & ABI_VALUE_SIZE;
}

void agent_variable_load(struct abi_context *context, const uint64_t *key_end, char *to, uint64_t type) {
    struct element element = find_element(context, key_end, least_size(type));
    if (!element.number)
        agent_zero_bytes(NULL, to, least_size(type));
    else if (type & ABI_VALUE_STRING)
        agent_copy_string(NULL, to, value_of(context, element.number, key_end), UINT64_MAX);
    else
        agent_copy_bytes(NULL, to, value_of(context, element.number, key_end), least_size(type));
    agent_release_lock(context);
}

static bool is_nothing(const char *value, uint64_t type) {
    uint64_t size = type & ABI_VALUE_STRING ? 1 : type & ABI_VALUE_SIZE;
    for (uint64_t i = 0; i < size; i++)
        if (value[i])
            return false;
    return true;
}

void agent_variable_store(struct abi_context *context, const uint64_t *key_end, const char *from, uint64_t type) {
    struct element element = find_element(context, key_end, least_size(type));
    if (!element.link)
        return;
    bool is_removed = is_nothing(from, type);
    uint64_t size = type & ABI_VALUE_STRING ? agent_packed_size(from) : least_size(type);
    if (element.number && (is_removed || (type & ABI_VALUE_STRING))) {
        remove_node(element.link, element.number);
        element.number = 0;
    }
    if (!is_removed && !element.number)
        element.number = add_element(context, element.link, key_end, size);
    if (element.number)
        agent_copy_bytes(NULL, value_of(context, element.number, key_end), from, size);
    agent_release_lock(context);
}

uint64_t agent_variable_add(struct abi_context *context, const uint64_t *key_end, uint64_t amount, uint64_t type) {
    struct element element = find_element(context, key_end, 8);
    if (!element.link)
        return 0;
    uint64_t old = element.number ? *(const uint64_t *)value_of(context, element.number, key_end) : 0;
    uint64_t spare_bits = 64 - 8 * (type & ABI_VALUE_SIZE);
    uint64_t sum = (old + amount) << spare_bits;
    sum = type & ABI_VALUE_SIGNED ? (uint64_t)((int64_t)sum >> spare_bits) : sum >> spare_bits;
    if (sum && !element.number)
        element.number = add_element(context, element.link, key_end, 8);
    if (element.number && sum)
        *(uint64_t *)value_of(context, element.number, key_end) = sum;
    else if (element.number)
        remove_node(element.link, element.number);
    agent_release_lock(context);
    return old;
}
