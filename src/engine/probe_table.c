#include "engine/probe_table.h"

void probe_table_open(struct probe_table *table) {
    static const char *const own[] = {"BEGIN", "END", "ERROR"};
    *table = (struct probe_table){0};
    for (size_t i = 0; i < COUNT_OF(own); i++)
        probe_table_add(table, &(struct probe_name){.fields = {"dtrace", "", "", own[i]}});
}

void probe_table_close(struct probe_table *table) {
    map_free(&table->ids);
    map_free(&table->jumpers);
    VECTOR_FREE(&table->names);
    text_free(&table->key);
    arena_free(&table->arena);
}

uint32_t probe_table_add(struct probe_table *table, const struct probe_name *name) {
    text_truncate(&table->key, 0);
    for (int field = 0; field < PROBE_FIELDS; field++)
        text_append(&table->key, name->fields[field], strlen(name->fields[field]) + 1);
    struct map_entry *entry = map_insert(&table->ids, table->key.bytes, table->key.length);
    if (!entry->value) {
        struct probe_name *copy = ARENA_NEW(&table->arena, struct probe_name);
        const char *next = entry->key;
        for (int field = 0; field < PROBE_FIELDS; field++, next += strlen(next) + 1)
            copy->fields[field] = next;
        VECTOR_PUSH(&table->names, copy);
        entry->value = (void *)(uintptr_t)table->names.count;
    }
    return (uint32_t)(uintptr_t)entry->value;
}

const struct probe_name *probe_table_name(const struct probe_table *table, uint32_t id) {
    return id >= 1 && id <= table->names.count ? table->names.items[id - 1] : NULL;
}

/* The table keeps a name's fields one after another, so those before the last are a key. */
static size_t function_key_length(const struct probe_name *kept) {
    return (size_t)(kept->name - kept->provider);
}

void probe_table_note_jump(struct probe_table *table, const struct probe_name *name) {
    const struct probe_name *kept = probe_table_name(table, probe_table_add(table, name));
    map_put(&table->jumpers, kept->provider, function_key_length(kept), table);
}

bool probe_table_has_jump(const struct probe_table *table, uint32_t id) {
    const struct probe_name *kept = probe_table_name(table, id);
    return kept && map_get(&table->jumpers, kept->provider, function_key_length(kept));
}
