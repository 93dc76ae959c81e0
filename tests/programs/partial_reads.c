/* Blocks half-way through the call that its argument names. The other half comes once its input ends. */
// build: cc -O2 -D_GNU_SOURCE -o $OUT $SRC -lutil
#include <pty.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

enum { HALF = 5, MESSAGES = 40, MESSAGE_SIZE = 30000 };

static const char *call;
static char got[MESSAGES][MESSAGE_SIZE];

static int has(const char *word) {
    return strstr(call, word) != NULL;
}

static int other_end(int end) {
    getchar();
    if (!has("send"))
        write(end, "world", HALF);
    while (read(end, got, sizeof(got)) > 0)
        continue;
    return 0;
}

int main(int argc, char **argv) {
    int ends[2];
    struct termios raw = {0};
    struct iovec pieces[MESSAGES];
    struct mmsghdr batch[MESSAGES] = {0};
    call = argv[argc - 1];
    for (int i = 0; i < MESSAGES; i++) {
        pieces[i] = (struct iovec){got[i], MESSAGE_SIZE};
        batch[i].msg_hdr = (struct msghdr){.msg_iov = &pieces[i], .msg_iovlen = 1};
    }
    cfmakeraw(&raw);
    raw.c_cc[VMIN] = 2 * HALF;
    raw.c_cc[VTIME] = has("timer") ? 250 : 0;
    if (has("terminal"))
        openpty(&ends[0], &ends[1], NULL, &raw, NULL);
    else
        socketpair(AF_UNIX, has("packets") ? SOCK_SEQPACKET : SOCK_STREAM, 0, ends);
    setsockopt(ends[1], SOL_SOCKET, SO_RCVLOWAT, &(int){has("mark") ? 2 * HALF : 1}, sizeof(int));
    if (!has("send"))
        write(ends[0], "hello", HALF);
    if (fork() == 0)
        return close(ends[1]) || other_end(ends[0]);
    if (has("small"))
        pieces[0].iov_len = HALF + 1;
    puts("moved");
    fflush(stdout);
    long result = has("sendmmsg")   ? sendmmsg(ends[1], batch, MESSAGES, 0)
                  : has("recvmmsg") ? recvmmsg(ends[1], batch, 2, 0, NULL)
                  : has("recvmsg")  ? recvmsg(ends[1], &batch[0].msg_hdr, 0)
                  : has("readv")    ? readv(ends[1], pieces, 2)
                                    : read(ends[1], got, MESSAGE_SIZE);
    int error = 0;
    getsockopt(ends[1], SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof(error)});
    printf("%ld %s%s%s\n", result, got[0], got[1], error ? " and an error" : "");
    fflush(stdout);
    getchar();
}
