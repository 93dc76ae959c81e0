/* Awkward functions, written by hand, patched in this process. Function 0 of each module is the one that is called. */
#include "patch_rig.h"

/* A module is its code, then the offsets at which its functions start and end, after the numbers of both. */
#define MODULE(name, text)                                                                                             \
    extern const uint32_t name[];                                                                                      \
    __asm__(".pushsection .rodata.modules, \"a\"; .balign 64\n" #name "_code:\n"                                       \
            ".macro bound; 99: .subsection 1; .long 99b - " #name "_code; .subsection 0; .endm\n"                      \
            ".subsection 1; .balign 4\n" #name ": .long " #name " - " #name "_code, " #name "_end - " #name "_code, "  \
            "(" #name "_last - " #name " - 12) / 8; .subsection 0\n" text "\n" #name "_end:\n"                         \
            ".subsection 1\n" #name "_last: .purgem bound; .popsection")

#define FUNCTION(text) "bound\n" text "\nbound\n"
#define ALIGN ".balign 16, 0x90\n"
/* Long enough to give up ten bytes for another's relay. */
#define ROOMY "mov $1, %ecx; mov $2, %edx; mov $3, %esi; mov $4, %edi\n"

static void load_at(const uint32_t *module, uint64_t offset) {
    rig_reset();
    memcpy(rig.file + offset, (const uint8_t *)module - module[0], module[1]);
    for (size_t i = 0; i < module[2]; i++)
        rig_add_range(i, RIG_FILE_BASE + offset + module[3 + 2 * i], RIG_FILE_BASE + offset + module[4 + 2 * i]);
}

static void load(const uint32_t *module) {
    load_at(module, PAGE);
}

static void add_entries_and_exits(void) {
    for (size_t i = 0; i < rig.source.function_count; i++) {
        rig_add_point(PATCH_ENTRY, rig_entry(i));
        rig_add_exits(i);
    }
}

static void check_runs(void) {
    for (uint64_t argument = 0; argument < 8; argument++) {
        rig_trace(argument);
        rig_check_firings(argument);
    }
}

static void check_all_armed(void) {
    rig_plan();
    for (const struct patch_point *point = rig.points; point < rig.points + rig.point_count; point++)
        if (point->refusal)
            fail_msg("moment %d at %#lx: %s", point->moment, point->address, point->refusal);
    check_runs();
}

static void check_module(const uint32_t *module) {
    load(module);
    rig_open();
    add_entries_and_exits();
    check_all_armed();
}

static code_exit_vector exits_of(size_t function) {
    code_exit_vector found = {0};
    struct error err;
    assert_true(code_exits(rig.code, function, &found, &err));
    code_exit_vector kept = {arena_copy(&rig.arena, found.items, found.count * sizeof(*found.items)), found.count,
                             found.count};
    VECTOR_FREE(&found);
    return kept;
}

MODULE(packed, FUNCTION("call 1f; call 2f; call 3f; call 4f; call 5f;" ROOMY ROOMY "ret") FUNCTION("1: ret")
                   FUNCTION("2: xor %eax, %eax; ret") FUNCTION("3: ret") FUNCTION("4: lea 1(%rdi), %eax; ret")
                       FUNCTION("5:" ROOMY ROOMY ROOMY ROOMY ROOMY ROOMY "ret"));

static void functions_of_one_byte_with_no_padding(void **state) {
    (void)state;
    check_module(packed);
    for (size_t function = 1; function < 5; function++) {
        load(packed);
        rig_open();
        rig_add_point(PATCH_ENTRY, rig_entry(function));
        rig_add_exits(function);
        check_all_armed();
    }
}

MODULE(loops,
       FUNCTION("or $8, %edi; call 2f; mov $5, %edi; jmp 3f") ALIGN FUNCTION("2: mov %edi, %eax; shr %edi; jnc 2b; ret")
           ALIGN FUNCTION("3: xor %eax, %eax; 4: add %edi, %eax; dec %edi; jnz 4b; ret") ALIGN);

static void a_loop_to_the_first_byte_is_no_entry(void **state) {
    (void)state;
    load(loops);
    rig_open();
    add_entries_and_exits();
    rig_add_point(PATCH_BEFORE, rig_entry(1));
    check_all_armed();
}

MODULE(shared_tail,
       FUNCTION("test $1, %al; jz 1f; inc %ebx; jmp 2f") ALIGN FUNCTION(
           "1: mov %edi, %eax; 2: add %eax, %ebx; 3: ret") ".fill 300, 1, 0xcc\n" FUNCTION("dec %ebx; jmp 3b"));

static void jumps_from_other_functions_into_the_middle(void **state) {
    (void)state;
    check_module(shared_tail);
    assert_int_equal(exits_of(0).items[1].target, rig_entry(1) + 2);
}

MODULE(falling, FUNCTION("cmp $3, %edi; jb 2f") ALIGN FUNCTION("inc %eax") FUNCTION("add %eax, %ebx; ret")
                    ALIGN FUNCTION("2: ret") ALIGN);

static void running_on_into_the_next_function_is_an_exit(void **state) {
    (void)state;
    check_module(falling);
    assert_int_equal(exits_of(0).items[0].kind, CODE_EXIT_INDIRECT);
    assert_int_equal(exits_of(1).items[0].kind, CODE_EXIT_FALL);
    assert_int_equal(exits_of(1).items[0].target, rig_entry(2));
}

MODULE(tables,
       FUNCTION("push %rax; call 5f; pop %rax; and $1, %eax; lea 1f(%rip), %rdx; movslq (%rdx,%rax,4), %rax\n"
                "add %rdx, %rax; jmp *%rax; .balign 4; 1: .long 2f - 1b, 3f - 1b; 2: inc %ebx; 3: dec %ecx; ret")
           ALIGN FUNCTION("5: and $1, %eax; lea 6f(%rip), %rcx; lea 8f(%rip), %rdx; movslq (%rdx,%rax,4), %rax\n"
                          "add %rcx, %rax; jmp *%rax; 6: inc %ebx; 7: dec %ebx; ret") ALIGN "8: .long 0, 7b - 6b, -1");

static void tables_in_the_code_and_tables_of_label_offsets(void **state) {
    (void)state;
    check_module(tables);
    assert_int_equal(exits_of(0).count, 1);
    assert_int_equal(exits_of(1).count, 1);
}

MODULE(arithmetic,
       FUNCTION(ROOMY "and $3, %eax; lea 1f(%rip), %rdx; add %rdx, %rax; jmp *%rax; 1: cmc; cmc; cmc; cmc; cmc; ret")
           FUNCTION("ret"));

static void a_jump_by_arithmetic_may_land_anywhere(void **state) {
    (void)state;
    load(arithmetic);
    rig_open();
    struct patch_point *entry = rig_add_point(PATCH_ENTRY, rig_entry(0));
    uint64_t ret = rig_entry(1) - 1;
    rig_add_point(PATCH_BEFORE, ret - 4);
    rig_plan();
    assert_null(entry->refusal);
    check_runs();
}

MODULE(blocks,
       FUNCTION("and $3, %eax; shl $1, %eax; lea (%rax,%rax,2), %ecx; lea 1f(%rip), %rdx; add %rcx, %rdx; jmp *%rdx\n"
                "1: .rept 3; inc %ebx; inc %ebx; inc %ebx; .endr; dec %ebx; ret") FUNCTION(ROOMY "ret") ALIGN);

static void a_jump_into_blocks_of_one_size_lands_only_on_those(void **state) {
    (void)state;
    load(blocks);
    rig_open();
    add_entries_and_exits();
    assert_int_equal(exits_of(0).count, 1);
    rig_add_point(PATCH_BEFORE, rig_entry(1) - 5);
    check_all_armed();
}

MODULE(data_within,
       FUNCTION(
           "lea 1f(%rip), %rdx; add (%rdx), %eax; add 2f(%rip), %eax; call 3f; 4: .ascii \"\\303\\220\\303\"\n"
           "3: pop %rdx; add (%rdx), %bl; ret; 1: .fill 8, 1, 0x90; .byte 0xc3; 2: .byte 0x31, 0xc0, 0xc3, 0x48, 0xb8")
           FUNCTION("ret") ALIGN);

static void data_among_code_is_left_alone(void **state) {
    (void)state;
    load(data_within);
    rig_open();
    assert_int_equal(exits_of(0).count, 1);
    rig_add_point(PATCH_ENTRY, rig_entry(0));
    rig_add_exits(0);
    rig_plan();
    assert_null(rig.points[0].refusal);
    assert_null(rig.points[1].refusal);
    for (uint64_t at = rig_entry(1) - 14; at < rig_entry(1); at++)
        assert_false(rig_is_written(at));
    rig_trace(1);
    rig_patch();
    rig_check_result(1, 0);
    assert_int_equal(rig.firing_count, 2);
}

MODULE(subroutine, FUNCTION(ROOMY "call 1f; call 2f; 2: pop %rdx;" ROOMY "ret; 1: inc %eax; ret") ALIGN);

static void the_return_of_a_subroutine_within_is_no_exit(void **state) {
    (void)state;
    load(subroutine);
    rig_open();
    code_exit_vector exits = exits_of(0);
    assert_int_equal(exits.count, 1);
    assert_int_equal(exits.items[0].address, rig.ranges[0][0].end - 4);
}

MODULE(undecodable, FUNCTION(ROOMY "jz 1f; .byte 0x06; 1: ret") ALIGN);

static void code_that_does_not_decode_has_no_exits(void **state) {
    (void)state;
    load(undecodable);
    rig_open();
    code_exit_vector exits = {0};
    struct error err;
    assert_false(code_exits(rig.code, 0, &exits, &err));
    assert_non_null(strstr(err.message, "not understood"));
}

MODULE(prefix_skipped, FUNCTION(ROOMY "test $1, %al; jz 1f; lock; 1: incl (%r14); ret") ALIGN);

static void a_jump_over_a_lock_prefix(void **state) {
    (void)state;
    check_module(prefix_skipped);
}

MODULE(early_call, FUNCTION("push %rbx; call 1f; pop %rbx; ret") ALIGN FUNCTION("1: mov (%rsp), %rax; ret") ALIGN);

static void a_moved_call_stays_a_call_with_its_own_return_address(void **state) {
    (void)state;
    check_module(early_call);
    assert_int_equal(rig.result.rax, rig_entry(0) + 6 + rig.bias);
    assert_int_equal(rig.patch.writes[0].length, 6);
    assert_int_equal(rig.patch.writes[0].bytes[1], 0xe8);
}

MODULE(branch_tracking, FUNCTION("endbr64;" ROOMY "jmp 1f") ALIGN FUNCTION("1: endbr64; ret") ALIGN);

static void endbr64_stays_in_place(void **state) {
    (void)state;
    check_module(branch_tracking);
    assert_false(rig_is_written(rig_entry(0)) || rig_is_written(rig_entry(1)));
    assert_int_equal(rig.points[0].fires_at, rig_entry(0) + 4);
}

MODULE(only_endbr, FUNCTION("endbr64") FUNCTION(ROOMY ROOMY "ret") ALIGN);

static void a_function_may_be_only_endbr64(void **state) {
    (void)state;
    load(only_endbr);
    rig_open();
    rig_add_point(PATCH_ENTRY, rig_entry(0));
    check_all_armed();
}

MODULE(system_calls,
       FUNCTION("mov $39, %r8d; mov %r8d, %eax; test $1, %dil; jz 1f; mov $39, %eax; 1: syscall\n"
                "2: dec %r15d; jg 2b; mov $110, %eax; test $2, %dil; jz 3f; mov $39, %eax; 3: syscall; ret")
           ALIGN FUNCTION("mov $11, %eax; syscall; xor %rdi, %rdi; mov $60, %eax; syscall") ALIGN);

static void system_calls_stay_in_place_and_are_numbered(void **state) {
    (void)state;
    load(system_calls);
    rig_open();
    code_syscall_vector calls = {0};
    code_syscalls(rig.code, &calls);
    assert_int_equal(calls.count, 4);
    assert_int_equal(calls.items[0].number, 39);
    assert_int_equal(calls.items[1].number, CODE_SYSCALL_UNKNOWN);
    for (size_t i = 0; i < 2; i++) {
        rig_add_point(PATCH_BEFORE, calls.items[i].address);
        rig_add_point(PATCH_AFTER, calls.items[i].address);
    }
    check_all_armed();
    assert_false(rig_is_written(calls.items[0].address) || rig_is_written(calls.items[1].address));
    assert_int_equal(calls.items[3].stack_given_up_at, calls.items[2].address);
    struct patch_point *stackless = rig_add_point(PATCH_BEFORE, calls.items[3].address);
    rig_plan();
    assert_string_equal(stackless->refusal, "the thread has already given up its stack there");
    VECTOR_FREE(&calls);
}

/* The first check fails once, as if the stack had to grow. */
MODULE(
    go_function,
    FUNCTION(
        "1: cmp $12, %r15d; jae 2f; sub $24, %rsp; mov %rbp, 16(%rsp); add $24, %rsp; mov (%r14), %ecx; ret\n"
        "2: call 3f; jmp 1b") ".balign 32, 0xcc\n" FUNCTION("3: dec %r15d; ret") ".balign 32, 0xcc\n" FUNCTION("mov "
                                                                                                               "(%rax),"
                                                                                                               " %eax; "
                                                                                                               "ret") ".balign 32, 0xcc");

static void go_entries_follow_the_stack_check_and_no_fault_moves(void **state) {
    (void)state;
    load(go_function);
    for (size_t i = 0; i < 3; i++)
        rig.functions[i].is_go = true;
    rig_open();
    rig_add_point(PATCH_ENTRY, rig_entry(0));
    rig_add_exits(0);
    rig_add_point(PATCH_ENTRY, rig_entry(2));
    rig_plan();
    assert_int_equal(rig.point_count, 3);
    assert_int_equal(rig.points[0].fires_at, rig_entry(0) + 6);
    assert_non_null(rig.points[1].refusal); /* the load and the ret are too short, and the next block too near a call */
    assert_non_null(rig.points[2].refusal);
    rig_trace(0);
    rig_patch();
    rig_check_result(0, 0);
    assert_int_equal(rig.firing_count, 1);
}

MODULE(split, FUNCTION("push %rbx; test $1, %al; jnz 2f; 1: inc %eax; pop %rbx; ret")
                  ALIGN FUNCTION("2: test $2, %al; jz 1b; dec %eax; pop %rbx; ret") ALIGN);

static int frame_is_gone_in_split(void *self, uint64_t address) {
    (void)self;
    return address == rig_entry(0) || *rig_bytes(address) == 0xc3;
}

static void a_cold_part_that_was_not_joined_is_followed(void **state) {
    (void)state;
    load(split);
    rig.source.frame_is_gone = frame_is_gone_in_split;
    rig_open();
    code_exit_vector exits = exits_of(0);
    assert_int_equal(exits.count, 2);
    assert_int_equal(exits.items[1].address, rig.ranges[1][0].end - 1);
    VECTOR_EACH (exit, &exits)
        rig_add_point(PATCH_EXIT, exit->address)->function = 0;
    rig_plan();
    for (uint64_t argument = 0; argument < 4; argument++) {
        rig_trace(argument);
        rig_patch();
        rig_check_result(argument, 0);
        assert_int_equal(rig.firing_count, 1);
    }
}

MODULE(two_returns, FUNCTION("test $1, %al; jz 1f;" ROOMY "ret; 1:" ROOMY "ret") ALIGN);

static void a_group_is_armed_whole_and_fixed_code_is_kept(void **state) {
    (void)state;
    load(two_returns);
    struct code_range fixed = {rig.ranges[0][0].end - 6, rig.ranges[0][0].end};
    rig.source.fixed = &fixed;
    rig.source.fixed_count = 1;
    rig_open();
    rig_add_exits(0);
    rig_plan();
    assert_string_equal(rig.points[0].refusal, "the instruction must run at its own address");
    assert_string_equal(rig.points[1].refusal, rig.points[0].refusal);
    assert_int_equal(rig.patch.write_count, 0);
}

static void a_jump_across_a_page_boundary_is_avoided(void **state) {
    (void)state;
    load_at(two_returns, PAGE - 3);
    rig_open();
    add_entries_and_exits();
    check_all_armed();
    for (const struct patch_write *write = rig.patch.writes; write < rig.patch.writes + rig.patch.write_count; write++)
        assert_int_equal(write->address / PAGE, (write->address + write->length - 1) / PAGE);
}

MODULE(recovery,
       FUNCTION("lea 1f(%rip), %rax; ret") ALIGN FUNCTION("mov (%rdi), %eax; ret; 1: mov %esi, %eax; ret") ALIGN);

static void a_fault_that_a_handler_knows_by_address_stays(void **state) {
    (void)state;
    load(recovery);
    rig_open();
    struct patch_point *point = rig_add_point(PATCH_ENTRY, rig_entry(1));
    rig_plan();
    assert_non_null(point->refusal);
}

MODULE(resolver, FUNCTION("lea 1f(%rip), %rax; lea 2f(%rip), %rdx; lea 3f(%rip), %rcx; cmovz %rdx, %rax; ret")
                     FUNCTION("1: ret") FUNCTION("2: ret") "3: .long 0");

static void a_resolver_chooses_among_the_functions_that_it_names(void **state) {
    (void)state;
    load(resolver);
    rig_open();
    address_vector choices = {0};
    code_ifunc_choices(rig.code, 0, &choices);
    assert_int_equal(choices.count, 2);
    assert_int_equal(choices.items[0], rig_entry(1));
    assert_int_equal(choices.items[1], rig_entry(2));
    VECTOR_FREE(&choices);
}

static size_t origins_checked;

/* An unwinder that is told the origin must find the stack as it is at that instruction of the unpatched run. */
static uint64_t check_origin(uint64_t pc, uint64_t rsp) {
    static uint64_t shift;
    if (pc == rig_entry(0) + rig.bias)
        shift = rsp - rig.steps[0].state.rsp;
    uint64_t offset = pc - (uint64_t)(rig.memory + RIG_MODULE_SIZE);
    if (offset >= rig.patch.trampolines_size)
        return pc;
    struct patch_origins origins = patch_origins(rig.plan);
    const struct patch_origin *origin = origins.items;
    while (origin + 1 < origins.items + origins.count && origin[1].offset <= offset)
        origin++;
    bool is_seen = false;
    for (const struct step *step = rig.steps; step < rig.steps + rig.step_count; step++)
        is_seen |= step->address == origin->address && step->state.rsp + shift == rsp + origin->stack_depth;
    origins_checked = is_seen && origins_checked != SIZE_MAX ? origins_checked + 1 : SIZE_MAX;
    return pc;
}

static void origins_tell_the_stack_at_every_step(void **state) {
    (void)state;
    const uint32_t *modules[] = {early_call, loops, falling, tables};
    for (size_t i = 0; i < COUNT_OF(modules); i++) {
        check_module(modules[i]);
        origins_checked = 0;
        rig.on_step = check_origin;
        rig_check_result(7, TRAP_FLAG);
        rig.on_step = NULL;
        assert_in_range(origins_checked, 10, 1000);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(functions_of_one_byte_with_no_padding),
        cmocka_unit_test(a_loop_to_the_first_byte_is_no_entry),
        cmocka_unit_test(jumps_from_other_functions_into_the_middle),
        cmocka_unit_test(running_on_into_the_next_function_is_an_exit),
        cmocka_unit_test(tables_in_the_code_and_tables_of_label_offsets),
        cmocka_unit_test(a_jump_by_arithmetic_may_land_anywhere),
        cmocka_unit_test(a_jump_into_blocks_of_one_size_lands_only_on_those),
        cmocka_unit_test(data_among_code_is_left_alone),
        cmocka_unit_test(the_return_of_a_subroutine_within_is_no_exit),
        cmocka_unit_test(code_that_does_not_decode_has_no_exits),
        cmocka_unit_test(a_jump_over_a_lock_prefix),
        cmocka_unit_test(a_moved_call_stays_a_call_with_its_own_return_address),
        cmocka_unit_test(endbr64_stays_in_place),
        cmocka_unit_test(a_function_may_be_only_endbr64),
        cmocka_unit_test(system_calls_stay_in_place_and_are_numbered),
        cmocka_unit_test(go_entries_follow_the_stack_check_and_no_fault_moves),
        cmocka_unit_test(a_cold_part_that_was_not_joined_is_followed),
        cmocka_unit_test(a_group_is_armed_whole_and_fixed_code_is_kept),
        cmocka_unit_test(a_jump_across_a_page_boundary_is_avoided),
        cmocka_unit_test(a_fault_that_a_handler_knows_by_address_stays),
        cmocka_unit_test(a_resolver_chooses_among_the_functions_that_it_names),
        cmocka_unit_test(origins_tell_the_stack_at_every_step),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
