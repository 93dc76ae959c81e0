"""The cost of recording a malloc and a free, with the stack."""

import re
from collections.abc import Iterator

from harness import Bench, Command, Row

DOWSE_PAIRS, HEAPTRACK_PAIRS = 2_000_000, 200_000


def rows(bench: Bench) -> Iterator[Row]:
    recording = bench.folder / "allocations.dowse"

    def record(workload: list[str]) -> Command:
        return [bench.dowse_path, "record", "-q", "-f", "-o", recording, "-i", "allocations", "--", *workload]

    def heaptrack(workload: list[str]) -> Command:
        return ["heaptrack", "-o", "heaptrack-data", *workload]

    def recorded_pairs(_: str) -> int:
        """The blocks of the loop: the C library allocates a few more around it."""
        report = bench.run([bench.dowse_path, "report", recording, "-i", "allocations/heap", "--format", "folded",
                            "--measure", "count"])
        return sum(map(int, re.findall(r"hot_loop.* (\d+)$", report, re.MULTILINE)))

    for threads in 1, 2:
        yield Row("allocations", bench.per_event("dowse", record, "malloc", DOWSE_PAIRS, threads, recorded_pairs),
                  bench.per_event("heaptrack", heaptrack, "malloc", HEAPTRACK_PAIRS, threads), 5, threads)
