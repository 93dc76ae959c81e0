"""Getting into a running program and out again: it never notices, and a refusal gives the cause and the remedy."""

import itertools
import os
import resource
import shutil
import signal
import time
from pathlib import Path

import live
import support

COUNT = "pid$target:a.out:t_work:entry { @ = count(); }"
SPIN = "pid$target:a.out:t_spin:entry, pid$target:a.out:t_spin:return { @ = count(); }"


class Case(live.TestCase):
    def assert_counts(self, target, pid=None, script=COUNT, **options):
        tracer = self.attach(pid or target.pid, script, **options)
        self.tell(target, "call 1000")
        self.assertEqual(self.detach(tracer), ["1000"], self.said)

    def assert_refused(self, pid, cause, remedy, **options):
        tracer = self.start_dowse("-p", pid, "-n", COUNT, **options)
        said = tracer.communicate(timeout=live.PATIENCE)[1]
        self.assertEqual(tracer.returncode, 1, said)
        self.assertRegex(said, f"(?s){cause}.*\n.*{remedy}")

    def rounds(self, target, count, script):
        for _ in range(count):
            self.detach(self.attach(target.pid, script))


class BadPids(Case):
    def test_a_pid_that_is_gone(self):
        gone = self.start("true")
        gone.wait()
        self.assert_refused(gone.pid, f"{gone.pid}.*no such process", "pgrep")

    def test_a_zombie(self):
        zombie = self.start("true")
        live.await_true(lambda: live.status(zombie.pid, "State").startswith("Z"))
        self.assert_refused(zombie.pid, "zombie", "-c")

    def test_a_thread(self):
        target = self.target("block")
        tid = next(tid for tid in os.listdir(f"/proc/{target.pid}/task") if int(tid) != target.pid)
        self.assert_refused(tid, f"a thread of process {target.pid}", f"-p {target.pid}")

    def test_another_users_process(self):
        live.need_root()
        target = self.target()
        self.assert_refused(target.pid, "belongs to another user, root", "sudo", **self.ordinary_user)
        self.assert_unharmed(target)

    def test_an_undumpable_process(self):
        target = self.target("undumpable", **self.ordinary_user)
        self.assert_refused(target.pid, "undumpable", "sudo", **self.ordinary_user)
        self.assert_unharmed(target)

    def test_yama_forbids_attaching_but_not_launching(self):
        scope = Path("/proc/sys/kernel/yama/ptrace_scope")
        if not scope.exists() or scope.read_text().strip() != "1":
            self.skipTest("kernel.yama.ptrace_scope is not 1")
        program = self.public(support.program("attachee.c"))
        target = self.start(program, **self.ordinary_user)
        live.read_line(target)
        self.assert_refused(target.pid, "ptrace_scope", "-c", **self.ordinary_user)
        result = support.run([self.public(support.DOWSE), "-q", "-n", COUNT, "-c", program], input="call 7\n", **self.ordinary_user)
        self.assertEqual(result.stdout.split()[-1], "7")


class Debuggers(Case):
    def gdb(self, pid, *commands):
        support.need("gdb")
        return ["gdb", "-nx", "-q", "-iex", "set debuginfod enabled off", "-iex", "set auto-solib-add off", "-p", pid, *commands]

    def test_a_program_that_gdb_holds_is_refused(self):
        target = self.target()
        debugger = self.start(*self.gdb(target.pid))
        live.await_true(lambda: live.status(target.pid, "State").startswith("t"))
        self.assert_refused(target.pid, rf"process {debugger.pid} \(gdb\) is already tracing it", "detach")
        debugger.communicate("detach\nquit\n", timeout=live.PATIENCE)
        self.assert_counts(target)
        self.assert_unharmed(target)

    def test_gdb_attaches_during_a_trace(self):
        target = self.target()
        tracer = self.attach(target.pid, COUNT)
        self.tell(target, "call 10")
        result = support.run(self.gdb(target.pid, "-batch", "-ex", "info registers rip"))
        self.assertRegex(result.stdout, r"rip +0x", result.stderr)
        self.tell(target, "call 5")
        self.assertEqual(self.detach(tracer), ["15"])
        self.assert_unharmed(target)

    def test_dowse_ends_while_gdb_holds_the_program(self):
        target = self.target()
        tracer = self.attach(target.pid, COUNT)
        self.tell(target, "call 10")
        debugger = self.start(*self.gdb(target.pid))
        live.await_true(lambda: live.status(target.pid, "State").startswith("t"))
        self.assertEqual(self.detach(tracer), ["10"])
        debugger.communicate("detach\nquit\n", timeout=live.PATIENCE)
        self.assert_counts(target)
        self.assertEqual(live.changed_code(target.pid), [])
        self.assert_unharmed(target)


class BusyPrograms(Case):
    def test_a_program_that_allocates_constantly(self):
        target = self.target("allocate 3")
        self.rounds(target, 20, "pid$target:libc:malloc:entry, pid$target:libc:free:return { @ = count(); }")
        self.assert_unharmed(target)

    def test_no_wait_is_broken(self):
        target = self.target("wait")
        self.rounds(target, 10, "pid$target:libc:epoll_wait:, pid$target:libc:read:, pid$target:libc:*nanosleep: { @ = count(); }")
        self.assert_unharmed(target)

    def test_no_signal_is_lost(self):
        target = self.target("signals")
        self.rounds(target, 20, SPIN)
        self.assert_unharmed(target)

    def test_detaching_does_not_wait_for_a_blocked_call(self):
        target = self.target()
        tracer = self.attach(target.pid, 'pid$target:a.out:t_block:entry { printf("in\\n"); } pid$target:a.out:t_block:return { printf("out\\n"); }')
        self.tell(target, "block")
        self.assertEqual(live.read_line(tracer), "in")
        self.assertEqual(self.detach(tracer), [])
        self.assertEqual(live.changed_code(target.pid), [])
        self.assert_unharmed(target)

    def test_a_stopped_program_stays_stopped(self):
        target = self.target("spin 1")
        target.send_signal(signal.SIGSTOP)
        self.rounds(target, 2, SPIN)
        live.await_true(lambda: live.status(target.pid, "State").startswith("T"))
        target.send_signal(signal.SIGCONT)
        self.assert_unharmed(target)

    def test_a_program_whose_main_thread_has_ended(self):
        target = self.target("end-main-thread")
        live.await_true(lambda: live.status(target.pid, "State").startswith("Z"))
        self.assert_counts(target)
        self.assert_unharmed(target)


class ManyRounds(Case):
    slow = True

    def test_200_rounds_leave_a_busy_program_as_it_was(self):
        target = self.target("spin 4")
        descriptors = os.listdir(f"/proc/{target.pid}/fd")
        mappings = Path(f"/proc/{target.pid}/maps")
        before = mappings.read_text().count("\n")
        self.rounds(target, 200, SPIN)
        self.assertEqual(live.changed_code(target.pid), [])
        self.assertEqual(os.listdir(f"/proc/{target.pid}/fd"), descriptors)
        self.assertLess(mappings.read_text().count("\n"), before + 20, "each round leaves memory behind")
        self.assert_unharmed(target)


class Runtimes(Case):
    def check(self, program, script=COUNT):
        target = self.target(command=[program])
        self.assert_counts(target, script=script)
        self.assertEqual(live.changed_code(target.pid), [])
        self.assert_unharmed(target)

    def test_static_glibc(self):
        self.check(support.program("attachee_static.c"))

    def test_static_musl(self):
        self.check(f"{support.program('attachee_static.c')}-musl")

    def test_go(self):
        self.check(support.program("attachee_go.go"), "pid$target::main.t_work:entry { @ = count(); }")

    def test_10000_probes(self):
        self.check(support.program("attachee_static.c"), COUNT + " pid$target::filler_*:entry { @ = count(); }")

    def test_ctrl_c_at_any_moment_of_arming_10000_probes(self):
        target = self.target(command=[support.program("attachee_static.c")])
        for delay in (0.005, 0.01, 0.02, 0.04, 0.08, 0.16):
            tracer = self.start_dowse("-q", "-p", target.pid, "-n", "pid$target::filler_*:entry { @ = count(); }")
            time.sleep(delay)
            tracer.send_signal(signal.SIGINT)
            tracer.communicate(timeout=live.PATIENCE)
            self.assertEqual(live.changed_code(target.pid), [])
        self.assert_unharmed(target)


class Seccomp(Case):
    def check_refused(self, command, **options):
        target = self.target(command, **options)
        tasks = f"/proc/{target.pid}/task"
        own = int(live.status("self", "Seccomp_filters"))
        live.await_true(lambda: any(int(live.status(tid, "Seccomp_filters")) > own for tid in os.listdir(tasks)))
        self.assert_refused(target.pid, "seccomp", "(sandbox|-c)", **options)
        self.tell(target, "call 10")
        self.assert_unharmed(target)

    def test_a_strict_filter_is_refused(self):
        self.check_refused("sandbox")

    def test_a_ban_on_executable_mappings_is_refused(self):
        self.check_refused("no-executable-mappings")

    def test_a_filter_on_one_thread_is_refused(self):
        self.check_refused("sandbox-thread")

    def test_a_filter_that_cannot_be_read_is_refused(self):
        self.check_refused("sandbox-loosely", **self.ordinary_user)

    def test_root_reads_a_harmless_filter(self):
        if not int(live.status("self", "CapEff"), 16) >> 21 & 1 or live.status("self", "Seccomp") != "0":
            self.skipTest("reading filters needs CAP_SYS_ADMIN, outside any sandbox")
        target = self.target("sandbox-loosely")
        self.assert_counts(target)
        self.assert_unharmed(target)

    def test_a_filter_installed_after_attaching(self):
        for options in ({}, self.ordinary_user):
            with self.subTest(options):
                target = self.target(**options)
                tracer = self.attach(target.pid, COUNT + " pid$target:a.out:t_work:return { this->text = copyinstr(arg1); }", **options)
                self.tell(target, "sandbox", "call 3")
                self.assertEqual(self.detach(tracer), ["3"])
                self.assertEqual(live.changed_code(target.pid), [])
                self.assert_unharmed(target)


class UsersAndContainers(Case):
    def test_an_ordinary_user(self):
        target = self.target(**self.ordinary_user)
        self.assert_counts(target, **self.ordinary_user)
        self.assert_unharmed(target)

    def test_root_traces_an_ordinary_user(self):
        live.need_root()
        target = self.target(**self.ordinary_user)
        self.assert_counts(target)
        self.assert_unharmed(target)

    def contained(self, *unshare, **options):
        """The program is pid 1, at a path that holds another program outside, with a /dev/shm and a /proc of its own."""
        support.need("unshare")
        unshare = ["unshare", *unshare, "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
        if support.run([*unshare, "true"], **options).returncode != 0:
            self.skipTest("namespaces cannot be made here")
        inside = self.public_folder / "inside"
        inside.mkdir()
        shutil.copy("/bin/true", inside / "attachee")
        setup = 'mount -t tmpfs none /dev/shm && mount -t tmpfs none "$1" && cp "$2" "$1" && exec "$1/attachee"'
        target = self.target(command=[*unshare, "sh", "-c", setup, "sh", inside, self.public(support.program("attachee.c"))], **options)
        return target, int(Path(f"/proc/{target.pid}/task/{target.pid}/children").read_text())

    def test_mount_and_pid_namespaces(self):
        live.need_root()
        target, pid = self.contained()
        tracer = self.attach(pid, "pid$target:a.out:t_work:entry /pid == $target/ { @[execname] = count(); }")
        self.tell(target, "call 1000", "fork 10")
        self.assertEqual(self.detach(tracer), ["attachee", "1000"])
        self.assert_unharmed(target)

    def test_another_namespaces_proc_is_refused(self):
        live.need_root()
        _, pid = self.contained()
        for apart in (["unshare", "--pid", "--fork"], ["nsenter", "--mount", "--root", "--target", pid]):
            with self.subTest(apart[0]):
                result = support.run([*apart, support.DOWSE, "-n", "pid$target:a.out::entry", "-c", "/bin/echo ran"])
                self.assertEqual((result.returncode, result.stdout), (1, ""))
                self.assertRegex(result.stderr, "another pid namespace.*\n.*--mount-proc")

    def test_a_rootless_container(self):
        target, pid = self.contained("--map-root-user", **self.ordinary_user)
        self.assert_counts(target, pid, **self.ordinary_user)
        self.assert_unharmed(target)

    def test_a_program_whose_file_was_replaced(self):
        target = self.target(**self.ordinary_user)
        program = Path(target.args[0])
        program.unlink()
        shutil.copy("/bin/true", program)
        self.assert_counts(target, **self.ordinary_user)
        self.assert_unharmed(target)


class Children(Case):
    def count_with(self, *commands, arguments=()):
        target = self.target()
        tracer = self.attach(target.pid, COUNT, *arguments)
        self.tell(target, "call 1", *commands, "call 2")
        counted = self.detach(tracer)
        self.assertEqual(live.changed_code(target.pid), [])
        self.assert_unharmed(target)
        return counted

    def test_children_are_silent_and_that_is_said(self):
        self.assertEqual(self.count_with("fork 10", "vfork 100"), ["3"])
        self.assertIn("follow", self.said)

    def test_children_are_followed_on_request(self):
        self.assertEqual(self.count_with("fork 10", "vfork 100", arguments=["-x", "follow"]), ["113"])

    def test_tracing_carries_on_across_exec(self):
        self.assertEqual(self.count_with("exec /nonexistent", "call 10", f"exec {support.program('attachee.c')}"), ["13"])

    def set_user_id_program(self):
        live.need_root()
        if os.statvfs(self.public_folder).f_flag & os.ST_NOSUID or live.status("self", "NoNewPrivs") != "0":
            self.skipTest("set-user-ID programs have no effect here")
        program = self.public(Path(shutil.which("id")))
        os.chown(program, 65533, 65533)
        program.chmod(0o4755)
        return program

    def test_a_set_user_id_exec_keeps_its_privileges(self):
        program = self.set_user_id_program()
        tracer = self.start_dowse("-q", "-n", COUNT, "--", self.public(support.program("attachee.c")), **self.ordinary_user)
        output, said = tracer.communicate(f"call 3\nexec {program}\n", timeout=live.PATIENCE)
        self.assertIn("euid=65533", output)
        self.assertIn("set-user-ID", said)

    def test_a_set_user_id_command_is_refused(self):
        tracer = self.start_dowse("-n", "pid$target:libc:malloc:entry {}", "--", self.set_user_id_program(), **self.ordinary_user)
        self.assertRegex(tracer.communicate(timeout=live.PATIENCE)[1], "set-user-ID.*\n.*root")
        self.assertEqual(tracer.returncode, 1)


class Launching(Case):
    def test_the_shortest_command_is_seen(self):
        self.assertEqual(self.output('pid$target:libc:exit:entry { printf("%d", arg0); }', "-c", "false").strip(), "1")

    def test_a_command_sees_what_a_shell_would_give_it(self):
        def unusual_state():
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
            resource.setrlimit(resource.RLIMIT_NOFILE, (300, 400))

        with open(os.devnull) as extra:
            options = {"preexec_fn": unusual_state, "pass_fds": [extra.fileno()]}
            for command in (["grep", "^Sig[BIC]", "/proc/self/status"], ["cat", "/proc/self/limits"], ["ls", "/proc/self/fd"], ["env"]):
                with self.subTest(command):
                    traced = self.output("pid$target:libc:malloc:entry { calls++; }", "-o", self.folder / "trace", "--", *command, **options)
                    self.assertEqual(traced, support.run(command, **options).stdout)

    def test_a_missing_command(self):
        result = support.dowse("-n", COUNT, "-c", "no-such-command-anywhere")
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stderr, "no-such-command-anywhere: command not found\n.*PATH")


class KilledAndSecondTracers(Case):
    def test_the_target_outlives_dowse_and_the_next_one_cleans_up(self):
        for policy in ("switch", "wait"):
            with self.subTest(policy):
                target = self.target("spin 2")
                tracer = self.attach(target.pid, 'pid$target:a.out:t_work:entry { printf("%d\\n", arg1); } ' + SPIN,
                                     "-x", "bufsize=64k", "-x", f"bufpolicy={policy}")
                tracer.kill()
                tracer.wait()
                self.tell(target, "call 1000000", "fork 1000")
                self.assert_counts(target)
                self.assertEqual(live.changed_code(target.pid), [])
                self.assert_unharmed(target)

    def test_a_launched_command_outlives_dowse(self):
        tracer = self.start_dowse("-q", "-n", COUNT, "--", support.program("attachee.c"))
        self.assertEqual(live.read_line(tracer), "done")
        tracer.kill()
        self.assertEqual(tracer.communicate("call 1000\n", timeout=live.PATIENCE)[0], "done\nok\n")

    def test_a_second_dowse_shares_or_refuses(self):
        target = self.target()
        first = self.attach(target.pid, COUNT)
        second = self.start_dowse("-q", "-p", target.pid, "-n", f"{live.ANNOUNCE} {COUNT}")
        answer = live.read_line(second)
        self.tell(target, "call 1000")
        if answer == "armed":
            self.assertEqual(self.detach(second), ["1000"])
        else:
            self.assertRegex(answer, rf"status 1.*{first.pid}")
        self.assertEqual(self.detach(first), ["1000"])
        self.assertEqual(live.changed_code(target.pid), [])
        self.assert_unharmed(target)

    def test_of_two_at_once_each_counts_right_or_refuses(self):
        target = self.target()
        for _ in range(10):
            tracers = [self.start_dowse("-q", "-p", target.pid, "-n", f"{live.ANNOUNCE} {COUNT}") for _ in range(2)]
            armed = [tracer for tracer in tracers if live.read_line(tracer) == "armed"]
            self.assertTrue(armed)
            self.tell(target, "call 1000")
            for tracer in armed:
                self.assertEqual(self.detach(tracer), ["1000"], self.said)
        self.assertEqual(live.changed_code(target.pid), [])
        self.assert_unharmed(target)

    def test_the_targets_end_prints_the_aggregations(self):
        target = self.target()
        tracer = self.attach(target.pid, COUNT)
        self.tell(target, "call 7")
        target.kill()
        self.assertEqual(self.collect(tracer), ["7"])
        self.assertEqual(target.wait(live.PATIENCE), -signal.SIGKILL)


class KilledAtEachStep(Case):
    """The target is stopped, so it runs what the first dowse left only after the second has patched it."""

    STRIDE = int(os.environ.get("DOWSE_KILL_STRIDE", 5))  # a thread is in each stub for more ptrace calls than this

    def rounds_after_a_kill(self, script, command=None):
        support.need("strace")
        for call in itertools.count(1, self.STRIDE):
            target = self.target(command=command)
            time.sleep(0.002)
            target.send_signal(signal.SIGSTOP)
            first = support.run(["strace", "-o", "/dev/null", "-e", "trace=ptrace", "-e", f"inject=ptrace:signal=KILL:when={call}",
                                 "-E", "ASAN_OPTIONS=detect_leaks=0",  # which needs ptrace itself
                                 support.DOWSE, "-q", "-p", target.pid, "-n", script + " tick-1ms { exit(0); }"])
            second = self.attach(target.pid, script)
            target.send_signal(signal.SIGCONT)
            yield target, second
            if first.returncode != -signal.SIGKILL:
                break
        self.assertEqual(first.returncode, 0, first.stderr)
        self.assertGreater(call, 50)

    def test_a_thread_that_stands_where_the_patch_goes(self):
        for target, tracer in self.rounds_after_a_kill(SPIN, [support.program("spinner.c")]):
            target.send_signal(signal.SIGUSR1)
            self.assert_unharmed(target)
            self.collect(tracer)

    def test_a_thread_that_is_about_to_unmap_the_old_trampolines(self):
        for target, tracer in self.rounds_after_a_kill(COUNT):
            self.tell(target, "call 1000")
            self.assert_unharmed(target)
            self.assertEqual(self.collect(tracer), ["1000"])
