/* The sort by address agrees with qsort, and keeps equal items in their order. */
#include "base/vector.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

struct item {
    uint64_t address, order;
};

static int compare_items(const void *a, const void *b) {
    const struct item *left = a, *right = b;
    return compare_u64(left->address, right->address) ?: compare_u64(left->order, right->order);
}

static void any_addresses_are_sorted_stably(void **state) {
    (void)state;
    static const uint64_t masks[] = {0, 7, 0xff00, 0xffffff, UINT64_C(0xff0000000000000f), UINT64_MAX};
    uint64_t seed = 1;
    for (size_t round = 0; round < 600; round++) {
        VECTOR(struct item) sorted = {0}, expected = {0};
        for (size_t i = 0; i < round; i++) {
            seed = seed * 6364136223846793005U + 1442695040888963407U;
            struct item item = {(seed ^ seed >> 32) & masks[round % 6], i};
            VECTOR_PUSH(&sorted, item);
            VECTOR_PUSH(&expected, item);
        }
        VECTOR_SORT_BY_ADDRESS(&sorted);
        VECTOR_SORT(&expected, compare_items);
        assert_memory_equal(sorted.items, expected.items, round * sizeof(struct item));
        VECTOR_FREE(&sorted);
        VECTOR_FREE(&expected);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_addresses_are_sorted_stably)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
