"""What the benchmark's rows are made of.

A row sets dowse against a peer. Each side is a measurement that returns nanoseconds; the runner interleaves them and
keeps the lowest of each. A file named bench/rows_TOPIC.py adds rows by defining `rows(bench)`.
"""

import functools
import os
import re
import shlex
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

SOURCES = Path(__file__).resolve().parent
RUN_SECONDS = 120

Command = Sequence[str | Path]
Measurement = Callable[[], float]
# Given a workload's command, returns the command that traces it.
Tracer = Callable[[list[str]], Command]


class Unusable(Exception):
    """Why a measurement cannot be made or trusted."""


@dataclass(frozen=True)
class Side:
    name: str
    traced: Measurement
    untraced: Measurement = lambda: 0.0
    unit: str = "ns"  # or "B", or "%"


@dataclass(frozen=True)
class Row:
    name: str
    dowse: Side
    peer: Side | None = None
    bar: float | None = None  # how many times cheaper than the peer dowse must be
    threads: int | None = None
    effort: int = 1  # how many times the usual runs it takes, where the sides are close


class Bench:
    """The programs under test, and a scratch folder that every command runs in."""

    def __init__(self, build: Path, folder: Path) -> None:
        self.dowse_path = build / "dowse"
        self.folder = folder
        self.checksums: dict[tuple[str, ...], str] = {}

    def run(self, command: Command) -> str:
        """Returns the output of a command that must succeed."""
        words = [str(word) for word in command]
        name = Path(words[0]).name
        if not shutil.which(words[0]):
            raise Unusable(f"{name} is not installed")
        if name == "bpftrace" and os.geteuid() != 0:
            raise Unusable("bpftrace needs root")
        with subprocess.Popen(words, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                              stderr=subprocess.PIPE, text=True, errors="replace", start_new_session=True) as child:
            try:
                output, errors = child.communicate(timeout=RUN_SECONDS)
            except subprocess.TimeoutExpired:
                raise Unusable(f"{name} was still running after {RUN_SECONDS} s") from None
            finally:
                if child.returncode is None:
                    os.killpg(child.pid, signal.SIGKILL)
        if child.returncode != 0:
            raise Unusable(f"{name} ended with status {child.returncode}: {errors.strip()[-300:]}")
        return output

    @functools.cached_property
    def hot(self) -> str:
        """A private build of hot.c: a uprobe on it reaches no other process."""
        program = self.folder / "hot"
        self.run(["cc", "-O2", "-g", "-fno-omit-frame-pointer", "-pthread", "-rdynamic", "-o", program, SOURCES / "hot.c"])
        return str(program)

    def dowse(self, script: str, *options: str) -> Tracer:
        return lambda workload: [self.dowse_path, "-q", *options, "-n", script, "--", *workload]

    def bpftrace(self, script: str, *options: str) -> Tracer:
        return lambda workload: ["bpftrace", *options, "-e", script, "-c", shlex.join(workload)]

    def uftrace(self, *options: str) -> Tracer:
        return lambda workload: ["uftrace", "record", "--no-libcall", "--no-event", *options, *workload]

    def per_event(self, name: str, tracer: Tracer, mode: str, iterations: int, threads: int,
                  events: Callable[[str], int] | None = None) -> Side:
        """What `tracer` adds to each iteration of `hot MODE`. `events` reads from the output how many it saw."""

        def measure(traced: bool) -> float:
            workload = [self.hot, mode, str(iterations), str(threads)]
            output = self.run(tracer(workload) if traced else workload)
            report = re.search(r"ns_per_call=([\d.]+) checksum=(\d+)", output)
            if not report:
                raise Unusable(f"hot did not finish under {name}")
            if self.checksums.setdefault(tuple(workload), report[2]) != report[2]:
                raise Unusable(f"{name} changed the program's checksum")
            if traced and events and (seen := events(output.replace(report[0], ""))) != iterations * threads:
                raise Unusable(f"{name} saw {seen} of {iterations * threads} events")
            return float(report[1])

        return Side(name, lambda: measure(True), lambda: measure(False))

    def whole_run(self, name: str, command: Command) -> Side:
        """The time from a command's start to its end."""

        def measure() -> float:
            start = time.perf_counter_ns()
            self.run(command)
            return time.perf_counter_ns() - start

        return Side(name, measure)


def total_of_counts(output: str) -> int:
    """Adds up what dowse or bpftrace printed for count(): each number that ends a line."""
    return sum(map(int, re.findall(r"(?:^|\s)(\d+) *$", output, re.MULTILINE)))


def total_of_histogram(output: str) -> int:
    """Adds up the counts in a histogram of dowse's."""
    return sum(map(int, re.findall(r"\|[@ ]* (\d+) *$", output, re.MULTILINE)))
