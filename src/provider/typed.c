#include "provider/typed.h"

static struct abi_location *unreadable_locations(const struct provider_query *query, size_t count) {
    struct abi_location *locations = ARENA_ARRAY(query->arena, struct abi_location, count);
    for (size_t i = 0; i < count; i++)
        locations[i] =
            (struct abi_location){0, ABI_LOCATION_UNREADABLE, 8, false, ABI_NO_REGISTER, ABI_NO_REGISTER, 1, 0};
    return locations;
}

static struct abi_location *add_typed(const struct provider_query *query, struct site *site,
                                      const struct debug_value *values, size_t count) {
    struct abi_location *locations = unreadable_locations(query, ABI_PLAIN_ARGUMENTS + count);
    for (size_t i = 0; i < site->argument_count; i++)
        locations[i] = site->arguments[i];
    for (size_t i = 0; i < count; i++)
        locations[ABI_PLAIN_ARGUMENTS + i] = values[i].location;
    site->arguments = locations;
    site->argument_count = (uint32_t)(ABI_PLAIN_ARGUMENTS + count);
    return locations;
}

struct site typed_site_in_scope(const struct provider_query *query, const struct debug_scope *scope, uint64_t address) {
    struct site site = {
        .kind = SITE_INSTRUCTION, .function = image_function_at(query->image, address), .address = address};
    struct debug_parameters parameters;
    debug_parameters_at(query->image, scope, address, &parameters);
    struct abi_location *plain = add_typed(query, &site, parameters.items, parameters.count);
    /* As at a real entry, arg0 and up pass over floats. */
    for (size_t i = 0, count = 0; i < parameters.count && count < ABI_PLAIN_ARGUMENTS; i++)
        if (parameters.items[i].type->kind != FOREIGN_FLOAT)
            plain[count++] = parameters.items[i].location;
    return site;
}

void typed_set_lost_result(const struct provider_query *query, struct site *site) {
    struct abi_location *locations = unreadable_locations(query, ABI_PLAIN_ARGUMENTS + 1);
    locations[0].kind = ABI_LOCATION_OFFSET;
    site->arguments = locations;
    site->argument_count = ABI_PLAIN_ARGUMENTS + 1;
}

static void merge(struct common_types *types, const struct debug_parameters *parameters) {
    struct debug_parameters *common = &types->parameters;
    if (!types->has_any)
        *common = *parameters;
    types->has_any = true;
    size_t agreed = 0;
    while (agreed < MIN(common->count, parameters->count) &&
           common->items[agreed].type == parameters->items[agreed].type)
        agreed++;
    common->count = agreed;
    if (common->result.type != parameters->result.type)
        common->result.type = NULL;
}

void common_types_add(const struct provider_query *query, struct common_types *types, const struct debug_scope *scope) {
    struct debug_parameters parameters;
    if (debug_parameters_at(query->image, scope, 0, &parameters))
        merge(types, &parameters);
}

static bool gives_result(const struct provider_query *query, uint64_t entry, int depth) {
    enum { DEEPEST = 4 };
    const struct debug_scope *scope = debug_scope_outermost(debug_scope_at(query->image, entry));
    struct debug_parameters parameters;
    if (!query->code || depth > DEEPEST || !scope || !debug_parameters_at(query->image, scope, entry, &parameters))
        return true;
    if (!parameters.may_drop_result)
        return parameters.result.type != NULL;
    address_vector heirs = {0};
    bool is_read =
        query->code->result_is_read(query->code->self, entry, parameters.result.type->kind == FOREIGN_FLOAT, &heirs);
    VECTOR_EACH (heir, &heirs)
        is_read = is_read || (*heir != entry && gives_result(query, *heir, depth + 1));
    VECTOR_FREE(&heirs);
    return is_read;
}

void typed_extend_site(const struct provider_query *query, struct common_types *types, struct site *site) {
    uint64_t entry = site->function->ranges[0].start;
    const struct debug_scope *scope = debug_scope_outermost(debug_scope_at(query->image, entry));
    struct debug_parameters parameters;
    if (!scope || !debug_parameters_at(query->image, scope, site->address, &parameters)) {
        types->lacks_some = true;
        return;
    }
    merge(types, &parameters);
    if (site->kind == SITE_EXITS && parameters.may_drop_result && !gives_result(query, entry, 0))
        parameters.result.location.kind = ABI_LOCATION_UNREADABLE;
    if (site->kind == SITE_EXITS)
        add_typed(query, site, &parameters.result, parameters.result.type != NULL);
    else
        add_typed(query, site, parameters.items, parameters.count);
}

const struct foreign_signature *common_types_signature(const struct provider_query *query,
                                                       const struct common_types *types, bool is_return) {
    static const struct foreign_type offset = {.kind = FOREIGN_INTEGER, .name = "int", .size = 4, .is_signed = true};
    if (!types->has_any || types->lacks_some)
        return NULL;
    const struct debug_parameters *parameters = &types->parameters;
    VECTOR(struct foreign_argument) arguments = {0};
    if (is_return)
        VECTOR_PUSH_IN(query->arena, &arguments, {&offset, NULL, 0});
    if (is_return && parameters->result.type)
        VECTOR_PUSH_IN(query->arena, &arguments, {parameters->result.type, NULL, ABI_PLAIN_ARGUMENTS});
    for (uint32_t i = 0; !is_return && i < parameters->count; i++)
        VECTOR_PUSH_IN(query->arena, &arguments, {parameters->items[i].type, NULL, ABI_PLAIN_ARGUMENTS + i});
    struct foreign_signature signature = {.arguments = arguments.items, .count = arguments.count};
    return arena_copy(query->arena, &signature, sizeof(signature));
}
