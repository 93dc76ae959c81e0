/* base/format.h: a printf format, split into pieces. The compiler checks it; the consumer prints by it. */
#pragma once

#include "base/error.h"
#include "base/vector.h"

enum { FORMAT_ABSENT = -1, FORMAT_FROM_ARGUMENT = -2 };

/* Literal text, then a conversion. */
struct format_piece {
    const char *literal;                            /* with each %% already a single % */
    char conversion;                                /* 'd', 's', 'Y' and so on; 0 in a last piece that is only text */
    char length[3];                                 /* "", "h", "hh", "l", "ll", "L", "j", "t", "z" or "w" */
    bool left, plus, space, zero, alternate, group; /* the flags - + space 0 # ' */
    bool aggregation;                               /* the @ flag */
    int width, precision;                           /* or FORMAT_ABSENT, or FORMAT_FROM_ARGUMENT */
};

struct format {
    const char *text;
    VECTOR(struct format_piece) pieces;
};

/* Returns NULL with `err` set if the format is malformed. */
struct format *format_parse(struct arena *arena, const char *text, struct error *err);
