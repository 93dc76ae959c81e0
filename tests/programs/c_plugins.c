// For each line of its input, loads its plugin through $ORIGIN and calls it, or unloads it.
// build: gcc -O2 -g -shared -fPIC -DPLUGIN $SRC -o plugin.so && gcc -O2 -Wl,-rpath,'$ORIGIN' $SRC -o $OUT
#include <dlfcn.h>
#include <stdio.h>
#include <sys/mman.h>

#ifdef PLUGIN

__attribute__((noipa)) static int square(int n) {
    return n * n;
}

__attribute__((noipa)) int work(int n) {
    return square(n + 1);
}

int labour(int n) __attribute__((alias("work")));

__attribute__((constructor)) static void loaded(void) {
    square(0);
}

#else

int main(void) {
    void *plugin = NULL;
    for (int n; scanf("%d", &n) == 1; fflush(stdout)) {
        plugin = plugin ? plugin : dlopen("plugin.so", RTLD_NOW);
        int (*work)(int) = dlsym(plugin, "work");
        printf("%d\n", work(n));
        if (n > 0)
            continue;
        dlclose(plugin);
        plugin = NULL;
        if (n < 0) // so that it comes back elsewhere
            mmap((void *)((long)work & -4096), 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    }
}

#endif
