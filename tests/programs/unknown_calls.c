// Makes system calls that no kernel has, each with 7 and its own place in the order as arguments, and then listns.
// build: gcc -O2 $SRC -o $OUT
#include <unistd.h>

#define DIRECTLY(number, place)                                                                                        \
    ({                                                                                                                 \
        long result = number;                                                                                          \
        __asm__ volatile("syscall" : "+a"(result) : "D"(7L), "S"((long)(place)) : "rcx", "r11", "memory");            \
    })

int main(void) {
    static const long numbers[] = {400, 511, 600, 1023, 1024, 100000, -1};
    long place = 0;
    for (; place < (long)(sizeof(numbers) / sizeof(*numbers)); place++)
        syscall(numbers[place], 7L, place);
    DIRECTLY(401, place);
    DIRECTLY(999, place + 1);
    DIRECTLY(5000, place + 2);
    syscall(470, 0L, 0L, 0L, 0L);
}
