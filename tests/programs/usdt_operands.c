// Static probes with notes written by hand, so that each form of operand and each kind of damage is sure to occur.
// build: gcc -O2 $SRC -o $OUT
#include <stdio.h>

#define NOTE(site, base, semaphore, strings)                                                                           \
    ".pushsection .note.stapsdt, \"\", @note; .balign 4\n"                                                             \
    ".4byte 8, 993f - 992f, 3; .asciz \"stapsdt\"\n"                                                                   \
    "992: .8byte " site ", " base ", " semaphore "\n" strings "\n993: .balign 4; .popsection\n"
#define NAMED(name, arguments) ".asciz \"dowse_operands\", \"" name "\", \"" arguments "\""
#define PROBE(name, arguments) "990: nop\n" NOTE("990b", "base", "0", NAMED(name, arguments))

long table[8] = {10, 11, 12, 13, 14, -15, 16, 17};
short halves[2] = {-2, 3};
double ratio = 1.5;
unsigned short first_semaphore, second_semaphore;

__asm__(".pushsection .stapsdt.base, \"a\"; base: .byte 0; .popsection\n"
        ".text; .globl fire; .type fire, @function; fire: .cfi_startproc\n"
        "push %r13; .cfi_adjust_cfa_offset 8; push %rbp; .cfi_adjust_cfa_offset 8; push $-77; .cfi_adjust_cfa_offset 8\n"
        "movabs $0x8000000080008182, %rax; mov $0x1fe, %r13d; movsd ratio(%rip), %xmm0; cvtsd2ss %xmm0, %xmm9\n"
        PROBE("in__registers", "1@%al -1@%al 1@%ah -1@%ah 2@%ax -2@%ax 4@%eax -4@%eax -8@%rax 1@%r13b -1@%r13b")
        PROBE("constants", "-1@$-1 1@$-1 -2@$65535 4@$-2 -4@$-2 -8@$-9223372036854775807 8@$0x123456789a")
        PROBE("floats", "8f@%xmm0 4f@%xmm9 8f@ratio(%rip)")
        "lea table+96(%rip), %rbp; mov $2, %eax\n"
        PROBE("in__memory", "8@table(%rip) -8@40+table(%rip) 8@table+8(%rip) -8@(%rsp) 8@-96(%rbp,%rax,8) "
                            "-2@halves(%rip) 2@halves(%rip) -1@40+table(%rip) 8@-80(%rbp,%rax,4)")
        PROBE("lost", "8@missing(%rip) garbage!( -4@$7")
        PROBE("several", "-4@$1") PROBE("several", "-4@%eax") PROBE("several", "-8@table(%rip)")
        "990: nop\n" NOTE("990b", "0", "0", NAMED("zero__base", "-4@$5"))
        "990: nop\n" NOTE("990b + 4096", "base + 4096", "0", NAMED("moved", "-4@$6"))
        "990: mov %eax, %eax\n" NOTE("990b", "base", "0", NAMED("no__nop", ""))
        "990: nop\n" NOTE("990b", "base", "fire", NAMED("bad__semaphore", ""))
        "990: nop\n" NOTE("990b", "base", "0", ".asciz \"dowse_operands\", \"cut\"; .ascii \"8@\"")
        "990: nop\n" NOTE("990b", "base", "first_semaphore", NAMED("guarded", ""))
        "990: nop\n" NOTE("990b", "base", "second_semaphore", NAMED("guarded", ""))
        "lea text(%rip), %rax\n" PROBE("declared", "-4@$3 8@%rax")
        "pop %rax; .cfi_adjust_cfa_offset -8; pop %rbp; .cfi_adjust_cfa_offset -8; pop %r13; .cfi_adjust_cfa_offset -8\n"
        "ret; .cfi_endproc; .size fire, . - fire\n"
        ".pushsection .rodata; text: .asciz \"typed text\"; .popsection\n"
        ".pushsection .note.dowse, \"\", @note; .balign 4; .4byte 6, 993f - 992f, 1; .asciz \"dowse\"; .balign 4\n"
        "992: .asciz \"dowse_operands\", \"declared\", \"typedef int count_t;\", \"1\", \"char *\", \"\", \"0\", \"count_t\", \"\"\n"
        "993: .balign 4; .popsection\n");

void fire(void);

int main(void) {
    fire();
    if (first_semaphore || second_semaphore)
        printf("semaphores %d %d\n", first_semaphore, second_semaphore);
}
