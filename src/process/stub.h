/* process/stub.h: the x86-64 code that a thread runs for dowse. Private to this folder.
 * It is straight-line code that touches neither the stack nor the flags: the system calls, then one that restores the
 * signal mask, then the registers that those clobbered, then a jump to where the thread was. Left to itself at any
 * instruction, the thread therefore carries on as if nothing had happened. */
#pragma once

#include "base/text.h"

#include <sys/syscall.h>
#include <sys/user.h>

/* The most that a stub takes: with one call, and with several. */
enum { STUB_SHORT_SIZE = 152, STUB_LONG_SIZE = 896 };

/* Ends every stub, so that one which a killed dowse left behind can be told from the program's own bytes. */
#define STUB_MARK "<dowse>"
/* Before the mark come the address that the stub jumps to last, and the signal mask. */
enum { STUB_EXIT_TO_MARK = 2 * sizeof(uint64_t) };

struct stub_call {
    const char *name;
    int number;
    uint64_t arguments[6];
    unsigned indirect; /* bit i: `arguments[i]` is the address of the int to pass */
    uint64_t result;   /* 0, or the address of an int that receives the result */
};

#define STUB_CALL(call, ...) ((struct stub_call){.name = #call, .number = SYS_##call, .arguments = {__VA_ARGS__}})

/* Appends the code, which is position-independent, and returns the registers with which to enter it at `address`. They
 * carry the first call's arguments, none of which may be indirect. `resume` is what the stub restores. */
struct user_regs_struct stub_assemble(const struct stub_call *calls, size_t count,
                                      const struct user_regs_struct *resume, uint64_t signal_mask, uint64_t address,
                                      struct text *code);
