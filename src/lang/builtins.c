#include "lang/builtins.h"

static const struct builtin_variable variables[] = {
#define X(constant, name, type) {name, BUILTIN_##constant, type},
    BUILTIN_VARIABLES(X)
#undef X
};

static const struct builtin_function functions[] = {
#define X(constant, name, result, parameters, flags) {name, parameters, CALL_##constant, flags, result},
    BUILTIN_FUNCTIONS(X)
#undef X
};

const struct builtin_variable *builtin_variable_named(const char *name) {
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        if (strcmp(variables[i].name, name) == 0)
            return &variables[i];
    return NULL;
}

const struct builtin_function *builtin_function_named(const char *name) {
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        if (strcmp(functions[i].name, name) == 0)
            return &functions[i];
    return NULL;
}

struct type *builtin_type(struct types *types, char letter) {
    const struct {
        char letter;
        struct type *type;
    } meanings[] = {
        {'v', types->nothing},
        {'i', types->integer},
        {'l', types->int64},
        {'h', types->unsigned_integers[RANK_SHORT]},
        {'w', types->unsigned_integers[RANK_INT]},
        {'u', types->uint64},
        {'a', types->uint64},
        {'z', types->size},
        {'c', types->character},
        {'s', types->string},
        {'p', type_pointer(types, types->nothing)},
        {'t', type_pointer(types, types->kernel_thread)},
        {'U', types->user_stack},
        {'K', types->kernel_stack},
        {'A', types->user_symbols[DETAIL_ADDRESS]},
        {'F', types->user_symbols[DETAIL_FUNCTION]},
        {'M', types->user_symbols[DETAIL_MODULE]},
        {'f', types->kernel_symbols[DETAIL_FUNCTION]},
        {'m', types->kernel_symbols[DETAIL_MODULE]},
    };
    for (size_t i = 0; i < COUNT_OF(meanings); i++)
        if (meanings[i].letter == letter)
            return meanings[i].type;
    return types->dynamic;
}

void builtin_suggest_variables(struct suggestions *suggestions) {
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        if (variables[i].name[0] != '_')
            suggestions_offer(suggestions, variables[i].name);
}

void builtin_suggest_functions(struct suggestions *suggestions) {
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        if (functions[i].name[0] != '_')
            suggestions_offer(suggestions, functions[i].name);
}
