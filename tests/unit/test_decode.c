/* The decoder's shortcuts must agree with Zydis, whatever the opcode, the operand and the bytes after them. */
#include "x86/decode.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

static size_t compare_common(const uint8_t *bytes) {
    struct instruction quick;
    if (!decode_common(bytes, 0x1000, &quick))
        return 0;
    struct instruction full = decode_instruction(bytes, INSTRUCTION_MAX_LENGTH, 0x1000);
    if (quick.length != full.length || quick.kind != full.kind || quick.flags != full.flags ||
        quick.delta != full.delta || quick.delta_at != full.delta_at)
        fail_msg("they differ on %02x %02x %02x %02x %02x", bytes[0], bytes[1], bytes[2], bytes[3], bytes[4]);
    return 1;
}

static void common_instructions_decode_as_in_full(void **state) {
    (void)state;
    srand(1);
    size_t compared = 0;
    for (unsigned i = 0; i < 17 * 2 * 256 * 256; i++) {
        unsigned rex = i >> 17;
        uint8_t bytes[INSTRUCTION_MAX_LENGTH];
        size_t at = 0;
        if (rex < 16)
            bytes[at++] = (uint8_t)(0x40 | rex);
        if (i >> 16 & 1)
            bytes[at++] = 0x0f;
        bytes[at++] = (uint8_t)(i >> 8);
        bytes[at++] = (uint8_t)i;
        uint64_t rest = (uint64_t)rand() * 0x9e3779b97f4a7c15U >> 4;
        bytes[at++] = rest & 256 ? (uint8_t)(0x24 | (rest & 0xc1)) : (uint8_t)rest;
        for (; at < sizeof(bytes); at++)
            bytes[at] = (uint8_t)(rest >>= 4);
        compared += compare_common(bytes);
    }
    assert_true(compared > 500000);
}

static void padding_decodes_as_nops_or_int3(void **state) {
    (void)state;
    static const uint8_t alphabet[] = {0x66, 0x2e, 0x0f, 0x1f, 0x90, 0xcc, 0x00, 0x40, 0x44, 0x80, 0x84};
    srand(2);
    size_t found = 0;
    for (unsigned i = 0; i < 200000; i++) {
        uint8_t bytes[INSTRUCTION_MAX_LENGTH];
        for (size_t at = 0; at < sizeof(bytes); at++)
            bytes[at] = alphabet[(size_t)rand() % sizeof(alphabet)];
        size_t length = decode_padding(bytes, 1 + i % sizeof(bytes));
        if (length == 0)
            continue;
        struct instruction full = decode_instruction(bytes, 1 + i % sizeof(bytes), 0);
        assert_int_equal(full.length, length);
        assert_true(instruction_is_padding(&full));
        found++;
    }
    assert_true(found > 10000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(common_instructions_decode_as_in_full),
        cmocka_unit_test(padding_decodes_as_nops_or_int3),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
