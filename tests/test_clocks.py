"""Time stays on dowse's clock, in order, in time namespaces and in programs that have given up the cycle counter."""

import functools
import re
import time
import unittest

import kernel
import live
import support

TIMES = 'pid$target:a.out:l_event:entry { printf("%d %d %d\\n", arg0, timestamp, walltimestamp); }'
PROBE = 'probe thread { probe "l_event" { on_entry { ap_TimeT now; ap_GetTime(&now); log($1, " ", now); } } }'
SECOND = 10**9
CLOCK_GETTIME, PRCTL = 228, 157
CLOCKSOURCE = "/sys/devices/system/clocksource/clocksource0/current_clocksource"


def shifted(seconds):
    return ["unshare", "--time", "--fork", f"--monotonic={seconds}"]


@functools.cache
def need_namespaces():
    support.need("unshare")
    if support.run([*shifted(-1), "unshare", "--mount", "true"]).returncode:
        raise unittest.SkipTest("it cannot make time and mount namespaces")


class ClockCase(live.TestCase):
    @property
    def limited(self):
        return support.program("limited.c")

    def without_cycles(self):
        """Words before a command, for which the kernel seems not to trust the cycle counter."""
        need_namespaces()
        return ["unshare", "--mount", "sh", "-c", f'mount --bind "$0" {CLOCKSOURCE} && exec "$@"', self.save("source", "hpet\n")]

    def timed(self, *command):
        """Runs it, and notes the span of the monotonic and the wall clock."""
        start = time.monotonic_ns(), time.time_ns()
        result = support.run(command, cwd=self.folder)
        self.spans = list(zip(start, (time.monotonic_ns(), time.time_ns())))
        self.assertEqual(result.returncode, 0, result.stderr)
        self.said = result.stderr
        return result.stdout

    def assert_in_time(self, output, count, shift=0):
        """Lines of a number from 1, a time on a clock that is `shift` seconds ahead, and perhaps the wall's."""
        rows = [list(map(int, line.split())) for line in output.splitlines() if line[:1].isdigit()]
        self.assertEqual([row[0] for row in rows], list(range(1, count + 1)), self.said)
        for row in rows:
            for value, (start, end) in zip([row[1] - shift * SECOND, *row[2:]], self.spans):
                self.assertTrue(start - SECOND // 100 <= value <= end + SECOND // 100, (row, start, end))

    def check_script(self, before, *command, count, shift=0, arguments=()):
        self.assert_in_time(self.timed(*before, support.DOWSE, "-q", *arguments, "-n", TIMES, "--", *command), count, shift)

    def check_probe(self, before, *commands, count, shift=0):
        if not (self.folder / "times.so").exists():
            self.timed(support.DOWSE, "cc", self.save("times.apc", PROBE))
        self.timed(*before, support.DOWSE, "run", "-u", "./times.so", "-d", "log", "--", self.limited, *commands)
        self.check_log(count, shift)

    def check_log(self, count, shift=0):
        report = support.dowse("report", "-t", "log", cwd=self.folder).stdout
        self.assert_in_time(re.sub(r"(?m)^ *\S+ +\d+ +", "", report), count, shift)
        start, end = self.spans[0]
        for line in report.splitlines():
            self.assertTrue(0 < float(line.split()[0]) * SECOND < end - start, line)


class CycleCounter(ClockCase):
    WAYS = [(["events=2", "no-cycles", "events=2", "thread=2"], 6), (["no-cycles-in-thread=2", "events=2"], 5),
            (["events=2", "no-cycles", f"filter={CLOCK_GETTIME}", "events=2"], 4)]

    def test_given_up_while_traced(self):
        for commands, count in self.WAYS:
            with self.subTest(commands):
                self.check_script([], self.limited, *commands, count=count)
                self.check_probe([], *commands, count=count)
        self.check_script([], self.limited, "no-cycles", "child=3", count=3, arguments=["-x", "follow"])

    def test_the_vdso_would_read_it_too(self):
        self.check_script(self.without_cycles(), self.limited, *self.WAYS[0][0], count=6)
        self.check_probe(self.without_cycles(), *self.WAYS[0][0], count=6)

    def test_given_up_before_the_attach(self):
        for commands in (["no-cycles"], ["no-cycles", f"filter={PRCTL}"]):
            if len(commands) > 1:
                live.need_root()
            with self.subTest(commands):
                start = time.monotonic_ns()
                target = self.target(*commands, command=[self.limited])
                tracer = self.attach(target.pid, TIMES.replace("walltimestamp", '""').replace("%d\\n", "%s\\n"))
                self.tell(target, "events=2", "thread=2")
                words = self.detach(tracer)
                self.spans = [(start, time.monotonic_ns())]
                self.assert_in_time("\n".join(map(" ".join, zip(words[::2], words[1::2]))), 4)
                self.assert_unharmed(target)

                target = self.target(*commands, command=[self.limited])
                tracer = self.start(support.DOWSE, "run", "-u", self.save("times.apc", PROBE), "-d", "log", "--pid", target.pid,
                                    cwd=self.folder)
                self.assertIn("probing pid", tracer.stderr.readline())
                self.tell(target, "events=2", "thread=2")
                self.detach(tracer)
                self.spans = [(start, time.monotonic_ns())]
                self.check_log(4)
                self.assert_unharmed(target)


class Namespaces(ClockCase):
    def setUp(self):
        need_namespaces()

    def test_dowse_the_program_and_its_children_each_in_their_own(self):
        commands = ["events=2", "shift=70000", "child=2", "events=2", "enter", "events=2", "shift=-2", "child=2", "thread=2"]
        for clock in ([], self.without_cycles()):
            for shift in (0, -3, 5000):
                with self.subTest(f"{bool(clock)} {shift}"):
                    before = [*clock, *(shifted(shift) if shift else [])]
                    self.check_script(before, self.limited, *commands, count=12, shift=shift, arguments=["-x", "follow"])
                    self.check_probe(before, "events=2", "shift=70000", "enter", "events=2", count=4, shift=shift)

    def test_a_program_that_is_started_in_one(self):
        script = TIMES.replace("a.out", "limited")
        output = self.timed(*self.without_cycles(), support.DOWSE, "-q", "-Z", "-x", "follow", "-n", script, "--", *shifted(9000),
                            self.limited, "events=3")
        self.assert_in_time(output, 3)

    def test_attaching_to_one_that_has_another_ready_for_its_children(self):
        start = time.monotonic_ns(), time.time_ns()
        starter = self.target(command=[*shifted(9000), self.limited])
        self.tell(starter, "shift=400")
        pid = open(f"/proc/{starter.pid}/task/{starter.pid}/children").read().strip()
        tracer = self.start(*self.without_cycles(), support.DOWSE, "-q", "-p", pid, "-n", f"{live.ANNOUNCE} {TIMES}")
        self.assertEqual(live.read_line(tracer), "armed")
        self.tell(starter, "events=3")
        self.assert_unharmed(starter)
        output, self.said = tracer.communicate(timeout=live.PATIENCE)
        self.spans = list(zip(start, (time.monotonic_ns(), time.time_ns())))
        self.assert_in_time(output, 3)

    def check_samples(self, *arguments):
        script = """BEGIN { begun = timestamp; }
                    profile-997 /pid == $target/ { @ = sum(timestamp - begun < 60000000000ULL && timestamp > begun); }"""
        for shift in (-3, 5000):
            output = self.timed(*shifted(shift), support.DOWSE, "-q", *arguments, "-n", script, "--", self.limited, "spin=100")
            self.assertGreater(int(output.split()[-1]), 30, self.said)

    def test_samples(self):
        self.check_samples()

    def test_the_kernel_engine(self):
        kernel.need_bpf()
        for shift in (-3, 5000):
            self.check_script(shifted(shift), self.public(self.limited), "events=2", "shift=400", "enter", "events=2", count=4,
                              shift=shift, arguments=kernel.KERNEL)
        self.check_samples(*kernel.KERNEL)
