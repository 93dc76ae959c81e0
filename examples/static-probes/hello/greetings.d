/* dowse -s greetings.d -c ./hello */
#pragma D option quiet

hello$target:::greet
{
    printf("%s() greets %s, round %d\n", probefunc, stringof(args[0]), args[1]);
}
