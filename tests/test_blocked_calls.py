"""A thread's transfer or wait goes on, as it would have, across an attach, a detach and the death of dowse."""

import os
import signal
import time

import live
from support import DOWSE, need, program

SCRIPT = "syscall:::return, pid$target:libc:*write*:return { fired++; }"
TRANSFERS = [("write", "pipe"), ("write", "terminal"), ("writev", "pipe"), ("writev", "tcp"), ("send", "unix"),
             ("sendmsg", "tcp"), ("sendfile", "tcp"), ("splice", "unix"), ("recv", "tcp"), ("recvmsg", "unix")]


class Blocked(live.TestCase):
    def blocked(self, *arguments):
        target = self.start(program("transfers.c"), *arguments, preexec_fn=live.allow_tracing)
        self.await_blocked(target)
        return target

    def await_blocked(self, target):
        self.assertEqual(live.read_line(target), "moved")
        live.await_true(lambda: live.status(target.pid, "State")[0] == "S")

    def move(self, target, order):
        target.stdin.write(order)
        target.stdin.flush()

    def test_each_transfer_completes(self):
        for arguments in TRANSFERS:
            with self.subTest(arguments):
                target = self.blocked(*arguments)
                tracer = self.attach(target.pid, SCRIPT)
                self.move(target, "+")
                self.await_blocked(target)
                self.detach(tracer)
                self.assertNotIn("short", self.said)
                tracer = self.attach(target.pid, SCRIPT)
                tracer.kill()
                self.move(target, ".")
                self.assertEqual(live.read_line(target), "whole")

    def test_its_return_is_seen_with_the_full_count(self):
        target = self.blocked("send", "unix")
        tracer = self.attach(target.pid, "pid$target:libc:send:return { trace(arg1); }")
        self.move(target, ".")
        self.assertEqual(self.collect(tracer), [str(1 << 20)])

    def test_a_handler_still_cuts_it_short(self):
        for arguments in (("write", "pipe"), ("recvmsg", "unix")):
            with self.subTest(arguments):
                target = self.blocked(*arguments)
                self.detach(self.attach(target.pid, SCRIPT))
                live.await_true(lambda: live.status(target.pid, "State")[0] == "S")
                target.send_signal(signal.SIGUSR1)
                self.assertEqual(live.read_line(target), "short")

    def test_no_timeout_starts_again(self):
        """Each waits for two seconds. It ends neither early, nor as late as one that began anew at the attach."""
        targets = {wait: self.blocked(wait) for wait in ("epoll_wait", "epoll_pwait", "sigtimedwait", "read")}
        time.sleep(1.2)
        for tracer in [self.start_dowse("-qn", SCRIPT + "tick-50ms { exit(0); }", "-p", target.pid) for target in targets.values()]:
            tracer.wait(live.PATIENCE)
        for wait, target in targets.items():
            outcome, milliseconds = live.read_line(target).split()
            self.assertEqual((wait, outcome, 1995 <= int(milliseconds) < 3150), (wait, "timeout", True), milliseconds)

    def test_dowse_may_be_killed_at_each_of_its_first_ptrace_calls(self):
        need("strace")
        for arguments, outcome in ((("write", "pipe"), "whole"), (("epoll_wait",), "timeout")):
            targets = [self.blocked(*arguments) for _ in range(8)]
            for number, target in enumerate(targets, 1):
                self.start("strace", "-o", os.devnull, "-e", f"inject=ptrace:signal=KILL:when={number}", DOWSE, "-qn",
                           SCRIPT + "tick-1ms { exit(0); }", "-p", target.pid).wait(live.PATIENCE)
            for target in targets:
                if outcome == "whole":
                    self.move(target, ".")
                self.assertEqual(live.read_line(target).split()[0], outcome)
