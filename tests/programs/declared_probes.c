/* Static probes that carry no types, for a script to declare.
 * build: cc -O2 $SRC -o $OUT
 */
#include <sys/sdt.h>

struct entry {
    const char *path;
    int blocks;
};

int main(void) {
    static struct entry entry = {"/etc/motd", 3};
    volatile short flags = -2;
    DTRACE_PROBE2(declared_store, file__opened, &entry, flags);
    DTRACE_PROBE1(declared_store, note, "closing");
    return 0;
}
