#include "consume/moments.h"

#include <stddef.h>

enum { COUNT = 0, SUM = 1, SUM_WORDS = 2, SQUARES = 3, SQUARES_WORDS = 3 };

static void add_words(uint64_t *total, const uint64_t *addend, size_t count) {
    __uint128_t carry = 0;
    for (size_t i = 0; i < count; i++, carry >>= 64) {
        carry += (__uint128_t)total[i] + addend[i];
        total[i] = (uint64_t)carry;
    }
}

void moments_merge(uint64_t *total, const uint64_t *state, bool with_squares) {
    total[COUNT] += state[COUNT];
    add_words(total + SUM, state + SUM, SUM_WORDS);
    if (with_squares)
        add_words(total + SQUARES, state + SQUARES, SQUARES_WORDS);
}

static bool sum_is_negative(const uint64_t *state) {
    return state[SUM + 1] >> 63;
}

static __uint128_t sum_magnitude(const uint64_t *state) {
    __uint128_t sum = (__uint128_t)state[SUM + 1] << 64 | state[SUM];
    return sum_is_negative(state) ? -sum : sum;
}

int64_t moments_mean(const uint64_t *state) {
    uint64_t mean = state[COUNT] ? (uint64_t)(sum_magnitude(state) / state[COUNT]) : 0;
    return (int64_t)(sum_is_negative(state) ? -mean : mean);
}

static uint64_t square_root(__uint128_t square) {
    uint64_t root = 0;
    for (uint64_t bit = UINT64_C(1) << 63; bit; bit >>= 1)
        if ((__uint128_t)(root | bit) * (root | bit) <= square)
            root |= bit;
    return root;
}

/* The variance is (squares - sum^2 / count) / count. The square of the sum would need 256 bits, but with
 * sum = mean * count + rest, its share is mean * (sum + rest) + rest^2 / count. */
uint64_t moments_deviation(const uint64_t *state) {
    uint64_t count = state[COUNT];
    if (count == 0)
        return 0;
    __uint128_t sum = sum_magnitude(state), rest = sum % count, mean = (uint64_t)(sum / count);
    __uint128_t share_low = mean * (uint64_t)(sum + rest) + (rest * rest + count - 1) / count;
    __uint128_t share_high = mean * (uint64_t)((sum + rest) >> 64) + (share_low >> 64);
    uint64_t low = state[SQUARES] - (uint64_t)share_low;
    __uint128_t high = ((__uint128_t)state[SQUARES + 2] << 64 | state[SQUARES + 1]) - share_high -
                       (state[SQUARES] < (uint64_t)share_low);
    return square_root((high / count << 64) + ((high % count << 64 | low) / count));
}
