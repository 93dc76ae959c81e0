#include "probes.h"

#include <stdio.h>

int main(void) {
    for (int round = 1; round <= 3; round++) {
        HELLO_GREET("world", round);
        puts("Hello, world!");
    }
    return 0;
}
