"""Probes that fire on fibres' and signal handlers' stacks, which may have no room for them."""

import live
from support import dowse, program
from variants import VariantCase

COUNTS = 'END { printa("%s %s %@d\\n", @); }'
# Each part of it calls the agent.
BUSY_CLAUSE = """{ @[probefunc, probename] = count(); seen[tid, probename] = strjoin(probefunc, lltostr(arg1));
                   @stacks[ustack()] = count(); }
                 pid$target::t_leaf:entry /copyinstr(arg0) != "cramped"/ { printf("wrong\\n"); } END { trunc(@stacks); }"""
RED_ZONE = 128
ACTION = """#include <stdio.h>
#include <string.h>
static long calls;
probe thread { probe "t_leaf" {
    on_entry { char text[4000]; snprintf(text, sizeof(text), "%3000ld", $2); calls += strlen(text) == 3000; }
    on_exit { calls++; }
} }
probe program { on_exit { printf("calls %ld\\n", calls); } }
"""


class Fibres(VariantCase):
    def check(self, mode, threads=1):
        result = self.trace(f"pid$target::t_*:entry, pid$target::t_*:return {BUSY_CLAUSE} {COUNTS}",
                            f"{program('fibres.c')} {mode} {RED_ZONE}")
        self.assertEqual((result.stdout, result.stderr), ("ok\n", ""))
        self.assertCountEqual(result.lines, [f"{function} {name} {1000 * threads}" for function in ["t_leaf", "t_tail"]
                                             for name in ["entry", "return"]])

    def test_entries_and_returns_keep_to_the_red_zone(self):
        self.check("fibre")

    def test_more_threads_than_side_stacks(self):
        self.check("threads", threads=80)

    def test_a_fibre_in_a_local_array(self):
        self.check("carved")

    def test_a_signal_stack(self):
        self.check("signal")

    def test_under_a_seccomp_filter(self):
        result = self.trace(f"pid$target::t_leaf:entry {{ @[probefunc, lltostr(arg1 > 0)] = count(); }} {COUNTS}",
                            f"{program('fibres.c')} filtered {RED_ZONE}")
        self.assertEqual((result.stdout, result.lines), ("ok\n", ["t_leaf 1 1000"]))

    def test_a_probe_within_a_function_takes_104_bytes_more(self):
        result = self.trace(f"pid$target::t_leaf:0 {BUSY_CLAUSE} {COUNTS}", f"{program('fibres.c')} fibre {RED_ZONE + 104}")
        self.assertEqual((result.stdout, result.lines), ("ok\n", ["t_leaf 0 1000"]))

    def test_no_signal_handler_runs_on_a_side_stack(self):
        result = self.trace(f"pid$target::t_*:entry {BUSY_CLAUSE}", f"{program('fibres.c')} storm")
        self.assertEqual(result.stdout, "ok\n")

    def test_a_stack_is_walked_from_where_the_program_was(self):
        lines = self.lines("pid$target::t_leaf:entry /arg1 == 1/ { ustack(2); }", f"{program('fibres.c')} fibre {RED_ZONE}")
        self.assertEqual([line.split("`")[1].split("+")[0] for line in lines], ["t_leaf", "work"])


class GreenThreads(live.TestCase):
    def check(self, clause):
        target = self.target(command=[program("green_threads.c")])
        for _ in range(4):
            tracer = self.attach(target.pid, f"pid$target::t_work:entry {clause}")
            self.tell(target, "", "", "")
            self.assertEqual(self.detach(tracer)[::2], ["green"], self.said)
            self.tell(target, "")
        self.assert_unharmed(target)

    def test_they_go_on_after_an_attach_and_a_detach(self):
        self.check('{ @["green"] = count(); }')

    def test_each_has_a_context_of_its_own(self):
        self.check("{ @[copyinstr(arg0)] = count(); }")


class ProbesInC(VariantCase):
    def probed(self, *arguments):
        result = dowse("run", "-u", self.save("probe.apc", ACTION), "--", program("fibres.c"), *arguments, cwd=self.folder)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result.stdout.splitlines()

    def test_actions_run_on_a_side_stack(self):
        for mode in ["fibre", "signal", "carved", "filtered"]:
            with self.subTest(mode):
                self.assertEqual(self.probed(mode, 240), ["ok", "calls 2000"])

    def test_no_signal_handler_runs_there(self):
        self.assertEqual(self.probed("storm")[0], "ok")


class Ocaml(VariantCase):
    CALLS = 2 * sum(range(101)) + 2000

    def test_every_function(self):
        result = self.trace("""pid$target:a.out::entry, pid$target:a.out::return { @all[ucaller] = count(); }
                               pid$target:a.out:*t_box*:entry { @ = count(); } END { printa("%@d\\n", @); trunc(@all); }""",
                            program("effects.ml", "ocaml"))
        self.assertEqual((result.stdout, result.lines), (f"total {self.CALLS}\n", [str(self.CALLS)]))

    def test_a_recording(self):
        result = dowse("record", "-q", "-o", self.folder / "r.dowse", "--symbol", "camlEffects*", "--", program("effects.ml", "ocaml"))
        self.assertEqual(result.stdout, f"total {self.CALLS}\n", result.stderr)

    def test_a_probe_in_c(self):
        result = dowse("run", "-u", "profile", "--", program("effects.ml", "ocaml"), cwd=self.folder)
        self.assertIn(f"total {self.CALLS}\n", result.stdout, result.stderr)
