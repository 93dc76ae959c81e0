// Counts calls and returns as a debugger would, by breakpoints, and shares no code with dowse:
// `witness ADDRESSES OUTPUT COMMAND...`. ADDRESSES has a function's offset on each line; one with a `!` after it
// restarts the function that calls it, as Go's morestack does, and one with a `?` is not counted. Only one thread at a
// time may run those functions.
// build: gcc -O2 $SRC -o $OUT
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PLACES = 1 << 18, DEPTH = 1 << 16, TRAP = 0xcc };

static struct place {
    uint64_t address, entries, returns;
    uint8_t byte;
    bool is_function, restarts;
} places[PLACES];

static struct call {
    struct place *function;
    uint64_t stack, return_address;
} calls[DEPTH];

static size_t depth;
static bool has_restarts;

static struct place *place_of(uint64_t address) {
    size_t at = address * 31 % PLACES;
    while (places[at].address && places[at].address != address)
        at = (at + 1) % PLACES;
    return &places[at];
}

static uint8_t swap_byte(pid_t thread, uint64_t address, uint8_t byte) {
    long word = ptrace(PTRACE_PEEKTEXT, thread, address, 0);
    ptrace(PTRACE_POKETEXT, thread, address, (word & ~0xffL) | byte);
    return (uint8_t)word;
}

static struct place *watch(pid_t thread, uint64_t address) {
    struct place *place = place_of(address);
    if (!place->address)
        *place = (struct place){address, .byte = swap_byte(thread, address, TRAP)};
    return place;
}

/* Calls that longjmp or an exception has left are dropped. Those that made tail calls end together. */
static void end_calls(uint64_t pc, uint64_t stack) {
    for (; depth > 0 && calls[depth - 1].stack < stack; depth--)
        calls[depth - 1].function->returns +=
            calls[depth - 1].return_address == pc && calls[depth - 1].stack + 8 == stack;
}

static void restart_caller(uint64_t return_address) {
    struct place *caller = NULL;
    for (struct place *place = places; place < places + PLACES; place++)
        if (place->is_function && place->address < return_address && (!caller || place->address > caller->address))
            caller = place;
    if (caller && !caller->restarts)
        caller->entries--;
}

static void begin_call(pid_t thread, struct place *function, uint64_t stack) {
    uint64_t return_address = (uint64_t)ptrace(PTRACE_PEEKDATA, thread, stack, 0);
    if (function->restarts)
        return restart_caller(return_address);
    if (has_restarts) { /* stacks move, so returns cannot be followed */
        function->entries++;
        return;
    }
    while (depth > 0 && calls[depth - 1].stack == stack && calls[depth - 1].return_address != return_address)
        depth--;
    if (depth > 0 && calls[depth - 1].stack == stack && calls[depth - 1].function == function)
        return; /* a loop */
    function->entries++;
    calls[depth++] = (struct call){function, stack, return_address};
    watch(thread, return_address);
}

/* Returns the signal to pass on. One that comes during the step is put off until after it. */
static int step_over(pid_t thread, const struct place *place, struct user_regs_struct *registers) {
    int status = 0, signal = 0;
    ptrace(PTRACE_SETREGS, thread, 0, registers);
    swap_byte(thread, place->address, place->byte);
    while (ptrace(PTRACE_SINGLESTEP, thread, 0, 0) == 0 && waitpid(thread, &status, __WALL) == thread &&
           WIFSTOPPED(status) && WSTOPSIG(status) != SIGTRAP)
        signal = WSTOPSIG(status);
    swap_byte(thread, place->address, TRAP);
    return signal;
}

static int on_stop(pid_t thread, int status) {
    struct user_regs_struct registers;
    if (WSTOPSIG(status) != SIGTRAP)
        return WSTOPSIG(status) == SIGSTOP ? 0 : WSTOPSIG(status);
    ptrace(PTRACE_GETREGS, thread, 0, &registers);
    struct place *place = place_of(--registers.rip);
    if (status >> 16 || !place->address)
        return 0;
    end_calls(registers.rip, registers.rsp);
    if (place->is_function)
        begin_call(thread, place, registers.rsp);
    return step_over(thread, place, &registers);
}

/* What to add to the file's addresses: those of a position-dependent program are large already. */
static uint64_t load_address(pid_t child) {
    char line[256];
    (void)snprintf(line, sizeof(line), "/proc/%d/maps", child);
    FILE *maps = fopen(line, "r");
    uint64_t start = fgets(line, sizeof(line), maps) ? strtoull(line, NULL, 16) : 0;
    (void)fclose(maps);
    return start >> 32 ? start : 0;
}

int main(int argc, char **argv) {
    int status = 0;
    pid_t child = argc > 3 ? fork() : -1;
    if (child == 0) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execv(argv[3], argv + 3);
        _exit(127);
    }
    if (waitpid(child, &status, 0) != child || !WIFSTOPPED(status))
        return 1;
    ptrace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL);
    uint64_t bias = load_address(child);
    FILE *addresses = fopen(argv[1], "r");
    for (char line[64], *end; fgets(line, sizeof(line), addresses);) {
        uint64_t address = strtoull(line, &end, 16) + bias;
        struct place *place = *end == '?' ? place_of(address) : watch(child, address);
        place->address = address;
        place->is_function = true;
        has_restarts |= place->restarts = *end == '!';
    }
    ptrace(PTRACE_CONT, child, 0, 0);
    for (pid_t thread; (thread = waitpid(-1, &status, __WALL)) > 0 && (thread != child || WIFSTOPPED(status));)
        if (WIFSTOPPED(status))
            ptrace(PTRACE_CONT, thread, 0, on_stop(thread, status));
    FILE *output = fopen(argv[2], "w");
    for (const struct place *place = places; place < places + PLACES; place++)
        if (place->is_function)
            (void)fprintf(output, "%lx %lu %lu\n", place->address - bias, place->entries, place->returns);
    return fclose(output) != 0 || !WIFEXITED(status) || WEXITSTATUS(status) != 0;
}
