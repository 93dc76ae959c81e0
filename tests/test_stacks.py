"""ustack() and its kin, from unwind tables."""

import re

import debugger
import support

FIRST = '/!seen++/ { printf("offset %d", arg0); ustack(500); exit(0); }'


class Stacks(support.TestCase):
    def stacks(self, mode, extra=""):
        """Each distinct stack at t_leaf, as function names."""
        script = extra + 'pid$target::t_leaf:entry { @[ustack(50)] = count(); } END { printa("%k--\\n", @); }'
        output = self.output(script, "--", support.program("stacks.c"), mode)
        return [[re.sub(r".*`|\+0x\w+$", "", line.strip()) for line in stack.splitlines() if line.strip()]
                for stack in output.split("--\n")[:-1]]

    def assert_as_gdb(self, function, command):
        returned = self.output(f"pid$target:a.out:{function}:return {FIRST}", "-xstacksymbols=0", "--", *command)
        exit_offset = int(re.search(r"offset (\d+)", returned)[1])
        listed = support.dowse("-l", "-n", f"pid$target:a.out:{function}:", "--", *command).stdout
        offsets = [int(name, 16) for name in re.findall(r" ([0-9a-f]+)$", listed, re.MULTILINE)]
        for name, offset in (("entry", 0), (f"{offsets[2]:x}", offsets[2]), ("return", exit_offset)):
            with self.subTest(name):
                output = self.output(f"pid$target:a.out:{function}:{name} {FIRST}", "-xstacksymbols=0", "--", *command)
                self.assertEqual(debugger.raw_stack(output), debugger.gdb_stack(self.folder, f"{function}+{offset}", command))

    def test_as_gdb_through_a_realigned_frame_and_libc(self):
        self.assert_as_gdb("t_leaf", [support.program("stacks.c")])

    def test_as_gdb_in_a_thread(self):
        self.assert_as_gdb("t_leaf", [support.program("stacks.c"), "thread"])

    def test_as_gdb_in_python(self):
        support.need("/usr/bin/python3.11")
        self.assert_as_gdb("PyFloat_FromString", ["/usr/bin/python3.11", "-S", "-c", "import json; json.loads('[1.5]')"])

    def test_through_signal_frames_the_vdso_and_trampolines(self):
        for mode in ("signals", "altstack"):
            stacks = self.stacks(mode, "pid$target::t_spin:entry, pid$target::t_spin:return /0/ {}")
            self.assertGreater(len(stacks), 2)
            for stack in stacks:
                self.assertEqual((stack[:2], stack[-1]), (["t_leaf", "on_signal"], "_start"), stack)
                self.assertEqual(stack[stack.index("main") - 1], "busy", stack)

    def test_on_a_coroutines_stack(self):
        self.assertEqual(self.stacks("coroutine")[0][:2], ["t_leaf", "in_coroutine"])

    def test_a_stack_that_cannot_be_finished_is_marked(self):
        [stack] = self.stacks("no-tables")
        self.assertEqual(stack[:2], ["t_leaf", "no_tables"])
        self.assertRegex(" ".join(stack[2:]), "^.?(stack )?cut short")

    def test_the_caller_the_depth_and_the_registers(self):
        script = ("pid$target::t_leaf:entry { ufunc(ucaller); umod(ucaller); uaddr(uregs[R_PC]); "
                  'printf(" %d %d %d", ustackdepth, uregs[R_RDI] == arg0, *(uint64_t *)uregs[R_SP] == ucaller); }')
        depth = len(debugger.gdb_stack(self.folder, "t_leaf", [support.program("stacks.c")]))
        self.assertEqual(self.output(script, "--", support.program("stacks.c")).split(),
                         ["stacks`compare", "stacks", "stacks`t_leaf", str(depth), "1", "1"])

    def test_stacks_of_two_frames_tell_a_hundred_callers_apart(self):
        script = "pid$target::r_leaf:entry, pid$target::r_leaf:return { @stacks[ustack(2)] = count(); @[ucaller] = count(); }"
        output = self.output(script + ' END { printa("%k stack %@d\\n", @stacks); printa("%x caller %@d\\n", @); }',
                             "--", support.program("recorded.c"), "places")
        self.assertEqual(output.count("`places+0x"), 200)
        self.assertEqual(sorted(map(int, re.findall(r"stack (\d+)", output))), sorted([*range(1, 101)] * 2))
        self.assertEqual(sorted(map(int, re.findall(r"caller (\d+)", output))), [*range(2, 201, 2)])

    def test_a_library_that_was_unloaded_keeps_its_names(self):
        script = 'pid$target::t_first:entry, pid$target::t_second:entry { @[ufunc(uregs[R_PC])] = count(); }'
        output = self.output(script, "-Z", "--", support.program("dlopen.c"))
        self.assertEqual(sorted(re.findall(r"(\S+`\S+) +(\d+)", output)),
                         [("dlopen-1.so`t_first", "2000"), ("dlopen-2.so`t_second", "2000")])
