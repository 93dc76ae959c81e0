/* lang/actions.h: the actions that reach the consumer. The checker, the IR and JSON all take them from this table,
 * whose columns lang/builtins.h explains. Those that show data end at PRINTF, and those that control the trace begin
 * at FREOPEN; those on aggregations, and those on speculations, stand together. */
#pragma once

#define BUILTIN_RECORDED_ACTIONS(X)                                                                                    \
    X(TRACE, "trace", 'v', "*", FUNCTION_RECORDING)                                                                    \
    X(PRINT, "print", 'v', "*", FUNCTION_RECORDING)                                                                    \
    X(TRACEMEM, "tracemem", 'v', "*z.", FUNCTION_RECORDING)                                                            \
    X(PRINTF, "printf", 'v', "*.", FUNCTION_RECORDING)                                                                 \
    X(SYSTEM, "system", 'v', "*.", FUNCTION_DESTRUCTIVE)                                                               \
    X(FREOPEN, "freopen", 'v', "*.", FUNCTION_DESTRUCTIVE)                                                             \
    X(FTRUNCATE, "ftruncate", 'v', "", FUNCTION_RECORDING)                                                             \
    X(PRINTA, "printa", 'v', "*.", FUNCTION_RECORDING)                                                                 \
    X(CLEAR, "clear", 'v', ".", FUNCTION_RECORDING)                                                                    \
    X(TRUNC, "trunc", 'v', ".", FUNCTION_RECORDING)                                                                    \
    X(NORMALIZE, "normalize", 'v', ".", FUNCTION_RECORDING)                                                            \
    X(DENORMALIZE, "denormalize", 'v', ".", FUNCTION_RECORDING)                                                        \
    X(SETOPT, "setopt", 'v', "s|s", FUNCTION_RECORDING)                                                                \
    X(EXIT, "exit", 'v', "i", FUNCTION_RECORDING)                                                                      \
    X(SPECULATE, "speculate", 'v', "i", FUNCTION_ACTS)                                                                 \
    X(COMMIT, "commit", 'v', "i", FUNCTION_ACTS)                                                                       \
    X(DISCARD, "discard", 'v', "i", FUNCTION_ACTS)
