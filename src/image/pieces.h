/* image/pieces.h: a file's code cut into pieces that do not overlap, each a function or a cold part of one. */
#pragma once

#include "image/frames.h"

struct piece {
    struct address_range range;
    const struct frame *frame; /* the one that starts here, or NULL */
    struct image_name *names;  /* the best first */
    uint32_t name_count;
    uint32_t source; /* which source file defined its local symbol; 0 for a global one */
    bool is_ifunc_resolver, is_guessed;
    struct piece *parent; /* set on a cold part */
};

typedef VECTOR(struct piece) piece_vector;

/* Appends them by address, from symbols, Go's table and unwind entries. Fills the image's `inner_symbols`. */
void pieces_collect(struct image *image, piece_vector *pieces);
/* Inserts those that only a jump from another reveals. `code` has the sections that hold functions, in order. */
void pieces_guess(struct image *image, const range_vector *code, piece_vector *pieces);
/* Sets `parent` on each cold part. A parent is never a cold part itself. */
void pieces_join_cold(struct image *image, piece_vector *pieces);
/* Sets `is_folded` and `sharing`. */
void functions_find_sharing(struct image *image, struct image_function *functions, size_t count);
