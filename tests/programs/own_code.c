/* Reads its own code in several ways, and prints what it finds. `bounded` and `locked` are only measured. */
// build: cc -O2 -fno-toplevel-reorder -o $OUT $SRC
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#define FUNCTION(name, place, factor)                                                                                  \
    __attribute__((noinline, used, section(place))) long name(long x) {                                                \
        __asm__ volatile("" : "+r"(x));                                                                                \
        return x * factor + 1000;                                                                                      \
    }
#define BOUNDS(place) extern const unsigned char __start_##place[], __stop_##place[]

FUNCTION(summed_first, "summed", 3)
FUNCTION(summed_last, "summed", 5)
FUNCTION(passed_first, "passed", 7)
FUNCTION(passed_last, "passed", 9)
FUNCTION(walked_first, "walked", 11)
FUNCTION(walked_last, "walked", 13)
FUNCTION(bounded, "bounded_code", 15)
FUNCTION(locked, "locked_code", 17)
FUNCTION(peeked, "peeked_code", 19)
FUNCTION(copied, "copied_code", 21)
FUNCTION(folded, "folded_code", 23)
FUNCTION(folded_by_words, "folded_by_words_code", 25)
FUNCTION(folded_by_index, "folded_by_index_code", 27)
FUNCTION(called_back, "called_back_code", 29)
FUNCTION(replaced, "replaced_code", 31)
FUNCTION(listed_first, "listed_first_code", 33)
FUNCTION(listed_last, "listed_last_code", 35)
FUNCTION(pointed_at, "pointed_at_code", 37)
FUNCTION(handler_first, "handler_first_code", 39)
FUNCTION(handler_last, "handler_last_code", 41)
BOUNDS(summed);
BOUNDS(passed);
BOUNDS(walked);
BOUNDS(bounded_code);
BOUNDS(locked_code);

static unsigned hash_bytes(const unsigned char *bytes, size_t size) {
    unsigned hash = 0;
    while (size--)
        hash = hash * 31 + *bytes++;
    return hash;
}

static unsigned (*volatile hasher)(const unsigned char *, size_t) = hash_bytes;
volatile size_t copy_size = 48;

__attribute__((noinline)) unsigned walk(const unsigned char *from, const unsigned char *to) {
    unsigned hash = 0;
    for (; from != to; from++)
        hash = hash * 33 + *from;
    return hash;
}

__attribute__((noinline)) unsigned fold(const unsigned char *bytes, size_t size) {
    unsigned hash = 0;
    while (size--)
        hash = hash * 31 + *bytes++;
    return hash;
}

__attribute__((noinline)) unsigned fold_words(const unsigned *words, size_t count) {
    unsigned hash = 0;
    while (count--)
        hash ^= *words++;
    return hash;
}

__attribute__((noinline)) unsigned fold_by_index(const unsigned short *halves, int count) {
    unsigned hash = 0;
    for (int i = 0; i < count; i++)
        hash += halves[i];
    return hash;
}

volatile int is_callback = 1;

__attribute__((noinline)) long call_or_load(void *either) {
    return is_callback ? ((long (*)(long))either)(1) : ((long *)either)[1];
}

void replace_with_text(const void **pointer) {
    *pointer = "text";
}

static void (*volatile replacer)(const void **) = replace_with_text;

__attribute__((noinline)) int first_letter(void) {
    const void *pointer = (void *)replaced;
    replacer(&pointer);
    return *(const char *)pointer;
}

struct listed {
    const char *name;
    long (*code)(long);
    size_t size;
};

static struct listed templates[] = {{"first", listed_first, 48}, {"last", listed_last, 48}};
static struct listed handlers[] = {{"first", handler_first, 5}, {"last", handler_last, 4}};
static long (*volatile chosen)(long) = pointed_at;
volatile int row = 1;

__attribute__((noinline)) long run_template(char *page) {
    memcpy(page, (void *)templates[row].code, templates[row].size);
    return ((long (*)(long))page)(1);
}

__attribute__((noinline)) long run_handler(char *page) {
    memcpy(page, handlers[row].name, handlers[row].size);
    return handlers[row].code(1);
}

__attribute__((noinline)) unsigned sum(void) {
    unsigned hash = 0;
    for (const unsigned char *at = __start_summed; at < __stop_summed; at++)
        hash = hash * 37 + *at;
    return hash;
}

__attribute__((noinline)) int is_bounded(uintptr_t pc) {
    return pc - (uintptr_t)__start_bounded_code < (uintptr_t)(__stop_bounded_code - __start_bounded_code);
}

int main(void) {
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, (void *)copied, copy_size);
    mlock(__start_locked_code, (size_t)(__stop_locked_code - __start_locked_code));
    printf("%x %x ", sum(), hasher(__start_passed, (size_t)(__stop_passed - __start_passed)));
    printf("%x %d ", walk(__start_walked, __stop_walked), is_bounded((uintptr_t)page));
    printf("%x %x ", fold((void *)folded, 8), fold_words((void *)folded_by_words, 2));
    printf("%x %ld ", fold_by_index((void *)folded_by_index, 4), call_or_load((void *)called_back));
    printf("%ld %ld ", run_template((char *)page + 1024), run_handler((char *)page + 2048));
    printf("%x ", fold((void *)chosen, 8));
    printf("%c %x ", first_letter(), *(volatile unsigned char *)peeked);
    printf("%ld\n", ((long (*)(long))page)(1) + bounded(1) + locked(1));
}
