// Debian's Duktape runs some JavaScript, with errors that leave by longjmp. Its hashes depend on addresses.
// build: gcc -O2 $SRC -o $OUT -lm
#include "/usr/share/duktape/duktape.c" // NOLINT(bugprone-suspicious-include): it is shipped as source

#include <stdio.h>

int main(void) {
    duk_context *context = duk_create_heap_default();
    duk_eval_string(context, "var out = []; try { null.x } catch (e) { out.push(e.name) }"
                             "JSON.stringify(out.concat('b a'.split(/ +/).sort(), 1 / 8))");
    puts(duk_get_string(context, -1));
}
