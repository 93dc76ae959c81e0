#!/usr/bin/env python3
"""Runs the cmocka programs and tests/test_*.py across the cores, a program or a test class at a time."""

import argparse
import collections
import contextlib
import dataclasses
import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import unittest
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import support

TESTS = Path(__file__).resolve().parent
JOB_SECONDS = 600
# A status of their own, since dowse's 1 is what many tests expect.
SANITIZERS = {"ASAN_OPTIONS": "exitcode=99", "UBSAN_OPTIONS": "exitcode=99:print_stacktrace=1"}


@dataclasses.dataclass
class Outcome:
    name: str
    verdict: str  # passed, failed or skipped
    detail: str = ""


@dataclasses.dataclass
class Job:
    name: str
    build: Path
    tests: list[str] | None = None  # None for a cmocka program
    label: str = ""


class Recorder(unittest.TestResult):
    def __init__(self):
        super().__init__()
        self.buffer = True
        self.passed = []

    def addSuccess(self, test):
        self.passed.append(test)

    def outcomes(self):
        # Subtests are reported one by one, but a test fails only once.
        failures = collections.defaultdict(str)
        for test, trace in self.failures + self.errors:
            whole = getattr(test, "test_case", test)
            failures[whole.id()] += trace if whole is test else f"{test}\n{trace}"
        return [
            *(Outcome(test.id(), "passed") for test in self.passed),
            *(Outcome(name, "failed", trace) for name, trace in failures.items()),
            *(Outcome(test.id(), "failed", "it was expected to fail") for test in self.unexpectedSuccesses),
            *(Outcome(test.id(), "skipped", reason) for test, reason in self.skipped),
            *(Outcome(test.id(), "skipped", "it is known to fail") for test, _ in self.expectedFailures),
        ]


def work(report, names):
    """Runs tests in this process, which the runner started for them."""
    recorder = Recorder()
    unittest.defaultTestLoader.loadTestsFromNames(names).run(recorder)
    Path(report).write_text(json.dumps([dataclasses.asdict(outcome) for outcome in recorder.outcomes()]))


def run_class(job, environment):
    with tempfile.NamedTemporaryFile("r") as report:
        result = support.run([sys.executable, __file__, "--worker", report.name, *job.tests], JOB_SECONDS, env=environment)
        if result.returncode != 0:
            return [Outcome(job.name, "failed", f"exit status {result.returncode}\n{result.stdout}{result.stderr}")]
        return [Outcome(**fields) for fields in json.load(report)]


def run_cmocka(job, environment):
    program = job.build / job.name
    if not program.exists():
        return [Outcome(job.name, "failed", f"it is not built: run ninja -C {job.build} unit_tests")]
    result = support.run(["sh", "-c", 'exec "$0" 2>&1', program], JOB_SECONDS, env=environment, cwd=support.ROOT)
    verdicts = {"OK": "passed", "FAILED": "failed", "SKIPPED": "skipped"}
    runs = re.findall(r"^\[ RUN +\] (.+?)\n(.*?)^\[ +(OK|FAILED|SKIPPED) +\] \1$", result.stdout, re.MULTILINE | re.DOTALL)
    outcomes = [Outcome(f"{job.name}.{name}", verdicts[verdict], said.removeprefix("skipped: ").strip())
                for name, said, verdict in runs]
    # A crash, a leak, or a program that ran nothing.
    if (result.returncode != 0 or not outcomes) and all(outcome.verdict != "failed" for outcome in outcomes):
        outcomes.append(Outcome(job.name, "failed", f"exit status {result.returncode}\n{result.stdout[-6000:]}"))
    return outcomes


def run_job(job):
    environment = {**SANITIZERS, **os.environ, "DOWSE_BUILD": str(job.build)}
    start = time.monotonic()
    try:
        outcomes = run_cmocka(job, environment) if job.tests is None else run_class(job, environment)
    except subprocess.TimeoutExpired:
        outcomes = [Outcome(job.name, "failed", f"still running after {JOB_SECONDS} s")]
    return job, outcomes, time.monotonic() - start


def flatten(suite):
    for item in suite:
        yield from flatten(item) if isinstance(item, unittest.TestSuite) else [item]


def find_jobs(build, words, left_out, with_slow=True):
    def selected(name):
        return (not words or any(word in name for word in words)) and not any(word in name for word in left_out)

    for source in sorted(TESTS.glob("unit/*.c")):
        if selected(f"unit/{source.stem}"):
            yield Job(f"unit/{source.stem}", build)
    for source in sorted(TESTS.glob("test_*.py")):
        try:
            module = importlib.import_module(source.stem)
        except Exception:  # the worker reports it
            yield from [Job(source.stem, build, [source.stem])] if selected(source.stem) else []
            continue
        classes = collections.defaultdict(list)
        for test in flatten(unittest.defaultTestLoader.loadTestsFromModule(module)):
            if selected(test.id()) and (with_slow or not getattr(test, "slow", False)):
                classes[test.id().rpartition(".")[0]].append(test.id())
        yield from (Job(name, build, tests) for name, tests in classes.items())


def run_jobs(jobs, workers, times_file):
    """Starts with what took longest last time, so that no core is left alone at the end."""
    times = {}
    with contextlib.suppress(OSError, ValueError):
        times = json.loads(times_file.read_text())
    everything = []
    pool = ThreadPoolExecutor(workers)
    try:
        longest_first = sorted(jobs, key=lambda job: -times.get(job.label + job.name, JOB_SECONDS))
        for future in as_completed([pool.submit(run_job, job) for job in longest_first]):
            job, outcomes, seconds = future.result()
            times[job.label + job.name] = seconds
            failed = any(outcome.verdict == "failed" for outcome in outcomes)
            print(f"{'FAIL' if failed else 'ok':4} {seconds:6.1f} s  {job.label}{job.name} ({len(outcomes)})", flush=True)
            everything += [dataclasses.replace(outcome, name=job.label + outcome.name) for outcome in outcomes]
    finally:
        pool.shutdown(cancel_futures=True)
    with contextlib.suppress(OSError):
        times_file.write_text(json.dumps(times))
    return everything


def summarise(outcomes):
    for outcome in outcomes:
        if outcome.verdict == "failed":
            print(f"\nFAILED {outcome.name}\n{outcome.detail.rstrip()}")
    print()
    skipped_for = collections.defaultdict(list)
    for outcome in outcomes:
        if outcome.verdict == "skipped":
            skipped_for[outcome.detail.strip() or "no reason given"].append(outcome.name)
    for reason, names in skipped_for.items():
        classes = collections.Counter(name.rpartition(".")[0] for name in names)
        which = names if len(names) <= 3 else [f"{name} ({count})" for name, count in classes.items()]
        print(f"skipped {', '.join(which)}: {reason}")
    counts = collections.Counter(outcome.verdict for outcome in outcomes)
    skipped = f", {counts['skipped']} skipped" if counts["skipped"] else ""
    print(f"{counts['passed']} passed, {counts['failed']} failed{skipped}")
    return 1 if counts["failed"] else 0


def main():
    if sys.argv[1:2] == ["--worker"]:
        return work(sys.argv[2], sys.argv[3:])
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=support.BUILD, help="the build to test")
    parser.add_argument("--sanitized", type=Path, metavar="BUILD",
                        help="a build with DOWSE_SANITIZE to test as well, except in classes that set `slow = True`")
    parser.add_argument("--jobs", "-j", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--without", action="append", default=[], metavar="WORD", help="leave out the tests whose names hold this")
    parser.add_argument("words", nargs="*", help="run only the tests whose names hold one of these")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    jobs = list(find_jobs(build, arguments.words, arguments.without))
    if not jobs:
        parser.error(f"no test's name holds {' or '.join(arguments.words)}")
    if arguments.sanitized:
        jobs += [dataclasses.replace(job, label="sanitized ")
                 for job in find_jobs(arguments.sanitized.resolve(), arguments.words, arguments.without, with_slow=False)]
    return summarise(run_jobs(jobs, max(arguments.jobs, 1), build / "test-times.json"))


if __name__ == "__main__":
    sys.exit(main())
