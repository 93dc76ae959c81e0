/* agent/events.h: what the files that fire abi/events.h share. */
#pragma once

#include "agent/agent.h"

static inline const struct abi_firing *agent_event(uint32_t event) {
    return (const struct abi_firing *)(agent_config.tables + agent_config.events) + event;
}

/* A busy context whose arguments are all 0, for `agent_finish_as`; NULL if the probe is off or cannot fire. */
struct abi_context *agent_begin_event(struct abi_frame *frame, const struct abi_firing *firing);
void agent_fire_event(struct abi_frame *frame, const struct abi_firing *firing, uint64_t first, uint64_t second,
                      uint64_t third);

/* A thread's open calls are a stack, since a signal handler may make its own. One that longjmp left is buried, and in
 * time overwritten. */
struct abi_open_call *agent_open_call(struct abi_context *thread, uint64_t stack_pointer);
/* The call that returns at this frame, or NULL. It stays valid until `agent_close_call`. */
struct abi_open_call *agent_find_call(struct abi_context *thread, const struct abi_frame *frame, bool is_lock);
void agent_close_call(struct abi_context *thread, struct abi_open_call *call);

/* syscall.c */
void agent_fire_syscall_return(struct abi_frame *frame, uint32_t number, int64_t result);
/* The `exit` of a thread that is about to give up its stack. */
void agent_fire_last_call(struct abi_frame *frame);

/* proc.c: these follow the call's own entry probe, and precede its return probe. */
void agent_proc_entry(struct abi_frame *frame, uint32_t number);
/* Returns false in the child of a clone, which made no call. */
bool agent_proc_return(struct abi_frame *frame, uint32_t number);
/* The thread came back from a call that it never made, so it is a new one. */
void agent_proc_birth(struct abi_frame *frame);
