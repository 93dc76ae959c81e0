"""Time and memory at ten times the probes, keys, threads and events: neither may grow faster than the work."""

import functools
import time
from collections.abc import Callable, Iterator

from harness import Bench, Command, Row, Side, Unusable

BPFTRACE_SECONDS = 60
COUNT_ALL = "pid$target:a.out:f_*:entry, pid$target:a.out:f_*:return { @ = count(); }"


@functools.cache
def program_with(bench: Bench, functions: int) -> str:
    """It calls each of its functions once."""
    source = bench.folder / f"many{functions}.c"
    bodies = (f"int f_{i}(int x) {{ return x * 3 + {i}; }}\n" for i in range(functions))
    calls = (f"f_{i}(0);\n" for i in range(functions))
    source.write_text("".join([*bodies, "int main(void) {\n", *calls, "}\n"]))
    bench.run(["cc", "-falign-functions=16", "-o", source.with_suffix(""), source])
    return str(source.with_suffix(""))


def growth(bench: Bench, name: str, command: Callable[[int], Command]) -> Iterator[Row]:
    """The peer is ten runs at a tenth of the size. Memory is the peak of dowse or its target, shared pages included."""

    def cost(size: int, field: int) -> float:
        report = bench.folder / "usage"
        words = command(size)
        start = time.perf_counter_ns()
        bench.run(["/usr/bin/time", "-f", "%M", "-o", report, *words])
        return (time.perf_counter_ns() - start, 1024 * int(report.read_text()))[field]

    for field, (quantity, unit) in enumerate((("time", "ns"), ("memory", "B"))):
        yield Row(f"10x-{name}-{quantity}", Side("dowse", lambda field=field: cost(10, field), unit=unit),
                  Side("ten small", lambda field=field: 10 * cost(1, field), unit=unit), 1)


def arming(bench: Bench) -> Row:
    def ours() -> float:
        return bench.whole_run("dowse", bench.dowse("pid$target:a.out:f_*:entry { @ = count(); }")([program_with(bench, 1000)])).traced()

    @functools.cache
    def theirs() -> float:
        """Once, and cut off after a minute, which only flatters it."""
        program = program_with(bench, 1000)
        limits = ["env", "BPFTRACE_MAX_PROBES=2000", "BPFTRACE_MAX_BPF_PROGS=2000"]
        command = bench.bpftrace(f"uprobe:{program}:f_* {{ @ = count(); }}")([program])
        bench.run(["bpftrace", "--version"])
        start = time.perf_counter_ns()
        try:
            bench.run([*limits, "timeout", "--signal=KILL", str(BPFTRACE_SECONDS), *command])
        except Unusable:
            if time.perf_counter_ns() - start < BPFTRACE_SECONDS * 1e9:
                raise
        return min(time.perf_counter_ns() - start, BPFTRACE_SECONDS * 1e9)

    return Row("arm-1000", Side("dowse", ours), Side("bpftrace", theirs), 100)


def rows(bench: Bench) -> Iterator[Row]:
    def on_hot(action: str, calls: int, threads: int = 1) -> Command:
        tracer = bench.dowse(f"pid$target:a.out:hot_work:entry {{ {action} }}", "-o", "/dev/null", "-xbufpolicy=wait")
        return tracer([bench.hot, "call", str(calls), str(threads)])

    yield arming(bench)
    yield from growth(bench, "probes", lambda size: bench.dowse(COUNT_ALL)([program_with(bench, 2000 * size)]))
    yield from growth(bench, "keys", lambda size: on_hot("@[self->key++] = count(); } END { trunc(@, 10);", 50_000 * size))
    yield from growth(bench, "threads", lambda size: on_hot("@[arg0] = count();", 500_000, 6 * size))
    yield from growth(bench, "events", lambda size: on_hot('printf("%d\\n", arg0);', 500_000 * size))
