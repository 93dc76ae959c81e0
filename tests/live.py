"""For tests that attach to a running program: a target that obeys commands, and a dowse that runs beside it."""

import ctypes
import functools
import os
import re
import select
import shutil
import signal
import struct
import time
import unittest
from pathlib import Path

import support

PATIENCE = support.PATIENCE
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}
# The awkward programs that count their own calls, and print `expect FUNCTION ENTRIES RETURNS`.
TARGETS = ["coroutines.c", "dlopen.c", "exceptions.cc", "fork_exec.c", "goroutines.go", "longjmp.c", "panic.rs",
           "registers.c", "signals.c", "static_glibc.c", "static_musl.c", "switch_cold.c", "tail_calls.c", "threads.c",
           "tiny.c"]
# A tick fires only once the probes are armed.
ANNOUNCE = 'BEGIN { announced = 0; } tick-5ms /!announced/ { announced = 1; printf("armed\\n"); }'

prctl = ctypes.CDLL(None).prctl


def allow_tracing():
    """Run in a child before its exec, so that its sibling may attach under Yama: PR_SET_PTRACER, to anyone."""
    prctl(0x59616D61, ctypes.c_long(-1), 0, 0, 0)


def need_root():
    if os.geteuid() != 0:
        raise unittest.SkipTest("it needs root")


def status(pid, field):
    return re.search(rf"^{field}:\s*(.*)$", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)[1]


def await_true(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.002)


def read_line(child):
    """Unbuffered, so that communicate() may follow."""
    line = b""
    while not line.endswith(b"\n"):
        assert select.select([child.stdout], [], [], PATIENCE)[0], f"{child.args[0]} is silent"
        byte = os.read(child.stdout.fileno(), 1)
        if not byte:
            return f"{line.decode()}[status {child.wait(PATIENCE)}] {child.stderr.read() if child.stderr else ''}"
        line += byte
    return line.decode().rstrip("\n")


def code_segments(file):
    """The file offset and size of each executable segment."""
    table, entry_size, count = struct.unpack_from("<Q14xHH", file, 32)
    headers = (struct.unpack_from("<IIQ16xQ", file, table + i * entry_size) for i in range(count))
    return [(offset, size) for kind, flags, offset, size in headers if kind == 1 and flags & 1]


def changed_code(pid):
    """The files whose code in the process is not what it is on disk."""
    changed = []
    mappings = re.findall(r"^(\w+)-(\w+) r-xp (\w+) \S+ \d+ +(/(?!memfd:).*)$", Path(f"/proc/{pid}/maps").read_text(), re.MULTILINE)
    assert mappings
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for *numbers, path in mappings:
            start, end, mapped_offset = (int(number, 16) for number in numbers)
            file = Path(path).read_bytes()
            for offset, size in code_segments(file) if file.startswith(b"\x7fELF") else []:
                low, high = max(offset, mapped_offset), min(offset + size, mapped_offset + end - start)
                if low < high and os.pread(memory.fileno(), high - low, start + low - mapped_offset) != file[low:high]:
                    changed.append(path)
    return changed


class TestCase(support.TestCase):
    @functools.cached_property
    def public_folder(self):
        self.folder.chmod(0o777)
        return self.folder

    def public(self, executable):
        """A copy that any user can run, wherever the build is."""
        copy = self.public_folder / executable.name
        return copy if copy.exists() else Path(shutil.copy(executable, copy))

    @property
    def ordinary_user(self):
        """Options that run a command without privileges."""
        return {**NOBODY, "cwd": self.public_folder} if os.geteuid() == 0 else {}

    def target(self, *commands, command=None, **options):
        """Starts attachee.c, or another `command` that behaves like it, and gives it `commands`."""
        command = command or [self.public(support.program("attachee.c"))]
        target = self.start(*command, preexec_fn=allow_tracing, **options)
        self.assertEqual(read_line(target), "done")
        self.tell(target, *commands)
        return target

    def tell(self, target, *commands):
        for command in commands:
            print(command, file=target.stdin, flush=True)
            self.assertEqual(read_line(target), "done")

    def assert_unharmed(self, target):
        """Ends the target, which checks itself."""
        self.assertEqual((*target.communicate(timeout=PATIENCE), target.returncode), ("ok\n", "", 0))

    def start_dowse(self, *arguments, **options):
        return self.start(self.public(support.DOWSE) if "user" in options else support.DOWSE, *arguments, **options)

    def attach(self, pid, script, *arguments, **options):
        """Returns a dowse whose probes are armed."""
        tracer = self.start_dowse("-q", *arguments, "-p", pid, "-n", f"{ANNOUNCE} {script}", **options)
        self.assertEqual(read_line(tracer), "armed")
        return tracer

    def collect(self, tracer):
        """Waits for a dowse that must succeed, and returns its words. What it said besides is in `self.said`."""
        output, self.said = tracer.communicate(timeout=PATIENCE)
        self.assertEqual(tracer.returncode, 0, self.said)
        return output.split()

    def detach(self, tracer):
        tracer.send_signal(signal.SIGINT)
        return self.collect(tracer)
