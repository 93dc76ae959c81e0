#!/usr/bin/env python3
"""Measures dowse beside its peers: the time that each adds, the lowest of several interleaved runs."""

import argparse
import fnmatch
import importlib
import math
import os
import platform
import re
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness import SOURCES, Bench, Row, Side, Unusable

LAYOUT = "{:<20} {:>7} {:>10}   {:<10} {:>10} {:>8} {:>5}  {}"


@dataclass
class Lowest:
    """The best times of one side so far."""

    side: Side
    traced: float = math.inf
    untraced: float = math.inf
    problem: str = ""

    def measure(self) -> None:
        if self.problem:
            return
        try:
            self.untraced = min(self.untraced, self.side.untraced())
            self.traced = min(self.traced, self.side.traced())
        except Unusable as problem:
            self.problem = str(problem)

    @property
    def added(self) -> float:
        return max(self.traced - self.untraced, 0.01)  # hot prints hundredths

    def __str__(self) -> str:
        if self.problem:
            return "-"
        if self.traced <= self.untraced:
            return "noise"
        millions = {"ns": "ms", "B": "MB"}.get(self.side.unit)
        if millions and self.added >= 1e6:
            return f"{self.added / 1e6:,.1f} {millions}"
        return f"{self.added:,.1f} {self.side.unit}"


def report(row: Row, repeats: int) -> tuple[bool, bool]:
    """Measures and prints a row. Returns whether dowse worked, and whether it stayed short of no bar."""
    ours, theirs = Lowest(row.dowse), Lowest(row.peer) if row.peer else None
    for _ in range(repeats * row.effort):
        ours.measure()
        if theirs:
            theirs.measure()
    ratio, verdict, met = "", "", True
    if ours.problem:
        verdict = f"FAILED: {ours.problem}"
    elif theirs and theirs.problem:
        verdict = f"peer skipped: {theirs.problem}"
    elif theirs:
        times = theirs.added / ours.added
        ratio = f"{times:.1f}x" if ours.traced > ours.untraced else ""
        if row.bar:
            met = times >= row.bar
            verdict = "met" if met else "MISSED"
    print(LAYOUT.format(row.name, row.threads or "", str(ours), row.peer.name if row.peer else "", str(theirs or ""),
                        ratio, f"{row.bar:g}x" if row.bar else "", verdict).rstrip(), flush=True)
    return not ours.problem, met


def all_rows(bench: Bench) -> list[Row]:
    """By topic, with the rows of one name together."""
    rows = [row for file in sorted(SOURCES.glob("rows_*.py")) for row in importlib.import_module(file.stem).rows(bench)]
    names = [row.name for row in rows]
    return sorted(rows, key=lambda row: names.index(row.name))


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return (f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
            f"Linux {platform.release()}, load {os.getloadavg()[0]:.1f}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=SOURCES.parent / "build", help="the build to measure")
    parser.add_argument("--repeats", type=int, default=5, help="runs of each side (default: 5)")
    parser.add_argument("--threads", type=int, help="leave out the rows with another number of threads")
    parser.add_argument("--check", action="store_true", help="fail if a bar is missed")
    parser.add_argument("--list", action="store_true", help="only name the rows")
    parser.add_argument("rows", nargs="*", help="names or shell patterns (default: all)")
    arguments = parser.parse_args()
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    with tempfile.TemporaryDirectory(prefix="dowse-bench-") as folder:
        rows = all_rows(Bench(arguments.build.resolve(), Path(folder)))
        names = list(dict.fromkeys(row.name for row in rows))
        if arguments.list:
            print(*names, sep="\n")
            return 0
        chosen: set[str] = set()
        for pattern in arguments.rows or ["*"]:
            chosen.update(fnmatch.filter(names, pattern) or parser.error(f"no row is named {pattern}; try --list"))
        print(f"{describe_machine()}\nTime added to each event, the lowest of {arguments.repeats} runs\n")
        print(LAYOUT.format("row", "threads", "dowse", "peer", "", "ratio", "bar", "").rstrip())
        results = [report(row, arguments.repeats) for row in rows
                   if row.name in chosen and (not arguments.threads or row.threads in (None, arguments.threads))]
    return 0 if all(worked and (met or not arguments.check) for worked, met in results) else 1


if __name__ == "__main__":
    sys.exit(main())
