#!/usr/bin/env -S dowse -s
/* The smallest useful script: BEGIN fires once, as tracing starts. */

#pragma D option quiet

BEGIN
{
    printf("hello, world\n");
    exit(0);
}
