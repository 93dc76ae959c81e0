"""The proc provider."""

from collections import Counter

import support
from support import program


class Proc(support.TestCase):
    def lines(self, script, mode, *options):
        return self.output(script, *options, "--", program("family.c"), mode).strip().splitlines()

    def test_threads(self):
        lines = self.lines('''
            proc:::lwp-create { printf("create %d\\n", args[0]->pr_lwpid != tid && args[1]->pr_pid == pid); }
            proc:::lwp-start, proc:::lwp-exit { printf("%s %d\\n", probename, tid != pid); }
            proc:::create { printf("wrong\\n"); }
            proc:::exit { printf("exit %d\\n", args[0] == CLD_EXITED); }''', "threads")
        self.assertEqual(Counter(lines), {"create 1": 3, "lwp-start 1": 3, "lwp-exit 1": 3, "lwp-exit 0": 1, "exit 1": 1})

    def test_the_stack_that_makes_a_thread(self):
        output = self.output("proc:::lwp-create { @[ustack()] = count(); }", "--", program("family.c"), "threads")
        self.assertRegex(output, r"pthread_create\S+\s+family`main\S+\s[^[]+family`_start\S+\s+3")

    def test_children_are_announced_but_silent(self):
        lines = self.lines('''
            proc:::create { printf("%s %d\\n", args[0]->pr_fname, args[0]->pr_ppid == pid && args[0]->pr_pid != pid); }
            proc:::start, proc:::exec, proc:::exit { printf("%s\\n", probename); }''', "children")
        self.assertEqual(lines, ["family 1"] * 3 + ["exit"])

    def test_a_c_library_with_no_symbols(self):
        """clone3 is then known only by an unwind entry, which ends before its system call."""
        for mode, expected in ("threads", "lwp-start"), ("children", "create"):
            output = self.output("proc:::lwp-start, proc:::create { @[probename] = count(); }", "--",
                                 f"{program('family.c')}-stripped", mode)
            self.assertEqual(output.split(), [expected, "3"])

    def test_followed_children(self):
        lines = self.lines('''
            proc:::create { printf("%d create\\n", args[0]->pr_pid); }
            proc:::start, proc:::exec, proc:::exec-success, proc:::exit /pid != $target/ {
                printf("%d %s\\n", pid, probename); }''', "children", "-x", "follow")
        lives = {}
        for pid, event in map(str.split, lines):
            lives.setdefault(pid, []).append(event)
        for life in lives.values():
            life.remove("create")
        self.assertEqual(list(lives.values()), [["start", "exit"]] * 2 + [["start", "exec", "exec-success", "exit"]])

    def test_exec_keeps_thread_variables(self):
        script = '''
            proc:::exec { self->was = execname; self->keyed[1] = 7; printf("exec %s\\n", args[0]); }
            proc:::exec-failure { printf("failure %d\\n", args[0]); }
            proc:::exec-success { printf("%s to %s %d\\n", self->was, execname, self->keyed[1]); }
            syscall::execve:return { printf("return %d\\n", errno); }'''
        for more in "", "pid$target:libc:getpgid:entry {}":
            self.assertEqual(self.lines(script + more, "exec"), ["exec /no/such/program", "failure 2", "return 2",
                                                                 "exec /bin/true", "family to true 7", "return 0"])

    def test_a_receiver_goes_by_its_execname(self):
        link = self.folder / "linked"
        link.symlink_to("/bin/sh")
        script = 'proc:::signal-send { printf("%s %s", execname, args[1]->pr_fname); }'
        self.assertEqual(self.output(script, "--", link, "-c", "kill -CONT $$").split(), ["linked", "linked"])

    def test_signals(self):
        lines = self.lines('''
            proc:::signal-send { self->sent++;
                printf("%s %d %d\\n", args[1]->pr_fname, args[2], args[0]->pr_lwpid == args[1]->pr_pid); }
            proc:::exit { printf("%s %d %d %d\\n", execname, pid == $target, args[0] == CLD_KILLED, self->sent); }''',
                           "signals")
        self.assertEqual(lines, ["family 10 1", "sleep 18 1", "sleep 9 1", "family 9 1", "family 1 1 4"])
