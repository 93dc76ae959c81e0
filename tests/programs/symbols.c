// Every way that a name can fail to be one plain function. The file is compiled three times: as a library with symbol
// versions, as a second unit with a static of the same name, and as the program.
// build: echo 'V1 {}; V2 {} V1;' > versions && gcc -O2 -shared -fPIC -DLIBRARY $SRC -Wl,--version-script=versions,-soname,libsymbols.so.1 -o libsymbols.so.1 && gcc -O2 -c -DSECOND $SRC -o second.o && gcc -O2 -fno-builtin -fno-plt -Wl,-z,now $SRC second.o libsymbols.so.1 -Wl,-rpath,'$ORIGIN' -o $OUT
#define TRACED __attribute__((noipa))

#if defined(LIBRARY)

__attribute__((noipa, symver("versioned@V1"))) int old_body(int x) { return x + 1000; }
__attribute__((noipa, symver("versioned@@V2"))) int new_body(int x) { return x + 2000; }

#elif defined(SECOND)

TRACED static int twin(int x) { return x * 3; }
int call_other_twin(int x) { return twin(x) + 1; }

#else

#include <assert.h>
#include <stdio.h>
#include <string.h>

int versioned(int), old_versioned(int), call_other_twin(int), sizeless(int);
__asm__(".symver old_versioned, versioned@V1");
__asm__(".text; .p2align 4; .globl sizeless; sizeless: mov %edi, %eax; add $1000, %eax; ret; .p2align 4");

int host(int), guest(int);
__asm__(".type host, @function; host: .cfi_startproc; lea 1000(%rdi), %eax; 1: add $2000, %eax; ret; .cfi_endproc\n"
        ".size host, . - host; .p2align 4\n"
        ".type guest, @function; guest: .cfi_startproc; lea 5000(%rdi), %eax; jmp 1b; .cfi_endproc\n"
        ".size guest, . - guest; .p2align 4");

TRACED static int twin(int x) { return x * 5; }

TRACED int original(int x) { return x * 7; }
int __alias_of_original(int) __attribute__((alias("original")));

TRACED static int slow_choice(int x) { return x * 9; }
TRACED static int fast_choice(int x) { return x * 11; }
static volatile int wants_slow;
static void *resolve(void) { return wants_slow ? slow_choice : fast_choice; }
int chosen(int) __attribute__((ifunc("resolve")));

__attribute__((noinline)) static int cloned(int x, int factor) { return x * factor + wants_slow; }

TRACED long many(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k, long l) {
    return a + b + c + d + e + f + g + h + i + j + k + l;
}

int main(void) {
    static char marked[] = "a marked string";
    for (int i = 0; i < 10; i++) {
        assert(versioned(i) == i + 2000 && old_versioned(i) == i + 1000);
        assert(twin(i) == i * 5 && call_other_twin(i) == i * 3 + 1);
        assert(original(i) == __alias_of_original(i));
        assert(chosen(i) == i * 11 && sizeless(i) == i + 1000 && cloned(i, 13) == i * 13);
        assert(host(0) == 3000 && guest(0) == 7000);
        assert(strnlen(marked, 4321) == 15);
    }
    assert(many(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, -12) == 54);
}

#endif
