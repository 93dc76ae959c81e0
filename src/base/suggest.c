#include "base/suggest.h"

#include <ctype.h>
#include <string.h>

enum { LONGEST_NAME = 127 };

static bool same_letter(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, changes and swaps of neighbours, ignoring case. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length) {
    size_t rows[3][LONGEST_NAME + 1] = {0};
    for (size_t j = 0; j <= b_length; j++)
        rows[0][j] = j;
    for (size_t i = 1; i <= a_length; i++) {
        size_t *row = rows[i % 3];
        const size_t *above = rows[(i + 2) % 3];
        const size_t *two_above = rows[(i + 1) % 3];
        row[0] = i;
        for (size_t j = 1; j <= b_length; j++) {
            row[j] = MIN(MIN(row[j - 1], above[j]) + 1, above[j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1]))
                row[j] = MIN(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

void suggestions_offer(struct suggestions *suggestions, const char *candidate) {
    size_t wanted_length = strlen(suggestions->wanted);
    size_t length = strlen(candidate);
    size_t tolerance = MAX(1, wanted_length / 3);
    if (MAX(length, wanted_length) > LONGEST_NAME || length > wanted_length + tolerance ||
        wanted_length > length + tolerance || string_equals(candidate, suggestions->wanted))
        return;
    for (size_t i = 0; i < suggestions->count; i++)
        if (string_equals(candidate, suggestions->names[i]))
            return;
    size_t distance = edit_distance(suggestions->wanted, wanted_length, candidate, length);
    if (distance > tolerance || distance >= wanted_length)
        return;
    size_t place = suggestions->count;
    for (; place > 0 && suggestions->distances[place - 1] > distance; place--) {
        if (place < SUGGESTION_LIMIT) {
            suggestions->names[place] = suggestions->names[place - 1];
            suggestions->distances[place] = suggestions->distances[place - 1];
        }
    }
    if (place == SUGGESTION_LIMIT)
        return;
    suggestions->names[place] = candidate;
    suggestions->distances[place] = distance;
    suggestions->count = MIN(suggestions->count + 1, SUGGESTION_LIMIT);
}

void suggestions_settle(struct suggestions *suggestions, const char *candidate) {
    *suggestions = (struct suggestions){.wanted = suggestions->wanted, .count = 1, .names = {candidate}};
}

void suggestions_describe(const struct suggestions *suggestions, struct text *out) {
    for (size_t i = 0; i < suggestions->count; i++) {
        bool last = i + 1 == suggestions->count;
        const char *before = last ? " or " : ", ";
        text_printf(out, "%s'%s'%s", i == 0 ? "did you mean " : before, suggestions->names[i], last ? "?" : "");
    }
}
