/* abi/presence.h: how a program that waits for dowse tells a busy one from one that is away: stopped, or blocked.
 *
 * One of dowse's threads, the sentinel, sleeps on a futex for good. It needs no processor, so no load disturbs it, but
 * a stop takes it off the futex's queue, whose length the program can ask of the kernel. Another thread ends `silence`
 * at each beat, unless dowse is blocked. That alone serves a program that may make no system call. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* In dozes of a millisecond. */
enum {
    ABI_PATIENCE = 40, /* with a dowse that is away: for all threads, processes and absences together */
    ABI_SUSPECT_SILENCE = 30,
    ABI_UTTER_SILENCE = 5000, /* whatever the sentinel does: the first freezer of cgroups leaves it on its queue */
};

struct abi_presence {
    uint32_t sentinel; /* a futex, which never changes while dowse traces */
    uint32_t has_sentinel;
    uint32_t silence;        /* dozes since the last beat */
    uint32_t patience_spent; /* dozes */
    uint32_t is_bounded;     /* if not, programs wait for as long as dowse lives */
    uint32_t spins_in_doze;  /* on this CPU; 0 until dowse has measured it */
};

/* A doze for a program that may make no system call. */
static inline void abi_presence_spin(const volatile struct abi_presence *presence, const volatile uint32_t *word,
                                     uint32_t value) {
    enum { USUAL_SPINS = 30000 };
    for (uint32_t spins = presence->spins_in_doze ?: USUAL_SPINS; spins > 0 && *word == value; spins--)
        __builtin_ia32_pause(); /* x86-64 */
}

static inline bool abi_presence_is_lost(const volatile struct abi_presence *presence) {
    return presence->is_bounded && presence->patience_spent >= ABI_PATIENCE && presence->silence >= ABI_UTTER_SILENCE;
}

/* Dozes on the word, or returns false if the wait must end. `count_sleepers` is negative if it cannot tell. Threads
 * that doze at the same time count once. */
static inline bool abi_presence_await(volatile struct abi_presence *presence, long (*count_sleepers)(uint32_t *word),
                                      void (*doze)(uint32_t *word, uint32_t value), uint32_t *word, uint32_t value) {
    uint32_t silence = presence->silence, spent = presence->patience_spent;
    if (silence < ABI_UTTER_SILENCE) {
        long sleepers = presence->has_sentinel ? count_sleepers((uint32_t *)&presence->sentinel) : -1;
        if (sleepers == 0 || (sleepers < 0 && silence >= ABI_SUSPECT_SILENCE))
            presence->silence = silence = ABI_UTTER_SILENCE;
    }
    if (abi_presence_is_lost(presence))
        return false;
    doze(word, value);
    if (*(volatile uint32_t *)word != value)
        return true;
    if (silence < ABI_UTTER_SILENCE)
        __sync_bool_compare_and_swap(&presence->silence, silence, silence + 1);
    else if (presence->is_bounded)
        __sync_bool_compare_and_swap(&presence->patience_spent, spent, spent + 1);
    return true;
}
