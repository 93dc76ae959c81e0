"""Return probes: no return address changes, and a tail call returns once, with the true value."""

import support
import variants

VALUES = 'pid$target::t_*:return { printf("%s %d\\n", probefunc, arg1); }'
COUNTS = 'pid$target::t_*:entry, pid$target::t_*:return { @[probename] = count(); } END { printa("%s %@d\\n", @); }'


class Returns(variants.VariantCase):
    def returns(self, mode, script, executable=None):
        """The script's lines. The program's are in `self.printed`, and dowse's remarks in `self.said`."""
        file = self.folder / "trace"
        file.unlink(missing_ok=True)
        result = support.dowse("-q", "-o", file, "-n", script, "--", executable or support.program("returns.c"), mode)
        self.printed, self.said = result.stdout.split(), result.stderr
        self.assertEqual((result.returncode, self.printed[-1:]), (0, ["ok"]), result.stderr)
        return [line for line in file.read_text().splitlines() if line]

    def test_strdup_gives_the_real_pointer(self):
        for flags in ("-Wl,-z,lazy", "-Wl,-z,now", "-fno-plt"):
            executable = self.build("returns.c", f"gcc -O2 -pthread -fexceptions {flags}")
            for probe in ("libc:strdup", "a.out:t_copy"):
                with self.subTest(flags=flags, probe=probe):
                    lines = self.returns("strdup", f'pid$target:{probe}:return {{ printf("%x\\n", arg1); }}', executable)
                    self.assertEqual((lines, self.said), (self.printed[:3], ""))

    def test_the_duration_includes_the_tail_call(self):
        lines = self.returns("slow", "pid$target::t_tail:entry { self->t = timestamp; }"
                                     'pid$target::t_tail:return { printf("%d", timestamp - self->t); }')
        self.assertGreaterEqual(int(lines[0]), 29_000_000)

    def test_a_frame_that_longjmp_left_does_not_return_with_the_next_call(self):
        self.assertEqual(self.returns("longjmp", VALUES), ["t_tail 14", "t_tail 28", "t_tail 42"])

    def test_a_tail_call_that_returns_on_another_thread(self):
        self.assertEqual(self.returns("coroutine", VALUES), ["t_tail 7000"])

    def test_a_computed_jump_waits_for_a_probed_function_and_says_when_it_cannot(self):
        script = VALUES + 'ERROR { printf("error\\n"); }'
        self.assertEqual(self.returns("computed", script), ["t_tail 14", "t_computed 14", "error"])
        self.assertIn("returns of t_computed fired early", self.said)

    def test_cancellation_runs_the_cleanups_of_probed_frames(self):
        everything = "pid$target:libc::entry, pid$target:libc::return /0/ {}"
        self.assertEqual(self.returns("cancel", everything + COUNTS), ["entry 2"])

    def test_backtrace_sees_probed_frames(self):
        self.assertEqual(self.returns("backtrace", COUNTS), ["entry 12", "return 12"])
