/* Finds the functions that have neither a symbol nor an unwind entry, as most of a stripped musl's do, but that a known
 * one leaves to by a jump. A return probe must follow that jump to see its result. */
#include "image/pieces.h"

/* Looking means decoding every function, so the scraps of start-up code and the tables in assembly do not count. */
enum { LEAST_UNKNOWN_SHARE = 8, LARGEST_CODE = 4 << 20, PADDING = 16, LONGEST_BRANCH = 32 << 10 };

struct guesser {
    struct image *image;
    range_vector gaps;    /* sorted: the code that no piece holds */
    range_vector guesses; /* in the order found; they may overlap */
    struct map known_starts;
};

static void add_gap(struct guesser *guesser, uint64_t start, uint64_t end) {
    if (start + PADDING <= end)
        VECTOR_PUSH(&guesser->gaps, {start, end});
}

static bool has_much_unknown_code(struct guesser *guesser, const range_vector *code, const piece_vector *pieces) {
    uint64_t size = 0, unknown = 0;
    size_t next = 0;
    VECTOR_EACH (section, code) {
        uint64_t at = section->start;
        for (; next < pieces->count && pieces->items[next].range.start < section->end; next++) {
            add_gap(guesser, at, pieces->items[next].range.start);
            at = MAX(at, pieces->items[next].range.end);
        }
        add_gap(guesser, at, section->end);
        size += section->end - section->start;
    }
    VECTOR_EACH (gap, &guesser->gaps)
        unknown += gap->end - gap->start;
    return unknown > size / LEAST_UNKNOWN_SHARE && size - unknown <= LARGEST_CODE;
}

static const struct address_range *gap_at(const struct guesser *guesser, uint64_t address) {
    const struct address_range *gap = VECTOR_FIND(&guesser->gaps, address);
    return gap && range_holds(*gap, address) ? gap : NULL;
}

static size_t decode(const struct guesser *guesser, uint64_t address, uint64_t end, struct flow_step *step) {
    const uint8_t *bytes = address < end ? image_bytes(guesser->image, address, end - address) : NULL;
    return bytes ? guesser->image->decoder(bytes, end - address, address, step) : 0;
}

/* Too far is better than too short, which would lose an exit. So a switch, whose cases may lie anywhere, takes all that
 * follows. Returns 0 if the bytes are not code. */
static uint64_t find_end(const struct guesser *guesser, uint64_t start, uint64_t limit) {
    uint64_t furthest = start;
    struct flow_step step;
    for (uint64_t at = start; at < limit;) {
        size_t length = decode(guesser, at, limit, &step);
        if (!length)
            return 0;
        if (step.is_switch)
            break;
        if (step.target > furthest && step.target < limit && step.target - at < LONGEST_BRANCH)
            furthest = step.target;
        at += length;
        if (!step.next && at > furthest)
            return at;
    }
    return limit;
}

/* A conditional jump more likely leads to a cold part. */
static void follow_jumps(struct guesser *guesser, struct address_range range) {
    struct flow_step step;
    for (uint64_t at = range.start, length; (length = decode(guesser, at, range.end, &step)); at += length) {
        bool leaves = step.target && !step.next && !range_holds(range, step.target);
        const struct address_range *gap = leaves ? gap_at(guesser, step.target) : NULL;
        if (!gap || map_get(&guesser->known_starts, &step.target, sizeof(step.target)))
            continue;
        map_put(&guesser->known_starts, &step.target, sizeof(step.target), guesser);
        uint64_t end = find_end(guesser, step.target, gap->end);
        if (end)
            VECTOR_PUSH(&guesser->guesses, {step.target, end});
    }
}

static void add_guesses(struct guesser *guesser, piece_vector *pieces) {
    VECTOR_SORT_BY_ADDRESS(&guesser->guesses);
    uint64_t covered = 0;
    VECTOR_EACH (guess, &guesser->guesses) {
        bool is_last = guess + 1 == guesser->guesses.items + guesser->guesses.count;
        covered = MAX(covered, guess->end);
        VECTOR_PUSH(pieces, {.range = {guess->start, is_last ? covered : MIN(covered, guess[1].start)},
                             .names = ARENA_NEW(&guesser->image->arena, struct image_name),
                             .is_guessed = true});
    }
    VECTOR_SORT_BY_ADDRESS(pieces);
}

void pieces_guess(struct image *image, const range_vector *code, piece_vector *pieces) {
    struct guesser guesser = {.image = image};
    if (image->decoder && !image->facts.is_go && has_much_unknown_code(&guesser, code, pieces)) {
        VECTOR_EACH (piece, pieces)
            follow_jumps(&guesser, piece->range);
        for (size_t i = 0; i < guesser.guesses.count; i++)
            follow_jumps(&guesser, guesser.guesses.items[i]);
        add_guesses(&guesser, pieces);
    }
    map_free(&guesser.known_starts);
    VECTOR_FREE(&guesser.guesses);
    VECTOR_FREE(&guesser.gaps);
}
