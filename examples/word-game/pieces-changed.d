#pragma instrument name "Changed pieces"
#pragma instrument description "Fails if a piece changes while a word holds it."
#pragma instrument assertion changed_in_word(pointer piece, name string method)

objc$target:Word:-addPiece?:entry                     { in_words[arg2]++; }
objc$target:Word:-removePiece?:entry /in_words[arg2]/ { in_words[arg2]--; }
objc$target:Piece:-set*:entry /in_words[arg0]/        { changed_in_word(arg0, probefunc); }
