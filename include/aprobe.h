/* aprobe.h: what probes written in C may call. `dowse cc` includes it in every .apc file. */
#ifndef APROBE_H
#define APROBE_H

#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

#ifndef TRUE
#define TRUE 1
#define FALSE 0
#endif

typedef int ap_BooleanT;
typedef uint32_t ap_Uint32;
typedef uint64_t ap_Uint64;
typedef uintptr_t ap_AddressT;
typedef void *ap_DataPointerT;
typedef const char *ap_NameT, *SymbolNameT, *ModuleNameT, *FileNameT;

#define ap_NoName ((ap_NameT)0)

/* This library's name, then the words of its -p option. */
extern int ap_UalArgc;
extern char **ap_UalArgv;

/* Modules, symbols and functions. An id means the same when the log is formatted. */
typedef uint32_t ap_ModuleIdT;
typedef uint64_t ap_SymbolIdT, ap_FunctionIdT;
typedef enum { ap_FunctionSymbol, ap_DataSymbol, ap_AnySymbol } ap_SymbolKindT;

enum { ap_NoModuleId, ap_NoSymbolId = 0, ap_NoFunctionId = 0 };

#define ap_IsNoModuleId(id) ((id) == 0)
#define ap_IsNoSymbolId(id) ((id) == 0)
#define ap_IsNoFunctionId(id) ((id) == 0)

ap_ModuleIdT ap_ApplicationModuleId(void);
/* "libc.so.6", "libc.so" and "libc" all name the C library. */
ap_ModuleIdT ap_ModuleNameToId(ModuleNameT name);
ap_NameT ap_ModuleName(ap_ModuleIdT module);
/* Stops when `visit` returns FALSE. */
void ap_IterateThroughModules(ap_BooleanT (*visit)(ap_ModuleIdT module, void *data), void *data);

/* `file` is the source file of a static, or ap_NoName for any. ap_NoModuleId searches every module. */
ap_SymbolIdT ap_SymbolNameToId(ap_ModuleIdT module, SymbolNameT name, FileNameT file, ap_SymbolKindT kind);
ap_SymbolIdT ap_AddressToSymbol(ap_AddressT address);
ap_Uint32 ap_NumberOfSymbols(ap_ModuleIdT module);
ap_SymbolIdT ap_SymbolIndexToSymbolId(ap_Uint32 index, ap_ModuleIdT module);
ap_NameT ap_SymbolName(ap_SymbolIdT symbol);
/* ap_NoName unless it is a static. */
FileNameT ap_SymbolFileName(ap_SymbolIdT symbol);
ap_AddressT ap_SymbolAddress(ap_SymbolIdT symbol);
ap_Uint64 ap_SymbolSize(ap_SymbolIdT symbol);
ap_SymbolKindT ap_SymbolKind(ap_SymbolIdT symbol);
ap_ModuleIdT ap_SymbolToModule(ap_SymbolIdT symbol);
ap_FunctionIdT ap_SymbolToFunction(ap_SymbolIdT symbol);

/* A module's functions are numbered from 0, with no gaps. */
ap_Uint32 ap_NumberOfFunctions(ap_ModuleIdT module);
ap_FunctionIdT ap_FunctionIndexToFunctionId(ap_Uint32 index, ap_ModuleIdT module);
ap_Uint32 ap_FunctionIndex(ap_FunctionIdT function);
ap_SymbolIdT ap_FunctionToSymbol(ap_FunctionIdT function);
ap_ModuleIdT ap_FunctionToModule(ap_FunctionIdT function);

/* Instrumenting, which only the on_entry of a program probe may do. Instrumented functions are numbered from 0. */
typedef int32_t ap_ProbeVectorIndexT;

enum { ap_NoProbeVectorIndex = -1 };

ap_ProbeVectorIndexT ap_InstrumentFunction(ap_FunctionIdT function);
ap_ProbeVectorIndexT ap_InstrumentSymbolByName(SymbolNameT name, ModuleNameT module, FileNameT file);
/* Also counts how often each of the function's source lines begins. */
ap_ProbeVectorIndexT ap_InstrumentLines(ap_FunctionIdT function);
void ap_IterateThroughLines(void (*visit)(ap_FunctionIdT function, ap_Uint32 line, ap_Uint64 count, void *data),
                            void *data);
/* ap_NoProbeVectorIndex unless it is instrumented. */
ap_ProbeVectorIndexT ap_FunctionToProbeVectorIndex(ap_FunctionIdT function);

/* Probe objects. */
typedef struct ap_ProbeInstance *ap_ProbeInstancePtrT;

typedef enum {
    ap_EntryAction,
    ap_OffsetAction,
    ap_ExitAction,
    ap_ThreadExiting,
    ap_CppExceptionPropagated,
    ap_UnknownReason
} ap_ProbeActionReasonT;

typedef enum { ap_ProbeEnabled, ap_ProbeDisabled, ap_ProbeActive, ap_ProbeActiveButDisabled } ap_ProbeStateT;

typedef void (*ap_ProbeActionT)(void *ap_Data, ap_ProbeInstancePtrT ap_ThisProbe, ap_FunctionIdT ap_FunctionId,
                                ap_ProbeActionReasonT ap_ProbeActionReason);

void ap_EnableProbe(ap_ProbeInstancePtrT instance);
void ap_DisableProbe(ap_ProbeInstancePtrT instance);
ap_ProbeStateT ap_ProbeState(ap_ProbeInstancePtrT instance);
ap_DataPointerT ap_InstanceData(ap_ProbeInstancePtrT instance);
#define ap_ProbeData ap_InstanceData(ap_ThisProbe)
/* The program's errno is restored after an action, unless the action calls this. */
void ap_SetErrno(int value);

/* Nanoseconds of CLOCK_MONOTONIC. */
typedef int64_t ap_TimeT;

void ap_GetTime(ap_TimeT *now);
#define ap_AddTime(a, b) ((ap_TimeT)((a) + (b)))
#define ap_SubTime(a, b) ((ap_TimeT)((a) - (b)))
#define ap_TimeToFloat(time) ((double)(time) / 1e9)

/* Writes a line to stderr. ap_FatalSev also switches every probe off; before the program has started, it ends the
 * run. */
typedef enum { ap_InfoSev, ap_WarningSev, ap_ErrorSev, ap_FatalSev } ap_SeverityT;

void ap_Error(ap_SeverityT severity, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* It is called, in the thread that logs, each time the log moves on to the next file of its ring. */
void ap_RegisterApdRingChangeCallback(void (*callback)(void));

/* The rest is for the code that `dowse cc` generates. */

enum { ap_InterfaceVersion = 2, ap_LogValueLimit = 16 };

enum ap_ProbeKind { ap_ProgramProbe, ap_ThreadProbe, ap_FormatProbe, ap_FunctionProbe, ap_AllProbe, ap_TypeProbe };

struct ap_LineAction {
    uint32_t line;
    ap_ProbeActionT action;
};

enum { ap_AtEntry = -1, ap_AtExit = -2 };

/* A `$name` in one action. */
struct ap_Variable {
    const char *name;
    int32_t place; /* ap_AtEntry, ap_AtExit or a line */
    ap_BooleanT is_float;
    uint32_t index; /* the run-time library's */
};

/* A probe that exists for as long as the one that declares it is active. */
struct ap_Object {
    struct ap_ProbeType *type;
    const char *where;
    const char *function, *module, *file; /* `function` is NULL for `probe all`; `file` is "" for `extern` */
    size_t handle;                        /* where its name is in the declarer's data, or 0 */
    uint32_t *slots, slot_count;          /* the run-time library's */
};

/* Its data starts with a pointer to that of the enclosing probe. */
struct ap_ProbeType {
    enum ap_ProbeKind kind;
    ap_BooleanT is_nofloat;
    const char *where;
    size_t data_size;
    ap_ProbeActionT initialise, on_entry, on_exit;
    void (*bind)(void *data); /* tells the functions of a program or thread probe where its data is */
    const struct ap_LineAction *lines;
    struct ap_Object *objects;
    struct ap_Variable *variables;
    uint32_t line_count, object_count, variable_count;
    uint32_t number, is_momentary; /* the run-time library's */
};

enum ap_ValueKind { ap_Constant, ap_Signed, ap_Unsigned, ap_Character, ap_Real, ap_Pointer, ap_String, ap_Bytes };

struct ap_LogSite {
    void (*format)(void);
    uint32_t count, number;
    struct ap_LogValue {
        uint32_t kind, size;
        const char *constant;
    } values[ap_LogValueLimit];
};

struct ap_Library {
    uint32_t version, import_count;
    void (**imports)(void);
    int *argc;
    char ***argv;
    struct ap_ProbeType **types, **types_end;
    struct ap_LogSite **logs, **logs_end;
};

void ap_Log(const struct ap_LogSite *site, const void *const *values);
void *ap_Locate(const struct ap_ProbeType *type, uint32_t variable);
ap_ProbeInstancePtrT ap_New(struct ap_ProbeType *type, ap_FunctionIdT function, ap_DataPointerT data);
void ap_Delete(ap_ProbeInstancePtrT instance);

#pragma GCC visibility pop
#endif
