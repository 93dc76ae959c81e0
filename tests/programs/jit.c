// Calls a function from generated code, which it names in a perf map. It prints the map's path, and leaves the file.
// build: gcc -O2 $SRC -o $OUT
#include <assert.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

__attribute__((noipa)) int called_from_jit(void) { return 42; }

int main(void) {
    // push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret
    static const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof code);
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    fprintf(map, "%lx 100 replaced\nnot a line\n%lx %zx Script.hot loop\n", (long)page, (long)page, sizeof code);
    fclose(map);
    puts(path);
    fflush(stdout);
    assert(((int (*)(int (*)(void)))page)(called_from_jit) == 42);
}
