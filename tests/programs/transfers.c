/* Blocks in the transfer or the wait that the first argument names, on the channel that the second does. The other end
 * moves a little at each `+` on standard input, and the rest at a `.`. SIGUSR1 has a handler with SA_RESTART. */
// build: cc -O2 -D_GNU_SOURCE -o $OUT $SRC -lutil
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { SIZE = 1 << 20, LITTLE = 1 << 17, SMALL_BUFFER = 1 << 15, WAIT_SECONDS = 2 };

static unsigned char pattern[SIZE], got[SIZE];
static const char *call;

static bool is(const char *name) {
    return strcmp(call, name) == 0;
}

static void open_channel(const char *kind, int ends[2]) {
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    struct termios raw = {0};
    if (strcmp(kind, "pipe") == 0) {
        pipe(ends);
    } else if (strcmp(kind, "unix") == 0) {
        socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    } else if (strcmp(kind, "terminal") == 0) {
        cfmakeraw(&raw);
        openpty(&ends[0], &ends[1], NULL, &raw, NULL);
    } else {
        int listener = socket(AF_INET, SOCK_STREAM, 0);
        setsockopt(listener, SOL_SOCKET, SO_RCVBUF, &(int){SMALL_BUFFER}, sizeof(int));
        bind(listener, (void *)&address, sizeof(address));
        listen(listener, 1);
        getsockname(listener, (void *)&address, &(socklen_t){sizeof(address)});
        ends[1] = socket(AF_INET, SOCK_STREAM, 0);
        connect(ends[1], (void *)&address, sizeof(address));
        ends[0] = accept(listener, NULL, NULL);
    }
    setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &(int){SMALL_BUFFER}, sizeof(int));
}

static int other_end(int end, bool sends) {
    size_t done = 0;
    for (char order = '+'; done < SIZE; read(0, &order, 1)) {
        for (size_t goal = order == '+' ? done + LITTLE : SIZE; done < goal;) {
            ssize_t moved = sends ? write(end, pattern + done, goal - done) : read(end, got + done, goal - done);
            if (moved <= 0)
                return 1;
            done += (size_t)moved;
        }
        if (done == SIZE)
            break;
        puts("moved");
    }
    return !sends && memcmp(got, pattern, SIZE) != 0;
}

static long transfer(int end) {
    unsigned char *bytes = call[0] == 'r' ? got : pattern;
    struct iovec pieces[] = {{bytes, 1000}, {bytes, 0}, {bytes + 1000, SIZE / 2}, {bytes + 1000 + SIZE / 2, SIZE / 2 - 1000}};
    struct msghdr message = {.msg_iov = pieces, .msg_iovlen = 4};
    int source[2];
    if (is("sendfile")) {
        write(source[0] = memfd_create("source", 0), pattern, SIZE);
        return sendfile(end, source[0], &(off_t){0}, SIZE);
    }
    if (is("sendmmsg")) {
        struct iovec parts[] = {{bytes, 1000}, {bytes + 1000, SIZE / 2}, {bytes + 1000 + SIZE / 2, 1000},
                                {bytes + 2000 + SIZE / 2, SIZE / 2 - 2000}};
        struct mmsghdr batch[3] = {{{.msg_iov = parts, .msg_iovlen = 1}}, {{.msg_iov = parts + 1, .msg_iovlen = 2}},
                                   {{.msg_iov = parts + 3, .msg_iovlen = 1}}};
        long total = 0;
        for (int count = sendmmsg(end, batch, 3, 0); count > 0; count--)
            total += batch[count - 1].msg_len;
        return total;
    }
    if (is("splice")) {
        pipe(source);
        fcntl(source[1], F_SETPIPE_SZ, SIZE);
        write(source[1], pattern, SIZE);
        return splice(source[0], NULL, end, NULL, 2 * SIZE, 0);
    }
    if (is("write")) { /* with its registers checked, as code that makes the call inline relies on them */
        long result = SYS_write, size = SIZE;
        __asm__ volatile("syscall" : "+a"(result), "+S"(bytes), "+d"(size) : "D"(end) : "rcx", "r11", "memory");
        return bytes == pattern && size == SIZE ? result : -2;
    }
    return is("writev")    ? writev(end, pieces, 4)
           : is("send")    ? send(end, pattern, SIZE, 0)
           : is("sendmsg") ? sendmsg(end, &message, 0)
           : is("recv")    ? recv(end, got, SIZE, MSG_WAITALL)
                           : recvmsg(end, &message, MSG_WAITALL);
}

static long wait_in_vain(void) {
    struct epoll_event event;
    sigset_t none;
    int ends[2];
    sigemptyset(&none);
    open_channel("unix", ends);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){WAIT_SECONDS, 0}, sizeof(struct timeval));
    return is("epoll_wait")     ? epoll_wait(epoll_create(1), &event, 1, WAIT_SECONDS * 1000)
           : is("epoll_pwait")  ? epoll_pwait(epoll_create(1), &event, 1, WAIT_SECONDS * 1000, &none)
           : is("sigtimedwait") ? sigtimedwait(&none, NULL, &(struct timespec){WAIT_SECONDS, 0})
           : is("select")       ? select(0, NULL, NULL, NULL, &(struct timeval){WAIT_SECONDS, 0})
           : is("sleep")        ? nanosleep(&(struct timespec){WAIT_SECONDS, 0}, NULL)
                                : read(ends[0], got, 1);
}

static void ignore(int number) {
    (void)number;
}

int main(int argc, char **argv) {
    call = argv[1];
    setvbuf(stdout, NULL, _IOLBF, 0);
    signal(SIGUSR1, ignore);
    if (argc == 2) {
        struct timespec start, end;
        puts("moved");
        clock_gettime(CLOCK_MONOTONIC, &start);
        long result = wait_in_vain();
        clock_gettime(CLOCK_MONOTONIC, &end);
        printf("%s %ld\n", result < 0 && errno != EAGAIN ? "failed" : "timeout",
               (end.tv_sec - start.tv_sec) * 1000 + (end.tv_nsec - start.tv_nsec) / 1000000);
        return 0;
    }
    for (size_t i = 0; i < SIZE; i++)
        pattern[i] = (unsigned char)(i % 251);
    int ends[2], status = 0;
    open_channel(argv[2], ends);
    if (fork() == 0)
        return other_end(ends[0], call[0] == 'r');
    long result = transfer(ends[1]);
    if (result == SIZE)
        wait(&status);
    bool is_intact = status == 0 && (call[0] != 'r' || memcmp(got, pattern, SIZE) == 0);
    puts(result <= 0 ? "failed" : result < SIZE ? "short" : is_intact ? "whole" : "garbled");
}
