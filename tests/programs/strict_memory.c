// Preloaded into dowse, makes /proc/TID/mem behave as under proc_mem.force_override=$FORCE_OVERRIDE: a write to
// read-only memory fails, unless that is "ptrace" and the writing thread traces TID, which has not ended.
// build: gcc -O2 -shared -fPIC $SRC -o $OUT
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

__attribute__((constructor)) static void spare_children(void) { unsetenv("LD_PRELOAD"); }

static FILE *open_entry(int tid, const char *name) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", tid, name);
    return fopen(path, "re");
}

static int is_forced(int tid) {
    char line[256], mine[64];
    int facts = 0;
    FILE *status = open_entry(tid, "status");
    snprintf(mine, sizeof mine, "TracerPid:\t%d\n", gettid());
    while (status && fgets(line, sizeof line, status))
        facts += strcmp(line, mine) == 0 || strncmp(line, "VmSize:", 7) == 0;
    if (status)
        fclose(status);
    return facts == 2 && strcmp(getenv("FORCE_OVERRIDE"), "ptrace") == 0;
}

/* A main thread that has ended lists no mappings, so each thread is asked. */
static int is_read_only(int tid, unsigned long address) {
    char line[8192], command[96], right = 0;
    for (int other = tid; other < tid + 4096; other++) {
        snprintf(command, sizeof command, "task/%d/maps", other);
        FILE *maps = open_entry(tid, command);
        unsigned long start, end = 0;
        while (maps && end <= address && fgets(line, sizeof line, maps))
            sscanf(line, "%lx-%lx %*c%c", &start, &end, &right);
        if (maps)
            fclose(maps);
        if (end)
            break;
    }
    return right != 'w';
}

ssize_t pwrite(int file, const void *bytes, size_t size, off_t at) {
    char name[32], target[64] = "";
    int tid = 0, length = 0;
    snprintf(name, sizeof name, "/proc/self/fd/%d", file);
    if (readlink(name, target, sizeof target - 1) > 0 && sscanf(target, "/proc/%d/mem%n", &tid, &length) == 1 && length &&
        !is_forced(tid) && is_read_only(tid, (unsigned long)at)) {
        errno = EIO;
        return -1;
    }
    return syscall(SYS_pwrite64, file, bytes, size, at);
}
