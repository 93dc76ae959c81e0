// build: clang -O3 -g $SRC -o $OUT
// Functions whose parameters an optimiser is free to rearrange.
#define LOCAL static __attribute__((noinline))

struct range {
    long low, high;
};

volatile long sink;
long *volatile escaped;

LOCAL long split_first(const struct range *range, long step) { return (range->high - range->low) * step; }
LOCAL long split_last(long step, const struct range *range) { return (range->high + range->low) * step; }
LOCAL long known(long always, long step) { return sink = always * step; }
LOCAL long unused(long ignored, long step) { return sink = step; }

LOCAL long kept_in_memory(const struct range *range, long step) {
    long width = range->high - range->low;
    escaped = &step;
    return width + *escaped;
}

LOCAL long r_ignored(long step) { return (sink = step) * 3; }
LOCAL long r_ignored_by_tail(long step) { return (sink = step + 1) * 3 - 3; }
LOCAL void discard(long step) { r_ignored_by_tail(step); }
LOCAL long r_read_by_tail(long step) { return (sink = step + 2) * 3 - 6; }
LOCAL long pass_on(long step) { return r_read_by_tail(step); }
LOCAL long r_read(long step) { return (sink = step + 3) * 3 - 9; }

__attribute__((noinline, ms_abi)) long foreign(long step, long other) { return sink = step - other; }

int main(int argc, char **argv) {
    for (long step = 500; step < 501 + argc; step++) {
        struct range range = {sink % 7, sink % 11};
        sink = split_first(&range, step);
        sink = split_last(step, &range);
        sink = known(42, step);
        sink = unused(step + 1000, step);
        sink = kept_in_memory(&range, step);
        r_ignored(step);
        discard(step);
        sink = pass_on(step);
        sink = r_read(step);
        sink = foreign(step, step + 1000);
    }
}
