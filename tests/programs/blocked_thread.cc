// A thread with a destructor blocks in a `write` or a `wait`. When the input ends it is cancelled, or else its pipe is read.
// With a second argument its vDSO looks like that of a kernel which leaves no room there.
// build: g++ -O2 -c $SRC -o plain.o && g++ -O2 -DCANCELS -c $SRC -o cancels.o && g++ -pthread plain.o -o $OUT && g++ -pthread cancels.o -o cancels && g++ -pthread -static cancels.o -o cancels_static && strip cancels_static -o cancels_stripped
#include <csignal>
#include <cstdio>
#include <cstring>
#include <fcntl.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <unistd.h>

static char bytes[1 << 20];
static int ends[2];

struct Witness {
    ~Witness() { puts("destroyed"); }
};

static void *block(void *call) {
    Witness witness;
    sigset_t none;
    timespec minute = {60, 0};
    sigemptyset(&none);
    printf("%d\n", gettid());
    if (static_cast<char *>(call)[1] == 'r')
        puts(write(ends[1], bytes, sizeof(bytes)) == sizeof(bytes) ? "whole" : "short");
    else
        sigtimedwait(&none, nullptr, &minute);
    close(ends[1]);
    return nullptr;
}

static bool cramp_vdso() {
    void *name = memmem(reinterpret_cast<void *>(getauxval(AT_SYSINFO_EHDR)), 8192, ".altinstructions", 16);
    return !name || pwrite(open("/proc/self/mem", O_RDWR), "_", 1, reinterpret_cast<off_t>(name)) == 1;
}

int main(int argc, char **argv) {
    pthread_t thread;
    if (argc > 2 && !cramp_vdso())
        return puts("0");
    setvbuf(stdout, nullptr, _IOLBF, 0);
    if (pipe(ends) != 0 || pthread_create(&thread, nullptr, block, argv[1]) != 0)
        return 1;
    getchar();
#ifdef CANCELS
    pthread_cancel(thread);
#else
    while (read(ends[0], bytes, sizeof(bytes)) > 0)
        continue;
#endif
    pthread_join(thread, nullptr);
}
