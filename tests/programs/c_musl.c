// Obeys "call N" as attachee.c does, under musl's loader.
// build: musl-gcc -O2 $SRC -o $OUT
#include <stdio.h>

int main(void) {
    for (long times; puts("done"), fflush(stdout), scanf(" call %ld", &times) == 1;)
        continue;
    puts("ok");
}
