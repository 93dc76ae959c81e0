/* Keeps the program's vector and x87 state across actions. x86-64 */
#include "cprobe/runtime/runtime.h"

#include <cpuid.h>

/* x87, SSE, AVX, AVX-512 and APX. No C library uses AMX, and protection keys are not a probe's to restore. */
enum { KEPT_STATE = 0xe7 | 1 << 19, SSE_STATE = 2, MXCSR_AT = 24, XMM_AT = 160, XMM_SIZE = 16, HEADER_AT = 512 };
enum { MASKS_PART = 5, HIGH_ZMM_PART = 7, MASKS_STATE = 1 << MASKS_PART, HIGH_ZMM_STATE = 1 << HIGH_ZMM_PART };
enum { HAS_XGETBV_1 = 4, MXCSR_FLAGS = 0x3f, ZMM_SIZE = 64 };

/* Returns 0 if the part does not fit a thread's area. */
static uint32_t place_of(unsigned part) {
    unsigned size = 0, offset = 0, c, d;
    __get_cpuid_count(0xd, part, &size, &offset, &c, &d);
    return offset + size <= FLOAT_AREA_SIZE && offset % ZMM_SIZE == 0 ? offset : 0;
}

void floats_detect(void) {
    unsigned a = 0, b = 0, c = 0, d = 0;
    runtime.has_xsave = __get_cpuid(1, &a, &b, &c, &d) && (c & bit_OSXSAVE);
    runtime.has_xsavec = runtime.has_xsave && __get_cpuid_count(0xd, 1, &a, &b, &c, &d) && (a & bit_XSAVEC);
    runtime.movable_state = runtime.has_xsavec && (a & HAS_XGETBV_1) ? SSE_STATE : 0;
    runtime.masks_at = place_of(MASKS_PART);
    runtime.high_zmm_at = place_of(HIGH_ZMM_PART);
    /* With AVX-512, glibc's string functions leave these two in use. CPUs before VBMI2 slow down for 512-bit moves. */
    if (runtime.movable_state && runtime.masks_at && runtime.high_zmm_at && __get_cpuid_count(7, 0, &a, &b, &c, &d) &&
        (b & bit_AVX512BW) && (c & bit_AVX512VBMI2))
        runtime.movable_state |= MASKS_STATE | HIGH_ZMM_STATE;
}

/* The parts that are not as at a program's start, and SSE. Moving a few is far quicker than XSAVE. */
static uint32_t state_in_use(void) {
    uint32_t in_use = KEPT_STATE, high;
    if (runtime.movable_state)
        __asm__ volatile("xgetbv" : "=a"(in_use), "=d"(high) : "c"(1));
    return (in_use & KEPT_STATE) | SSE_STATE;
}

static uint32_t read_mxcsr(void) {
    uint32_t mxcsr;
    __asm__ volatile("stmxcsr %0" : "=m"(mxcsr));
    return mxcsr;
}

#define FOR_EACH(numbers, instruction, area)                                                                           \
    __asm__ volatile(".irp n, " numbers "\n" instruction "\n.endr" : : "r"(area) : "memory")
#define MASKS "0,1,2,3,4,5,6,7"
#define LOW_VECTORS "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"
#define HIGH_VECTORS "16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31"

/* It leaves the area as XSAVE would, so that XRSTOR can also put back to its start whatever an action has used. */
static void move_out(struct thread *thread) {
    FOR_EACH(LOW_VECTORS, "movaps %%xmm\\n, 16 * \\n(%0)", thread->floats + XMM_AT);
    if (thread->moved_state & MASKS_STATE)
        FOR_EACH(MASKS, "kmovq %%k\\n, 8 * \\n(%0)", thread->floats + runtime.masks_at);
    if (thread->moved_state & HIGH_ZMM_STATE)
        FOR_EACH(HIGH_VECTORS, "vmovdqa64 %%zmm\\n, 64 * (\\n - 16)(%0)", thread->floats + runtime.high_zmm_at);
    uint64_t *header = (uint64_t *)(thread->floats + HEADER_AT);
    header[0] = thread->moved_state;
    header[1] = 0;
}

static void move_back(const struct thread *thread) {
    FOR_EACH(LOW_VECTORS, "movaps 16 * \\n(%0), %%xmm\\n", thread->floats + XMM_AT);
    if (thread->moved_state & MASKS_STATE)
        FOR_EACH(MASKS, "kmovq 8 * \\n(%0), %%k\\n", thread->floats + runtime.masks_at);
    if (thread->moved_state & HIGH_ZMM_STATE)
        FOR_EACH(HIGH_VECTORS, "vmovdqa64 64 * (\\n - 16)(%0), %%zmm\\n", thread->floats + runtime.high_zmm_at);
}

/* Cancellation is put off too: unwinding out of an action would skip the program's destructors. */
void floats_keep(struct thread *thread) {
    static const uint32_t default_mxcsr = 0x1f80;
    static const uint16_t default_control = 0x37f;
    if (!thread || thread->keeps_floats || !thread->busy_at)
        return;
    thread->keeps_floats = true;
    uint32_t in_use = state_in_use();
    thread->moved_state = in_use & ~runtime.movable_state ? 0 : (uint8_t)in_use;
    if (thread->moved_state)
        move_out(thread);
    else if (runtime.has_xsavec)
        __asm__ volatile("xsavec64 %0" : "+m"(thread->floats) : "a"(KEPT_STATE), "d"(0));
    else if (runtime.has_xsave)
        __asm__ volatile("xsave64 %0" : "+m"(thread->floats) : "a"(KEPT_STATE), "d"(0));
    else
        __asm__ volatile("fxsave64 %0" : "+m"(thread->floats));
    uint32_t mxcsr = *(uint32_t *)(thread->floats + MXCSR_AT) = read_mxcsr();
    if ((mxcsr & ~MXCSR_FLAGS) != default_mxcsr)
        __asm__ volatile("ldmxcsr %0" : : "m"(default_mxcsr));
    if (!thread->moved_state)
        __asm__ volatile("emms; fldcw %0" : : "m"(default_control));
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &thread->cancel_state);
}

void floats_restore(struct thread *thread) {
    pthread_setcancelstate(thread->cancel_state, NULL);
    if (thread->moved_state && !(state_in_use() & ~thread->moved_state) &&
        read_mxcsr() == *(uint32_t *)(thread->floats + MXCSR_AT))
        move_back(thread);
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
