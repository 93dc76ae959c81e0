"""The scan for leaks reads every page that holds something, and no other."""

import select
import signal
import sys
import time

import live
import support
from test_instruments import DEFINITE, InstrumentCase


class SparseMemory(InstrumentCase):
    def scan(self, program):
        """The sizes of the lost blocks."""
        path = self.folder / "run.dowse"
        recorder = self.start(support.DOWSE, "record", "-q", "-i", "leaks", "-o", path, "--", program)
        before = int(live.read_line(recorder))
        start = time.monotonic()
        recorder.send_signal(signal.SIGUSR1)
        live.await_true(lambda: self.rows(path, "leaks/scans"))
        self.assertLess(time.monotonic() - start, support.PATIENCE / 10)
        after, said = recorder.communicate("\n", support.PATIENCE)
        self.assertLess(int(after) - before, 200)
        self.assertNotIn("could not be read", said)
        return sorted(size for kind, size in self.rows(path, "leaks/leaked", "kind", "size") if kind == DEFINITE)

    def test_a_vast_reservation_a_shared_file_and_stacks_with_inner_guards(self):
        self.assertEqual(self.scan(support.program("sparse.c")), [333, 444])

    def test_a_build_with_address_sanitizer(self):
        lost = self.scan(f"{support.program('sparse.c')}-asan")
        self.assertEqual([size for size in lost if size in range(100, 105)], [])


class Drops(InstrumentCase):
    def test_a_scan_that_may_have_missed_a_free_says_so(self):
        churn = "for _ in range(5000): libc.free(libc.malloc(999))"
        script = ("import ctypes as c, os; libc = c.CDLL(None); libc.malloc.restype = c.c_void_p; libc.free.argtypes = [c.c_void_p]\n"
                  "for size in range(9000, 9100): libc.malloc(size)\n"
                  f"print(flush=True); input()\n{churn}\nprint(flush=True); input()")
        recorder = self.start(support.DOWSE, "record", "-q", "-i", "leaks", "-x", "bufsize=16k", "-o", self.folder / "run.dowse",
                              "--", sys.executable, "-S", "-c", script)
        live.read_line(recorder)
        recorder.send_signal(signal.SIGSTOP)
        print(file=recorder.stdin, flush=True)
        live.read_line(recorder)
        recorder.send_signal(signal.SIGCONT)
        live.await_true(lambda: select.select([recorder.stderr], [], [], 0)[0])
        self.assertIn("may have been freed", recorder.communicate("\n", support.PATIENCE)[1])
