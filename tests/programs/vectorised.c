// Inlined functions in a loop that is vectorised, and in one that cannot be. Each is called 1000 times.
// build: gcc -O3 -g $SRC -o $OUT
int in[1000], out[1000];
volatile double sink;

static inline int lane(int x) {
    return x * 3 + 1;
}
static inline double chain(double sum, int x) {
    return sum * 0.5 + x;
}

int main(int argc, char **argv) {
    for (int i = 0; i < 1000 * argc; i++)
        out[i] = lane(in[i]);
    for (int i = 0; i < 1000 * argc; i++)
        sink = chain(sink, out[i]);
}
