/* Where a function's parameters are. DWARF knows wherever the compiler tracked them. At an entry the calling convention
 * fills in those of which DWARF tells only where the prologue will put them, unless the compiler has changed it. */
#include "image/convention.h"

#include "base/text.h"

enum { DWARF_XMM0 = 17, VECTOR_COUNT = 16 };

struct place {
    struct image *image;
    Dwarf_Die function; /* the outermost, whose frame it is */
    uint64_t address;
    bool is_entry, is_local;
};

static struct abi_location unreadable(void) {
    return location_of_kind(ABI_LOCATION_UNREADABLE, ABI_NO_REGISTER, 0);
}

static struct abi_location in_register(uint64_t number) {
    if (number <= ABI_R15)
        return location_of_kind(ABI_LOCATION_REGISTER, (uint8_t)number, 0);
    if (number - DWARF_XMM0 < VECTOR_COUNT)
        return location_of_kind(ABI_LOCATION_VECTOR, (uint8_t)(number - DWARF_XMM0), 0);
    return unreadable();
}

static struct abi_location sum_of(uint64_t base, uint64_t offset) {
    return base <= ABI_R15 ? location_of_kind(ABI_LOCATION_ADDRESS, (uint8_t)base, (int64_t)offset) : unreadable();
}

static struct abi_location from_frame_base(struct place *place, uint64_t offset) {
    Dwarf_Attribute attribute;
    Dwarf_Op *base;
    size_t count;
    if (dwarf_getlocation_addr(dwarf_attr(&place->function, DW_AT_frame_base, &attribute), place->address, &base,
                               &count, 1) != 1 ||
        count != 1)
        return unreadable();
    if (base->atom >= DW_OP_reg0 && base->atom <= DW_OP_reg15)
        return place->is_entry ? unreadable() : sum_of(base->atom - DW_OP_reg0, offset);
    struct abi_unwind_rule rule = image_unwind_rule_at(place->image, place->address);
    if (base->atom != DW_OP_call_frame_cfa || rule.kind != ABI_UNWIND_REGISTER ||
        (place->is_entry && (int64_t)offset < 0))
        return unreadable();
    return sum_of(rule.cfa_register, (uint64_t)(int64_t)rule.cfa_offset + offset);
}

/* The number that one operation pushes. */
static struct abi_location pushed_by(struct place *place, Dwarf_Attribute *attribute, const Dwarf_Op *operation) {
    uint8_t atom = operation->atom;
    Dwarf_Attribute indexed;
    Dwarf_Addr address;
    if (atom >= DW_OP_breg0 && atom <= DW_OP_breg15)
        return sum_of(atom - DW_OP_breg0, operation->number);
    if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31)
        return location_of_kind(ABI_LOCATION_CONSTANT, ABI_NO_REGISTER, atom - DW_OP_lit0);
    if (atom >= DW_OP_const1u && atom <= DW_OP_consts)
        return location_of_kind(ABI_LOCATION_CONSTANT, ABI_NO_REGISTER, (int64_t)operation->number);
    if (atom == DW_OP_addr)
        return location_of_kind(ABI_LOCATION_ADDRESS, ABI_MODULE_BASE, (int64_t)operation->number);
    if ((atom == DW_OP_addrx || atom == DW_OP_GNU_addr_index) &&
        dwarf_getlocation_attr(attribute, operation, &indexed) == 0 && dwarf_formaddr(&indexed, &address) == 0)
        return location_of_kind(ABI_LOCATION_ADDRESS, ABI_MODULE_BASE, (int64_t)address);
    if (atom == DW_OP_call_frame_cfa)
        return from_frame_base(place, 0);
    return atom == DW_OP_fbreg ? from_frame_base(place, operation->number) : unreadable();
}

static struct abi_location constant_in(const Dwarf_Block *block) {
    struct cursor bytes = cursor_over(block->data, block->length);
    if (block->length > 8)
        return unreadable();
    return location_of_kind(ABI_LOCATION_CONSTANT, ABI_NO_REGISTER, (int64_t)cursor_unsigned(&bytes, block->length));
}

static struct abi_location loaded_from(struct abi_location address) {
    address.kind = ABI_LOCATION_MEMORY;
    return address;
}

struct expression {
    Dwarf_Attribute attribute;
    Dwarf_Op *operations;
    size_t count;
};

static struct abi_location evaluate(struct place *place, struct expression *expression, bool is_scalar) {
    const Dwarf_Op *first = expression->operations;
    size_t count = expression->count;
    Dwarf_Block block;
    if (count == 1 && first->atom >= DW_OP_reg0 && first->atom <= DW_OP_reg31)
        return is_scalar ? in_register(first->atom - DW_OP_reg0) : unreadable();
    if (count == 1 && first->atom == DW_OP_regx)
        return is_scalar ? in_register(first->number) : unreadable();
    if (count == 1 && is_scalar && dwarf_getlocation_implicit_value(&expression->attribute, first, &block) == 0)
        return constant_in(&block);
    struct abi_location pushed =
        count == 1 || count == 2 ? pushed_by(place, &expression->attribute, first) : unreadable();
    if (count == 2 && first[1].atom == DW_OP_stack_value)
        return is_scalar ? pushed : unreadable();
    if (pushed.kind != ABI_LOCATION_ADDRESS)
        return unreadable();
    if (count == 1)
        return is_scalar ? loaded_from(pushed) : pushed;
    return first[1].atom == DW_OP_deref && !is_scalar ? loaded_from(pushed) : unreadable();
}

/* A range that starts here wins, even an empty one: it tells of the statements that share this address. */
static bool find_expression(const struct place *place, struct expression *found, bool *is_tracked) {
    Dwarf_Addr base, start, end;
    Dwarf_Op *operations;
    size_t count;
    for (ptrdiff_t next = 0;
         (next = dwarf_getlocations(&found->attribute, next, &base, &start, &end, &operations, &count)) > 0;) {
        if (start != place->address && (place->address < start || place->address >= end))
            continue;
        found->operations = operations;
        found->count = count;
        *is_tracked = end != (Dwarf_Addr)-1;
        if (start == place->address)
            break;
    }
    return found->count > 0;
}

/* `is_tracked` tells whether DWARF speaks of this address, not of the function as a whole. */
static struct abi_location described_location(struct place *place, Dwarf_Die *parameter, bool is_scalar,
                                              bool *is_tracked) {
    struct expression expression = {0};
    if (dwarf_attr(parameter, DW_AT_location, &expression.attribute))
        return find_expression(place, &expression, is_tracked) ? evaluate(place, &expression, is_scalar) : unreadable();
    Dwarf_Word number;
    Dwarf_Block block;
    if (!is_scalar || !dwarf_attr(parameter, DW_AT_const_value, &expression.attribute))
        return unreadable();
    if (dwarf_formudata(&expression.attribute, &number) == 0)
        return location_of_kind(ABI_LOCATION_CONSTANT, ABI_NO_REGISTER, (int64_t)number);
    return dwarf_formblock(&expression.attribute, &block) == 0 ? constant_in(&block) : unreadable();
}

static struct debug_value value_of(const struct debug_type *type, struct abi_location location) {
    if (type_is_scalar(&type->public)) {
        location.size = (uint8_t)type->public.size;
        location.is_signed = type->public.is_signed;
    } else if (!type_is_aggregate(&type->public)) {
        location = unreadable();
    }
    if (location.kind == ABI_LOCATION_CONSTANT) {
        unsigned spare = 64 - 8U * location.size;
        uint64_t high = (uint64_t)location.value << spare;
        location.value = location.is_signed ? (int64_t)high >> spare : (int64_t)(high >> spare);
    }
    return (struct debug_value){&type->public, location};
}

/* The parameters are listed in order only at the origin: a copy may leave some out, and reorder the rest. */
static Dwarf_Die origin_of(Dwarf_Die die) {
    Dwarf_Attribute attribute;
    Dwarf_Die origin;
    for (int i = 0; i < DEBUG_DEPTH_LIMIT; i++) {
        if (!dwarf_formref_die(dwarf_attr(&die, DW_AT_abstract_origin, &attribute), &origin))
            break;
        die = origin;
    }
    return die;
}

struct parameter_list {
    Dwarf_Die items[DEBUG_PARAMETER_LIMIT];
    size_t count;
    bool is_variadic;
};

static void list_parameters(Dwarf_Die *parent, struct parameter_list *list, bool is_pack) {
    DIE_EACH_CHILD (child, parent) {
        int tag = dwarf_tag(child);
        const char *name = tag == DW_TAG_formal_parameter ? dwarf_diename(child) : NULL;
        /* gcc declares these two for constructors and destructors, but does not pass them to an ordinary one. */
        bool is_notional = name && (strcmp(name, "__in_chrg") == 0 || strcmp(name, "__vtt_parm") == 0);
        list->is_variadic |= tag == DW_TAG_unspecified_parameters;
        if (tag == DW_TAG_GNU_formal_parameter_pack && !is_pack)
            list_parameters(child, list, true);
        else if (tag == DW_TAG_formal_parameter && !is_notional && list->count < DEBUG_PARAMETER_LIMIT)
            list->items[list->count++] = *child;
    }
}

static struct place place_in(struct image *image, const struct debug_scope *scope, uint64_t address) {
    const struct image_function *function = image_function_at(image, address);
    return (struct place){image, ((const struct scope *)debug_scope_outermost(scope))->die, address,
                          function && function->ranges[0].start == address,
                          !function || function->is_anonymous || function->names[0].is_local};
}

static Dwarf_Die *copy_of(struct parameter_list *copies, Dwarf_Die *declared) {
    for (size_t i = 0; i < copies->count; i++)
        if (origin_of(copies->items[i]).addr == declared->addr)
            return &copies->items[i];
    return declared;
}

/* A clone such as `f.isra.0`, or a local function that LLVM has rewritten, takes what the compiler pleased. */
static bool follows_convention(struct place *place, int language) {
    const struct image_function *function = image_function_at(place->image, place->address);
    const char *symbol = function ? function->names[0].symbol : "";
    bool is_clone = strstr(symbol, ".isra") || strstr(symbol, ".constprop") || strstr(symbol, ".part");
    return !is_clone && language != DW_LANG_Go &&
           die_number(&place->function, DW_AT_calling_convention, DW_CC_normal) == DW_CC_normal;
}

enum compiler { COMPILER_OTHER, COMPILER_TRACKING_GCC, COMPILER_LLVM };

/* gcc lists its flags. It tracks variables when it optimises. */
static enum compiler compiler_of(Dwarf_Die *unit, int language) {
    Dwarf_Attribute attribute;
    const char *producer = dwarf_formstring(dwarf_attr(unit, DW_AT_producer, &attribute));
    if (!producer || language == DW_LANG_Go)
        return COMPILER_OTHER;
    if (!string_starts_with(producer, "GNU "))
        return COMPILER_LLVM;
    bool tracks = strstr(producer, " -O") && !strstr(producer, " -O0") && !strstr(producer, " -fno-var-tracking");
    return tracks ? COMPILER_TRACKING_GCC : COMPILER_OTHER;
}

/* One parameter, by DWARF's account and by the convention's. */
struct account {
    const struct debug_type *type;
    struct abi_location described, passed;
    bool is_settled;     /* DWARF speaks of this very address */
    bool has_fixed_home; /* it gives one place for the whole function */
    bool has_no_home;
    bool is_passed; /* the convention has a say */
};

/* Without tracking, gcc names the register that the prologue will fill, which is usually one that calls preserve. */
static bool holds_from_entry(struct abi_location location, enum compiler compiler) {
    bool is_preserved = location.base == ABI_RBX || location.base == ABI_RBP || location.base >= ABI_R12;
    if (location.kind == ABI_LOCATION_REGISTER || location.kind == ABI_LOCATION_VECTOR)
        return compiler == COMPILER_LLVM ||
               (compiler == COMPILER_TRACKING_GCC && (location.kind == ABI_LOCATION_VECTOR || !is_preserved));
    return location.kind == ABI_LOCATION_CONSTANT;
}

static struct account account_of(struct place *place, Dwarf_Die *copy, const struct debug_type *type,
                                 enum compiler compiler) {
    struct account account = {.type = type};
    Dwarf_Attribute attribute;
    Dwarf_Op *operations;
    size_t count = 0;
    account.described = described_location(place, copy, type_is_scalar(&type->public), &account.is_settled);
    account.has_no_home = !dwarf_attr(copy, DW_AT_location, &attribute);
    account.has_fixed_home = !account.has_no_home && dwarf_getlocation(&attribute, &operations, &count) == 0 && count;
    /* A slot in a frame that is yet to be made. */
    if (place->is_entry && account.has_fixed_home &&
        (operations->atom == DW_OP_breg0 + ABI_RSP || operations->atom == DW_OP_breg0 + ABI_RBP))
        account.described = unreadable();
    account.is_settled |= holds_from_entry(account.described, compiler);
    account.is_settled &= account.described.kind != ABI_LOCATION_UNREADABLE;
    return account;
}

static bool is_register(struct abi_location location) {
    return location.kind == ABI_LOCATION_REGISTER || location.kind == ABI_LOCATION_VECTOR;
}

static bool accounts_agree(const struct account *account) {
    return account->is_settled && account->described.kind == account->passed.kind &&
           account->described.base == account->passed.base && account->described.value == account->passed.value;
}

/* It is in another register, or has a home in the caller's frame, as under the convention of Windows. */
static bool contradicts_convention(const struct account *account) {
    if (account->is_settled)
        return is_register(account->described) && !accounts_agree(account);
    return is_register(account->passed) && account->described.kind == ABI_LOCATION_MEMORY &&
           account->described.base == ABI_RSP;
}

/* LLVM drops, splits and replaces the parameters of a local function without renaming it, which moves those that come
 * after. And the callers of any function may leave out an argument that it does not use. */
static void weigh_accounts(struct account *accounts, size_t count, bool is_llvm, bool is_local) {
    bool is_contradicted = false, may_have_moved = false;
    for (size_t i = 0; i < count; i++)
        is_contradicted |= accounts[i].is_passed && contradicts_convention(&accounts[i]);
    for (size_t i = 0; i < count; i++) {
        struct account *each = &accounts[i];
        if (is_contradicted && !each->is_settled)
            each->described = unreadable();
        may_have_moved |= is_llvm && is_local && !accounts_agree(each) && (each->is_settled || !each->has_fixed_home);
        each->is_passed &= !is_contradicted && !may_have_moved && !(is_llvm && each->has_no_home);
    }
}

/* Unoptimised code keeps its parameters in memory, and does not describe its calls. */
static bool is_optimised(Dwarf_Die *function, const struct account *accounts, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (accounts[i].is_settled)
            return true;
    return die_flag(function, DW_AT_call_all_calls) || die_flag(function, DW_AT_GNU_all_call_sites);
}

/* Go lists its results among the parameters, and returns the first as C would. */
static void add_go_result(const struct debug_type *type, struct debug_parameters *parameters) {
    if (!parameters->result.type)
        parameters->result = value_of(
            type, type_is_scalar(&type->public) ? convention_result(&(struct convention){0}, type) : unreadable());
}

bool debug_parameters_at(struct image *image, const struct debug_scope *scope, uint64_t address,
                         struct debug_parameters *parameters) {
    const struct scope *own = (const struct scope *)scope;
    struct place place = place_in(image, scope, address);
    int language = dwarf_srclang(&own->unit->contents);
    Dwarf_Die die = own->die, origin = origin_of(die);
    struct parameter_list declared = {0}, copies = {0};
    list_parameters(&origin, &declared, false);
    list_parameters(&die, &copies, false);

    struct convention used = {0};
    const struct debug_type *result = debug_type_of(image, &die);
    /* Rust passes numbers and pointers as C does; what it does with the rest is its own affair. */
    bool is_rust = language == DW_LANG_Rust;
    bool is_conventional = place.is_entry && !scope->caller && follows_convention(&place, language) &&
                           !result->is_only_declared &&
                           (!is_rust || result->public.kind == FOREIGN_VOID || type_is_scalar(&result->public));
    *parameters = (struct debug_parameters){0};
    if (result->public.kind != FOREIGN_VOID)
        parameters->result = value_of(result, is_conventional ? convention_result(&used, result) : unreadable());
    struct account accounts[DEBUG_PARAMETER_LIMIT];
    size_t count = 0;
    enum compiler compiler = compiler_of(&own->unit->contents, language);
    for (Dwarf_Die *parameter = declared.items; parameter < declared.items + declared.count; parameter++) {
        const struct debug_type *type = debug_type_of(image, parameter);
        if (language == DW_LANG_Go && die_flag(parameter, DW_AT_variable_parameter)) {
            add_go_result(type, parameters);
            continue;
        }
        struct account *account = &accounts[count++];
        *account = account_of(&place, copy_of(&copies, parameter), type, compiler);
        is_conventional &= type_is_scalar(&type->public) || (!is_rust && type->public.kind != FOREIGN_OPAQUE);
        account->passed = convention_next_argument(&used, type);
        account->is_passed = is_conventional;
    }
    weigh_accounts(accounts, count, compiler == COMPILER_LLVM, place.is_local);
    for (size_t i = 0; i < count; i++)
        parameters->items[i] =
            value_of(accounts[i].type,
                     accounts[i].is_passed && !accounts[i].is_settled ? accounts[i].passed : accounts[i].described);
    parameters->may_drop_result = compiler == COMPILER_LLVM && place.is_local && type_is_scalar(&result->public) &&
                                  is_optimised(&die, accounts, count);
    parameters->count = count;
    parameters->is_variadic = declared.is_variadic;
    for (size_t i = parameters->count; declared.is_variadic && i < DEBUG_PARAMETER_LIMIT; i++)
        parameters->items[i].location = is_conventional ? convention_next_word(&used) : unreadable();
    return language != DW_LANG_Mips_Assembler;
}

/* The innermost block that has one wins. */
static bool find_variable(Dwarf_Die *parent, uint64_t address, const char *name, Dwarf_Die *found, int depth) {
    bool is_found = false;
    DIE_EACH_CHILD (child, parent) {
        int tag = dwarf_tag(child);
        if (tag == DW_TAG_lexical_block && depth < DEBUG_DEPTH_LIMIT && dwarf_haspc(child, address) == 1 &&
            find_variable(child, address, name, found, depth + 1))
            return true;
        const char *own =
            tag == DW_TAG_variable && !dwarf_hasattr(child, DW_AT_declaration) ? dwarf_diename(child) : NULL;
        if (own && strcmp(own, name) == 0) {
            *found = *child;
            is_found = true;
        }
    }
    return is_found;
}

bool debug_variable_at(struct image *image, const struct debug_scope *scope, uint64_t address, const char *name,
                       struct debug_value *value) {
    const struct scope *own = (const struct scope *)scope;
    Dwarf_Die die = own->die, origin = origin_of(die), unit = own->unit->contents, found;
    struct parameter_list declared = {0};
    struct debug_parameters parameters;
    bool is_local = find_variable(&die, address, name, &found, 0);
    list_parameters(&origin, &declared, false);
    for (size_t i = 0; i < declared.count && !is_local; i++) {
        if (strcmp(dwarf_diename(&declared.items[i]) ?: "", name) != 0)
            continue;
        if (!debug_parameters_at(image, scope, address, &parameters) || i >= parameters.count)
            return false;
        *value = parameters.items[i];
        return true;
    }
    if (!is_local && !find_variable(&unit, address, name, &found, 0))
        return false;
    struct place place = place_in(image, scope, address);
    const struct debug_type *type = debug_type_of(image, &found);
    bool is_tracked = false;
    *value = value_of(type, described_location(&place, &found, type_is_scalar(&type->public), &is_tracked));
    return true;
}
