// System calls in awkward assembly: three of getsid, in a function that has filler after a call that does not return,
// and one of getpgrp, in a function where a jump may land on any instruction.
// build: gcc -O2 $SRC -o $OUT
__asm__(".text; .p2align 4; .type with_filler, @function\n"
        "with_filler: .cfi_startproc\n"
        "   test %edi, %edi; js 1f\n"
        "   xor %edi, %edi; mov $124, %eax; syscall\n"
        "   test %eax, %eax; jns 1f\n"
        "   push %rax; call abort@PLT\n"
        "   .fill 6, 1, 5\n"
        "1: mov %rax, %rdx; lea 1(%rdx), %rax; ret\n"
        ".cfi_endproc; .size with_filler, . - with_filler\n"
        ".p2align 4; .type anywhere, @function\n"
        "anywhere: .cfi_startproc\n"
        "   lea 1f(%rip), %rax; add %rdi, %rax; jmp *%rax\n"
        "1: mov $111, %eax; syscall\n"
        "   .rept 8; inc %edx; .endr\n"
        "   ret\n"
        ".cfi_endproc; .size anywhere, . - anywhere");

long with_filler(int), anywhere(long);

int main(void) {
    for (int i = 0; i < 3; i++)
        with_filler(i);
    return anywhere(0) < 0;
}
