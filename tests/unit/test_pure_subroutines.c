/* The agent's string subroutines, against libc on seeded random input. Each buffer is exactly `string_size` long, so
 * that ASan sees any access past it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

// NOLINTBEGIN(bugprone-suspicious-include): the agent is not part of the library
#include "agent/json.c"
#include "agent/number.c"
#include "agent/path.c"
#include "agent/text.c"
// NOLINTEND(bugprone-suspicious-include)

#include <arpa/inet.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

enum { SIZE = 64, ROUNDS = 20000 };

struct fixture {
    char *first, *second, *result;
    struct abi_call call;
    unsigned seed;
};

static int set_up(void **state) {
    struct fixture *f = calloc(1, sizeof(*f));
    *f = (struct fixture){calloc(1, SIZE), calloc(1, SIZE), calloc(1, SIZE), .seed = 1};
    f->call = (struct abi_call){.arguments = {{.place = f->first}, {.place = f->second}},
                                .result = f->result,
                                .argument_count = 2,
                                .string_size = SIZE};
    *state = f;
    return 0;
}

static int tear_down(void **state) {
    struct fixture *f = *state;
    free(f->first);
    free(f->second);
    free(f->result);
    free(f);
    return 0;
}

static size_t below(struct fixture *f, size_t limit) {
    return (size_t)rand_r(&f->seed) % limit;
}

static void fill(struct fixture *f, char *text, size_t length, const char *alphabet) {
    for (size_t i = 0; i < length; i++)
        text[i] = alphabet[below(f, strlen(alphabet))];
    if (length < SIZE)
        text[length] = '\0';
}

static const char *run(struct fixture *f, uint64_t (*subroutine)(struct abi_call *)) {
    memset(f->result, 'x', SIZE);
    subroutine(&f->call);
    assert_non_null(memchr(f->result, '\0', SIZE));
    return f->result;
}

static int sign(int64_t value) {
    return (value > 0) - (value < 0);
}

static void searching_agrees_with_libc(void **state) {
    struct fixture *f = *state;
    for (int round = 0; round < ROUNDS; round++) {
        fill(f, f->first, below(f, 12), "ab\xe9");
        fill(f, f->second, below(f, 4), "ab\xe9");
        const char *found = strstr(f->first, f->second);
        assert_string_equal(run(f, agent_strstr), found ? found : "");
        assert_int_equal(agent_index(&f->call), found ? found - f->first : -1);
        assert_int_equal(sign((int64_t)agent_strcmp(&f->call)), sign(strcmp(f->first, f->second)));
        char copy[SIZE];
        char *rest = NULL;
        memcpy(copy, f->first, SIZE);
        for (const char *token = strtok_r(copy, f->second, &rest); token; token = strtok_r(NULL, f->second, &rest))
            assert_string_equal(run(f, agent_strtok), token);
        assert_string_equal(run(f, agent_strtok), "");
    }
}

static void paths_agree_with_libc(void **state) {
    struct fixture *f = *state;
    for (int round = 0; round < ROUNDS; round++) {
        fill(f, f->first, below(f, 10), "a./");
        char copy[SIZE];
        assert_string_equal(run(f, agent_basename), basename(memcpy(copy, f->first, SIZE)));
        const char *folder = dirname(memcpy(copy, f->first, SIZE));
        assert_string_equal(run(f, agent_dirname), strcmp(folder, "//") ? folder : "/");
    }
}

static void addresses_agree_with_libc(void **state) {
    struct fixture *f = *state;
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < 16; i += 2) {
            uint16_t group = (uint16_t[]){0, 0, 0, 0xffff, (uint16_t)below(f, 65536)}[below(f, 5)];
            memcpy(f->first + i, &group, sizeof(group));
        }
        char expected[SIZE];
        assert_string_equal(run(f, agent_inet_ntoa), inet_ntop(AF_INET, f->first, expected, SIZE));
        assert_string_equal(run(f, agent_inet_ntoa6), inet_ntop(AF_INET6, f->first, expected, SIZE));
    }
}

static void numbers_come_back_from_text(void **state) {
    struct fixture *f = *state;
    for (int round = 0; round < ROUNDS; round++) {
        int64_t number = (int64_t)((below(f, RAND_MAX) << 33 | below(f, RAND_MAX)) >> below(f, 64));
        f->call.arguments[0].integer = number;
        f->call.arguments[1].integer = 3 + (int64_t)below(f, 34);
        memcpy(f->first, run(f, agent_lltostr), SIZE);
        assert_int_equal(strtoull(f->first, NULL, (int)f->call.arguments[1].integer), number);
        f->call.arguments[0].place = f->first;
        assert_int_equal(agent_strtoll(&f->call), number);
    }
    f->call.arguments[1].integer = 37;
    agent_lltostr(&f->call);
    assert_int_equal(f->call.fault, ABI_FAULT_ILLEGAL_OPERATION);
}

static void json_selects_values(void **state) {
    struct fixture *f = *state;
    static const char text[] = "{\"a\": [1, {\"b]\": \"}\\\"\"}, -2.5e3], \"c\": {\"d\": null}, \"e\": 12";
    static const char *const cases[][2] = {{"a[0]", "1"}, {"a.2", "-2.5e3"},      {"a[3]", ""}, {"c.d", "null"},
                                           {"e", ""},     {"c", "{\"d\": null}"}, {"c.d.x", ""}};
    memcpy(f->first, text, sizeof(text));
    for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
        memcpy(f->second, cases[i][0], strlen(cases[i][0]) + 1);
        assert_string_equal(run(f, agent_json), cases[i][1]);
    }
}

static void strings_without_an_end_stay_in_bounds(void **state) {
    struct fixture *f = *state;
    uint64_t (*const subroutines[])(struct abi_call *) = {agent_json,    agent_cleanpath, agent_dirname, agent_basename,
                                                          agent_toupper, agent_strstr,    agent_strtok};
    for (int round = 0; round < ROUNDS; round++) {
        fill(f, f->first, SIZE, "[[{}\"\\u0:,./e-");
        fill(f, f->second, round % 2 ? SIZE : 3, "0.[");
        for (size_t i = 0; i < sizeof(subroutines) / sizeof(subroutines[0]); i++)
            run(f, subroutines[i]);
    }
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(searching_agrees_with_libc),  TEST(paths_agree_with_libc), TEST(addresses_agree_with_libc),
        TEST(numbers_come_back_from_text), TEST(json_selects_values),   TEST(strings_without_an_end_stay_in_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
