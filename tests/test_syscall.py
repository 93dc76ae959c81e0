"""The syscall provider, against strace and against programs that know their own calls."""

import re
import sys

import live
import support
from support import dowse, need, program

COUNT = 'syscall:::entry { @[probefunc] = count(); } END { printa("= %s %@d\\n", @); }'


class Counts(support.TestCase):
    def counts(self, *command):
        """What dowse counts, and what strace does but for the exec that starts the command."""
        need("strace")
        ours = {name: int(count) for name, count in re.findall(r"^= (\w+) (\d+)$", self.output(COUNT, "--", *command), re.M)}
        self.assertEqual(ours.pop("exit_group"), 1)  # strace counts only calls that return
        table = support.run(["strace", "-f", "-c", "-U", "name,calls", *command]).stderr
        theirs = {name: int(count) for name, count in re.findall(r"^(?!total)(\w+) +(\d+)$", table, re.M)}
        self.assertEqual(theirs.pop("execve"), 1)
        return ours, theirs

    def test_ls(self):
        self.assertEqual(*self.counts("ls", "-lR", support.ROOT / "src"))

    def test_python(self):
        ours, theirs = self.counts(sys.executable, "-B", "-c", "import json, os, sqlite3; json.dumps(os.listdir('/'))")
        for name in "brk", "mmap":  # how the heap grows depends on where it lies
            self.assertAlmostEqual(ours.pop(name), theirs.pop(name), delta=4)
        self.assertEqual(ours, theirs)

    def test_go(self):
        ours, theirs = self.counts(program("go_files.go"), self.folder)
        scheduling = {"futex", "nanosleep", "sched_yield", "clone", "gettid", "getpid", "tgkill", "rt_sigreturn",
                      "rt_sigprocmask", "sigaltstack", "mmap", "munmap", "madvise", "epoll_pwait", "epoll_wait", "prctl"}
        self.assertEqual(ours["unlinkat"], 400)
        self.assertEqual(*({name: counts[name] for name in counts.keys() - scheduling} for counts in (ours, theirs)))

    def test_static_programs(self):
        for suffix in "-static", "-musl":
            ours, theirs = self.counts(f"{program('syscalls.c')}{suffix}")
            self.assertEqual(ours.pop("syscall_other"), 1)  # which strace does not count
            self.assertEqual(ours, theirs)


class Arguments(live.TestCase):
    def each_build(self, script, expected, *arguments):
        for suffix in "", "-static", "-musl":
            with self.subTest(suffix):
                lines = self.output(script, "--", f"{program('syscalls.c')}{suffix}", *arguments).splitlines()
                lines.remove("ok")
                self.assertEqual([line for line in lines if line], expected)

    def test_a_number_known_only_at_run_time(self):
        self.each_build('''
            syscall::sched_rr_get_interval:entry { printf("%d %d %d %d %d %d %d\\n", (int)arg0, arg1, arg2, arg3, arg4, (int)arg5, arg6); }
            syscall::sched_rr_get_interval:return { printf("%d %d %d\\n", arg0, arg1, errno); }''',
                        ["-11 22 33 44 55 66 0", "-1 -1 22"])

    def test_results_and_errno(self):
        self.each_build('''
            syscall::openat:entry /strstr(copyinstr(arg1), "/no/") != NULL/ { self->path = copyinstr(arg1); }
            syscall::openat:return /self->path != NULL/ { printf("%s %d %d\\n", self->path, arg0, errno); self->path = NULL; }
            syscall::write:return /arg0 == 3 && !seen++/ { printf("%d %d\\n", arg1, errno); }''',
                        ["/no/such/file -1 2", "3 0"])

    def test_errno_in_another_providers_probe(self):
        self.each_build('pid$target::after_failure:entry { printf("%d\\n", errno); }', ["2"])

    def test_a_call_in_the_programs_own_code(self):
        self.each_build('syscall::getpgid:return { @[ufunc(ucaller) ] = count(); } END { printa("%@d\\n", @); }', ["5"])

    def test_restarted_interrupted_and_cancelled_calls(self):
        self.each_build('''
            syscall::read:entry /arg2 == 1 && strstr(fds[arg0].fi_pathname, "pipe") != NULL/ { self->reads = 1; printf("read\\n"); }
            syscall::getsid:return { printf("getsid\\n"); }
            syscall::read:return /self->reads/ { printf("%d %d\\n", arg0, errno); self->reads = 0; }
            syscall::: { calls++; }''', ["read", "getsid", "1 0", "read", "getsid", "-1 4"], "blocked")

    def test_files(self):
        mount = support.run(["stat", "--format=%m", "/dev/null"]).stdout.strip()  # in a chroot, /dev may be a plain folder
        self.each_build('''
            syscall::write:entry /arg2 == 3 && arg0 > 2/ {
                printf("%s %s %s %s %d\\n", fds[arg0].fi_name, fds[arg0].fi_dirname, fds[arg0].fi_pathname,
                       fds[arg0].fi_mount, fds[arg0].fi_fs != "<none>"); }''', [f"null /dev /dev/null {mount} 1"])

    def test_vtimestamp_leaves_out_waiting(self):
        self.each_build('''
            syscall::read:entry /arg2 == 1 && strstr(fds[arg0].fi_pathname, "pipe") != NULL/ { self->wall = timestamp; self->cpu = vtimestamp; }
            syscall::read:return /self->wall/ {
                printf("%d\\n", vtimestamp > self->cpu && vtimestamp - self->cpu < (timestamp - self->wall) / 2);
                self->wall = 0; }''',
                        ["1", "1"], "blocked")

    def test_the_talks_first_script_without_root(self):
        script = 'syscall::openat:entry /execname == "syscalls"/ { printf("%s\\n", copyinstr(arg1)); ustack(50); }'
        result = support.run([self.public(support.DOWSE), "-q", "-n", script, "-c", self.public(program("syscalls.c"))],
                             **self.ordinary_user)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        self.assertRegex(result.stdout, r"/no/such/file\s+(libc.so.6`\S+\s+)*libc.so.6`\w*openat\S+\s+syscalls`main\S+\s[^/]+syscalls`_start")
        self.assertIn("libc.so.6\n", result.stdout)

    def test_a_call_that_is_blocked_across_attach_and_detach(self):
        target = self.start("cat", preexec_fn=live.allow_tracing)
        tracer = self.attach(target.pid, 'syscall::write:return { @ = sum(arg0); } syscall::read: { calls++; }')
        print("hello", file=target.stdin, flush=True)
        self.assertEqual(live.read_line(target), "hello")
        live.await_true(lambda: live.status(target.pid, "State").startswith("S"))
        self.assertEqual(self.detach(tracer), ["6"])
        self.assertEqual((*target.communicate("bye\n"), target.returncode), ("bye\n", "", 0))


class Notices(support.TestCase):
    def said(self, script):
        return dowse("-q", "-n", script, "-c", "true").stderr

    def test_open_gets_a_hint_unless_openat_is_probed_too(self):
        self.assertIn("try syscall::openat:entry", self.said("syscall::open:entry {}"))
        self.assertNotIn("openat", self.said("syscall::open:entry, syscall::openat:entry {}"))

    def test_a_clause_for_every_process_is_told_once(self):
        self.assertEqual(self.said("syscall::read:entry {} proc:::exit {}").count("only in the processes named"), 1)
        self.assertEqual(self.said("syscall::read:entry /pid == $target/ {}"), "")

    def test_a_mistyped_call(self):
        self.assertIn("did you mean 'write'", self.said("syscall::wrte:entry {}"))
        self.assertIn("did you mean 'write'", self.said("syscall::write_nocancel:entry {}"))

    def test_the_return_from_a_signal_is_refused(self):
        self.assertIn("cannot arm syscall::rt_sigreturn:entry", self.said("syscall::rt_sigreturn:entry {}"))
