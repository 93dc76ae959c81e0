/* Source lines to addresses, and back.
 * When gcc optimises, it keeps a marker at the start of each statement and each inlined call, copies it with the code
 * around it, and writes a row for every copy. It loses a few, but the rest are passed as the source says. Elsewhere a
 * statement has several rows, and only the lowest is sure to be its start. */
#include "image/debug_private.h"

#include "base/text.h"

struct source_position debug_position_at(struct image *image, uint64_t address) {
    struct unit *unit = debug_unit_at(image, address);
    Dwarf_Line *row = unit ? dwarf_getsrc_die(&unit->die, address) : NULL;
    int line;
    if (!row || dwarf_lineno(row, &line) != 0 || line <= 0)
        return (struct source_position){0};
    return (struct source_position){dwarf_linesrc(row, NULL, NULL), (uint32_t)line};
}

static bool is_from_gcc(struct unit *unit) {
    Dwarf_Attribute attribute;
    const char *producer = dwarf_formstring(dwarf_attr(&unit->contents, DW_AT_producer, &attribute));
    return producer && string_starts_with(producer, "GNU ");
}

static void read_statements(struct image *image, struct unit *unit) {
    Dwarf_Lines *rows;
    size_t count;
    bool was_read = unit->has_statements;
    unit->has_statements = true;
    if (was_read || dwarf_getsrclines(&unit->die, &rows, &count) != 0)
        return;
    bool has_marker = false;
    for (size_t i = 0; i < count; i++) {
        Dwarf_Line *row = dwarf_onesrcline(rows, i);
        Dwarf_Addr address = 0;
        int line = 0, column = 0;
        bool is_statement = false, is_end = true;
        dwarf_lineaddr(row, &address);
        dwarf_lineno(row, &line);
        dwarf_linecol(row, &column);
        dwarf_linebeginstatement(row, &is_statement);
        dwarf_lineendsequence(row, &is_end);
        /* A marker takes no room, so the row of an instruction follows it at the same address. */
        has_marker |= !is_statement && !is_end && unit->statements.count &&
                      unit->statements.items[unit->statements.count - 1].address == address;
        const char *file = is_statement && !is_end && line > 0 ? dwarf_linesrc(row, NULL, NULL) : NULL;
        if (file && image_is_code(image, address))
            VECTOR_PUSH_IN(&image->arena, &unit->statements, {address, file, (uint32_t)line, (uint32_t)column});
    }
    unit->marks_statements = has_marker && is_from_gcc(unit);
}

static struct statement declaration_of(struct scope *scope) {
    const char *file = die_file(&scope->die, DW_AT_decl_file);
    return (struct statement){0, file ? file : "", (uint32_t)die_number(&scope->die, DW_AT_decl_line, 0),
                              (uint32_t)die_number(&scope->die, DW_AT_decl_column, 0)};
}

/* After link-time optimisation, two units may spell one folder differently. */
static bool same_file(const char *a, const char *b) {
    return a == b || string_equals(path_basename(a), path_basename(b));
}

static bool same_place(const struct statement *a, const struct statement *b) {
    return a->line == b->line && a->column == b->column && same_file(a->file, b->file);
}

/* 0 if the compiler did not mark it. */
static uint64_t marked_entry(struct scope *scope) {
    Dwarf_Attribute attribute;
    Dwarf_Addr address;
    return dwarf_formaddr(dwarf_attr(&scope->die, DW_AT_entry_pc, &attribute), &address) == 0 ? address : 0;
}

static uint64_t lowest_address(const struct debug_scope *scope) {
    uint64_t lowest = UINT64_MAX;
    for (size_t i = 0; i < scope->range_count; i++)
        lowest = MIN(lowest, scope->ranges[i].start);
    return lowest;
}

/* How badly a marker at `address` fits a scope: least at its entry, then within its code, then by distance. */
static uint64_t misfit(struct scope *scope, uint64_t address) {
    uint64_t entry = scope->public.caller ? marked_entry(scope) : scope->public.ranges[0].start;
    if (entry == address)
        return 0;
    if (!scope->public.caller)
        return UINT64_MAX;
    return debug_scope_holds(&scope->public, address) ? 1 : 2 + MAX(entry, address) - MIN(entry, address);
}

typedef VECTOR(struct scope *) rival_vector;

static bool owns_marker(struct scope *call, const rival_vector *rivals, uint64_t address) {
    uint64_t own = misfit(call, address);
    VECTOR_EACH (rival, rivals) {
        uint64_t other = misfit(*rival, address);
        if (other < own || (other == own && (*rival)->index > call->index))
            return false;
    }
    return true;
}

static size_t first_statement_from(const struct unit *unit, uint64_t address) {
    const struct statement *before = VECTOR_FIND(&unit->statements, address - 1);
    return before ? (size_t)(before - unit->statements.items) + 1 : 0;
}

void debug_statements_within(struct image *image, struct address_range range, address_vector *starts) {
    enum { LARGEST_PACKED = 32 << 20 };
    struct debug_survey survey = debug_info_survey(image);
    bool is_at_hand = survey.size && !survey.is_installed && (!survey.is_packed || survey.size <= LARGEST_PACKED);
    struct unit *unit = is_at_hand ? debug_unit_at(image, range.start) : NULL;
    if (!unit)
        return;
    read_statements(image, unit);
    for (size_t next = first_statement_from(unit, range.start);
         next < unit->statements.count && unit->statements.items[next].address < range.end; next++)
        VECTOR_PUSH(starts, unit->statements.items[next].address);
}

/* DWARF has room for one entry only. The others are rows at the function's declaration. */
static void add_duplicate_entries(struct scope *call, address_vector *entries) {
    struct unit *unit = call->unit;
    const struct scope *function = (const struct scope *)debug_scope_outermost(&call->public);
    struct statement declaration = declaration_of(call);
    rival_vector rivals = {0};
    for (size_t i = function->index; i < function->end; i++) {
        struct scope *other = unit->scopes.items[i];
        if (other != call && die_number(&other->die, DW_AT_decl_line, 0) == declaration.line &&
            die_number(&other->die, DW_AT_decl_column, 0) == declaration.column)
            VECTOR_PUSH(&rivals, other);
    }
    uint64_t last = 0;
    for (size_t i = 0; i < function->public.range_count; i++) {
        struct address_range range = function->public.ranges[i];
        for (size_t next = first_statement_from(unit, range.start); next < unit->statements.count; next++) {
            const struct statement *row = &unit->statements.items[next];
            if (row->address >= range.end)
                break;
            if (same_place(row, &declaration) && row->address != marked_entry(call) && row->address != last &&
                owns_marker(call, &rivals, row->address))
                VECTOR_PUSH(entries, last = row->address);
        }
    }
    VECTOR_FREE(&rivals);
}

bool debug_inlined_entries(struct image *image, const struct debug_scope *call, address_vector *entries) {
    struct scope *scope = ((const struct scope *)call)->unit->scopes.items[((const struct scope *)call)->index];
    uint64_t entry = marked_entry(scope);
    VECTOR_PUSH(entries, entry ? entry : lowest_address(call));
    if (!entry)
        return false;
    read_statements(image, scope->unit);
    if (scope->unit->marks_statements && die_number(&scope->die, DW_AT_decl_column, 0))
        add_duplicate_entries(scope, entries);
    return true;
}

/* The instruction at a marker may belong to any scope, so the line's own is the one declared last before it. */
static const struct debug_scope *scope_of(struct image *image, struct unit *unit, const struct statement *row) {
    const struct debug_scope *innermost = debug_scope_at(image, row->address);
    if (!innermost || !unit->marks_statements)
        return innermost;
    const struct scope *function = (const struct scope *)debug_scope_outermost(innermost);
    struct scope *best = NULL;
    uint64_t best_line = 0;
    for (size_t i = function->index; i < function->end; i++) {
        struct scope *scope = function->unit->scopes.items[i];
        uint64_t line = die_number(&scope->die, DW_AT_decl_line, 0);
        if (line > row->line || line < best_line || !same_file(declaration_of(scope).file, row->file))
            continue;
        if (!best || line > best_line || misfit(scope, row->address) < misfit(best, row->address))
            best = scope;
        best_line = line;
    }
    return best ? &best->public : innermost;
}

static bool lies_within(const struct debug_scope *inner, const struct debug_scope *outer) {
    while (inner && inner->caller != outer)
        inner = inner->caller;
    return inner != NULL;
}

enum earlier_statement debug_earlier_statement(struct image *image, const struct line_start *start, uint64_t address) {
    struct unit *unit = ((const struct scope *)start->scope)->unit;
    size_t end = address == start->address ? (size_t)(start->row - unit->statements.items)
                                           : first_statement_from(unit, address + 1);
    for (; end > 0 && end <= unit->statements.count && unit->statements.items[end - 1].address == address; end--) {
        const struct statement *row = &unit->statements.items[end - 1];
        if (same_place(row, start->row))
            return EARLIER_SAME;
        if (!lies_within(scope_of(image, unit, row), start->scope))
            return EARLIER_OTHER;
    }
    return EARLIER_NONE;
}

/* clang describes a function's calls only when it optimises. */
static bool is_optimised(struct unit *unit, const struct debug_scope *scope) {
    Dwarf_Die function = ((const struct scope *)debug_scope_outermost(scope))->die;
    return unit->marks_statements || (!is_from_gcc(unit) && (die_flag(&function, DW_AT_call_all_calls) ||
                                                             die_flag(&function, DW_AT_GNU_all_call_sites)));
}

struct candidate {
    struct line_start start;
    uint32_t column;
    uint64_t group; /* rows of one line compete within it: a function, or an inlined call where nothing is marked */
};

typedef VECTOR(struct candidate) candidate_vector;

static int compare_lines(const struct candidate *a, const struct candidate *b) {
    int order = compare_u64(a->start.position.line, b->start.position.line);
    order = order ? order : strcmp(a->start.position.file, b->start.position.file);
    return order ? order : compare_u64(a->group, b->group);
}

static int compare_candidates(const void *left, const void *right) {
    const struct candidate *a = left, *b = right;
    int order = compare_lines(a, b);
    order = order ? order : compare_u64(a->column, b->column);
    order = order ? order : compare_u64(a->start.address, b->start.address);
    return order ? order : compare_u64((uintptr_t)a->start.row, (uintptr_t)b->start.row);
}

static candidate_vector list_candidates(struct image *image, struct unit *unit, const struct line_filter *filter) {
    candidate_vector candidates = {0};
    VECTOR_EACH (row, &unit->statements) {
        if (!filter->wants_line(filter->self, row->line) || !filter->wants_file(filter->self, row->file))
            continue;
        const struct debug_scope *scope = scope_of(image, unit, row);
        if (!scope)
            continue;
        const struct debug_scope *group = unit->marks_statements ? debug_scope_outermost(scope) : scope;
        VECTOR_PUSH(&candidates, {{row->address,
                                   {row->file, row->line},
                                   scope,
                                   is_optimised(unit, scope),
                                   unit->marks_statements ? row : NULL},
                                  unit->marks_statements ? row->column : 0,
                                  ((const struct scope *)group)->index});
    }
    VECTOR_SORT(&candidates, compare_candidates);
    return candidates;
}

static bool mentions_wanted_file(struct unit *unit, const struct line_filter *filter) {
    Dwarf_Files *files;
    size_t count;
    if (dwarf_getsrcfiles(&unit->die, &files, &count) != 0)
        return false;
    for (size_t i = 0; i < count; i++) {
        const char *path = dwarf_filesrc(files, i, NULL, NULL);
        if (path && filter->wants_file(filter->self, path))
            return true;
    }
    return false;
}

static void add_line_starts(struct image *image, struct unit *unit, const struct line_filter *filter,
                            line_start_vector *starts) {
    read_statements(image, unit);
    if (unit->statements.count == 0)
        return;
    candidate_vector candidates = list_candidates(image, unit, filter);
    const struct candidate *first = NULL;
    VECTOR_EACH (candidate, &candidates) {
        bool is_first = !first || compare_lines(first, candidate) != 0;
        first = is_first ? candidate : first;
        if (is_first || (unit->marks_statements && candidate->column == first->column))
            VECTOR_PUSH(starts, candidate->start);
    }
    VECTOR_FREE(&candidates);
}

void debug_line_starts(struct image *image, const struct line_filter *filter, line_start_vector *starts) {
    VECTOR_EACH (unit, &image_debug_info(image)->units)
        if (dwarf_tag(&(*unit)->die) != DW_TAG_partial_unit && mentions_wanted_file(*unit, filter))
            add_line_starts(image, *unit, filter, starts);
}
