/* Calls a function that touches no register, with each mix of the parts of the AVX-512 state in use, and compares. */
// build: cc -O2 -g -o $OUT $SRC
#include <cpuid.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { SSE = 2, AVX = 4, MASKS = 0x20, WIDE_LOW = 0x40, HIGH = 0x80, ALL = 0xe7, MXCSR_AT = 24, XMM_AT = 160, HEADER_AT = 512 };

static _Alignas(64) unsigned char before[4096], after[4096];

__attribute__((noipa)) void untouched(void) {
    __asm__ volatile(".skip 16, 0x90");
}

static void fill(unsigned offset, unsigned size) {
    for (unsigned i = offset; i < offset + size; i++)
        before[i] = (unsigned char)(i * 7 + i / 251 + 1);
}

static int differs(uint64_t parts) {
    memset(before, 0, sizeof(before));
    memset(after, 0, sizeof(after));
    *(uint32_t *)(before + MXCSR_AT) = 0x1f80;
    *(uint64_t *)(before + HEADER_AT) = parts;
    fill(XMM_AT, 256);
    for (unsigned part = 2, size, offset, c, d; part < 8; part++)
        if (parts >> part & 1 && __get_cpuid_count(0xd, part, &size, &offset, &c, &d))
            fill(offset, size);
    __asm__ volatile("xrstor64 %0" : : "m"(before), "a"(ALL), "d"(0) : "memory");
    untouched();
    __asm__ volatile("xsave64 %0; vzeroupper" : "+m"(after) : "a"(ALL), "d"(0) : "memory");
    return memcmp(before + XMM_AT, after + XMM_AT, 256) || memcmp(before + 576, after + 576, sizeof(before) - 576);
}

int main(void) {
    int count = 0;
    for (int mix = 0; mix < 8; mix++)
        count += differs(SSE | (mix & 1 ? MASKS : 0) | (mix & 2 ? HIGH : 0) | (mix & 4 ? AVX | WIDE_LOW : 0));
    printf("%d of 8 differ\n", count);
}
