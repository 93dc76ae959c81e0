/* dowse -s messages.d -c ./primes */
#pragma D option quiet

debug$target:::message
{
    printf("debug: %s\n", copyinstr(arg0));
}
