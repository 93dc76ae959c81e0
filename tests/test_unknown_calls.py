"""System calls whose numbers have no name, in both engines."""

import errno
import re

import kernel
import support
from recordings import RecordingCase
from support import dowse, program

CALLS = [f"syscall_{name}" for name in (400, 511, 600, 1023, "other", "other", "other", 401, 999, "other")]


class InProcess(support.TestCase):
    engine = []

    def words(self, script):
        return self.output(script, *self.engine, "--", program("unknown_calls.c")).split()

    def test_each_enters_and_returns(self):
        words = self.words('''
            syscall:::entry /pid == $target && arg0 == 7/ { printf("%s %d ", probefunc, arg1); self->is_in = 1; }
            syscall:::return /self->is_in/ { printf("%s %d ", probefunc, errno); self->is_in = 0; }''')
        self.assertEqual(words, [str(word) for place, name in enumerate(CALLS) for word in (name, place, name, errno.ENOSYS)])

    def test_a_number_selects_its_call_whether_or_not_that_has_a_name(self):
        words = self.words('''syscall::syscall_600:, syscall::syscall_999:entry, syscall::syscall_470:entry /pid == $target/ {
                                  printf("%s:%s ", probefunc, probename); }''')
        self.assertEqual(words, ["syscall_600:entry", "syscall_600:return", "syscall_999:entry", "listns:entry"])


class InTheKernel(InProcess):
    engine = kernel.KERNEL

    def setUp(self):
        kernel.need_bpf()


class Names(RecordingCase):
    def test_the_instrument_records_them(self):
        path = self.record("-q", "-i", "syscalls", "--", program("unknown_calls.c"))
        self.assertEqual(self.said, "")
        self.assertLessEqual(set(CALLS), set(re.findall(r"syscall_\w+", self.report(path, "--format", "csv"))))

    def test_too_large_a_number_is_told_where_it_fires(self):
        self.assertIn("did you mean 'syscall_other'", dowse("-n", "syscall::syscall_5000:entry {}", "-c", "true").stderr)

    def test_every_call_in_the_kernels_headers_has_its_name(self):
        headers = support.run(["gcc", "-E", "-dM", "-include", "asm/unistd.h", "-xc", "/dev/null"]).stdout
        numbers = dict(re.findall(r"#define __NR_(\w+) (\d+)$", headers, re.MULTILINE))
        del numbers["rt_sigreturn"]
        script = ", ".join(f"syscall::syscall_{number}:entry" for number in numbers.values())
        listed = re.findall(r"(\w+) +entry$", dowse("-ln", script, "-c", "true").stdout, re.MULTILINE)
        self.assertGreater(len(numbers), 300)
        self.assertEqual(sorted(listed), sorted(numbers))
