/* cprobe/shared.h: all that dowse and the run-time library in the program share: the control file, and the log.
 * The program can write to both, so dowse checks whatever it reads there.
 * Address space counts against the program's limits, so it maps only as much of the large arrays as is in use. */
#pragma once

#include "abi/presence.h"
#include "abi/shared.h"
#include "cprobe/log_format.h"
#include "cprobe/table.h"

#include <pthread.h>

/* A library reaches these through a table that the run-time library fills, so none is a global symbol. */
#define CPROBE_IMPORTS(X)                                                                                              \
    X(ap_ApplicationModuleId)                                                                                          \
    X(ap_ModuleNameToId)                                                                                               \
    X(ap_ModuleName)                                                                                                   \
    X(ap_IterateThroughModules)                                                                                        \
    X(ap_SymbolNameToId)                                                                                               \
    X(ap_AddressToSymbol)                                                                                              \
    X(ap_NumberOfSymbols)                                                                                              \
    X(ap_SymbolIndexToSymbolId)                                                                                        \
    X(ap_SymbolName)                                                                                                   \
    X(ap_SymbolFileName)                                                                                               \
    X(ap_SymbolAddress)                                                                                                \
    X(ap_SymbolSize)                                                                                                   \
    X(ap_SymbolKind)                                                                                                   \
    X(ap_SymbolToModule)                                                                                               \
    X(ap_SymbolToFunction)                                                                                             \
    X(ap_NumberOfFunctions)                                                                                            \
    X(ap_FunctionIndexToFunctionId)                                                                                    \
    X(ap_FunctionIndex)                                                                                                \
    X(ap_FunctionToSymbol)                                                                                             \
    X(ap_FunctionToModule)                                                                                             \
    X(ap_InstrumentFunction)                                                                                           \
    X(ap_InstrumentSymbolByName)                                                                                       \
    X(ap_InstrumentLines)                                                                                              \
    X(ap_IterateThroughLines)                                                                                          \
    X(ap_FunctionToProbeVectorIndex)                                                                                   \
    X(ap_EnableProbe)                                                                                                  \
    X(ap_DisableProbe)                                                                                                 \
    X(ap_ProbeState)                                                                                                   \
    X(ap_InstanceData)                                                                                                 \
    X(ap_SetErrno)                                                                                                     \
    X(ap_GetTime)                                                                                                      \
    X(ap_Error)                                                                                                        \
    X(ap_RegisterApdRingChangeCallback)                                                                                \
    X(ap_Log)                                                                                                          \
    X(ap_Locate)                                                                                                       \
    X(ap_New)                                                                                                          \
    X(ap_Delete)

/* dowse writes the path of the control file over this, in its copy of the run-time library. */
#define CONTROL_PATH_MARK "<the path of dowse's control file goes here>"

enum {
    CONTROL_PAGE = 4096,
    MODULE_LIMIT = 4096,
    SITE_LIMIT = 1 << 19,
    VARIABLE_LIMIT = 64,
    LOCATION_LIMIT = 1 << 20,
    TYPE_LIMIT = 4096,
    LOG_SITE_LIMIT = 4096,
    RUNNING_LIMIT = 1024,
    TEXT_LIMIT = 1 << 20,
    LANDING_LIMIT = 1 << 20,
    SYMBOLS_LIMIT = 128 << 20,
};

enum gate { GATE_ENTRY, GATE_RETURN, GATE_OTHER, GATE_FIND_FRAME, GATE_FIND_OBJECT, GATES };

enum control_site_kind {
    AT_ENTRY,
    AT_LINE,
    AT_JUMP,
    AT_COMPUTED_JUMP,
    AT_THREAD_START,
    AT_LANDING_PAD,
    AT_LONGJMP,
    AT_SWITCH,
    AT_FORCED_UNWIND,
    AT_LOADER,
    AT_EXEC,
    AT_LOCK_ALL, /* from here on, wrappers of system calls */
    AT_SETRLIMIT,
    AT_PRLIMIT,
    AT_NAMESPACE,
    AT_PRCTL,
    AT_SYSCALL,
    AT_FIND_FRAME,
    AT_FIND_OBJECT,
};

/* The words of each thread's table, which trampolines test (`struct patch_guard`). Those of the slots follow. */
enum { GUARD_HAS_CALLS, GUARD_ALWAYS, GUARD_SLOTS };

/* The first sites are the entries of the instrumented functions: a function's index among them is its slot.
 * A library that is loaded later adds sites, whose entries belong to those slots. */
struct control_site {
    ap_FunctionIdT function; /* none for the slot of a `late_function` */
    uint8_t kind;
    bool wants_exits, wants_lines, is_refused;
    bool lands; /* a jump to `destination` ends at an armed return */
    uint8_t frame_register;
    int32_t frame_offset; /* at a line, the CFA is this far from that register; 0 if that is not known */
    uint32_t slot, line;
    uint32_t sibling;   /* 0, or the site of another slot at the same entry */
    uint32_t locations; /* the first of one for each variable */
    uint64_t destination, count;
    uint64_t ranges[2][2]; /* of the function that jumps */
};

/* As `abi_location.unused`. Of an argument or result that the function lacks, `value` is how many arguments it has. */
enum { LOCATION_IS_FLOAT = 1, LOCATION_IS_UNDECLARED };

/* A name in a library that is not loaded yet. These are offsets into `text`; `file` is 0 for any. */
struct late_function {
    uint32_t slot, module, function, file;
};

/* The entries of the functions whose exits are armed are a set with linear probing, which changes while it is read.
 * Its size is a power of two, and it starts at that index, so a larger one leaves the last to its readers. */
enum { LANDING_FREE, LANDING_REMOVED };

static inline uint32_t landing_place(uint32_t size, uint64_t address, uint32_t tries) {
    return size + ((uint32_t)(address / 8 + tries) & (size - 1));
}

enum control_step {
    STEP_LOADING,
    STEP_WANTS_SYMBOLS,
    STEP_HAS_SYMBOLS,
    STEP_WANTS_PATCHES,
    STEP_HAS_PATCHES,
    STEP_RUNNING,
    STEP_FINISHED,
    STEP_FAILED,
};

struct stack_span {
    uint64_t bottom, top;
};

/* All the thread-local storage of the run-time library. */
struct local {
    struct thread *thread; /* gates.S knows this offset */
    const uint32_t *guards;
    struct stack_span room; /* the part of the thread's own stack where actions may run */
    char *side_stack;       /* for elsewhere; NULL until it is needed */
    uint64_t left_at;       /* while that is in use: the program's stack pointer */
    struct log_chunk *chunk;
    bool is_barred; /* no probe fires in this thread */
    uint32_t last_child;
    uint64_t spare[8]; /* for the probes of later runs */
};

/* What a later run needs in order to take that storage over. */
struct storage_use {
    uint64_t mark;
    int64_t offset;                        /* from the thread pointer */
    uint64_t first_guards;                 /* those that a new thread starts with */
    uint64_t libraries[LIBRARY_LIMIT + 1]; /* an address in each, or 0 */
};

#define STORAGE_MARK (UINT64_C(0x646f777365000000) + sizeof(struct local))

struct control {
    pthread_mutex_t owner; /* robust, and held by dowse: the kernel marks its first word when dowse dies */
    uint32_t errors;
    uint32_t step;
    struct storage_use storage;
    struct abi_presence presence;
    char failure[1024];

    /* From dowse. */
    uint32_t library_count, log_count;
    struct {
        uint32_t path, word_count, words; /* the words follow each other */
        uint32_t has_format_probe;        /* from the program */
    } libraries[LIBRARY_LIMIT];
    uint32_t log_paths[LOG_FILE_LIMIT];
    uint32_t launched_pid;   /* 0 after an attach */
    uint32_t preload_length; /* of what dowse put before the rest of LD_PRELOAD */
    uint32_t site_count, landing_size;
    uint64_t address;      /* where the program is to map this; each file of the log follows, at its full size */
    uint64_t clock_offset; /* from the program's monotonic clock to dowse's */
    bool locks_memory, forbids_growing, forbids_prctl, forbids_clock; /* the last three: by a seccomp filter */
    uint32_t module_count;
    struct {
        uint64_t start, frame_index, relay_index; /* see abi/eh_frame.h; 0 if there are none */
    } trampolines[MODULE_LIMIT];
    uint32_t loads_answered, ignores_loads;

    /* From the program. */
    uint64_t gates[GATES], finish;
    int32_t guard_table;
    uint32_t slot_count, late_count, line_count, variable_count, type_count, catalogue_count, text_size;
    uint32_t loads_asked, loads_unanswered; /* the loader's changes, and those after which it did not wait */
    uint32_t children, forks, early_exits, lost_calls, cut_firings, early_thread_ends;
    uint32_t is_ending; /* and asks as the loader does, for a last look at its code */
    uint32_t had_fatal_error;
    uint32_t log_refusal;                 /* an abi_refusal: why the log's mapping could not grow */
    uint32_t filtered_execs, went_strict; /* under seccomp */
    uint64_t faults;                      /* uses of a `$` name that could not be read or changed */
    char exec_path[256];
    struct late_function late[TYPE_LIMIT];
    uint32_t variables[VARIABLE_LIMIT], types[TYPE_LIMIT];
    struct {
        _Alignas(64) uint32_t type; /* whose action a thread is in, plus one */
        uint32_t tid;
    } running[RUNNING_LIMIT];
    struct {
        uint32_t slot, line;
    } lines[TYPE_LIMIT];
    struct catalogue_entry catalogue[LOG_SITE_LIMIT];
    _Alignas(CONTROL_PAGE) char text[TEXT_LIMIT];

    /* dowse maps these for the program. */
    _Alignas(CONTROL_PAGE) struct control_site sites[SITE_LIMIT];
    _Alignas(CONTROL_PAGE) uint64_t landings[2 * LANDING_LIMIT];
    _Alignas(CONTROL_PAGE) struct abi_location locations[LOCATION_LIMIT];
    _Alignas(CONTROL_PAGE) char symbols[SYMBOLS_LIMIT];
};

/* What the run-time library exports, for `dowse report`. */
struct formatter {
    void (*use_symbols)(const struct symbol_table *table);
    bool (*adopt)(const struct ap_Library *library, int argc, char **argv);
    void (*begin)(void);
    void (*end)(void);
};
