/* sys/sdt.h: static probes that need no provider file: DTRACE_PROBE2(provider, name, first, second).
 * Part of dowse, under its licence. For GCC 6, clang 9 and later, in C, C++ and Objective-C.
 *
 * `dowse -h` copies the part between the two marks into each header that it writes. Builds edit those headers with
 * sed, so that part spells no pointer type. */
#ifndef DOWSE_SYS_SDT_H
#define DOWSE_SYS_SDT_H

/* clang-format off */
/* BEGIN SHARED */
#ifndef DOWSE_SDT_AVAILABLE
#if defined(__x86_64__) && defined(__LP64__) && defined(__ELF__) && !defined(DTRACE_PROBES_DISABLED)
#define DOWSE_SDT_AVAILABLE 1
#else
#define DOWSE_SDT_AVAILABLE 0
#endif

/* `type` is one word. */
#ifdef __cplusplus
#define DOWSE_SDT_CAST(type, value) (type(value))
#else
#define DOWSE_SDT_CAST(type, value) ((type)(value))
#endif

/* Symbols are defined in assembly, wherever they are used, so that no other object is needed and LTO cannot drop or
 * rename them. The linker keeps one copy. */
#define DOWSE_SDT_DEFINE(symbol, size, section, flags, group) \
    ".ifndef " symbol "\n.pushsection " section ",\"" flags "G\",\"progbits\"," group ",comdat\n" \
    ".weak " symbol "\n.hidden " symbol "\n.size " symbol "," size "\n" \
    ".balign " size "\n" symbol ": .zero " size "\n.popsection\n.endif\n"
#define DOWSE_SDT_SEMAPHORE(symbol) DOWSE_SDT_DEFINE(symbol, "2", ".probes", "aw", symbol)

#define DOWSE_SDT_NOTE(section, flags, owner, type, contents) \
    ".pushsection " section ",\"" flags "\",\"note\"\n.balign 4\n.4byte 992f-991f,994f-993f," type "\n" \
    "991: .asciz \"" owner "\"\n992: .balign 4\n993: " contents "994: .balign 4\n.popsection\n"

#if DOWSE_SDT_AVAILABLE
/* Without `inline`, GCC takes each directive for an instruction, and stops inlining the function. */
#if __GNUC__ >= 9
#define DOWSE_SDT_ASM __asm__ __volatile__ __inline__
#else
#define DOWSE_SDT_ASM __asm__ __volatile__
#endif

/* A five-byte nop, which a jump fits, and SystemTap's note for it. `arguments` is .ascii directives.
 * The empty relocations are for --gc-sections. They keep the base, which debuggers need, and the semaphore. gold
 * refuses a note whose code it has dropped, so the last one is in a section that it always keeps. */
#define DOWSE_SDT_SITE(provider, name, semaphore, arguments) \
    DOWSE_SDT_DEFINE("_.stapsdt.base", "1", ".stapsdt.base", "a", ".stapsdt.base") \
    ".reloc .,R_X86_64_NONE,_.stapsdt.base\n.reloc .,R_X86_64_NONE," semaphore "\n" \
    "990: .byte 0x0f,0x1f,0x44,0,0\n" \
    ".pushsection .gcc_except_table.sdt,\"a?\",\"progbits\"\n.reloc .,R_X86_64_NONE,990b\n.byte 0\n.popsection\n" \
    DOWSE_SDT_NOTE(".note.stapsdt", "?", "stapsdt", "3", \
        ".8byte 990b,_.stapsdt.base," semaphore "\n.asciz \"" provider "\",\"" name "\"\n" arguments ".byte 0\n")

/* The types of a probe's arguments, for dowse. `strings` is .asciz directives. */
#define DOWSE_SDT_TYPES(probe, strings) \
    DOWSE_SDT_ASM(".ifndef .Ldowse." probe "\n.set .Ldowse." probe ",1\n" \
        DOWSE_SDT_NOTE(".note.dowse", "", "dowse", "1", strings) ".endif\n" : :)

#define DOWSE_SDT_TEST(semaphore) \
    (__extension__({ \
        int dowse_is_on_; \
        DOWSE_SDT_ASM(DOWSE_SDT_SEMAPHORE(semaphore) \
            "{cmpw $0," semaphore "(%%rip)|cmp word ptr " semaphore "[rip],0}" : "=@ccne"(dowse_is_on_)); \
        __builtin_expect(dowse_is_on_, 0) != 0; \
    }))
#endif
#endif
/* END SHARED */

/* The type that carries a value: its own after promotion, and unsigned long for a pointer. */
#ifdef __cplusplus
extern "C++" {
template <typename T> unsigned long dowse_sdt_carrier(T *);
int dowse_sdt_carrier(int);
unsigned dowse_sdt_carrier(unsigned);
long dowse_sdt_carrier(long);
unsigned long dowse_sdt_carrier(unsigned long);
long dowse_sdt_carrier(__typeof__(__extension__ 0LL));
unsigned long dowse_sdt_carrier(__typeof__(__extension__ 0ULL));
float dowse_sdt_carrier(float);
double dowse_sdt_carrier(double);
double dowse_sdt_carrier(long double);
long dowse_sdt_carrier(...);
}
#define DOWSE_SDT_CARRIER(value) __typeof__(dowse_sdt_carrier(value))
#else
#define DOWSE_SDT_CARRIER(value) \
    __typeof__(__extension__ _Generic(1 ? (value) : 0, int: 0, unsigned: 0U, long: 0L, long long: 0L, float: 0.0F, \
                                      double: 0.0, long double: 0.0, default: 0UL))
#endif

#if DOWSE_SDT_AVAILABLE
#define DOWSE_SDT_VALUE(n, value) \
    typedef DOWSE_SDT_CARRIER(value) dowse_type##n##_; \
    dowse_type##n##_ dowse_value##n##_ = DOWSE_SDT_CAST(dowse_type##n##_, value);
/* The size as the note spells it, negative if it is signed; for a float, 16 more. */
#define DOWSE_SDT_SIZE(type) \
    (DOWSE_SDT_CAST(int, sizeof(type)) * (DOWSE_SDT_CAST(type, -1) < 1 && !(DOWSE_SDT_CAST(type, 0.5) > 0) ? -1 : 1) + \
     (DOWSE_SDT_CAST(type, 0.5) > 0 ? 16 : 0))
#define DOWSE_SDT_OPERAND(n) [size##n] "n"(DOWSE_SDT_SIZE(dowse_type##n##_)), [value##n] "nr"(dowse_value##n##_)
#define DOWSE_SDT_TEXT(n, space) \
    ".ascii \"" space "\"\n.if %c[size" #n "] > 16\n.byte 48 - 16 + %c[size" #n "], 102\n" \
    ".else\n.ascii \"%c[size" #n "]\"\n.endif\n.ascii \"@%[value" #n "]\"\n"

/* The semaphore is 0 unless something defines it, as PROVIDER_NAME_ENABLED() does. */
#define DOWSE_SDT_PLAIN_SITE(provider, name, semaphore, arguments) \
    ".ifndef " semaphore "\n.weak " semaphore "\n.hidden " semaphore "\n.endif\n" \
    DOWSE_SDT_SITE(provider, name, semaphore, arguments)
/* Any value may be an address, so what the program has stored must be in memory. */
#define DOWSE_SDT_PROBE(provider, name, n, values) \
    do { \
        values \
        DOWSE_SDT_ASM(DOWSE_SDT_PLAIN_SITE(provider, name, provider "_" name "_semaphore", DOWSE_SDT_TEXTS##n) \
                      : : DOWSE_SDT_OPERANDS##n : "memory"); \
    } while (0)
#define DTRACE_PROBE(provider, name) \
    do { \
        DOWSE_SDT_ASM(DOWSE_SDT_PLAIN_SITE(#provider, #name, #provider "_" #name "_semaphore", "") : :); \
    } while (0)
#else
#define DOWSE_SDT_VALUE(n, value) (void)(value);
#define DOWSE_SDT_PROBE(provider, name, n, values) do { values } while (0)
#define DTRACE_PROBE(provider, name) do { } while (0)
#endif

#define DOWSE_SDT_TEXTS1 DOWSE_SDT_TEXT(1, "")
#define DOWSE_SDT_TEXTS2 DOWSE_SDT_TEXTS1 DOWSE_SDT_TEXT(2, " ")
#define DOWSE_SDT_TEXTS3 DOWSE_SDT_TEXTS2 DOWSE_SDT_TEXT(3, " ")
#define DOWSE_SDT_TEXTS4 DOWSE_SDT_TEXTS3 DOWSE_SDT_TEXT(4, " ")
#define DOWSE_SDT_TEXTS5 DOWSE_SDT_TEXTS4 DOWSE_SDT_TEXT(5, " ")
#define DOWSE_SDT_TEXTS6 DOWSE_SDT_TEXTS5 DOWSE_SDT_TEXT(6, " ")
#define DOWSE_SDT_TEXTS7 DOWSE_SDT_TEXTS6 DOWSE_SDT_TEXT(7, " ")
#define DOWSE_SDT_TEXTS8 DOWSE_SDT_TEXTS7 DOWSE_SDT_TEXT(8, " ")
#define DOWSE_SDT_TEXTS9 DOWSE_SDT_TEXTS8 DOWSE_SDT_TEXT(9, " ")
#define DOWSE_SDT_TEXTS10 DOWSE_SDT_TEXTS9 DOWSE_SDT_TEXT(10, " ")
#define DOWSE_SDT_TEXTS11 DOWSE_SDT_TEXTS10 DOWSE_SDT_TEXT(11, " ")
#define DOWSE_SDT_TEXTS12 DOWSE_SDT_TEXTS11 DOWSE_SDT_TEXT(12, " ")

#define DOWSE_SDT_OPERANDS1 DOWSE_SDT_OPERAND(1)
#define DOWSE_SDT_OPERANDS2 DOWSE_SDT_OPERANDS1, DOWSE_SDT_OPERAND(2)
#define DOWSE_SDT_OPERANDS3 DOWSE_SDT_OPERANDS2, DOWSE_SDT_OPERAND(3)
#define DOWSE_SDT_OPERANDS4 DOWSE_SDT_OPERANDS3, DOWSE_SDT_OPERAND(4)
#define DOWSE_SDT_OPERANDS5 DOWSE_SDT_OPERANDS4, DOWSE_SDT_OPERAND(5)
#define DOWSE_SDT_OPERANDS6 DOWSE_SDT_OPERANDS5, DOWSE_SDT_OPERAND(6)
#define DOWSE_SDT_OPERANDS7 DOWSE_SDT_OPERANDS6, DOWSE_SDT_OPERAND(7)
#define DOWSE_SDT_OPERANDS8 DOWSE_SDT_OPERANDS7, DOWSE_SDT_OPERAND(8)
#define DOWSE_SDT_OPERANDS9 DOWSE_SDT_OPERANDS8, DOWSE_SDT_OPERAND(9)
#define DOWSE_SDT_OPERANDS10 DOWSE_SDT_OPERANDS9, DOWSE_SDT_OPERAND(10)
#define DOWSE_SDT_OPERANDS11 DOWSE_SDT_OPERANDS10, DOWSE_SDT_OPERAND(11)
#define DOWSE_SDT_OPERANDS12 DOWSE_SDT_OPERANDS11, DOWSE_SDT_OPERAND(12)

#define DOWSE_SDT_VALUES1(a) DOWSE_SDT_VALUE(1, a)
#define DOWSE_SDT_VALUES2(a, b) DOWSE_SDT_VALUES1(a) DOWSE_SDT_VALUE(2, b)
#define DOWSE_SDT_VALUES3(a, b, c) DOWSE_SDT_VALUES2(a, b) DOWSE_SDT_VALUE(3, c)
#define DOWSE_SDT_VALUES4(a, b, c, d) DOWSE_SDT_VALUES3(a, b, c) DOWSE_SDT_VALUE(4, d)
#define DOWSE_SDT_VALUES5(a, b, c, d, e) DOWSE_SDT_VALUES4(a, b, c, d) DOWSE_SDT_VALUE(5, e)
#define DOWSE_SDT_VALUES6(a, b, c, d, e, f) DOWSE_SDT_VALUES5(a, b, c, d, e) DOWSE_SDT_VALUE(6, f)
#define DOWSE_SDT_VALUES7(a, b, c, d, e, f, g) DOWSE_SDT_VALUES6(a, b, c, d, e, f) DOWSE_SDT_VALUE(7, g)
#define DOWSE_SDT_VALUES8(a, b, c, d, e, f, g, h) DOWSE_SDT_VALUES7(a, b, c, d, e, f, g) DOWSE_SDT_VALUE(8, h)
#define DOWSE_SDT_VALUES9(a, b, c, d, e, f, g, h, i) DOWSE_SDT_VALUES8(a, b, c, d, e, f, g, h) DOWSE_SDT_VALUE(9, i)
#define DOWSE_SDT_VALUES10(a, b, c, d, e, f, g, h, i, j) \
    DOWSE_SDT_VALUES9(a, b, c, d, e, f, g, h, i) DOWSE_SDT_VALUE(10, j)
#define DOWSE_SDT_VALUES11(a, b, c, d, e, f, g, h, i, j, k) \
    DOWSE_SDT_VALUES10(a, b, c, d, e, f, g, h, i, j) DOWSE_SDT_VALUE(11, k)
#define DOWSE_SDT_VALUES12(a, b, c, d, e, f, g, h, i, j, k, l) \
    DOWSE_SDT_VALUES11(a, b, c, d, e, f, g, h, i, j, k) DOWSE_SDT_VALUE(12, l)

#define DTRACE_PROBE1(provider, name, a) DOWSE_SDT_PROBE(#provider, #name, 1, DOWSE_SDT_VALUES1(a))
#define DTRACE_PROBE2(provider, name, a, b) DOWSE_SDT_PROBE(#provider, #name, 2, DOWSE_SDT_VALUES2(a, b))
#define DTRACE_PROBE3(provider, name, a, b, c) DOWSE_SDT_PROBE(#provider, #name, 3, DOWSE_SDT_VALUES3(a, b, c))
#define DTRACE_PROBE4(provider, name, a, b, c, d) DOWSE_SDT_PROBE(#provider, #name, 4, DOWSE_SDT_VALUES4(a, b, c, d))
#define DTRACE_PROBE5(provider, name, a, b, c, d, e) \
    DOWSE_SDT_PROBE(#provider, #name, 5, DOWSE_SDT_VALUES5(a, b, c, d, e))
#define DTRACE_PROBE6(provider, name, a, b, c, d, e, f) \
    DOWSE_SDT_PROBE(#provider, #name, 6, DOWSE_SDT_VALUES6(a, b, c, d, e, f))
#define DTRACE_PROBE7(provider, name, a, b, c, d, e, f, g) \
    DOWSE_SDT_PROBE(#provider, #name, 7, DOWSE_SDT_VALUES7(a, b, c, d, e, f, g))
#define DTRACE_PROBE8(provider, name, a, b, c, d, e, f, g, h) \
    DOWSE_SDT_PROBE(#provider, #name, 8, DOWSE_SDT_VALUES8(a, b, c, d, e, f, g, h))
#define DTRACE_PROBE9(provider, name, a, b, c, d, e, f, g, h, i) \
    DOWSE_SDT_PROBE(#provider, #name, 9, DOWSE_SDT_VALUES9(a, b, c, d, e, f, g, h, i))
#define DTRACE_PROBE10(provider, name, a, b, c, d, e, f, g, h, i, j) \
    DOWSE_SDT_PROBE(#provider, #name, 10, DOWSE_SDT_VALUES10(a, b, c, d, e, f, g, h, i, j))
#define DTRACE_PROBE11(provider, name, a, b, c, d, e, f, g, h, i, j, k) \
    DOWSE_SDT_PROBE(#provider, #name, 11, DOWSE_SDT_VALUES11(a, b, c, d, e, f, g, h, i, j, k))
#define DTRACE_PROBE12(provider, name, a, b, c, d, e, f, g, h, i, j, k, l) \
    DOWSE_SDT_PROBE(#provider, #name, 12, DOWSE_SDT_VALUES12(a, b, c, d, e, f, g, h, i, j, k, l))
/* clang-format on */

#endif
