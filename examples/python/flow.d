/* Python's calls and returns, indented:  dowse -s flow.d -c 'python3 job.py' job.py
 * The argument is part of the path of the files to show. */
#pragma D option quiet

self int depth;

python$target:::function-entry
/strstr(copyinstr(arg0), $$1) != NULL/
{
    printf("%*s-> %s\n", self->depth * 2, "", copyinstr(arg1));
    self->depth++;
}

python$target:::function-return
/self->depth > 0 && strstr(copyinstr(arg0), $$1) != NULL/
{
    self->depth--;
    printf("%*s<- %s\n", self->depth * 2, "", copyinstr(arg1));
}
