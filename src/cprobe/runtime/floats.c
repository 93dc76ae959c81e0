/* Keeps the program's vector and x87 state across actions. x86-64 */
#include "cprobe/runtime/runtime.h"

#include <cpuid.h>

/* x87, SSE, AVX, AVX-512 and APX. No C library uses AMX, and protection keys are not a probe's to restore. */
enum { KEPT_STATE = 0xe7 | 1 << 19, SSE_STATE = 2, MXCSR_AT = 24, XMM_AT = 160, XMM_SIZE = 16, HEADER_AT = 512 };
enum { HAS_XGETBV_1 = 4, MXCSR_FLAGS = 0x3f };

void floats_detect(void) {
    unsigned a = 0, b = 0, c = 0, d = 0;
    runtime.has_xsave = __get_cpuid(1, &a, &b, &c, &d) && (c & bit_OSXSAVE);
    runtime.has_xsavec = runtime.has_xsave && __get_cpuid_count(0xd, 1, &a, &b, &c, &d) && (a & bit_XSAVEC);
    runtime.knows_state_in_use = runtime.has_xsavec && (a & HAS_XGETBV_1);
}

/* Whether all but the SSE registers are as at a program's start, which is usual. Moving those is far quicker. */
static bool uses_only_sse(void) {
    uint32_t in_use, high;
    if (!runtime.knows_state_in_use)
        return false;
    __asm__ volatile("xgetbv" : "=a"(in_use), "=d"(high) : "c"(1));
    return (in_use & KEPT_STATE & ~SSE_STATE) == 0;
}

static uint32_t read_mxcsr(void) {
    uint32_t mxcsr;
    __asm__ volatile("stmxcsr %0" : "=m"(mxcsr));
    return mxcsr;
}

#define EACH_XMM(instruction) ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n" instruction "\n.endr"

/* It leaves the area as XSAVE would, so that XRSTOR can also put back to its start whatever an action has used. */
static void keep_sse(struct thread *thread) {
    __asm__ volatile(EACH_XMM("movaps %%xmm\\n, 16 * \\n(%0)") : : "r"(thread->floats + XMM_AT) : "memory");
    uint64_t *header = (uint64_t *)(thread->floats + HEADER_AT);
    header[0] = SSE_STATE;
    header[1] = 0;
}

/* Cancellation is put off too: unwinding out of an action would skip the program's destructors. */
void floats_keep(struct thread *thread) {
    static const uint32_t default_mxcsr = 0x1f80;
    static const uint16_t default_control = 0x37f;
    if (!thread || thread->keeps_floats || !thread->is_busy)
        return;
    thread->keeps_floats = true;
    thread->keeps_only_sse = uses_only_sse();
    if (thread->keeps_only_sse)
        keep_sse(thread);
    else if (runtime.has_xsavec)
        __asm__ volatile("xsavec64 %0" : "+m"(thread->floats) : "a"(KEPT_STATE), "d"(0));
    else if (runtime.has_xsave)
        __asm__ volatile("xsave64 %0" : "+m"(thread->floats) : "a"(KEPT_STATE), "d"(0));
    else
        __asm__ volatile("fxsave64 %0" : "+m"(thread->floats));
    uint32_t mxcsr = *(uint32_t *)(thread->floats + MXCSR_AT) = read_mxcsr();
    if ((mxcsr & ~MXCSR_FLAGS) != default_mxcsr)
        __asm__ volatile("ldmxcsr %0" : : "m"(default_mxcsr));
    if (!thread->keeps_only_sse)
        __asm__ volatile("emms; fldcw %0" : : "m"(default_control));
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &thread->cancel_state);
}

void floats_restore(struct thread *thread) {
    pthread_setcancelstate(thread->cancel_state, NULL);
    if (thread->keeps_only_sse && uses_only_sse() && read_mxcsr() == *(uint32_t *)(thread->floats + MXCSR_AT))
        __asm__ volatile(EACH_XMM("movaps 16 * \\n(%0), %%xmm\\n") : : "r"(thread->floats + XMM_AT) : "memory");
    else if (runtime.has_xsave)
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
