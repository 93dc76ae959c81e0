"""The cost of counting a system call."""

import re
from collections.abc import Iterator

from harness import Bench, Command, Row, Side, total_of_counts

DOWSE_EVENTS, STRACE_EVENTS = 10_000, 200
SHORT_RUNS = 8
SCRIPT = 'syscall:::entry /pid == $target/ { @[probefunc] = count(); }'


def strace(workload: list[str]) -> Command:
    return ["strace", "-f", "-c", "-U", "name,calls", "-o", "/dev/stdout", *workload]


def calls_of_getppid(output: str) -> int:
    return total_of_counts("\n".join(re.findall(r"^ *getppid .*$", output, re.MULTILINE)))


def steadied(side: Side) -> Side:
    """The call itself costs many times what dowse adds, so only runs short enough to go undisturbed can tell."""
    return Side(side.name, lambda: min(side.traced() for _ in range(SHORT_RUNS)),
                lambda: min(side.untraced() for _ in range(SHORT_RUNS)))


def rows(bench: Bench) -> Iterator[Row]:
    ours = bench.per_event("dowse", bench.dowse(SCRIPT), "syscall", DOWSE_EVENTS, 1, calls_of_getppid)
    theirs = bench.per_event("strace", strace, "syscall", STRACE_EVENTS, 1, calls_of_getppid)
    yield Row("syscall", steadied(ours), steadied(theirs), 500, 1)
