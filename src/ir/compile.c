#include "ir/compile.h"

struct ir_program *compile(struct arena *arena, struct compile_request *request, struct text *diagnostics) {
    (void)arena, (void)request;
    text_append_string(diagnostics, "the compiler is not built yet\n");
    return NULL;
}

void ir_print(const struct ir_program *program, struct text *out) {
    (void)program, (void)out;
}
