"""What a sample with a stack takes from the program. At 997 Hz, 10,000 ns is a slowdown of 1%."""

import re
from collections.abc import Iterator

from harness import SOURCES, Bench, Command, Row, Side, Tracer, Unusable


def perf(workload: list[str]) -> Command:
    return ["perf", "record", "-o", "perf.data", "-e", "cpu-clock", "-F", "997", "--call-graph", "dwarf", *workload]


def per_sample(bench: Bench, name: str, tracer: Tracer) -> Side:
    def measure(traced: bool) -> float:
        if not (bench.folder / "gaps").exists():
            bench.run(["cc", "-O2", "-o", "gaps", SOURCES / "gaps.c"])
        workload = [str(bench.folder / "gaps")]
        report = re.search(r"lost=(\d+)", bench.run(tracer(workload) if traced else workload))
        if not report:
            raise Unusable(f"gaps did not finish under {name}")
        return float(report[1])

    return Side(name, lambda: measure(True), lambda: measure(False))


def rows(bench: Bench) -> Iterator[Row]:
    script = "profile-997 /pid == $target/ { @[ustack()] = count(); }"
    yield Row("profile", per_sample(bench, "dowse", bench.dowse(script)), per_sample(bench, "perf", perf), None, 1)
