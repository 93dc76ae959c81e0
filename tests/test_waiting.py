"""A dowse that is stopped or blocked holds no program up, and catches up when it is back. A busy one is waited for."""

import contextlib
import os
import pty
import random
import re
import signal
import subprocess
import termios
import time
from pathlib import Path

import live
import support
from live import await_true, read_line, status

COUNT = 'pid$target::t_plugged:entry, pid$target::t_work:entry { @[probefunc] = count(); } END { printa("%s %@d ", @); }'
# Far more than the tenth of a second that is promised, and far less than a wait for each request would take.
STALLED = max(2, support.PATIENCE / 30)
GAVE_UP = "gave up waiting for dowse"


class Case(live.TestCase):
    def waiter(self, *commands):
        return self.target(*commands, command=[support.program("waiter.c")])

    def stop(self, tracer):
        tracer.send_signal(signal.SIGSTOP)
        await_true(lambda: status(tracer.pid, "State")[0] == "T")

    def tell_promptly(self, target, *commands):
        start = time.monotonic()
        self.tell(target, *commands)
        self.assertLess(time.monotonic() - start, STALLED)

    def await_patches(self, pid, name):
        await_true(lambda: any(path.endswith(name) for path in live.changed_code(pid)) and status(pid, "TracerPid") == "0")

    def child_of(self, pid):
        return int(support.run(["pgrep", "-P", pid]).stdout)

    def record(self, target, *options, output="run.dowse"):
        tracer = self.start_dowse("record", "-Z", "--no-stacks", "--symbol", "t_work", "-o", self.folder / output,
                                  "-x", "bufsize=64k", *options, "-p", target.pid)
        self.await_patches(target.pid, "waiter")
        return tracer

    def probe_in_c(self, target, **options):
        if " xsave " not in Path("/proc/cpuinfo").read_text():
            self.skipTest("this CPU has no XSAVE")
        probes = self.save("probe.apc", 'probe thread { probe "t_plugged" in "waiter-1.so" { on_entry log($1); } }')
        tracer = self.start_dowse("run", "-u", probes, "--pid", target.pid, cwd=self.folder, **options)
        self.assertIn("probing pid", tracer.stderr.readline())
        return tracer

    def dropped(self):
        return sum(map(int, re.findall(r"^dowse: (\d+) drops?\b", self.said, re.MULTILINE)))


class Stopped(Case):
    def test_libraries_are_armed_when_it_is_back(self):
        target = self.waiter("load 1")
        tracer = self.attach(target.pid, COUNT)
        self.stop(tracer)
        self.tell_promptly(target, "unload 1", "use 100", "load 1", "load 2")
        tracer.send_signal(signal.SIGCONT)
        self.await_patches(target.pid, "waiter-1.so")
        self.await_patches(target.pid, "waiter-2.so")
        self.tell(target, "call 1", "call 2", "unload 1", "use 3")
        self.assertEqual(self.detach(tracer), ["t_plugged", "50"])
        self.assertIn(GAVE_UP, self.said)
        self.assertEqual(live.changed_code(target.pid), [])
        self.assert_unharmed(target)

    def test_children_and_programs_are_armed_when_it_is_back(self):
        for commands in (["exec"], ["fork"], ["fork", "exec"], ["load 1", "fork"]):
            with self.subTest(commands=commands):
                target = self.waiter()
                tracer = self.attach(target.pid, COUNT, "-Z", "-xfollow")
                self.stop(tracer)
                self.tell_promptly(target, *commands, "load 2")
                tracer.send_signal(signal.SIGCONT)
                pid = self.child_of(target.pid) if "fork" in commands else target.pid
                self.await_patches(pid, "waiter-2.so")
                self.tell(target, "work 5", "call 2")
                self.assertEqual(self.detach(tracer), ["t_work", "5", "t_plugged", "10"])
                self.assertEqual(live.changed_code(pid), [])
                self.assert_unharmed(target)

    def test_at_any_instant(self):
        target = self.waiter("churn 1")
        tracer = self.attach(target.pid, COUNT, "-Z", "-xfollow")
        chance = random.Random(1)
        for _ in range(25):
            time.sleep(chance.random() / 20)
            tracer.send_signal(signal.SIGSTOP)
            self.tell_promptly(target, "churn 0", "use 2", "churn 1")
            await_true(lambda: status(tracer.pid, "State")[0] == "T")
            tracer.send_signal(signal.SIGCONT)
        self.tell(target, "churn 0")
        self.detach(tracer)
        self.assertEqual(live.changed_code(target.pid), [])
        self.assert_unharmed(target)

    def test_not_while_it_holds_threads(self):
        target = self.waiter()
        for stop in (signal.SIGTSTP, signal.SIGSTOP):
            # A group of its own in this session, since the kernel ignores Ctrl-Z in one that is orphaned.
            with subprocess.Popen([support.DOWSE, "-qZxfollow", "-p", str(target.pid), "-n", live.ANNOUNCE + COUNT],
                                  stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, preexec_fn=os.setpgrp) as tracer:
                self.addCleanup(tracer.kill)
                self.assertEqual(read_line(tracer), "armed")
                try:
                    for _ in range(5):
                        print("exec", file=target.stdin, flush=True)
                        deadline = time.monotonic() + 0.2
                        while status(target.pid, "TracerPid") == "0" and time.monotonic() < deadline:
                            pass
                        tracer.send_signal(stop)
                        self.assertEqual(read_line(target), "done")
                        self.tell_promptly(target, "use 1")
                        tracer.send_signal(signal.SIGCONT)
                        self.await_patches(target.pid, "waiter")
                finally:
                    tracer.kill()
        self.assert_unharmed(target)

    def test_a_recording_drops_and_counts(self):
        for command in ("work 0", "filter"):
            with self.subTest(command):
                target = self.waiter()
                tracer = self.record(target, "--force")
                self.tell(target, command)
                self.stop(tracer)
                self.tell_promptly(target, "work 1000000")
                tracer.send_signal(signal.SIGCONT)
                self.detach(tracer)
                self.assertIn(2000000 - self.dropped(), range(1, 5000))
                self.assert_unharmed(target)

    def test_it_is_waited_for_if_the_user_says_so(self):
        target = self.waiter()
        tracer = self.record(target, "-x", "bufpolicy=wait")
        self.stop(tracer)
        print("work 100000", file=target.stdin, flush=True)
        time.sleep(0.3)
        tracer.send_signal(signal.SIGCONT)
        self.assertEqual(read_line(target), "done")
        self.detach(tracer)
        self.assertEqual(self.dropped(), 0)

    def test_probes_in_c(self):
        target = self.waiter("load 1")
        tracer = self.probe_in_c(target)
        self.stop(tracer)
        self.tell_promptly(target, "unload 1", "use 100", "load 1")
        tracer.send_signal(signal.SIGCONT)
        self.await_patches(target.pid, "waiter-1.so")
        self.tell(target, "call 1")
        self.detach(tracer)
        self.assertIn(GAVE_UP, self.said)
        self.assertEqual(len(support.dowse("report", self.folder / "waiter.apd").stdout.splitlines()), 10)
        self.assert_unharmed(target)


class Busy(Case):
    def test_one_that_is_starved_of_processor_time_is_waited_for(self):
        target = self.waiter()
        tracer = self.record(target)
        processor = {min(os.sched_getaffinity(0))}
        hog = self.start("sh", "-c", "while :; do :; done")
        os.sched_setaffinity(hog.pid, processor)
        time.sleep(0.1)
        for tid in map(int, os.listdir(f"/proc/{tracer.pid}/task")):
            os.sched_setaffinity(tid, processor)
            os.sched_setscheduler(tid, os.SCHED_IDLE, os.sched_param(0))
        print("work 300000\nuse 1", file=target.stdin, flush=True)
        time.sleep(1)
        hog.kill()
        self.assertEqual([read_line(target), read_line(target)], ["done", "done"])
        self.detach(tracer)
        self.assertEqual(self.dropped(), 0)
        self.assertNotIn(GAVE_UP, self.said)


class Blocked(Case):
    PRINT = 'pid$target::t_work:entry { printf("%d\\n", arg0); } '

    def assert_answered(self, target):
        """Every library and program is armed in time, which `assert_complete` checks."""
        self.tell_promptly(target, "work 300000", "use 20", "exec", "work 300000", "use 20", "exec", "use 1")

    def assert_complete(self, words, printed):
        self.assertEqual(words[-4:], ["t_plugged", "410", "t_work", "600000"])
        self.assertEqual(sum(word.isdigit() for word in words[:-4]) + self.dropped(), printed)
        self.assertNotIn(GAVE_UP, self.said)

    def test_output_in_a_pipe_that_nobody_reads(self):
        target = self.waiter()
        tracer = self.attach(target.pid, self.PRINT + COUNT, "-Z")
        self.assert_answered(target)
        self.assert_complete(self.detach(tracer), 600000)

    def test_messages_on_a_terminal_under_ctrl_s(self):
        terminal, screen = pty.openpty()
        for end in (terminal, screen):
            self.addCleanup(os.close, end)
        target = self.waiter()
        tracer = self.attach(target.pid, "pid$target::t_plugged:return { trace(*(int *)8); } " + COUNT, "-Z", stderr=screen)
        termios.tcflow(screen, termios.TCOOFF)
        self.assert_answered(target)
        termios.tcflow(screen, termios.TCOON)
        words = self.detach(tracer)
        self.said = os.read(terminal, 1 << 16).decode()
        self.assertIn("invalid address", self.said)
        self.assert_complete(words, 0)

    def test_a_slow_command(self):
        os.mkfifo(self.folder / "gate")
        target = self.waiter()
        script = 'pid$target::t_work:entry /!ran++/ { printf("before "); system("cat gate"); printf("after "); } '
        tracer = self.attach(target.pid, script + COUNT, "-Zw", cwd=self.folder)
        self.assert_answered(target)
        (self.folder / "gate").write_text("during ")
        words = self.detach(tracer)
        self.assertEqual(words[:3], ["before", "during", "after"])
        self.assert_complete(words, 0)

    def test_little_output_piles_up(self):
        target = self.waiter()
        tracer = self.attach(target.pid, 'pid$target::t_work:entry { printf("%4000d", arg0); }', "-b", "1m")
        self.tell(target, "work 1")
        before = int(status(tracer.pid, "RssAnon").split()[0])
        self.tell(target, *["work 30000"] * 10)
        time.sleep(0.2)
        self.assertLess(int(status(tracer.pid, "RssAnon").split()[0]) - before, 8000)

    def test_a_recording_into_a_pipe_that_nobody_reads(self):
        os.mkfifo(self.folder / "pipe")
        pipe = os.open(self.folder / "pipe", os.O_RDWR | os.O_NONBLOCK)
        self.addCleanup(os.close, pipe)
        target = self.waiter()
        self.record(target, output="pipe")
        with contextlib.suppress(BlockingIOError):
            while True:
                os.write(pipe, b"x")
        time.sleep(0.3)
        self.tell_promptly(target, "work 500000", "use 20")
        self.assert_unharmed(target)


class StrictMemory(Case):
    """Kernels on which /proc/PID/mem writes to code only for a ptracer."""

    OVERRIDE = "ptrace"

    @property
    def strict(self):
        return {"env": {**os.environ, "LD_PRELOAD": str(support.program("strict_memory.c")), "FORCE_OVERRIDE": self.OVERRIDE,
                        "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"}}

    def test_launched_with_libraries_children_and_exec(self):
        result = support.dowse("-qZxfollow", "-n", COUNT, "-c", support.program("waiter.c"), **self.strict,
                               input="use 2\nfork\nuse 1\nexec\nuse 1\nwork 3\n")
        self.assertEqual((result.stdout.split()[-4:], result.stderr), (["t_work", "3", "t_plugged", "40"], ""))

    def test_system_calls_from_the_start(self):
        output = self.output('syscall::write:entry { @ = count(); } END { printa("%@d", @); }', "-c",
                             support.program("waiter.c"), input="work 1\nwork 1\n", **self.strict)
        self.assertEqual(output.split(), ["done", "done", "done", "ok", "4"])

    def test_a_main_thread_that_ends_and_a_dowse_that_is_killed(self):
        target = self.waiter("load 2")
        killed = self.attach(target.pid, COUNT, **self.strict)
        killed.kill()
        killed.wait()
        tracer = self.attach(target.pid, COUNT, **self.strict)
        self.tell(target, "behead", "use 3", "call 2")
        self.assertEqual((self.detach(tracer), self.said), (["t_plugged", "40"], ""))
        self.assertEqual(live.changed_code(max(map(int, os.listdir(f"/proc/{target.pid}/task")))), [])
        self.assert_unharmed(target)

    def test_a_debugger_holds_the_process(self):
        support.need("strace")
        target = self.waiter()
        tracer = self.attach(target.pid, COUNT, "-Z", **self.strict)
        debugger = self.start("strace", "-o", "/dev/null", "-p", target.pid)
        await_true(lambda: status(target.pid, "TracerPid") != "0")
        self.tell(target, "use 2", "load 2", "call 2")
        self.assertNotIn(" rwxp ", Path(f"/proc/{target.pid}/maps").read_text())
        debugger.terminate()
        debugger.wait()
        self.assertEqual((self.detach(tracer), self.said), (["t_plugged", "30"], ""))
        self.assertEqual(live.changed_code(target.pid), [])
        self.assert_unharmed(target)

    def test_methods_added_at_run_time(self):
        script = "objc$target:::entry { @[probemod, probefunc] = count(); }"
        outputs = [self.output(script, "-Z", "-c", support.program("objc_changes.m"), **options) for options in ({}, self.strict)]
        self.assertIn("+late", outputs[0])
        self.assertEqual(*outputs)

    def test_probes_in_c(self):
        target = self.waiter()
        tracer = self.probe_in_c(target, **self.strict)
        self.tell(target, "use 2", "load 1", "call 1")
        self.detach(tracer)
        self.assertEqual(len(support.dowse("report", self.folder / "waiter.apd").stdout.splitlines()), 30)
        self.assertEqual(live.changed_code(target.pid), [])
        self.assert_unharmed(target)


class StrictestMemory(StrictMemory):
    OVERRIDE = "never"


class Yama(Case):
    def setUp(self):
        scope = Path("/proc/sys/kernel/yama/ptrace_scope")
        if os.environ.get("DOWSE_GUEST") and scope.exists():
            self.addCleanup(scope.write_text, scope.read_text())
            scope.write_text("1")
        if not scope.exists() or scope.read_text() != "1\n":
            self.skipTest("kernel.yama.ptrace_scope is not 1")
        built = support.program("waiter.c")
        self.program, *_ = (self.public(built.with_name(built.name + end)) for end in ("", "-1.so", "-2.so"))

    def test_the_daemon_of_a_launched_command_is_followed_and_reaped(self):
        tracer = self.start_dowse("-qZxfollow", "-n", COUNT, "-c", self.program, **self.ordinary_user)
        self.assertEqual(read_line(tracer), "done")
        self.tell(tracer, "daemon", "use 1", "exec", "work 4", "use 1")
        await_true(lambda: not support.run(["pgrep", "-r", "Z", "-P", tracer.pid]).stdout)
        self.assertEqual((self.collect(tracer), self.said), (["ok", "t_work", "4", "t_plugged", "20"], ""))

    def test_a_child_out_of_reach_is_named_with_the_cure(self):
        target = self.target(command=[self.program], **self.ordinary_user)
        tracer = self.attach(target.pid, COUNT, "-Zxfollow", **self.ordinary_user)
        self.tell(target, "fork", "work 4")
        child = self.child_of(target.pid)
        self.detach(tracer)
        self.assertRegex(self.said, f"cannot follow child {child}: .*ptrace_scope is 1.*\n.*sudo")
        self.assertRegex(self.said, f"process {child} keeps its probes")
        self.assert_unharmed(target)
