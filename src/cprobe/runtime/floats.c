/* Keeps the program's vector and x87 state across actions. x86-64 */
#include "cprobe/runtime/runtime.h"

#include <cpuid.h>

/* x87, SSE, AVX, AVX-512 and APX. No C library uses AMX, and protection keys are not a probe's to restore. */
enum { KEPT_STATE = 0xe7 | 1 << 19, SSE_STATE = 2, MXCSR_AT = 24, XMM_AT = 160, XMM_SIZE = 16, HEADER_AT = 512 };

void floats_detect(void) {
    unsigned a = 0, b = 0, c = 0, d = 0;
    runtime.has_xsave = __get_cpuid(1, &a, &b, &c, &d) && (c & bit_OSXSAVE);
    runtime.has_xsavec = runtime.has_xsave && __get_cpuid_count(0xd, 1, &a, &b, &c, &d) && (a & bit_XSAVEC);
}

/* Cancellation is put off too: unwinding out of an action would skip the program's destructors. */
void floats_keep(struct thread *thread) {
    static const uint32_t default_mxcsr = 0x1f80;
    static const uint16_t default_control = 0x37f;
    if (!thread || thread->keeps_floats || !thread->is_busy)
        return;
    thread->keeps_floats = true;
    if (runtime.has_xsavec)
        __asm__ volatile("xsavec64 %0" : "+m"(thread->floats) : "a"(KEPT_STATE), "d"(0));
    else if (runtime.has_xsave)
        __asm__ volatile("xsave64 %0" : "+m"(thread->floats) : "a"(KEPT_STATE), "d"(0));
    else
        __asm__ volatile("fxsave64 %0" : "+m"(thread->floats));
    __asm__ volatile("stmxcsr %0" : "=m"(*(uint32_t *)(thread->floats + MXCSR_AT)));
    __asm__ volatile("emms; fldcw %0; ldmxcsr %1" : : "m"(default_control), "m"(default_mxcsr));
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &thread->cancel_state);
}

void floats_restore(struct thread *thread) {
    pthread_setcancelstate(thread->cancel_state, NULL);
    if (runtime.has_xsave)
        __asm__ volatile("xrstor64 %0" : : "m"(thread->floats), "a"(KEPT_STATE), "d"(0));
    else
        __asm__ volatile("fxrstor64 %0" : : "m"(thread->floats));
    thread->keeps_floats = false;
}

/* Registers that are all zero are not written to the area. */
void *floats_register(struct thread *thread, unsigned number) {
    floats_keep(thread);
    if (runtime.has_xsave && !(thread->floats[HEADER_AT] & SSE_STATE)) {
        for (int i = 0; i < 16 * XMM_SIZE; i++)
            thread->floats[XMM_AT + i] = 0;
        thread->floats[HEADER_AT] |= SSE_STATE;
    }
    return thread->floats + XMM_AT + (size_t)XMM_SIZE * number;
}
