/* Runs code that is not where its file says, or that it changes; or loads a library again and again.
 * build: gcc -O2 -D_GNU_SOURCE -o $OUT $SRC && for n in 1 2; do gcc -O2 -shared -fPIC -DPLUGIN=plugin$n -o $OUT.$n $SRC; done
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef PLUGIN
#define ONE(name) int name(int x) { return x * __COUNTER__ + rand(); }
#define FOUR(name) ONE(name##0) ONE(name##1) ONE(name##2) ONE(name##3)
#define SIXTEEN(name) FOUR(name##0) FOUR(name##1) FOUR(name##2) FOUR(name##3)
SIXTEEN(a) SIXTEEN(b) SIXTEEN(c) SIXTEEN(d)

__attribute__((noipa)) static int PLUGIN(int x) {
    return x + rand();
}

int run(int x) {
    return PLUGIN(x) + 1;
}
#else
enum { PAGE = 4096, CALLS = 100 };

extern char __executable_start[], __etext[], _init[];

__attribute__((noipa, aligned(PAGE))) long work(long x) {
    return x * 1000003 + 77777;
}

static void call(long (*function)(long)) {
    for (int i = 0; i < CALLS; i++)
        if (function(i) != i * 1000003L + 77777)
            abort();
}

static void await_line(void) {
    puts("ready");
    fflush(stdout);
    getchar();
}

static void move_code(void) {
    char *start = (char *)((uintptr_t)_init & -PAGE);
    size_t size = (size_t)(__etext - start + PAGE - 1) & -PAGE;
    char *room = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(memcpy(room, start, size), size, PROT_READ | PROT_EXEC);
    if (mremap(room, size, size, MREMAP_FIXED | MREMAP_MAYMOVE, start) != start)
        abort();
}

static void *map_work(void *place) {
    return mmap(place, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE | (place ? MAP_FIXED : 0),
                open("/proc/self/exe", O_RDONLY), (char *)work - __executable_start);
}

static void restore_work(const char *how) {
    void *volatile place = work;
    if (strcmp(how, "mmap") == 0) {
        map_work(place);
        return;
    }
    mprotect(place, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC);
    if (strcmp(how, "write") == 0)
        pread(open("/proc/self/exe", O_RDONLY), place, 32, (char *)work - __executable_start);
}

static void *load(const char *program, int number) {
    char path[PAGE];
    snprintf(path, sizeof(path), "%s.%d", program, number);
    return dlopen(path, RTLD_NOW);
}

static void run_plugin(void *plugin) {
    ((int (*)(int))dlsym(plugin, "run"))(1);
}

/* A child runs the first plugin after its parent has put the second in that place. */
static void outlive(const char *program, int reloads) {
    int gate[2];
    void *plugin = load(program, 1);
    if (pipe(gate) == 0 && fork() == 0) {
        read(gate[0], &(char){0}, 1);
        run_plugin(plugin);
        _exit(0);
    }
    for (int i = 0; i < reloads; i++) {
        dlclose(plugin);
        run_plugin(plugin = load(program, 2));
    }
    int status;
    write(gate[1], "", 1);
    wait(&status);
    printf("%d\n", status);
}

/* Calls work() by 2^depth ways. */
__attribute__((noipa)) static void branch(int depth) {
    if (depth == 0) {
        work(0);
    } else {
        branch(depth - 1);
        branch(depth - 1);
    }
    __asm__ volatile("");
}

static void fork_in_turn(int children) {
    int failures = 0;
    for (int i = 0, status; i < children; i++) {
        if (fork() == 0) {
            branch(12);
            _exit(0);
        }
        wait(&status);
        failures += status != 0;
        usleep(30000);
    }
    printf("%d\n", failures);
}

int main(int count, char **words) {
    const char *mode = words[1];
    void *copy = NULL;
    if (strcmp(mode, "reload") == 0 || strcmp(mode, "spawn") == 0) {
        for (int rounds; puts("ready"), fflush(stdout), scanf("%d", &rounds) == 1;) {
            for (int i = 0; i < rounds; i++) {
                if (mode[0] == 's' && fork() == 0)
                    execl(words[0], words[0], "plain", NULL);
                if (mode[0] == 's' && wait(NULL))
                    continue;
                void *plugin = load(words[0], 1 + i % 2);
                run_plugin(plugin);
                dlclose(plugin);
            }
        }
        return 0;
    }
    if (strcmp(mode, "fork") == 0) {
        fork_in_turn(atoi(words[2]));
        return 0;
    }
    if (strcmp(mode, "outlive") == 0) {
        outlive(words[0], atoi(words[2]));
        return 0;
    }
    if (strcmp(mode, "move") == 0)
        move_code();
    if (strcmp(mode, "copy") == 0)
        copy = map_work(NULL);
    if (strcmp(mode, "move") == 0 || copy) {
        await_line();
        dlclose(load(words[0], 1));
    }
    call(work);
    if (copy) {
        call(copy);
        munmap(copy, PAGE);
        call(map_work(copy));
    }
    if (strcmp(mode, "overwrite") == 0) {
        restore_work(words[2]);
        call(work);
    }
}
#endif
