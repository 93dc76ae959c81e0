/* Tells dowse of new libraries, children and programs. These make their own system calls, since libc's wrappers may be
 * probed, and change errno. */
#include "cprobe/runtime/runtime.h"

#include <errno.h>
#include <link.h>
#include <sys/syscall.h>

enum { WAIT_NANOSECONDS = 20000000, MOST_WAITS = 500 };

/* x86-64 */
static long system_call(long number, const void *first, long second, long third, const void *fourth) {
    register const void *r10 __asm__("r10") = fourth;
    __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second), "d"(third), "r"(r10) : "rcx", "r11", "memory");
    return number;
}

bool is_in_child(void) {
    return (uint32_t)system_call(SYS_getpid, NULL, 0, 0, NULL) != runtime.pid;
}

static bool is_heeded(void) {
    return runtime.is_running && !runtime.control->ignores_loads && !dowse_is_gone();
}

/* The loader's lock keeps other threads out. A dowse that has been stopped is waited for only once. */
void event_loader(const struct control_site *site) {
    struct control *control = runtime.control;
    const struct r_debug *loader = (const struct r_debug *)site->destination;
    if (!is_heeded() || is_in_child() || (loader && loader->r_state != RT_CONSISTENT))
        return;
    static uint32_t given_up;
    bool is_stuck = (int32_t)(given_up - control->loads_answered) > 0;
    uint32_t asked = __atomic_add_fetch(&control->loads_asked, 1, __ATOMIC_SEQ_CST);
    system_call(SYS_futex, &control->loads_asked, FUTEX_WAKE, 1, NULL);
    for (int waits = is_stuck ? MOST_WAITS : 0; waits < MOST_WAITS;) {
        uint32_t answered = __atomic_load_n(&control->loads_answered, __ATOMIC_ACQUIRE);
        if (answered == asked || !is_heeded())
            return;
        const struct timespec pause = {.tv_nsec = WAIT_NANOSECONDS};
        waits += system_call(SYS_futex, &control->loads_answered, FUTEX_WAIT, answered, &pause) != -EINTR;
    }
    given_up = asked;
    control->loads_unanswered++;
}

/* A child of vfork or posix_spawn shares this memory, and may try several paths. One of fork is counted already. */
void event_exec(const char *path) {
    static __thread uint32_t last_child __attribute__((tls_model("initial-exec")));
    struct control *control = runtime.control;
    if (!runtime.is_running)
        return;
    uint32_t pid = (uint32_t)system_call(SYS_getpid, NULL, 0, 0, NULL);
    if (pid != runtime.pid && pid != last_child)
        __atomic_fetch_add(&control->children, 1, __ATOMIC_RELAXED);
    last_child = pid;
    /* The kernel checks the pointer. */
    if (pid != runtime.pid || system_call(SYS_access, path, 0, 0, NULL) != 0)
        return;
    for (size_t i = 0; i + 1 < sizeof(control->exec_path) && (control->exec_path[i] = path[i]);)
        i++;
}
