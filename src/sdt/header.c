/* The header of -h. It includes nothing and declares nothing: each macro carries its semaphore and its notes.
 * Builds rename the macros with sed, some only once a line, so no line has two of their names. */
#include "sdt/sdt.h"

#include <ctype.h>
#include <inttypes.h>

__asm__(".pushsection .rodata\n"
        "sdt_header_text: .incbin \"" SDT_HEADER "\"\n"
        ".byte 0\n"
        ".popsection\n");

extern const char sdt_header_text[] __attribute__((visibility("hidden")));

enum { PIECE_LENGTH = 80 };

static void write_shared_part(struct text *out) {
    const char *start = strchr(strstr(sdt_header_text, "/* BEGIN SHARED */"), '\n');
    text_append(out, start, (size_t)(strstr(start, "/* END SHARED */") - start));
}

/* The text must pass through sed, C's string syntax, the asm template and the assembler. */
static void write_escaped(struct text *out, const char *text) {
    for (size_t i = 0; text[i]; i++) {
        unsigned char byte = (unsigned char)text[i];
        if (i && i % PIECE_LENGTH == 0)
            text_append_string(out, "\" \\\n        \"");
        text_printf(out, isalnum(byte) || strchr(" _,()[]", byte) ? "%c" : "\\\\%03o", byte);
    }
}

/* Once in each object that has a site of the probe. */
static void write_types_note(struct text *out, const struct sdt_probe *probe) {
    text_printf(out, "    DOWSE_SDT_TYPES(\"%s.%s\", \\\n        \".asciz ", probe->provider, probe->name);
    VECTOR_EACH (field, &probe->signature) {
        text_append_string(out, field == probe->signature.items ? "\\\"" : ",\\\"");
        write_escaped(out, *field);
        text_append_string(out, "\\\"");
    }
    text_append_string(out, "\\n\"); \\\n");
}

static void write_opening(struct text *out, const struct sdt_probe *probe) {
    text_printf(out, "#define %s(", probe->macro);
    for (size_t i = 0; i < probe->arguments.count; i++)
        text_printf(out, "%sarg%zu", i ? ", " : "", i);
    text_append_string(out, ") do { \\\n");
}

/* These initialisations are the type check. */
static void write_values(struct text *out, const struct sdt_probe *probe) {
    for (size_t i = 0; i < probe->arguments.count; i++) {
        const struct sdt_argument *argument = &probe->arguments.items[i];
        text_printf(out, "    %s dowse_arg%zu_ = %s(arg%zu); \\\n", argument->c_type, i, argument->convert, i);
    }
}

/* Operands are registers or constants: one in memory could be a thread-local, or a symbol that gets stripped. */
static void write_site(struct text *out, const struct sdt_probe *probe, const char *semaphore) {
    bool shows_memory = false;
    text_printf(out, "    DOWSE_SDT_ASM(DOWSE_SDT_SEMAPHORE(\"%s\") \\\n", semaphore);
    text_printf(out, "        DOWSE_SDT_SITE(\"%s\", \"%s\", \"%s\", \\\n            \".ascii \\\"", probe->provider,
                probe->name, semaphore);
    for (size_t i = 0; i < probe->arguments.count; i++)
        text_printf(out, "%s%s@%%%zu", i ? " " : "", probe->arguments.items[i].size, i);
    text_append_string(out, "\\\"\\n\") \\\n        : :");
    for (size_t i = 0; i < probe->arguments.count; i++) {
        text_printf(out, "%s \"nr\"(dowse_arg%zu_)", i ? "," : "", i);
        shows_memory |= probe->arguments.items[i].may_be_address;
    }
    /* Otherwise a buffer that is filled only for the probe is never written. */
    text_printf(out, "%s); \\\n", shows_memory ? " : \"memory\"" : "");
}

static void write_macros(struct text *out, const struct sdt_probe *probe) {
    struct text semaphore = {0};
    text_printf(&semaphore, "%s_%s_semaphore", probe->provider, probe->name);
    write_opening(out, probe);
    write_values(out, probe);
    write_types_note(out, probe);
    write_site(out, probe, semaphore.bytes);
    text_printf(out, "} while (0)\n#define %s_ENABLED() DOWSE_SDT_TEST(\"%s\")\n\n", probe->macro, semaphore.bytes);
    text_free(&semaphore);
}

static void write_absent_macros(struct text *out, const struct sdt_probe *probe) {
    write_opening(out, probe);
    for (size_t i = 0; i < probe->arguments.count; i++)
        text_printf(out, "    if (0) (void)(arg%zu); \\\n", i);
    text_printf(out, "} while (0)\n#define %s_ENABLED() (0)\n\n", probe->macro);
}

void sdt_write_header(const sdt_probe_vector *probes, struct text *header) {
    struct text body = {0};
    text_append_string(&body, "\n#if DOWSE_SDT_AVAILABLE\n\n");
    VECTOR_EACH (probe, probes)
        write_macros(&body, probe);
    text_append_string(&body, "#else\n\n");
    VECTOR_EACH (probe, probes)
        write_absent_macros(&body, probe);
    uint64_t guard = hash_bytes(body.bytes, body.length);
    text_append_string(header, "/* Static probes, written by dowse -h. Edit the provider file, not this one. */\n");
    text_printf(header, "#ifndef DOWSE_SDT_%016" PRIX64 "\n#define DOWSE_SDT_%016" PRIX64 "\n", guard, guard);
    write_shared_part(header);
    text_printf(header, "%s#endif\n#endif\n", body.bytes);
    text_free(&body);
}
