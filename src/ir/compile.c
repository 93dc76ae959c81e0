#include "ir/compile.h"

#include "ir/lower.h"

struct ir_program *compile(struct arena *arena, struct compile_request *request, struct text *diagnostics) {
    size_t warned = request->warnings.count;
    struct text errors = {0};
    struct unit unit;
    struct ir_program *program = unit_open(&unit, arena, request, &errors) ? lower_unit(&unit) : NULL;
    unit_close(&unit);
    for (size_t i = warned; i < request->warnings.count; i++)
        text_append_string(diagnostics, request->warnings.items[i]);
    text_append_string(diagnostics, text_string(&errors));
    text_free(&errors);
    return program;
}
