"""The page, in Chromium, on a recording of 100 million entries and returns."""

import functools
import json
import shutil
from collections.abc import Iterator

from harness import SOURCES, Bench, Row, Side, Unusable
from rows_recording import CALLS

# The row, its figure, the limit and the unit. The zoom is the slowest of 36 steps, from the whole run to single calls.
FIGURES = [("page-first-view", "first", 2e9, "ns"), ("page-zoom", "zoom", 200e6, "ns"),
           ("page-filter", "filter", 200e6, "ns"), ("page-memory", "memory", 300e6, "B")]


def rows(bench: Bench) -> Iterator[Row]:
    recording = bench.folder / "page.dowse"

    @functools.cache
    def visit(_repeat: int) -> dict[str, float]:
        """One visit gives every figure, so the rows share them."""
        chromium = shutil.which("chromium")
        if not chromium:
            raise Unusable("chromium is not installed")
        if not recording.exists():
            bench.run([bench.dowse_path, "record", "-q", "-o", recording, "--symbol", "hot_work", "--no-stacks", "--",
                       bench.hot, "call", str(CALLS)])
        return dict(json.loads(bench.run(["env", f"DOWSE={bench.dowse_path}", f"CHROMIUM={chromium}",
                                          SOURCES.parent / "scripts/page-node", "tests/measure.ts", recording])))

    def side(figure: str, limit: float, unit: str) -> Side:
        seen: list[float] = []

        def measure() -> float:
            seen.append(visit(len(seen))[figure])
            if min(seen) > limit:
                raise Unusable(f"{min(seen) / 1e6:,.0f} is over the limit of {limit / 1e6:,.0f} {'MB' if unit == 'B' else 'ms'}")
            return seen[-1]

        return Side("dowse", measure, unit=unit)

    for name, figure, limit, unit in FIGURES:
        yield Row(name, side(figure, limit, unit))
