/* A word game with a bug to hunt. Its board has 16 lettered pieces; a word is a list of pieces.
 *
 * Commands, one a line:  LETTERS  spell a word with pieces of the board, and keep it
 *                        shake    give every piece a new letter
 *                        list     show the words kept so far
 *
 * A kept word is a copy. Unless this is built with -DFIXED the copy is shallow, so a shake changes the words. */
#import <Foundation/Foundation.h>
#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/sdt.h>

@interface Piece : NSObject <NSCopying> {
    char letter;
}
- (char)letter;
- (void)setLetter:(char)value;
@end

@implementation Piece
- (char)letter {
    return letter;
}

- (void)setLetter:(char)value {
    letter = value;
}

- (id)copyWithZone:(NSZone *)zone {
    Piece *copy = [[Piece allocWithZone:zone] init];
    [copy setLetter:letter];
    return copy;
}
@end

@interface Word : NSObject <NSCopying> {
    NSMutableArray *pieces;
}
- (BOOL)hasPiece:(Piece *)piece;
- (void)addPiece:(Piece *)piece;
- (void)removePiece:(Piece *)piece;
- (void)clear;
- (NSString *)text;
@end

@implementation Word
- (id)init {
    if ((self = [super init]))
        pieces = [NSMutableArray new];
    return self;
}

- (void)dealloc {
    [self clear];
    [pieces release];
    [super dealloc];
}

- (BOOL)hasPiece:(Piece *)piece {
    return [pieces containsObject:piece];
}

- (void)addPiece:(Piece *)piece {
    [pieces addObject:piece];
}

- (void)removePiece:(Piece *)piece {
    [pieces removeObject:piece];
}

- (void)clear {
    while ([pieces count] > 0)
        [self removePiece:[pieces lastObject]];
}

- (NSString *)text {
    NSMutableString *text = [NSMutableString string];
    for (Piece *piece in pieces)
        [text appendFormat:@"%c", [piece letter]];
    return text;
}

- (id)copyWithZone:(NSZone *)zone {
    Word *copy = [[Word allocWithZone:zone] init];
    for (Piece *piece in pieces) {
#ifdef FIXED
        [copy addPiece:[[piece copy] autorelease]];
#else
        [copy addPiece:piece];
#endif
    }
    return copy;
}
@end

@interface Game : NSObject {
    NSMutableArray *board, *words;
    Word *current;
    unsigned shakes;
}
- (void)shake;
- (void)spell:(const char *)letters;
- (void)list;
@end

@implementation Game
- (id)init {
    if (!(self = [super init]))
        return nil;
    board = [NSMutableArray new];
    words = [NSMutableArray new];
    current = [Word new];
    while ([board count] < 16)
        [board addObject:[[Piece new] autorelease]];
    return self;
}

- (void)dealloc {
    [current release];
    [words release];
    [board release];
    [super dealloc];
}

/* The boards are fixed, so that a game can be replayed. */
- (void)shake {
    static const char *const boards[] = {"catsdogerniplume", "winebraksothyale", "froguestmaplidne"};
    const char *letter = boards[shakes++ % 3];
    printf("board: %s\n", letter);
    for (Piece *piece in board)
        [piece setLetter:*letter++];
}

- (Piece *)freePieceWithLetter:(char)letter {
    for (Piece *piece in board)
        if ([piece letter] == letter && ![current hasPiece:piece])
            return piece;
    return nil;
}

- (void)spell:(const char *)letters {
    DTRACE_PROBE(wordgame, start__word);
    for (; *letters; letters++) {
        Piece *piece = [self freePieceWithLetter:(char)tolower((unsigned char)*letters)];
        if (!piece)
            break;
        [current addPiece:piece];
        DTRACE_PROBE1(wordgame, word__progress, [[current text] UTF8String]);
    }
    const char *text = [[current text] UTF8String];
    int is_kept = !*letters;
    if (is_kept) {
        [words addObject:[[current copy] autorelease]];
        printf("kept: %s\n", text);
    } else {
        printf("no piece left for '%c'\n", *letters);
    }
    [current clear];
    DTRACE_PROBE2(wordgame, end__word, text, is_kept);
}

- (void)list {
    printf("words:");
    for (Word *word in words)
        printf(" %s", [[word text] UTF8String]);
    printf("\n");
}
@end

int main(void) {
    NSAutoreleasePool *outer = [NSAutoreleasePool new];
    Game *game = [[Game new] autorelease];
    setvbuf(stdout, NULL, _IOLBF, 0);
    [game shake];
    for (char line[256]; fgets(line, sizeof(line), stdin);) {
        NSAutoreleasePool *pool = [NSAutoreleasePool new];
        line[strcspn(line, "\n")] = '\0';
        if (strcmp(line, "shake") == 0)
            [game shake];
        else if (strcmp(line, "list") == 0)
            [game list];
        else if (line[0])
            [game spell:line];
        [pool release];
    }
    [outer release];
    return 0;
}
