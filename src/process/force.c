#include "process/force.h"

#include "process/proc.h"
#include "process/tracee.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ptrace.h>
#include <unistd.h>

enum { WORD = sizeof(uint64_t) };

static bool peek(pid_t tid, uint64_t address, uint64_t *word) {
    return tracee_request(PTRACE_PEEKTEXT, tid, address, (uintptr_t)word);
}

/* 0 if this thread holds none. Stores what that one sees at the address. */
static pid_t find_held_thread(const struct process *process, uint64_t address, uint64_t *word) {
    if (peek(process->pid, address, word))
        return process->pid;
    pid_vector tids = {0};
    pid_t held = 0;
    proc_list_threads(process->pid, &tids);
    for (size_t i = 0; i < tids.count && !held; i++)
        held = peek(tids.items[i], address, word) ? tids.items[i] : 0;
    VECTOR_FREE(&tids);
    return held;
}

static bool write_as_tracer(pid_t tid, uint64_t address, const void *bytes, size_t size) {
    int memory = open(proc_path(tid, "mem").text, O_WRONLY | O_CLOEXEC);
    if (memory < 0)
        return false;
    bool is_written = pwrite(memory, bytes, size, (off_t)address) == (ssize_t)size;
    close(memory);
    return is_written;
}

static bool poke(pid_t tid, uint64_t address, const char *bytes, size_t size) {
    for (uint64_t at = align_down(address, WORD); at < address + size; at += WORD) {
        uint64_t start = MAX(at, address), end = MIN(at + WORD, address + size), word = 0;
        if (end - start < WORD && !peek(tid, at, &word))
            return false;
        memcpy((char *)&word + (start - at), bytes + (start - address), end - start);
        if (!tracee_request(PTRACE_POKETEXT, tid, at, word))
            return false;
    }
    return true;
}

bool force_write(const struct process *process, uint64_t address, const void *bytes, size_t size) {
    uint64_t first = align_down(address, WORD), expected = 0, seen = 0;
    if (!process_read(process, first, &expected, WORD))
        return false;
    struct hold hold = {0};
    struct error ignored;
    pid_t tid = find_held_thread(process, first, &seen);
    if (!tid && hold_one(&hold, process, 0, NULL, &ignored))
        tid = find_held_thread(process, first, &seen);
    /* After an exec that dowse missed, the thread has other memory than the descriptor. */
    bool is_written =
        tid && seen == expected && (write_as_tracer(tid, address, bytes, size) || poke(tid, address, bytes, size));
    hold_release(&hold);
    return is_written;
}
