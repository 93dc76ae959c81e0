"""What current C libraries do that Debian 12's does not."""

import signal
import unittest

import live
import support
from support import dowse, program


class GuardsInsideMappings(live.TestCase):
    def guarded(self, *arguments):
        target = self.start(program("guarded.c"), *arguments, preexec_fn=live.allow_tracing)
        line = live.read_line(target)
        if line == "no guards":
            raise unittest.SkipTest("guard regions need Linux 6.13")
        self.assertEqual(line, "done")
        return target

    def finish(self, target):
        self.assertEqual((*target.communicate("go on\n", timeout=live.PATIENCE), target.returncode), ("ok\n", "", 0))

    def test_a_signal_frame_is_found_below_a_guard_and_above_one(self):
        for mode in "handler", "overflow":
            with self.subTest(mode):
                target = self.guarded(mode)
                tracer = self.attach(target.pid, "pid$target::t_load:entry, pid$target::t_load:return { @[probename] = count(); }")
                self.finish(target)
                self.assertEqual(self.collect(tracer), ["return", "1"])

    def test_an_errand_stays_on_its_own_threads_stack(self):
        probes = self.save("probe.apc", """#include <pthread.h>
            #include <unistd.h>
            probe program { on_entry { char here; if ((char *)pthread_self() - &here > 1 << 20) _exit(3); } }""")
        target = self.guarded("errand")
        tracer = self.start(support.DOWSE, "run", "-u", probes, "--pid", target.pid, cwd=self.folder)
        self.assertIn("probing pid", tracer.stderr.readline())
        tracer.send_signal(signal.SIGINT)
        self.assertEqual(tracer.wait(live.PATIENCE), 0)
        self.finish(target)


class Longjmp(support.TestCase):
    def test_a_system_call_before_filler_that_is_not_code(self):
        """As in the ____longjmp_chk of glibc 2.41."""
        result = dowse("-q", "-n", "syscall::getsid: /pid == $target/ { @[probename] = count(); }", "-c", program("filler.c"))
        self.assertEqual((result.stdout.split(), result.stderr), (["entry", "3", "return", "3"], ""))

    def test_a_call_that_cannot_be_watched_is_told_only_to_a_script_that_names_it(self):
        for name, is_told in ("write", False), ("getpgrp", True):
            said = dowse("-q", "-n", f"syscall::{name}:entry /pid == $target/ {{}}", "-c", program("filler.c")).stderr
            self.assertRegex(said, "cannot watch filler.* the entry of getpgrp" if is_told else "^$")

    def test_every_call_of_the_c_library_is_watched(self):
        for toolchain in [None] if support.CELL else [None, "debian13", "sid"]:
            with self.subTest(toolchain):
                result = dowse("-q", "-n", "syscall::: /pid == $target/ { @ = count(); }", "-c", program("tiny.c", toolchain))
                self.assertEqual((result.returncode, result.stderr), (0, ""))
