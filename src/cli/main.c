#include <stdio.h>

int main(void) {
    puts("dowse " DOWSE_VERSION);
    return 0;
}
