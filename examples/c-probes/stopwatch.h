/* A probe type that times any function. */
// clang-format off
typedef probe {
    ap_TimeT Start, Stop;

    on_entry ap_GetTime(&Start);

    on_exit {
        ap_GetTime(&Stop);
        printf("%s took %g s\n", ap_SymbolName(ap_FunctionToSymbol(ap_FunctionId)),
               ap_TimeToFloat(ap_SubTime(Stop, Start)));
    }
} StopwatchT;
