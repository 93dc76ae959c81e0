#include "process/ending.h"

#include "base/clock.h"
#include "process/inheritance.h"
#include "process/proc.h"
#include "process/tracee.h"
#include "process/witness.h"

#include <poll.h>
#include <unistd.h>

/* timeout(1) signals its child, and only then the whole group. */
#define GROUP_DELAY (50 * MILLISECOND)
#define SILENCE (500 * MILLISECOND)

enum { UNATTENDED_SECONDS = 10, POLL_MILLISECONDS = 20 };

/* A shell's background job ignores SIGINT. The command inherited that, though dowse did not go along with it. */
static bool was_born_deaf(pid_t pid, int signal) {
    struct proc_status status;
    return inheritance_ignores(signal) && proc_status(pid, &status) && (status.ignored_signals & SIGNAL_BIT(signal));
}

static bool has_had_signal(const struct ending *ending) {
    const struct interruption *interruption = ending->interruption;
    return getpgid(ending->process->pid) == getpgrp() &&
           (interruption->is_keystroke || witness_has_had(interruption->requested));
}

static void ask(struct ending *ending) {
    pid_t pid = ending->process->pid;
    ending->is_users_wish = interruption_has_come(ending->interruption);
    if (!ending->is_users_wish || was_born_deaf(pid, ending->interruption->requested))
        kill(pid, SIGTERM);
    else if (clock_now() - ending->interruption->requested_at < GROUP_DELAY && !has_had_signal(ending))
        return;
    else if (!has_had_signal(ending))
        kill(pid, ending->interruption->requested);
    struct proc_status status;
    if (proc_status(pid, &status) && status.state == 'T')
        kill(pid, SIGCONT);
    ending->asked_at = clock_now();
}

static bool is_user_impatient(const struct ending *ending) {
    return ending->is_users_wish ? ending->interruption->repeated : interruption_has_come(ending->interruption);
}

void ending_advance(struct ending *ending) {
    pid_t pid = ending->process->pid;
    if (ending->has_killed || !process_is_alive(ending->process))
        return;
    if (!ending->asked_at) {
        ask(ending);
        return;
    }
    uint64_t waited = clock_now() - ending->asked_at;
    bool is_overdue = !ending->is_users_wish && waited > UNATTENDED_SECONDS * SECOND;
    if (is_overdue || is_user_impatient(ending)) {
        kill(pid, SIGKILL);
        ending->has_killed = true;
        if (is_overdue)
            notice(ending->notices, "killed pid %d, which had not ended %d seconds after SIGTERM", pid,
                   UNATTENDED_SECONDS);
        else
            notice(ending->notices, "killed pid %d, which had not ended yet", pid);
    } else if (waited > SILENCE && !ending->has_said) {
        ending->has_said = true;
        notice(ending->notices, "waiting for pid %d to end; %s kills it", pid,
               ending->is_users_wish ? "a second Ctrl-C" : "Ctrl-C");
    }
}

void ending_finish(ending_vector *endings) {
    for (const struct process *running = NULL;; running = NULL) {
        VECTOR_EACH (ending, endings) {
            ending_advance(ending);
            if (!ending->has_killed && process_is_alive(ending->process))
                running = ending->process;
        }
        if (!running)
            break;
        poll(&(struct pollfd){.fd = running->pidfd, .events = POLLIN}, 1, POLL_MILLISECONDS);
        hold_release_stragglers();
    }
    VECTOR_FREE(endings);
}
