/* base/suggest.h: finds the names nearest to a mistyped one. Offer every candidate, then read `names`. */
#pragma once

#include "base/text.h"

enum { SUGGESTION_LIMIT = 3 };

struct suggestions {
    const char *wanted;
    size_t count;
    const char *names[SUGGESTION_LIMIT]; /* nearest first; the candidates themselves, not copies */
    size_t distances[SUGGESTION_LIMIT];
};

void suggestions_offer(struct suggestions *suggestions, const char *candidate);
/* Makes it the only one, however far it is. */
void suggestions_settle(struct suggestions *suggestions, const char *candidate);
/* Appends "did you mean 'a' or 'b'?", or nothing if no candidate was near. */
void suggestions_describe(const struct suggestions *suggestions, struct text *out);
