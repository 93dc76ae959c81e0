#include "process/guards.h"

#include "process/mappings.h"
#include "process/proc.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* In /proc/PID/pagemap. Linux 6.13 and 6.14 show a guard only as swapped out. */
#define PAGE_MAY_BE_GUARD (UINT64_C(1) << 62 | UINT64_C(1) << 58)

enum { PAGES_AT_ONCE = 2048 };

void guards_read_around(const struct process *process, uint64_t address, void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(process->memory, (char *)bytes + done, size - done, (off_t)(address + done));
        if (got <= 0) {
            got = (ssize_t)MIN(size - done, PAGE_BYTES - (address + done) % PAGE_BYTES);
            memset((char *)bytes + done, 0, (size_t)got);
        }
        done += (size_t)got;
    }
}

/* The page map only spares it from reading every page. */
uint64_t guards_find_below(const struct process *process, const struct mapping *mapping, uint64_t address) {
    int page_map = open(proc_path(proc_live_thread(process->pid), "pagemap").text, O_RDONLY | O_CLOEXEC);
    uint64_t entries[PAGES_AT_ONCE], guard_end = 0;
    for (uint64_t end = address / PAGE_BYTES; !guard_end && end > mapping->start / PAGE_BYTES;) {
        size_t count = MIN(end - mapping->start / PAGE_BYTES, PAGES_AT_ONCE), size = count * sizeof(*entries);
        if (pread(page_map, entries, size, (off_t)((end - count) * sizeof(*entries))) != (ssize_t)size)
            memset(entries, 0xff, size);
        for (char byte; !guard_end && count > 0; count--, end--)
            if ((entries[count - 1] & PAGE_MAY_BE_GUARD) && !process_read(process, (end - 1) * PAGE_BYTES, &byte, 1))
                guard_end = end * PAGE_BYTES;
    }
    if (page_map >= 0)
        close(page_map);
    return guard_end;
}
