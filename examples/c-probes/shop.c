/* The program that the example probes are written for. Build it with: cc -g -o shop shop.c */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct order {
    const char *item;
    int count;
};

int orders_taken;

double price(const struct order *order, double each) {
    double total = order->count * each;
    orders_taken++;
    return total;
}

void pack(int boxes);

void wrap(int boxes) {
    if (boxes > 1)
        pack(boxes - 1);
}

void pack(int boxes) {
    wrap(boxes);
}

int main(void) {
    struct order order = {"tea", 3};
    char line[64];
    for (int i = 0; i < 3; i++) {
        char *label = malloc(100);
        int length = snprintf(line, sizeof(line), "label %d: %s\n", i + 1, label ? "printed" : "no memory");
        free(label);
        if (write(STDOUT_FILENO, line, (size_t)length) < 0)
            return 1;
    }
    pack(3);
    wrap(1);
    printf("total %.2f\n", price(&order, 2.5));
    return 0;
}
