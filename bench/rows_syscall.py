"""The cost of counting a system call."""

import re
from collections.abc import Iterator

from harness import Bench, Command, Row, total_of_counts

DOWSE_EVENTS, STRACE_EVENTS = 200_000, 2_000
SCRIPT = 'syscall:::entry /pid == $target/ { @[probefunc] = count(); }'


def strace(workload: list[str]) -> Command:
    return ["strace", "-f", "-c", "-U", "name,calls", "-o", "/dev/stdout", *workload]


def calls_of_getppid(output: str) -> int:
    return total_of_counts("\n".join(re.findall(r"^ *getppid .*$", output, re.MULTILINE)))


def rows(bench: Bench) -> Iterator[Row]:
    yield Row("syscall", bench.per_event("dowse", bench.dowse(SCRIPT), "syscall", DOWSE_EVENTS, 1, calls_of_getppid),
              bench.per_event("strace", strace, "syscall", STRACE_EVENTS, 1, calls_of_getppid), 500, 1)
