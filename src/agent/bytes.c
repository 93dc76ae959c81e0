/* agent/bytes.c: copying bytes and strings, a word at a time. */
#include "agent/agent.h"

/* The high bit of the word's first zero byte is set, and none below it. */
static uint64_t zero_bytes_of(uint64_t word) {
    return (word - UINT64_C(0x0101010101010101)) & ~word & UINT64_C(0x8080808080808080);
}

void agent_copy_bytes(void *unused, char *to, const char *from, uint64_t size) {
    (void)unused;
    uint64_t done = 0;
    for (; done + 8 <= size; done += 8)
        *(unaligned_word *)(to + done) = *(const unaligned_word *)(from + done);
    for (; done < size; done++)
        to[done] = from[done];
}

void agent_zero_bytes(void *unused, char *to, uint64_t size) {
    (void)unused;
    uint64_t done = 0;
    for (; done + 8 <= size; done += 8)
        *(unaligned_word *)(to + done) = 0;
    for (; done < size; done++)
        to[done] = 0;
}

/* Takes the text in at most `size` bytes into a string place, and reads no word that does not hold some of it. */
void agent_copy_string(void *unused, char *to, const char *from, uint64_t size) {
    (void)unused;
    uint64_t limit = LEAST(size, agent_config.program.string_size - 1);
    uint64_t done = 0;
    for (; done + 8 <= limit; done += 8) {
        uint64_t word = *(const unaligned_word *)(from + done);
        *(unaligned_word *)(to + done) = word;
        if (zero_bytes_of(word))
            return;
    }
    for (; done < limit && from[done]; done++)
        to[done] = from[done];
    to[done] = '\0';
}

uint64_t agent_packed_size(const char *string) {
    uint64_t size = 8;
    while (size < agent_config.program.string_size && !zero_bytes_of(*(const unaligned_word *)(string + size - 8)))
        size += 8;
    return size;
}

char *agent_pack_string(void *unused, char *to, const char *from) {
    (void)unused;
    for (uint64_t left = agent_config.program.string_size;; left -= 8, from += 8, to += 8) {
        uint64_t word = *(const unaligned_word *)from;
        uint64_t zeroes = zero_bytes_of(word) | (left <= 8 ? UINT64_C(0x80) << 8 * ((left - 1) % 8) : 0);
        if (zeroes) {
            *(unaligned_word *)to = word & ((zeroes & -zeroes) / 0x80 - 1);
            return to + 8;
        }
        *(unaligned_word *)to = word;
    }
}

char *agent_pack_bytes(void *unused, char *to, const char *from, uint64_t size) {
    uint64_t packed = (size + 7) & ~UINT64_C(7);
    if (packed)
        *(unaligned_word *)(to + packed - 8) = 0;
    agent_copy_bytes(unused, to, from, size);
    return to + packed;
}
