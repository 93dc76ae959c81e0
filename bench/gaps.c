/* gaps: prints how many nanoseconds of each millisecond this thread lost to interruptions.
 * It watches the clock for a second. A long gap is another program's turn on the CPU, and does not count. */
#include <stdio.h>
#include <time.h>

enum { SHORTEST_GAP = 400, LONGEST_GAP = 200000, MILLISECONDS = 1000 };

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

int main(void) {
    long lost = 0;
    for (long watched = 0, last = now(); watched < MILLISECONDS * 1000000L;) {
        long gap = now() - last;
        last += gap;
        watched += gap < LONGEST_GAP ? gap : 0;
        lost += gap > SHORTEST_GAP && gap < LONGEST_GAP ? gap : 0;
    }
    printf("lost=%ld\n", lost / MILLISECONDS);
    return 0;
}
