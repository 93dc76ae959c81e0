/* process/sequel.h: the rest of a system call that a stop has cut, which the thread carries out by itself. x86-64
 * It is a list of calls, in the headroom of the thread's own stack, and one routine that stays in unused bytes. The
 * routine makes the calls, and returns their total to the program with its registers and flags as they were.
 * Private to this folder. */
#pragma once

#include "process/blocked.h"

#include <sys/uio.h>

enum { SEQUEL_STEP_LIMIT = 5, SEQUEL_DATA_WORDS = 24 };

/* Ends the spare bytes that hold the routine or its unwind rules, so that no other stub is written over it. */
#define SEQUEL_MARK "<sequel"

struct sequel_step {
    struct call call;
    int64_t minus_expected; /* the next step follows only upon this result; SEQUEL_LAST for none */
    uint64_t tally;         /* the address of the 32 bits that the result is added to: the total's, as a rule */
    int64_t otherwise;      /* what the program gets upon any other result, if the total is 0 */
};

enum { SEQUEL_LAST = 1 };

struct sequel_header {
    uint64_t pc, sp, rbx; /* the program's. Once the sequel is over, `sp` is the header's own address */
    uint64_t total;       /* so far. It is the result if a step fails, unless it is 0 */
    struct call call;     /* as the program made it */
    uint64_t deadline;    /* 0 if it has none, or if that is not known */
    bool starts_parked;   /* the first step only passes time */
    bool is_needed;       /* for more than that */
};

/* As it lies on the stack. */
struct sequel_frame {
    struct sequel_header header;
    struct sequel_step steps[SEQUEL_STEP_LIMIT];
    uint64_t data[SEQUEL_DATA_WORDS];
};

/* A draft. */
struct sequel {
    uint64_t address;
    struct sequel_frame frame;
    size_t step_count, data_words;
};

/* Where a thread's frame may go, or 0 if no room is known. */
uint64_t sequel_find_room(const struct process *process, const mapping_vector *mappings, pid_t tid,
                          const struct user_regs_struct *registers);
/* Lets a later sequel have the room of one that its thread has been taken out of. */
void sequel_vacate(const struct process *process, uint64_t address);
/* Returns where the copy will be. */
uint64_t sequel_add_data(struct sequel *sequel, const void *bytes, size_t size);
/* Writes it, and makes `registers` those of a thread whose first step was interrupted: a signal's handler ends that
 * step, and otherwise the kernel makes the call. */
bool sequel_write(const struct sequel *sequel, const struct process *process, uint64_t routine,
                  struct user_regs_struct *registers);
/* Installs the routine, if it is not there yet. Returns its address, or 0 if there is no room, or none for
 * unwind rules that the process may need. */
uint64_t sequel_install(const struct process *process, const mapping_vector *mappings, uint64_t pc);

enum sequel_place {
    SEQUEL_OUTSIDE,
    SEQUEL_BEFORE_CALL,
    SEQUEL_AFTER_CALL,
    SEQUEL_BETWEEN,
    SEQUEL_LEAVING, /* rcx has the program's pc, and the header may be gone */
};

enum sequel_place sequel_place_of(const struct process *process, uint64_t pc);
/* For a thread in its first two places: moves it on to the next step, as if that had been interrupted. */
bool sequel_skip_step(const struct process *process, struct user_regs_struct *registers);
bool sequel_is_at_first_step(const struct user_regs_struct *registers);
/* For a thread that is leaving: takes it all the way. */
void sequel_finish_leaving(const struct process *process, struct user_regs_struct *registers);
