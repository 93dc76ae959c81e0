/* lang/builtins.h: the variables and functions that the compiler itself knows. The library has the rest.
 * Names that start with two underscores are there for the library to use. */
#pragma once

#include "base/suggest.h"
#include "lang/actions.h"
#include "lang/type.h"

/* In these tables a letter stands for a type:
 *   v void      i int        l int64_t    h uint16_t   w uint32_t   u uint64_t   z size_t   c char
 *   s string    p void *     a an address, as an integer or a pointer            * anything
 *   U K         a user or a kernel stack               t a pointer to the kernel's thread
 *   A F M       a user address, function or module     f m  a kernel function or module
 * Parameters after a `|` may be left out, and `.` stands for any further ones. */

/* X(CONSTANT, name, type) */
#define BUILTIN_VARIABLES(X)                                                                                           \
    X(PID, "pid", 'i')                                                                                                 \
    X(TID, "tid", 'u')                                                                                                 \
    X(PPID, "ppid", 'i')                                                                                               \
    X(PGID, "__pgid", 'i')                                                                                             \
    X(SID, "__sid", 'i')                                                                                               \
    X(UID, "uid", 'w')                                                                                                 \
    X(GID, "gid", 'w')                                                                                                 \
    X(EUID, "__euid", 'w')                                                                                             \
    X(EGID, "__egid", 'w')                                                                                             \
    X(CPU, "cpu", 'i')                                                                                                 \
    X(TIMESTAMP, "timestamp", 'u')                                                                                     \
    X(WALLTIMESTAMP, "walltimestamp", 'l')                                                                             \
    X(VTIMESTAMP, "vtimestamp", 'u')                                                                                   \
    X(ERRNO, "errno", 'i')                                                                                             \
    X(HASRESULT, "hasresult", 'i')                                                                                     \
    X(ID, "id", 'w')                                                                                                   \
    X(UCALLER, "ucaller", 'u')                                                                                         \
    X(USTACKDEPTH, "ustackdepth", 'w')                                                                                 \
    X(STACK_PLACE, "__stack_place", 'u')                                                                               \
    X(CALLER, "caller", 'u')                                                                                           \
    X(STACKDEPTH, "stackdepth", 'w')                                                                                   \
    X(CURTHREAD, "curthread", 't')                                                                                     \
    X(EPID, "epid", 'w')                                                                                               \
    X(EXECNAME, "execname", 's')                                                                                       \
    X(PROBEPROV, "probeprov", 's')                                                                                     \
    X(PROBEMOD, "probemod", 's')                                                                                       \
    X(PROBEFUNC, "probefunc", 's')                                                                                     \
    X(PROBENAME, "probename", 's')                                                                                     \
    X(ARGS, "args", '*')                                                                                               \
    X(UREGS, "uregs", '*')                                                                                             \
    X(ARG0, "arg0", 'l')                                                                                               \
    X(ARG1, "arg1", 'l')                                                                                               \
    X(ARG2, "arg2", 'l')                                                                                               \
    X(ARG3, "arg3", 'l')                                                                                               \
    X(ARG4, "arg4", 'l')                                                                                               \
    X(ARG5, "arg5", 'l')                                                                                               \
    X(ARG6, "arg6", 'l')                                                                                               \
    X(ARG7, "arg7", 'l')                                                                                               \
    X(ARG8, "arg8", 'l')                                                                                               \
    X(ARG9, "arg9", 'l')                                                                                               \
    X(ARG10, "arg10", 'l')                                                                                             \
    X(ARG11, "arg11", 'l')

enum function_flags {
    FUNCTION_ACTS = 1,       /* an action: a statement of its own */
    FUNCTION_RECORDS = 2,    /* an action that puts data in the record */
    FUNCTION_DESTROYS = 4,   /* it needs -w */
    FUNCTION_AGGREGATES = 8, /* it is assigned to an aggregation */
    FUNCTION_RECORDING = FUNCTION_ACTS | FUNCTION_RECORDS,
    FUNCTION_DESTRUCTIVE = FUNCTION_ACTS | FUNCTION_DESTROYS,
};

/* X(CONSTANT, name, result, parameters, flags). Each of the first table is the ABI subroutine of the same constant. */
#define BUILTIN_SUBROUTINES(X)                                                                                         \
    X(ALLOCA, "alloca", 'p', "z", 0)                                                                                   \
    X(ASK_RECORDER, "ask_recorder", 'l', "sl", 0)                                                                      \
    X(BASENAME, "basename", 's', "s", 0)                                                                               \
    X(CHILL, "chill", 'v', "l", FUNCTION_DESTRUCTIVE)                                                                  \
    X(CLEANPATH, "cleanpath", 's', "s", 0)                                                                             \
    X(COPYOUT, "copyout", 'v', "paz", FUNCTION_DESTROYS)                                                               \
    X(CWD, "__cwd", 's', "", 0)                                                                                        \
    X(DIRNAME, "dirname", 's', "s", 0)                                                                                 \
    X(FD_FLAGS, "__fd_flags", 'l', "i", 0)                                                                             \
    X(FD_OFFSET, "__fd_offset", 'l', "i", 0)                                                                           \
    X(FD_PATH, "__fd_path", 's', "i", 0)                                                                               \
    X(FIRST_STACK, "__first_stack", 'u', "", 0)                                                                        \
    X(INDEX, "index", 'i', "ss|i", 0)                                                                                  \
    X(JSON, "json", 's', "ss", 0)                                                                                      \
    X(LLTOSTR, "lltostr", 's', "l|i", 0)                                                                               \
    X(PATH_FILESYSTEM, "__path_filesystem", 's', "s", 0)                                                               \
    X(PATH_MOUNT, "__path_mount", 's', "s", 0)                                                                         \
    X(PROCESS_FACT, "__process_fact", 's', "ii", 0)                                                                    \
    X(PROGENYOF, "progenyof", 'i', "i", 0)                                                                             \
    X(PSARGS, "__psargs", 's', "", 0)                                                                                  \
    X(RAISE, "raise", 'v', "i", FUNCTION_DESTRUCTIVE)                                                                  \
    X(RAND, "rand", 'i', "", 0)                                                                                        \
    X(RINDEX, "rindex", 'i', "ss|i", 0)                                                                                \
    X(SCHEDULING, "__scheduling", 'i', "i", 0)                                                                         \
    X(SPECULATION, "speculation", 'i', "", 0)                                                                          \
    X(STRCHR, "strchr", 's', "sc", 0)                                                                                  \
    X(STRJOIN, "strjoin", 's', "ss", 0)                                                                                \
    X(STRLEN, "strlen", 'z', "s", 0)                                                                                   \
    X(STRRCHR, "strrchr", 's', "sc", 0)                                                                                \
    X(STRSTR, "strstr", 's', "ss", 0)                                                                                  \
    X(STRTOLL, "strtoll", 'l', "s|i", 0)                                                                               \
    X(SUBSTR, "substr", 's', "si|i", 0)                                                                                \
    X(TOLOWER, "tolower", 's', "s", 0)                                                                                 \
    X(TOUPPER, "toupper", 's', "s", 0)

#define BUILTIN_FUNCTIONS(X)                                                                                           \
    BUILTIN_SUBROUTINES(X)                                                                                             \
    X(BCOPY, "bcopy", 'v', "ppz", 0)                                                                                   \
    X(COPYIN, "copyin", 'p', "az", 0)                                                                                  \
    X(COPYINSTR, "copyinstr", 's', "a|z", 0)                                                                           \
    X(COPYINTO, "copyinto", 'v', "azp", 0)                                                                             \
    X(COPYOUTSTR, "copyoutstr", 'v', "saz", FUNCTION_DESTROYS)                                                         \
    X(STRTOK, "strtok", 's', "ss", 0)                                                                                  \
    X(HTONS, "htons", 'h', "h", 0)                                                                                     \
    X(HTONL, "htonl", 'w', "w", 0)                                                                                     \
    X(HTONLL, "htonll", 'u', "u", 0)                                                                                   \
    X(NTOHS, "ntohs", 'h', "h", 0)                                                                                     \
    X(NTOHL, "ntohl", 'w', "w", 0)                                                                                     \
    X(NTOHLL, "ntohll", 'u', "u", 0)                                                                                   \
    X(INET_NTOA, "inet_ntoa", 's', "p", 0)                                                                             \
    X(INET_NTOA6, "inet_ntoa6", 's', "p", 0)                                                                           \
    X(INET_NTOP, "inet_ntop", 's', "ip", 0)                                                                            \
    X(STACK, "stack", 'K', ".", FUNCTION_RECORDS)                                                                      \
    X(USTACK, "ustack", 'U', ".", FUNCTION_RECORDS)                                                                    \
    X(JSTACK, "jstack", 'U', ".", FUNCTION_RECORDS)                                                                    \
    X(UADDR, "uaddr", 'A', "a", FUNCTION_RECORDS)                                                                      \
    X(UFUNC, "ufunc", 'F', "a", FUNCTION_RECORDS)                                                                      \
    X(USYM, "usym", 'F', "a", FUNCTION_RECORDS)                                                                        \
    X(UMOD, "umod", 'M', "a", FUNCTION_RECORDS)                                                                        \
    X(FUNC, "func", 'f', "a", FUNCTION_RECORDS)                                                                        \
    X(SYM, "sym", 'f', "a", FUNCTION_RECORDS)                                                                          \
    X(MOD, "mod", 'm', "a", FUNCTION_RECORDS)                                                                          \
    BUILTIN_RECORDED_ACTIONS(X)                                                                                        \
    X(STOP, "stop", 'v', "", FUNCTION_DESTRUCTIVE)                                                                     \
    X(PANIC, "panic", 'v', "", FUNCTION_DESTRUCTIVE)                                                                   \
    X(BREAKPOINT, "breakpoint", 'v', "", FUNCTION_DESTRUCTIVE)                                                         \
    X(EVENT, "<event>", 'v', ".", FUNCTION_RECORDING) /* a script_action: its tag, then its values */                  \
    X(COUNT, "count", '*', "", FUNCTION_AGGREGATES)                                                                    \
    X(SUM, "sum", '*', "*", FUNCTION_AGGREGATES)                                                                       \
    X(MIN, "min", '*', "*", FUNCTION_AGGREGATES)                                                                       \
    X(MAX, "max", '*', "*", FUNCTION_AGGREGATES)                                                                       \
    X(AVG, "avg", '*', "*", FUNCTION_AGGREGATES)                                                                       \
    X(STDDEV, "stddev", '*', "*", FUNCTION_AGGREGATES)                                                                 \
    X(QUANTIZE, "quantize", '*', "*|l", FUNCTION_AGGREGATES)                                                           \
    X(LQUANTIZE, "lquantize", '*', "*ll|*l", FUNCTION_AGGREGATES)                                                      \
    X(LLQUANTIZE, "llquantize", '*', "*llll|l", FUNCTION_AGGREGATES)

enum builtin_variable_id {
#define X(constant, ...) BUILTIN_##constant,
    BUILTIN_VARIABLES(X)
#undef X
};

enum builtin_function_id {
#define X(constant, ...) CALL_##constant,
    BUILTIN_FUNCTIONS(X)
#undef X
};

struct builtin_variable {
    const char *name;
    enum builtin_variable_id id;
    char type;
};

struct builtin_function {
    const char *name;
    const char *parameters;
    enum builtin_function_id id;
    unsigned flags;
    char result;
};

/* NULL if there is none of that name. */
const struct builtin_variable *builtin_variable_named(const char *name);
const struct builtin_function *builtin_function_named(const char *name);
/* `a` gives uint64_t, and `*` the dynamic type. */
struct type *builtin_type(struct types *types, char letter);
void builtin_suggest_variables(struct suggestions *suggestions);
void builtin_suggest_functions(struct suggestions *suggestions);
