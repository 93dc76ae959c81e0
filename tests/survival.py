"""Holds a program that we did not write to the first promise, with every entry, return and system call armed.

A subject does one round of work on request, and answers. It is traced for as many rounds as that takes; then it does the
same rounds untraced, and must give the same answers, output and status."""

import os
import re
import select
import signal
import socket
import subprocess
import time
from pathlib import Path

import live
import support

EVERYTHING = ('pid$target:::entry { @["entry"] = count(); } pid$target:::return { @["return"] = count(); }'
              'syscall:::entry { @["syscall"] = count(); } syscall:::return { @["syscall-return"] = count(); }')
PAUSE = 0.05  # between rounds, while dowse works


class Lines:
    """Answers each line of its input with one of its own, and ends with its input."""

    def __init__(self, *command, files=None, prepare=None):
        self.command, self.files, self.prepare = command, files or {}, prepare

    def output(self, folder):
        return subprocess.PIPE

    def begin(self, run):
        pass

    def work(self, run, number):
        run.send(f"{number % 7 + 3}\n".encode())
        return run.receive(b"\n")

    def end(self, run):
        pass


class Stream(Lines):
    """Reads piece(0), piece(1) and so on. Only its output as a whole is compared."""

    def __init__(self, *command, piece, **options):
        super().__init__(*command, **options)
        self.piece = piece

    def output(self, folder):
        return open(folder / "output", "wb")

    def work(self, run, number):
        run.send(self.piece(number))


class Server(Lines):
    """Listens on the socket `socket` in its folder. ask(run, number) is a round, and a signal stops it."""

    def __init__(self, *command, ask, stop=signal.SIGTERM, socket="socket", **options):
        super().__init__(*command, **options)
        self.work, self.stop, self.socket = ask, stop, socket

    def output(self, folder):
        return subprocess.DEVNULL

    def connect(self, run):
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(live.PATIENCE)
        if connection.connect_ex(str(run.folder / self.socket)) == 0:
            return connection
        assert run.process.poll() is None, run.complaints()
        return connection.close()

    def begin(self, run):
        live.await_true(lambda: (connection := self.connect(run)) and not connection.close())

    def end(self, run):
        os.kill(run.pid, self.stop)


def children(pid):
    try:
        return [int(child) for task in Path(f"/proc/{pid}/task").iterdir() for child in (task / "children").read_text().split()]
    except OSError:
        return []


def family(pid):
    return [pid, *(member for child in children(pid) for member in family(child))]


class Run:
    """One life of a subject, in a folder of its own. Under `launcher` it is that command's child."""

    def __init__(self, case, subject, name, launcher=()):
        self.subject, self.folder, self.is_launched, self.answers = subject, case.folder / name, bool(launcher), []
        self.folder.mkdir()
        for file, text in subject.files.items():
            (self.folder / file).write_text(text.replace("FOLDER", str(self.folder)))
        environment = {**os.environ, "HOME": str(self.folder), "LC_ALL": "C.UTF-8"}
        if subject.prepare:
            prepared = support.run(["sh", "-c", subject.prepare], cwd=self.folder, env=environment)
            case.assertEqual(prepared.returncode, 0, prepared.stdout + prepared.stderr)
        command = [str(word).replace("FOLDER", str(self.folder)) for word in subject.command]
        with open(self.folder / "errors", "w") as errors:
            self.process = case.start(*launcher, *command, cwd=self.folder, env=environment, stderr=errors,
                                      stdout=subject.output(self.folder), preexec_fn=live.allow_tracing)
        subject.begin(self)

    @property
    def pid(self):
        if not self.is_launched:
            return self.process.pid
        return next(child for child in children(self.process.pid) if "signal-wi" not in live.status(child, "Name"))

    def complaints(self):
        lines = (self.folder / "errors").read_text(errors="replace").splitlines()
        return "\n".join([f"status {self.process.poll()}", *[line for line in lines if "cannot arm" not in line][-20:]])

    def send(self, data):
        try:
            self.process.stdin.buffer.write(data)
            self.process.stdin.flush()
        except BrokenPipeError:
            raise AssertionError(f"it has ended: {self.complaints()}") from None

    def receive(self, end):
        data = b""
        while not data.endswith(end):
            assert select.select([self.process.stdout], [], [], live.PATIENCE)[0], f"it is silent: {self.complaints()}"
            byte = os.read(self.process.stdout.fileno(), 1)
            assert byte, f"it has ended: {self.complaints()}"
            data += byte
        return data

    def work(self, rounds=1):
        for _ in range(rounds):
            self.answers.append(self.subject.work(self, len(self.answers)))

    def work_until(self, is_done):
        """It slows down, since every round is to be done again."""
        start = time.monotonic()
        while not is_done():
            assert time.monotonic() - start < live.PATIENCE, "dowse takes too long"
            self.work()
            time.sleep(PAUSE * (time.monotonic() - start))

    def finish(self):
        """Returns all that must be the same untraced."""
        self.subject.end(self)
        rest, _ = self.process.communicate(timeout=live.PATIENCE)
        status = self.process.returncode
        if self.is_launched:
            assert status == 0, self.complaints()
            status = self.told_status()
        output = self.folder / "output"
        return {"status": status, "answers": self.answers, "rest": rest, "output": output.exists() and output.read_bytes()}

    def told_status(self):
        pid = re.search(r"target (\d+)", (self.folder / "trace").read_text())[1]
        said = (self.folder / "errors").read_text(errors="replace")
        ending = re.search(rf"dowse: pid {pid} (?:exited with status (\d+)|terminated by (\w+))", said)
        return 0 if not ending else int(ending[1]) if ending[1] else -signal.Signals[ending[2]]


class Survival:
    """Tests for a live.TestCase that has a `subject`."""

    def assert_as_untraced(self, run):
        traced = run.finish()
        plain = Run(self, self.subject, "untraced")
        plain.work(len(run.answers))
        expected = plain.finish()
        self.assertTrue(any(expected["answers"]) or expected["output"], plain.complaints())
        for key in expected:
            self.assertTrue(traced[key] == expected[key],
                            f"{key}: {str(traced[key])[-300:]}, not {str(expected[key])[-300:]}\n{run.complaints()}")

    def assert_fired(self, text):
        self.assertEqual(set(re.findall(r"^ +([a-z-]+) +\d+$", text, re.MULTILINE)),
                         {"entry", "return", "syscall", "syscall-return"}, text)

    def attach_amid_work(self, run):
        said = self.folder / "said"
        pids = family(run.pid) if isinstance(self.subject, Server) else [run.pid]  # a server's children last
        with open(said, "w") as errors:
            tracer = self.start_dowse("-qZ", "-x", "follow", "-p", ",".join(map(str, pids)),
                                      "-n", live.ANNOUNCE + EVERYTHING, stderr=errors)
        run.work_until(lambda: select.select([tracer.stdout], [], [], 0)[0])
        self.assertEqual(live.read_line(tracer), "armed", said.read_text()[-2000:])
        run.work(3)
        return tracer

    def detach_amid_work(self, run, tracer):
        tracer.send_signal(signal.SIGINT)
        run.work_until(lambda: tracer.poll() is not None)
        self.assertEqual(tracer.returncode, 0, (self.folder / "said").read_text()[-2000:])
        self.assert_fired(tracer.stdout.read())
        self.assertEqual(live.changed_code(run.pid), [])

    def test_launched(self):
        script = EVERYTHING + 'BEGIN { printf("target %d\\n", $target); }'
        run = Run(self, self.subject, "traced", [support.DOWSE, "-qZ", "-x", "follow", "-o", "trace", "-n", script, "--"])
        run.work(5)
        self.assert_as_untraced(run)
        self.assert_fired((run.folder / "trace").read_text())

    def test_attached_killed_attached_again_and_detached(self):
        run = Run(self, self.subject, "traced")
        run.work(3)
        tracer = self.attach_amid_work(run)
        tracer.kill()
        run.work(3)
        tracer.wait()
        self.detach_amid_work(run, self.attach_amid_work(run))
        run.work(3)
        self.assert_as_untraced(run)
