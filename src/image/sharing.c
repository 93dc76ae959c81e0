/* Tells functions that were folded into one from the aliases of one function, and names the code that they share.
 * ELF marks neither, so this goes by how aliases are made and spelt, and by who can fold: compilers fold within a
 * source file, where one of the two is local, and only lld, gold and mold fold the rest. */
#include "image/pieces.h"

#include "base/text.h"
#include "image/debug_private.h"

enum { NAME_BUDGET = 200, COMPARED_LIMIT = 16, DWARF_LIMIT = 8 << 20 };

static int compare_names(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* A linker can fold thousands, so those past the budget are only counted. */
const char *image_shared_name(struct arena *arena, const char **names, size_t count) {
    qsort(names, count, sizeof(*names), compare_names);
    struct text joined = {0};
    size_t shown = 0;
    for (; shown < count && (shown < 2 || joined.length + strlen(names[shown]) < NAME_BUDGET); shown++)
        text_printf(&joined, "%s%s", shown ? "|" : "", names[shown]);
    if (shown < count)
        text_printf(&joined, "|+%zu", count - shown);
    const char *name = arena_strdup(arena, text_string(&joined));
    text_free(&joined);
    return name;
}

static bool linker_can_fold(const struct elf_file *file) {
    struct cursor comment = elf_section_contents(file, elf_section(file, ".comment"));
    size_t size = cursor_left(&comment);
    return elf_section(file, ".note.gnu.gold-version") ||
           (size &&
            (memmem(comment.next, size, "LLD", strlen("LLD")) || memmem(comment.next, size, "mold", strlen("mold"))));
}

static bool is_mangled(const struct image_name *name) {
    return name->stem != name->symbol;
}

/* The two prefixes are the C library's own. */
static bool is_only_alias(const struct image_name *name) {
    return name->is_secondary || string_starts_with(name->symbol, "__") || string_starts_with(name->symbol, "_IO_") ||
           strstr(name->symbol, ".localalias") || strstr(name->symbol, ".cold");
}

/* As `je_malloc` is to `malloc`, and `f.lto_priv.0` to `f`. */
static bool is_respelling(const char *longer, const char *shorter) {
    if (strlen(longer) <= strlen(shorter))
        return false;
    return (string_ends_with(longer, shorter) && longer[strlen(longer) - strlen(shorter) - 1] == '_') ||
           (string_starts_with(longer, shorter) && longer[strlen(shorter)] == '.');
}

static bool is_static(const struct image_name *name) {
    return name->is_local && (is_mangled(name) || name->symbol[0] != '_');
}

static bool are_different(const struct image_name *a, const struct image_name *b, bool linker_folds) {
    if (string_equals(a->shown, b->shown))
        return false;
    if (is_mangled(a) && is_mangled(b))
        return true;
    return !is_respelling(a->symbol, b->symbol) && !is_respelling(b->symbol, a->symbol) &&
           (linker_folds || is_static(a) || is_static(b));
}

typedef VECTOR(const struct image_name *) name_vector;

/* One name for each function of the source that this one stands for. */
static void list_twins(const struct image_function *function, bool linker_folds, name_vector *twins) {
    twins->count = 0;
    for (const struct image_name *name = function->names; name < function->names + function->name_count; name++) {
        bool is_new = !is_only_alias(name);
        for (size_t i = 0; is_new && i < MIN(twins->count, COMPARED_LIMIT); i++)
            is_new = are_different(name, twins->items[i], linker_folds);
        if (is_new)
            VECTOR_PUSH(twins, name);
    }
}

/* The function that this one does nothing but jump to, or NULL. */
static const struct image_function *jumps_to(struct image *image, const struct image_function *function) {
    enum { LONGEST_JUMP = 9, BRANCH_TARGET_MARK = 4 };
    struct address_range body = function->ranges[0];
    size_t size = body.end - body.start;
    const uint8_t *bytes = size <= LONGEST_JUMP && image->decoder ? image_bytes(image, body.start, size) : NULL;
    size_t skipped = bytes && size > BRANCH_TARGET_MARK && memcmp(bytes, "\xf3\x0f\x1e\xfa", BRANCH_TARGET_MARK) == 0
                         ? BRANCH_TARGET_MARK
                         : 0;
    struct flow_step step;
    if (!bytes || !image->decoder(bytes + skipped, size - skipped, body.start + skipped, &step) || step.next)
        return NULL;
    const struct image_function *target = image_function_at(image, step.target);
    return target && target != function && target->ranges[0].start == step.target && !target->is_anonymous ? target
                                                                                                           : NULL;
}

static int stop_at_symbol(Dwarf_Die *function, void *symbol) {
    Dwarf_Attribute attribute;
    const char *own =
        dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute)) ?: dwarf_diename(function);
    return own && string_equals(own, symbol) ? DWARF_CB_ABORT : DWARF_CB_OK;
}

/* Where a folded function needs an address of its own, gcc leaves a jump there, and sends its callers to the twin. It
 * differs from a wrapper only in DWARF, which has it defined in the twin's source file but with no code. */
static const struct image_function *folded_into(struct image *image, const struct image_function *function) {
    const struct image_function *twin = function->is_anonymous || function->is_go ? NULL : jumps_to(image, function);
    struct debug_survey survey = twin ? debug_info_survey(image) : (struct debug_survey){0};
    if (!survey.size || survey.size > DWARF_LIMIT || survey.is_installed ||
        debug_scope_at(image, function->ranges[0].start))
        return NULL;
    const struct scope *scope =
        (const struct scope *)debug_scope_outermost(debug_scope_at(image, twin->ranges[0].start));
    if (!scope)
        return NULL;
    Dwarf_Die origin = scope->die, unit;
    die_follow(&origin, DW_AT_abstract_origin, &origin);
    bool is_defined = dwarf_diecu(&origin, &unit, NULL, NULL) &&
                      dwarf_getfuncs(&unit, stop_at_symbol, (void *)function->names[0].symbol, 0) > 0;
    return is_defined ? twin : NULL;
}

/* A probe covers every function of its name, so names that share code anywhere are one family. */
struct member {
    struct member *parent; /* NULL at the family's root, which has the rest */
    VECTOR(const char *) names;
    struct image_sharing *sharing;
};

static struct member *root_of(struct member *member) {
    for (; member->parent; member = member->parent)
        member->parent = member->parent->parent ?: member->parent;
    return member;
}

static void unite(struct map *members, struct arena *arena, const name_vector *twins) {
    struct member *root = NULL;
    VECTOR_EACH (twin, twins) {
        struct map_entry *entry = map_insert(members, (*twin)->shown, strlen((*twin)->shown));
        entry->value = entry->value ?: ARENA_NEW(arena, struct member);
        struct member *own = root_of(entry->value);
        if (root && own != root)
            own->parent = root;
        root = root ?: own;
    }
}

/* The calls of one that `is_jump` are counted where they arrive. */
static void join_family(struct image *image, const struct map *members, struct image_function *function, bool is_jump) {
    struct member *member = NULL;
    for (size_t i = 0; !member && i < function->name_count; i++)
        member = map_get_string(members, function->names[i].shown);
    if (!member)
        return;
    struct member *root = root_of(member);
    if (!root->sharing) {
        root->sharing = ARENA_NEW(&image->arena, struct image_sharing);
        root->sharing->name = image_shared_name(&image->arena, root->names.items, root->names.count);
    }
    if (!is_jump)
        VECTOR_PUSH_IN(&image->arena, &root->sharing->functions, function);
    function->sharing = root->sharing;
}

void functions_find_sharing(struct image *image, struct image_function *functions, size_t count) {
    bool linker_folds = linker_can_fold(&image->file);
    struct map members = {0};
    struct arena arena = {0};
    name_vector twins = {0};
    for (struct image_function *function = functions; function < functions + count; function++) {
        if (function->name_count < 2 || function->is_go)
            continue;
        list_twins(function, linker_folds, &twins);
        function->is_folded = twins.count > 1;
        if (function->is_folded)
            unite(&members, &arena, &twins);
    }
    bool *is_jump = ARENA_ARRAY(&arena, bool, count);
    for (size_t i = 0; i < count; i++) {
        const struct image_function *twin = folded_into(image, &functions[i]);
        if (!twin)
            continue;
        is_jump[i] = functions[twin - functions].is_folded = true;
        twins.count = 0;
        VECTOR_PUSH(&twins, functions[i].names);
        VECTOR_PUSH(&twins, twin->names);
        unite(&members, &arena, &twins);
    }
    MAP_EACH (entry, &members)
        VECTOR_PUSH_IN(&arena, &root_of(entry->value)->names, arena_strndup(&arena, entry->key, entry->key_size));
    for (size_t i = 0; i < count && members.entries.count; i++)
        join_family(image, &members, &functions[i], is_jump[i]);
    VECTOR_FREE(&twins);
    map_free(&members);
    arena_free(&arena);
}
