"""Recording every call of a hot function: the time, the file, dowse's memory, and the first report."""

import re
from collections.abc import Iterator

from harness import Bench, Command, Row, Side, Unusable

# uftrace's cost for each call does not depend on how many there are, and 50 million would take it 1.6 GB.
CALLS, UFTRACE_CALLS = 50_000_000, 2_000_000


def rows(bench: Bench) -> Iterator[Row]:
    recording = bench.folder / "calls.dowse"

    def record(workload: list[str]) -> Command:
        return [bench.dowse_path, "record", "-q", "-f", "-o", recording, "--symbol", "hot_work", "--no-stacks", "--",
                *workload]

    def recorded_calls(_: str) -> int:
        found = re.search(r"symbols/calls: ([\d,]+) calls", bench.run([bench.dowse_path, "report", recording]))
        return int(found[1].replace(",", "")) if found else 0

    def ensure_recording() -> None:
        if not recording.exists() or recorded_calls("") != CALLS:
            bench.run(record([bench.hot, "call", str(CALLS)]))

    def our_bytes() -> float:
        ensure_recording()
        return recording.stat().st_size / CALLS

    def their_bytes() -> float:
        bench.run(uftrace([bench.hot, "call", str(UFTRACE_CALLS)]))
        return sum(file.stat().st_size for file in (bench.folder / "uftrace.data").glob("*.dat")) / UFTRACE_CALLS

    def memory(calls: int) -> Side:
        def measure() -> float:
            bench.run(["time", "-f", "%M", "-o", "peak", *record([bench.hot, "call", str(calls)])])
            peak = 1024 * int((bench.folder / "peak").read_text())
            if peak > 200e6:
                raise Unusable(f"dowse took {peak / 1e6:.0f} MB, and the limit is 200")
            return peak

        return Side("dowse", measure, unit="B")

    def summary() -> float:
        ensure_recording()
        took = bench.whole_run("dowse", [bench.dowse_path, "report", recording]).traced()
        if took > 1e9:
            raise Unusable(f"the summary took {took / 1e9:.1f} s, and the limit is 1")
        return took

    uftrace = bench.uftrace("-P", "hot_work")
    for threads in 1, 2:
        yield Row("record", bench.per_event("dowse", record, "call", CALLS // threads, threads, recorded_calls),
                  bench.per_event("uftrace", uftrace, "call", UFTRACE_CALLS, threads), 4, threads)
    yield Row("record-bytes", Side("dowse", our_bytes, unit="B"), Side("uftrace", their_bytes, unit="B"), 4)
    yield Row("record-summary", Side("dowse", summary))
    yield Row("record-memory-50M", memory(CALLS))
    yield Row("record-memory-5M", memory(CALLS // 10))
