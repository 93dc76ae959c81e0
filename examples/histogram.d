#!/usr/bin/env -S dowse -s
/* A timer, a predicate and two aggregations: the first twenty squares, by size and by parity. */

#pragma D option quiet

tick-1ms
{
    n++;
    @sizes = quantize(n * n);
    @sums[n % 2 ? "odd" : "even"] = sum(n * n);
}

tick-1ms
/n == 20/
{
    printa("%-5s %@d\n", @sums);
    exit(0);
}
