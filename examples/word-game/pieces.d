/* Flags any change to a piece while a word holds it:  dowse -s pieces.d -c ./game-buggy < moves.txt */
#pragma D option quiet

objc$target:Word:-addPiece?:entry
{
    in_words[arg2]++;
}

objc$target:Word:-removePiece?:entry
/in_words[arg2]/
{
    in_words[arg2]--;
}

objc$target:Piece:-set*:entry
/in_words[arg0]/
{
    printf("%s changes %s %p, which is in %d word(s)", probefunc, objc_classname(arg0), arg0, in_words[arg0]);
    ustack(3);
}
