// Threads that are cancelled at any moment, and exceptions from a fault's handler: `unwound busy|blocked|fault`.
// build: g++ -O2 -g -fnon-call-exceptions -pthread $SRC -o $OUT
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

namespace {

std::atomic<int> alive, started;
int source;

struct Witness {
    Witness() {
        alive++;
        started++;
    }
    ~Witness() {
        alive--;
    }
};

void *read_for_ever(void *) {
    Witness witness;
    for (char byte; read(source, &byte, 1) >= 0;)
        continue;
    return nullptr;
}

int count_uncancelled(int threads) {
    for (int i = 0; i < threads; i++) {
        pthread_t thread;
        timespec deadline;
        pthread_create(&thread, nullptr, read_for_ever, nullptr);
        while (started <= i)
            sched_yield();
        pthread_cancel(thread);
        clock_gettime(CLOCK_REALTIME, &deadline);
        deadline.tv_sec += 30;
        if (pthread_timedjoin_np(thread, nullptr, &deadline) != 0)
            return 1;
    }
    return 0;
}

} // namespace

extern "C" __attribute__((noipa)) int t_load(const int *from) {
    return *from + 1;
}

extern "C" __attribute__((noipa)) int t_catch(const int *from) {
    try {
        return *from + 2;
    } catch (int) {
        return -1;
    }
}

int main(int, char **argv) {
    int ends[2], missed = 0;
    if (strcmp(argv[1], "fault") == 0) {
        struct sigaction action = {};
        action.sa_handler = [](int number) { throw number; };
        action.sa_flags = SA_NODEFER;
        sigaction(SIGSEGV, &action, nullptr);
        missed += t_catch(nullptr) != -1;
        try {
            Witness witness;
            missed += t_load(nullptr) != 0;
        } catch (int) {
        }
    } else {
        source = strcmp(argv[1], "busy") == 0 ? open("/dev/zero", O_RDONLY) : pipe(ends) == 0 ? ends[0] : -1;
        missed = count_uncancelled(400);
    }
    printf("%d missed, %d not destroyed\n", missed, alive.load());
}
