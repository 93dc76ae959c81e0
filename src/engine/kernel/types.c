#include "engine/kernel/types.h"

#include "base/text.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>

static const char tracepoint_prefix[] = "btf_trace_";

void kernel_types_close(struct kernel_types *types) {
    btf__free(types->btf);
    map_free(&types->structures);
    map_free(&types->converted);
    arena_free(&types->arena);
}

static const char *name_of(const struct kernel_types *types, uint32_t offset) {
    const char *name = btf__name_by_offset(types->btf, offset);
    return name ? name : "";
}

static bool read_btf(struct kernel_types *types) {
    if (types->is_read)
        return types->btf != NULL;
    types->is_read = true;
    libbpf_set_print(NULL);
    types->btf = btf__parse_raw("/sys/kernel/btf/vmlinux");
    for (uint32_t id = 1; types->btf && id < btf__type_cnt(types->btf); id++) {
        const struct btf_type *type = btf__type_by_id(types->btf, id);
        if (!type->name_off || !(btf_is_struct(type) || btf_is_typedef(type)))
            continue;
        const char *name = name_of(types, type->name_off);
        if (btf_is_struct(type)) {
            struct map_entry *entry = map_insert(&types->structures, name, strlen(name));
            entry->value = entry->value ? entry->value : (void *)(uintptr_t)id;
        } else if (string_starts_with(name, tracepoint_prefix)) {
            VECTOR_PUSH_IN(&types->arena, &types->tracepoints, {name + strlen(tracepoint_prefix), id});
        }
    }
    return types->btf != NULL;
}

/* Without its typedefs and qualifiers. */
static const struct btf_type *plain_type(const struct kernel_types *types, uint32_t *id) {
    const struct btf_type *type = btf__type_by_id(types->btf, *id);
    for (; btf_is_mod(type) || btf_is_typedef(type); type = btf__type_by_id(types->btf, *id))
        *id = type->type;
    return type;
}

/* Looks into anonymous members too. Adds to the offset, and changes `id` to the member's type. */
static bool enter_member(const struct kernel_types *types, uint32_t *id, const char *name, size_t length,
                         uint32_t *offset) {
    const struct btf_type *type = plain_type(types, id);
    for (uint32_t i = 0; btf_is_composite(type) && i < btf_vlen(type); i++) {
        const char *candidate = name_of(types, btf_members(type)[i].name_off);
        uint32_t inner = btf_members(type)[i].type;
        if (*candidate ? strlen(candidate) == length && memcmp(candidate, name, length) == 0
                       : enter_member(types, &inner, name, length, offset)) {
            *offset += btf_member_bit_offset(type, i) / 8;
            *id = inner;
            return true;
        }
    }
    return false;
}

static bool is_signed(const struct btf_type *type) {
    return btf_is_int(type) ? btf_int_encoding(type) & BTF_INT_SIGNED : btf_is_any_enum(type) && btf_kflag(type);
}

bool kernel_types_member(void *self, const char *path, struct ebpf_member *member) {
    struct kernel_types *types = self;
    size_t length = strcspn(path, ".");
    uint32_t id = read_btf(types) ? (uint32_t)(uintptr_t)map_get(&types->structures, path, length) : 0;
    uint32_t offset = 0;
    while (id && path[length]) {
        path += length + 1;
        length = strcspn(path, ".");
        if (!enter_member(types, &id, path, length, &offset))
            return false;
    }
    if (id)
        *member = (struct ebpf_member){offset, (uint32_t)btf__resolve_size(types->btf, id),
                                       is_signed(plain_type(types, &id))};
    return id != 0;
}

const tracepoint_vector *kernel_types_tracepoints(struct kernel_types *types) {
    read_btf(types);
    return &types->tracepoints;
}

const struct tracepoint *kernel_types_tracepoint(struct kernel_types *types, const char *name) {
    VECTOR_EACH (tracepoint, kernel_types_tracepoints(types))
        if (string_equals(tracepoint->name, name))
            return tracepoint;
    return NULL;
}

/* The typedef is of a pointer to a function, whose first parameter is the kernel's own. */
static const struct btf_type *prototype_of(const struct kernel_types *types, const struct tracepoint *tracepoint) {
    uint32_t id = tracepoint->type;
    id = plain_type(types, &id)->type;
    return plain_type(types, &id);
}

uint32_t kernel_types_argument_count(const struct kernel_types *types, const struct tracepoint *tracepoint) {
    return btf_vlen(prototype_of(types, tracepoint)) - 1U;
}

/* Structures get their members later, since the graph is too deep to follow by recursion. */
struct unfinished {
    struct foreign_type *foreign;
    const struct btf_type *type;
};

typedef VECTOR(struct unfinished) unfinished_vector;

static const struct foreign_type *convert(struct kernel_types *types, uint32_t id, unfinished_vector *unfinished) {
    const struct btf_type *type = plain_type(types, &id);
    struct foreign_type *foreign = map_get(&types->converted, &id, sizeof(id));
    if (foreign)
        return foreign;
    const char *name = name_of(types, type->name_off);
    int64_t size = btf__resolve_size(types->btf, id);
    foreign = ARENA_NEW(&types->arena, struct foreign_type);
    map_put(&types->converted, &id, sizeof(id), foreign);
    *foreign = (struct foreign_type){FOREIGN_OPAQUE, *name ? name : "function", (uint64_t)MAX(size, 0),
                                     .is_signed = is_signed(type)};
    if (id == 0) {
        *foreign = (struct foreign_type){.kind = FOREIGN_VOID, .name = "void"};
    } else if (btf_is_int(type) || btf_is_any_enum(type)) {
        foreign->kind = FOREIGN_INTEGER;
        foreign->name = btf_is_int(type) ? name : arena_printf(&types->arena, "enum %s", name);
        foreign->is_signed |= string_equals(name, "char"); /* the kernel's is unsigned, and D's text is not */
    } else if (btf_is_ptr(type) || btf_is_array(type)) {
        foreign->kind = btf_is_ptr(type) ? FOREIGN_POINTER : FOREIGN_ARRAY;
        foreign->target = convert(types, btf_is_ptr(type) ? type->type : btf_array(type)->type, unfinished);
        foreign->name = btf_is_ptr(type)
                            ? arena_printf(&types->arena, "%s *", foreign->target->name)
                            : arena_printf(&types->arena, "%s [%u]", foreign->target->name, btf_array(type)->nelems);
    } else if (btf_is_composite(type) || btf_is_fwd(type)) {
        foreign->name = arena_printf(&types->arena, "%s %s", btf_is_union(type) ? "union" : "struct", name);
        if (btf_is_composite(type)) {
            foreign->kind = btf_is_union(type) ? FOREIGN_UNION : FOREIGN_STRUCT;
            VECTOR_PUSH(unfinished, {foreign, type});
        }
    }
    return foreign;
}

static void finish(struct kernel_types *types, unfinished_vector *unfinished) {
    while (unfinished->count) {
        struct unfinished next = unfinished->items[--unfinished->count];
        struct foreign_member *members = ARENA_ARRAY(&types->arena, struct foreign_member, btf_vlen(next.type) + 1U);
        next.foreign->members = members;
        next.foreign->member_count = btf_vlen(next.type);
        for (uint32_t i = 0; i < btf_vlen(next.type); i++) {
            const struct btf_member *member = &btf_members(next.type)[i];
            members[i] =
                (struct foreign_member){name_of(types, member->name_off), convert(types, member->type, unfinished),
                                        btf_member_bit_offset(next.type, i), btf_member_bitfield_size(next.type, i)};
        }
    }
    VECTOR_FREE(unfinished);
}

const struct foreign_signature *kernel_types_signature(struct kernel_types *types,
                                                       const struct tracepoint *tracepoint) {
    uint32_t count = kernel_types_argument_count(types, tracepoint);
    struct foreign_argument *arguments = ARENA_ARRAY(&types->arena, struct foreign_argument, count + 1);
    unfinished_vector unfinished = {0};
    for (uint32_t i = 0; i < count; i++)
        arguments[i] = (struct foreign_argument){
            convert(types, btf_params(prototype_of(types, tracepoint))[i + 1].type, &unfinished), NULL, i};
    finish(types, &unfinished);
    return arena_copy(&types->arena, &(struct foreign_signature){arguments, count, NULL, NULL},
                      sizeof(struct foreign_signature));
}
