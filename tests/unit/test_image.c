/* Reads this very process's libc, and checks the unwind rows against libdw's and the names against the loader's. */
#include "image/address_space.h"
#include "image/demangle.h"
#include "image/objc.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <dlfcn.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

struct library {
    struct image *image;
    void *handle;
    struct link_map *map;
};

static int open_libc(void **state) {
    static struct library libc;
    struct error err;
    libc.handle = dlopen("libc.so.6", RTLD_LAZY);
    dlinfo(libc.handle, RTLD_DI_LINKMAP, (void *)&libc.map);
    libc.image = image_open(open(libc.map->l_name, O_RDONLY | O_CLOEXEC), libc.map->l_name, -1, NULL, &err);
    *state = &libc;
    return libc.image ? 0 : -1;
}

static int close_libc(void **state) {
    struct library *libc = *state;
    image_close(libc->image);
    return dlclose(libc->handle);
}

static void check_against_libdw(Dwarf_CFI *cfi, uint64_t address, struct abi_unwind_rule rule) {
    Dwarf_Frame *frame;
    Dwarf_Op *operations, storage[3];
    size_t count;
    assert_int_equal(dwarf_cfi_addrframe(cfi, address, &frame), 0);
    assert_int_equal(dwarf_frame_cfa(frame, &operations, &count), 0);
    assert_int_equal(operations->number, rule.cfa_register);
    assert_int_equal((int64_t)operations->number2, rule.cfa_offset);
    if (rule.rbp_offset != ABI_UNWIND_SAME) {
        assert_int_equal(dwarf_frame_register(frame, ABI_RBP, storage, &operations, &count), 0);
        assert_int_equal(count == 2 ? (int64_t)operations[1].number : 0, rule.rbp_offset);
    }
    free(frame);
}

static void rows_equal_libdws(void **state) {
    struct library *libc = *state;
    int descriptor = open(libc->map->l_name, O_RDONLY | O_CLOEXEC);
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(descriptor, ELF_C_READ_MMAP, NULL);
    Dwarf_CFI *cfi = dwarf_getcfi_elf(elf);
    struct image_unwind_rows rows = image_unwind_rows(libc->image);
    size_t checked = 0;
    for (size_t i = 0; i + 1 < rows.count; i++) {
        struct abi_unwind_rule rule = rows.items[i].rule;
        uint64_t last = rows.items[i + 1].address - 1;
        assert_true(rows.items[i].address <= last);
        assert_int_equal(image_unwind_rule_at(libc->image, last).kind, rule.kind);
        if (rule.kind == ABI_UNWIND_REGISTER) {
            check_against_libdw(cfi, rows.items[i].address, rule);
            check_against_libdw(cfi, last, rule);
            checked++;
        }
    }
    assert_true(checked > 10000);
    dwarf_cfi_end(cfi);
    elf_end(elf);
    close(descriptor);
}

static void symbols_equal_the_loaders(void **state) {
    struct library *libc = *state;
    struct address_space *space = address_space_open();
    address_space_add(space, libc->image, libc->map->l_addr);
    const char *names[] = {"getpid", "qsort_r", "realpath", "pthread_cond_wait"}; /* the last two have old versions */
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        uint64_t address = (uintptr_t)dlsym(libc->handle, names[i]);
        assert_int_equal(image_symbol(libc->image, names[i]) + libc->map->l_addr, address);
        struct address_name name = address_space_name(space, address + 1);
        assert_string_equal(name.module, "libc.so.6");
        assert_string_equal(name.function, names[i]);
        assert_int_equal(name.function_start, address);
    }
    assert_null(address_space_name(space, 1).module);
    address_space_close(space);
}

static void the_signal_stub_is_fixed(void **state) {
    struct library *libc = *state;
    struct sigaction action = {.sa_handler = SIG_IGN};
    sigaction(SIGUSR2, &action, NULL);
    struct {
        uint64_t handler, flags, restorer, mask;
    } installed;
    syscall(SYS_rt_sigaction, SIGUSR2, NULL, &installed, sizeof(installed.mask));
    uint64_t stub = installed.restorer - libc->map->l_addr;
    struct image_ranges fixed = image_fixed_code(libc->image);
    assert_int_equal(fixed.count, 1);
    assert_in_range(stub, fixed.items[0].start, fixed.items[0].end - 1);
    assert_int_equal(image_unwind_rule_at(libc->image, stub - 1).kind, ABI_UNWIND_SIGNAL);
    assert_true(image_function_at(libc->image, stub)->is_signal_stub);
}

static void names_demangle(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"main", "main"},
        {"_Zbroken", "_Zbroken"},
        {"_ZNK3geo5Shape4areaEv", "geo::Shape::area"},
        {"_ZL6helperi.isra.0", "helper.isra.0"},
        {"_ZN4core3ptr13drop_in_place17h0123456789abcdefE.llvm.42", "core::ptr::drop_in_place"},
        {"_ZN29_$LT$a..B$u20$as$u20$c..D$GT$3fmt17h0123456789abcdefE", "<a::B as c::D>::fmt"},
        {"_RNvCs1234_7mycrate3foo", "mycrate::foo"},
    };
    struct arena arena = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(demangle(&arena, cases[i][0], DEMANGLE_NAME), cases[i][1]);
    arena_free(&arena);
}

static void large_structs_return_in_memory(void **state) {
    (void)state;
    const char *in_memory[] = {"{?=dddd}24@0:8d16", "{R={P=dd}{S=dd}}16@0:8", "{?=cdc}16@0:8", "r{?=[17c]}16@0:8"};
    const char *in_registers[] = {
        "{_NSRange=QQ}16@0:8", "^{?=dddd}16@0:8", "(?=[2d]q)16@0:8", "{?=^{Big=dddd}b64I3}", "v16@0:8", "{{{", ""};
    for (size_t i = 0; i < COUNT_OF(in_memory); i++)
        assert_true(objc_returns_in_memory(in_memory[i]));
    for (size_t i = 0; i < COUNT_OF(in_registers); i++)
        assert_false(objc_returns_in_memory(in_registers[i]));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_equal_libdws),
        cmocka_unit_test(symbols_equal_the_loaders),
        cmocka_unit_test(the_signal_stub_is_fixed),
        cmocka_unit_test(names_demangle),
        cmocka_unit_test(large_structs_return_in_memory),
    };
    return cmocka_run_group_tests(tests, open_libc, close_libc);
}
