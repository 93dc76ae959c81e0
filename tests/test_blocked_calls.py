"""A thread's transfer or wait goes on, as it would have, across an attach, a detach and the death of dowse."""

import os
import platform
import signal
import time

import live
from support import DOWSE, dowse, need, program, run

SCRIPT = "syscall:::return, pid$target:libc:*write*:return { fired++; }"
TRANSFERS = [("write", "pipe"), ("write", "terminal"), ("writev", "pipe"), ("writev", "tcp"), ("send", "unix"),
             ("sendmsg", "tcp"), ("sendfile", "tcp"), ("splice", "unix"), ("recv", "tcp"), ("recvmsg", "unix"),
             ("sendmmsg", "unix"), ("sendmmsg", "tcp")]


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

    def stopped_half_way(self, call):
        target = self.start(program("partial_reads.c"), call, preexec_fn=live.allow_tracing)
        self.await_blocked(target)
        self.detach(self.attach(target.pid, SCRIPT))
        return target.communicate(timeout=live.PATIENCE)[0].strip()

    def test_reads_reach_their_mark_and_batches_their_count(self):
        reads = ("read to mark", "readv to mark", "recvmsg to mark", "read terminal", "read terminal with timer")
        outcomes = {**dict.fromkeys(reads, "10 helloworld"), "recvmmsg packets": "2 helloworld",
                    "sendmmsg packets": "40"}
        for call, outcome in outcomes.items():
            with self.subTest(call):
                self.assertEqual(self.stopped_half_way(call), outcome)
                self.assertNotIn("short", self.said)

    def test_what_cannot_be_completed_is_said(self):
        self.assertEqual(self.stopped_half_way("readv small pieces to mark"), "5 hello")
        self.assertRegex(self.said, r"cut a transfer on its descriptor \d+ short, at 5 of 10 bytes")

    def test_its_return_is_seen_with_the_full_count(self):
        target = self.blocked("send", "unix")
        tracer = self.attach(target.pid, "pid$target:libc:send:return { trace(arg1); }")
        self.move(target, ".")
        self.assertEqual(self.collect(tracer), [str(1 << 20)])

    def test_a_handler_still_cuts_it_short(self):
        for arguments in (("write", "pipe"), ("recvmsg", "unix"), ("sendmmsg", "unix")):
            with self.subTest(arguments):
                target = self.blocked(*arguments)
                self.detach(self.attach(target.pid, SCRIPT))
                live.await_true(lambda: live.status(target.pid, "State")[0] == "S")
                target.send_signal(signal.SIGUSR1)
                self.assertEqual(live.read_line(target), "short")

    def test_nothing_below_a_fibre_is_written(self):
        for place in ("heap", "local", "thread"):
            with self.subTest(place):
                target = self.start(program("blocked_on_fibre.c"), place, preexec_fn=live.allow_tracing)
                self.await_blocked(target)
                self.detach(self.attach(target.pid, "pid$target::main:entry { fired++; }"))
                self.assertEqual(target.communicate()[0], "intact\n")

    def blocked_in_thread(self, build, *arguments):
        target = self.start(program("blocked_thread.cc").with_name(build), *arguments, preexec_fn=live.allow_tracing)
        thread = int(live.read_line(target))
        if not thread:
            self.skipTest("this kernel lets no process write to its vDSO")
        live.await_true(lambda: live.status(thread, "State")[0] == "S")
        self.detach(self.attach(target.pid, "syscall::getppid:entry { fired++; }"))
        return target

    def test_a_later_cancel_runs_the_destructors(self):
        for build, call in (("cancels", "write"), ("cancels", "wait"), ("cancels_static", "write"), ("cancels_stripped", "wait")):
            with self.subTest(build=build, call=call):
                self.assertIn("destroyed", self.blocked_in_thread(build, call).communicate()[0])
                self.assertNotIn("short", self.said)

    def test_without_room_for_unwind_rules_only_a_program_that_cancels_is_cut(self):
        for build, outcome in (("blocked_thread", "whole"), ("cancels", "short"), ("cancels_static", "short"),
                               ("cancels_stripped", "short")):
            if build == "cancels" and [int(part) for part in platform.libc_ver()[1].split(".")] > [2, 40]:
                continue  # it no longer unwinds from there
            with self.subTest(build):
                self.assertEqual(self.blocked_in_thread(build, "write", "cramped").communicate()[0], f"{outcome}\ndestroyed\n")
                self.assertEqual("cut a transfer" in self.said, outcome == "short")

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


class ProbesInC(live.TestCase):
    def compiled(self, text):
        self.save("p.apc", text)
        self.assertEqual(dowse("cc", "p.apc", cwd=self.folder).returncode, 0)
        return self.folder / "p.so"

    def probe(self, probes, target):
        tracer = self.start_dowse("run", "-u", probes, "--pid", target.pid, cwd=self.folder)
        self.addCleanup(tracer.kill)
        return tracer

    def test_a_long_action_makes_no_timeout_late(self):
        probes = self.compiled("""#include <sys/select.h>
        probe program { on_entry select(0, 0, 0, 0, &(struct timeval){1, 200000}); }""")
        targets = {wait: self.start(program("transfers.c"), wait, preexec_fn=live.allow_tracing)
                   for wait in ("select", "epoll_wait", "sigtimedwait", "sleep")}
        for target in targets.values():
            live.read_line(target)
            self.probe(probes, target)
        for wait, target in targets.items():
            outcome, milliseconds = live.read_line(target).split()
            self.assertEqual((wait, outcome, 1995 <= int(milliseconds) < 3150), (wait, "timeout", True), milliseconds)

    def test_attaching_uses_up_no_thread_local_storage(self):
        """With next to none to spare, a library that needs some must still load after many attaches."""
        probes = self.compiled('probe thread { int calls; probe "answer" { on_exit $return = ++calls + 100; } }')
        self.save("greedy.c", "__thread char room[SIZE] __attribute__((tls_model(\"initial-exec\"))); char *at(void) { return room; }")
        self.save("host.c", r"""#include <dlfcn.h>
        #include <pthread.h>
        #include <stdio.h>
        __attribute__((noinline)) long answer(void) { long one = 1; __asm__ volatile("" : "+r"(one)); return one; }
        static void *tell(void *unused) { printf("%ld\n", answer()); fflush(stdout); return unused; }
        int main(void) {
            for (pthread_t thread; getchar() != EOF; pthread_join(thread, tell(NULL)))
                pthread_create(&thread, NULL, tell, NULL);
            puts(dlopen("./greedy.so", RTLD_NOW) ? "loaded" : dlerror());
        }""")
        run(["cc", "-shared", "-fPIC", "-DSIZE=1200", "greedy.c", "-o", "greedy.so"], cwd=self.folder).check_returncode()
        run(["cc", "-pthread", "host.c", "-o", "host", "-ldl"], cwd=self.folder).check_returncode()
        target = self.start("./host", cwd=self.folder, preexec_fn=live.allow_tracing)
        for attach in range(16):
            tracer = self.probe(probes, target)
            self.assertIn("probing pid", tracer.stderr.readline())
            print(end="?", file=target.stdin, flush=True)
            self.assertEqual([live.read_line(target), live.read_line(target)], ["101", "101"])
            tracer.send_signal(signal.SIGKILL if attach % 4 == 0 else signal.SIGINT)
            tracer.wait(live.PATIENCE)
        self.assertEqual(target.communicate()[0], "loaded\n")
