#include "process/witness.h"

#include "process/proc.h"
#include "process/tracee.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define NAME "signal-witness"

enum { STACK_SIZE = 16 << 10, LOAD_ADDRESS = 0x400000 };

struct program {
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    uint8_t code[16];
};

/* x86-64 */
static const struct program program = {
    .header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
               .e_type = ET_EXEC,
               .e_machine = EM_X86_64,
               .e_version = EV_CURRENT,
               .e_entry = LOAD_ADDRESS + offsetof(struct program, code),
               .e_phoff = offsetof(struct program, segment),
               .e_ehsize = sizeof(Elf64_Ehdr),
               .e_phentsize = sizeof(Elf64_Phdr),
               .e_phnum = 1},
    .segment = {.p_type = PT_LOAD,
                .p_flags = PF_R | PF_X,
                .p_vaddr = LOAD_ADDRESS,
                .p_filesz = sizeof(struct program),
                .p_memsz = sizeof(struct program),
                .p_align = 4096},
    .code = {0xb8, SYS_pause, 0, 0, 0, 0x0f, 0x05, 0xeb, 0xf7}, /* pause, for ever */
};

/* A global, since the process group is the whole of dowse's. */
static struct {
    size_t users;
    pid_t pid, parent;
    pid_t shares_memory; /* the kernel clears it at the exec */
    _Alignas(16) char stack[STACK_SIZE];
} witness;

/* libc's would set the errno of the thread that started the witness. x86-64 */
__attribute__((always_inline)) static inline long call(long number, long first, const void *second, const void *third,
                                                       long fifth) {
    register long r10 __asm__("r10") = 0;
    register long r8 __asm__("r8") = fifth;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third), "r"(r10), "r"(r8)
                     : "rcx", "r11", "memory");
    return number;
}

__attribute__((no_sanitize("address"))) static int become_witness(void *unused) {
    static const char *const words[] = {NAME, NULL};
    (void)unused;
    call(SYS_prctl, PR_SET_PDEATHSIG, (void *)SIGKILL, NULL, 0);
    if (call(SYS_getppid, 0, NULL, NULL, 0) != witness.parent ||
        call(SYS_close_range, 0, (void *)UINT32_MAX, NULL, 0) != 0)
        return 1;
    long file = call(SYS_memfd_create, (long)NAME, (void *)MFD_CLOEXEC, NULL, 0);
    call(SYS_write, file, &program, (void *)sizeof(program), 0);
    return (int)call(SYS_execveat, file, "", words, AT_EMPTY_PATH);
}

void witness_start(void) {
    if (witness.users++ > 0)
        return;
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    witness.parent = witness.shares_memory = getpid();
    witness.pid = clone(become_witness, witness.stack + STACK_SIZE, CLONE_VM | CLONE_CHILD_CLEARTID, NULL, NULL, NULL,
                        &witness.shares_memory);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

void witness_await(void) {
    while (witness.pid > 0 && __atomic_load_n(&witness.shares_memory, __ATOMIC_ACQUIRE))
        syscall(SYS_futex, &witness.shares_memory, FUTEX_WAIT, witness.parent, NULL);
}

bool witness_has_had(int signal) {
    struct proc_status status;
    return witness.pid > 0 && proc_status(witness.pid, &status) && (status.pending_signals & SIGNAL_BIT(signal));
}

void witness_stop(void) {
    if (witness.users == 0 || --witness.users > 0)
        return;
    if (witness.pid > 0 && kill(witness.pid, SIGKILL) == 0)
        while (waitpid(witness.pid, NULL, __WALL) < 0 && errno == EINTR)
            continue;
    witness.pid = 0;
}
