/* Python calls that take at least so many milliseconds:  dowse -s slow.d -c 'python3 job.py' 100 */
#pragma D option quiet

self int depth;
self uint64_t start[int];

python$target:::function-entry
{
    self->start[++self->depth] = timestamp;
}

python$target:::function-return
/self->depth > 0 && timestamp - self->start[self->depth] >= $1 * 1000000/
{
    printf("%6d ms  %s (%s:%d)\n", (timestamp - self->start[self->depth]) / 1000000, copyinstr(arg1),
        basename(copyinstr(arg0)), arg2);
}

python$target:::function-return
/self->depth > 0/
{
    self->start[self->depth--] = 0;
}
