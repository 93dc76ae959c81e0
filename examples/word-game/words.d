/* Follows each word through the game's static probes:  dowse -s words.d -c ./game-fixed < moves.txt */
#pragma D option quiet

wordgame$target:::start-word
{
    self->start = timestamp;
}

wordgame$target:::word-progress
{
    printf("  so far: %s\n", copyinstr(arg0));
}

wordgame$target:::end-word
/self->start/
{
    printf("%s %s after %d us\n", copyinstr(arg0), arg1 ? "kept" : "given up", (timestamp - self->start) / 1000);
    self->start = 0;
}
