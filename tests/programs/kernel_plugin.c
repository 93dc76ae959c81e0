/* Two libraries of one size, $OUT.alpha and $OUT.omega, and a program that loads each of its arguments in turn.
 * build: gcc -O2 -o $OUT $SRC; for name in alpha omega; do gcc -O2 -shared -fPIC -DNAME=$name -o $OUT.$name $SRC; done
 */
#include <dlfcn.h>
#include <unistd.h>

#ifdef NAME
__attribute__((noipa)) static int NAME(void) {
    return getpgid(0) + 1;
}

int run(void) {
    return NAME() + 1;
}
#else
int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_NOW);
        ((int (*)(void))dlsym(library, "run"))();
        dlclose(library);
    }
}
#endif
