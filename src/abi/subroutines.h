/* abi/subroutines.h: the D subroutines that a back end carries out as one operation, and the faults of a clause.
 * In the in-process engine each is the agent's function `agent_NAME`. */
#pragma once

#include <stdint.h>

/* DTrace's numbers: an ERROR clause reads them as arg4. */
enum abi_fault {
    ABI_FAULT_NONE = 0,
    ABI_FAULT_BAD_ADDRESS = 1,
    ABI_FAULT_BAD_ALIGNMENT = 2,
    ABI_FAULT_ILLEGAL_OPERATION = 3,
    ABI_FAULT_DIVIDE_BY_ZERO = 4,
    ABI_FAULT_NO_SCRATCH = 5,
    ABI_FAULT_NO_PRIVILEGE = 7, /* a seccomp filter forbids the system call that it would take */
    ABI_FAULT_UNREADABLE_ARGUMENT = 100,
};

/* X(CONSTANT, name, result, arguments). In the last two, `i` is an integer, `s` a string place, `b` a place of bytes
 * and `v` nothing; `i` may be a D address. Arguments after a `|` may be left out. These need only their arguments. */
#define ABI_PURE_SUBROUTINES(X)                                                                                        \
    X(STRCMP, strcmp, 'i', "ss") /* negative, zero or positive; bytes are unsigned */                                  \
    X(STRLEN, strlen, 'i', "s")                                                                                        \
    X(STRJOIN, strjoin, 's', "ss")                                                                                     \
    X(STRCHR, strchr, 's', "si") /* no match gives the empty string */                                                 \
    X(STRRCHR, strrchr, 's', "si")                                                                                     \
    X(STRSTR, strstr, 's', "ss")                                                                                       \
    X(STRTOK, strtok, 's', "bs") /* takes the next token off the string in its first argument, a frame place */        \
    X(SUBSTR, substr, 's', "si|i")                                                                                     \
    X(INDEX, index, 'i', "ss|i")                                                                                       \
    X(RINDEX, rindex, 'i', "ss|i")                                                                                     \
    X(TOUPPER, toupper, 's', "s")                                                                                      \
    X(TOLOWER, tolower, 's', "s")                                                                                      \
    X(BASENAME, basename, 's', "s")                                                                                    \
    X(DIRNAME, dirname, 's', "s")                                                                                      \
    X(CLEANPATH, cleanpath, 's', "s")                                                                                  \
    X(LLTOSTR, lltostr, 's', "i|i")                                                                                    \
    X(STRTOLL, strtoll, 'i', "s|i")                                                                                    \
    X(JSON, json, 's', "ss")                                                                                           \
    X(INET_NTOA, inet_ntoa, 's', "b")   /* 4 bytes */                                                                  \
    X(INET_NTOA6, inet_ntoa6, 's', "b") /* 16 bytes */

/* These need the firing, the thread or the process. */
#define ABI_STATEFUL_SUBROUTINES(X)                                                                                    \
    X(ALLOCA, alloca, 'i', "i")     /* the D address of zeroed scratch memory, valid until the firing ends */          \
    X(BCOPY, bcopy, 'v', "iii")     /* from any D address, to one in dowse's own memory, size */                       \
    X(COPYOUT, copyout, 'v', "iii") /* from any D address, to one in the program, size */                              \
    X(RAND, rand, 'i', "")                                                                                             \
    X(ASK_RECORDER, ask_recorder, 'i', "si")                                                                           \
    X(PROGENYOF, progenyof, 'i', "i")                                                                                  \
    X(RAISE, raise, 'v', "i")                                                                                          \
    X(CHILL, chill, 'v', "i")                                                                                          \
    X(SPECULATION, speculation, 'i', "")                                                                               \
    X(SPECULATION_TICKET, speculation_ticket, 'i', "i")   /* names this use of the id; 0 if it is not in use */        \
    X(SPECULATION_RELEASE, speculation_release, 'i', "i") /* the same, and frees the id */                             \
    X(PSARGS, psargs, 's', "")                                                                                         \
    X(FIRST_STACK, first_stack, 'i', "") /* where the process's stack began: at argc, below argv */                    \
    X(SCHEDULING, scheduling, 'i', "i")  /* of the thread: 0 its policy, 1 its nice value, 2 its real-time priority */ \
    X(CWD, cwd, 's', "")                                                                                               \
    X(FD_PATH, fd_path, 's', "i")                                                                                      \
    X(FD_FLAGS, fd_flags, 'i', "i")                                                                                    \
    X(FD_OFFSET, fd_offset, 'i', "i")                                                                                  \
    X(PROCESS_FACT, process_fact, 's', "ii") /* an abi_process_fact of a pid; empty if it is not known */              \
    X(PATH_MOUNT, path_mount, 's', "s")                                                                                \
    X(PATH_FILESYSTEM, path_filesystem, 's', "s")

#define ABI_SUBROUTINES(X) ABI_PURE_SUBROUTINES(X) ABI_STATEFUL_SUBROUTINES(X)

enum abi_subroutine {
#define X(constant, ...) ABI_SUBROUTINE_##constant,
    ABI_SUBROUTINES(X)
#undef X
        ABI_SUBROUTINE_COUNT
};

/* One call of a subroutine in the agent: `uint64_t agent_NAME(struct abi_call *)`.
 * Another thread may be changing a string argument, so no read or write goes past `string_size` bytes. */
struct abi_call {
    union {
        int64_t integer;
        char *place;
    } arguments[4];
    char *result; /* for a string result; it overlaps no argument */
    uint32_t argument_count;
    uint32_t string_size; /* with the NUL */
    uint64_t fault;       /* an abi_fault, which the subroutine sets to abandon the clause */
    uint64_t fault_value;
};
