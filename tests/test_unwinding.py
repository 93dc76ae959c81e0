"""Exceptions, cancellation and shadow stacks, where they meet dowse's code in the program."""

import re

import support
from support import dowse, program, run
from variants import VariantCase

EVERYWHERE = "pid$target::t_*:entry, pid$target::t_*:return"
CLAUSES = ["{ @ = count(); }", "/arg0 > 1/ { seen[arg0] = strjoin(probefunc, probename); @[ustack(), arg0 % 7] = sum(arg1 * arg2); }"]
QUICK_AND_SLOW = """static long calls;
probe thread {
    probe "t_leaf" {
#pragma nofloat
        on_entry { calls++; }
    }
    probe "t_has_frame" { on_entry { calls++; } on_exit { calls++; } }
}
"""


class Stepped(VariantCase):
    def setUp(self):
        if support.CELL == "musl":
            self.skipTest("the machine's unwinder is built for glibc")

    def check(self, output, mode):
        """The probes' own instructions are among the steps."""
        untraced = run([program("stepped.c"), *mode.split()]).stdout
        self.assertRegex(untraced, r"^\d+ steps, 0 wrong\n$")
        self.assertRegex(output, r"^\d+ steps, 0 wrong\n$")
        self.assertGreater(int(output.split()[0]), 2 * int(untraced.split()[0]))

    def check_script(self, descriptions, mode):
        for clause in CLAUSES:
            with self.subTest(clause=clause, mode=mode):
                self.check(self.trace(f"{descriptions} {clause}", f"{program('stepped.c')} {mode}").stdout, mode)

    def test_every_instruction_of_a_firing_unwinds(self):
        self.check_script(EVERYWHERE, "unwind")
        self.check_script(EVERYWHERE, "unwind fibre")

    def test_so_does_every_moved_instruction(self):
        self.check_script("pid$target::t_*:", "unwind")

    def test_so_does_a_probe_in_c(self):
        result = dowse("run", "-u", self.save("probe.apc", QUICK_AND_SLOW), "--", program("stepped.c"), "unwind", cwd=self.folder)
        self.check(result.stdout, "unwind")

    def test_each_return_is_that_of_a_call(self):
        self.check_script(EVERYWHERE, "shadow")
        self.check_script("pid$target::t_*:", "shadow")
        self.check_script("pid$target::t_*:", "shadow fibre")


class Exceptions(VariantCase):
    def setUp(self):
        if support.CELL in ("musl", "clang"):
            self.skipTest("it needs g++")

    def test_from_the_fault_of_a_moved_instruction(self):
        for flags in ["", "-static", "-static-libgcc -static-libstdc++"]:
            with self.subTest(flags):
                built = self.build("unwound.cc", f"g++ -O2 -fnon-call-exceptions -pthread {flags}")
                result = self.count("pid$target::t_*:entry", f"{built} fault")
                self.assertEqual((result.stdout, result.counts), ("0 missed, 0 not destroyed\n", {"t_load": 1, "t_catch": 1}))

    def test_under_a_probe_in_c(self):
        probes = self.save("probe.apc", 'probe thread { probe "t_load" { on_entry {} } probe "t_catch" { on_entry {} } }')
        result = dowse("run", "-u", probes, "--", program("unwound.cc"), "fault", cwd=self.folder)
        self.assertEqual(result.stdout, "0 missed, 0 not destroyed\n", result.stderr)

    def test_a_cancelled_thread_runs_its_destructors(self):
        for mode in ["busy", "blocked"]:
            with self.subTest(mode):
                result = self.trace("syscall::read: { @[ustack()] = count(); }", f"{program('unwound.cc')} {mode}")
                self.assertEqual(result.stdout, "0 missed, 0 not destroyed\n")


class Cancellation(VariantCase):
    def check(self, toolchain):
        result = self.trace("""syscall::sendto:entry { printf("%d %d %d %d\\n", arg2, arg3, arg4, arg5); }
                               syscall::recvfrom:return /arg0 >= 0/ { printf("%d\\n", arg0); }
                               syscall::recvfrom:entry /arg2 == 77/ { chill(5000000); }""",
                            program("cancelled.c", toolchain), "-w")
        self.assertEqual((result.stdout, result.lines), ("ok\n", ["5 16384 0 9", "5"]), result.stderr)
        self.assertIsNone(re.search("cannot", result.stderr))

    def test_one_that_comes_during_a_probe_is_not_lost(self):
        self.check(None)

    def test_nor_on_glibc_from_2_41(self):
        self.check("debian13")

    def test_nor_on_musl(self):
        self.check("musl")
