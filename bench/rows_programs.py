"""Real programs: what a latency histogram on each request costs Redis and PostgreSQL, and Python with every function counted."""

import contextlib
import functools
import os
import re
import signal
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import Bench, Command, Row, Side, Unusable, total_of_histogram

# PostgreSQL refuses to run as root.
AS_USER = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if os.geteuid() == 0 else []
REQUESTS = {"redis": 40_000, "postgresql": 5_000}
PAIRS = {"redis": 300, "postgresql": 50}  # the median of 50 of Redis's wanders by more than the bar
PYTHON_WORK = "import json\nfor i in range(100000): json.loads(json.dumps({'key': [i, str(i)]}))"


def latency_of(function: str) -> str:
    return (f"pid$target:a.out:{function}:entry {{ self->t = timestamp; }} "
            f"pid$target:a.out:{function}:return /self->t/ {{ @ = quantize(timestamp - self->t); self->t = 0; }} "
            'BEGIN { said = 0; } tick-10ms /!said/ { said = 1; printf("armed\\n"); }')


@contextlib.contextmanager
def running(bench: Bench, command: Command) -> Iterator["subprocess.Popen[str]"]:
    try:
        child = subprocess.Popen([str(word) for word in command], cwd=bench.folder, stdin=subprocess.DEVNULL,
                                 stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    except FileNotFoundError:
        raise Unusable(f"{command[0]} is not installed") from None
    try:
        yield child
    finally:
        child.send_signal(signal.SIGINT)
        child.communicate()


def await_server(bench: Bench, first_request: Command) -> None:
    for _ in range(200):
        with contextlib.suppress(Unusable):
            bench.run(first_request)
            return
        time.sleep(0.05)
    raise Unusable("the server did not start")


def under_load(bench: Bench, server: Callable[[], Command], prepare: Command, load: Callable[[], float],
               function: str, name: str) -> Row:
    """The bar is that tracing adds at most a fiftieth of a request's untraced time. A machine drifts by more than that
    from one second to the next, so one server takes many short loads, traced and not in turn, and the medians count."""

    def traced_load(pid: int) -> float:
        with running(bench, [bench.dowse_path, "-q", "-xfollow", "-p", str(pid), "-n", latency_of(function)]) as tracer:
            if not tracer.stdout or tracer.stdout.readline() != "armed\n":
                raise Unusable("dowse could not attach")
            per_second = load()
            tracer.send_signal(signal.SIGINT)
            if total_of_histogram(tracer.stdout.read()) < REQUESTS[name]:
                raise Unusable("dowse did not see every request")
        return per_second

    @functools.cache
    def medians() -> tuple[float, float]:
        """Of the time that is added to a request, and of a request's own."""
        with running(bench, server()) as child:
            await_server(bench, prepare)
            plain, added = [1e9 / load()], []
            for _ in range(PAIRS[name]):
                traced = 1e9 / traced_load(child.pid)
                plain.append(1e9 / load())
                added.append(traced - (plain[-2] + plain[-1]) / 2)
        return statistics.median(added), statistics.median(plain)

    return Row(name, Side("dowse", lambda: medians()[0]), Side("a request", lambda: medians()[1]), 50)


def rate(pattern: str, output: str) -> float:
    found = re.search(pattern, output)
    if not found:
        raise Unusable("the load generator gave no rate")
    return float(found[1])


def redis(bench: Bench) -> Row:
    socket = bench.folder / "redis.socket"
    load = ["redis-benchmark", "-s", socket, "-q", "-t", "get", "-n", str(REQUESTS["redis"])]
    return under_load(bench, lambda: ["redis-server", "--port", "0", "--unixsocket", socket, "--save", "", "--logfile", "/dev/null"],
                      ["redis-cli", "-s", socket, "ping"],
                      lambda: rate(r"([\d.]+) requests per second", bench.run(load)), "processCommand", "redis")


def postgres(bench: Bench) -> Row:
    home = bench.folder / "postgres"
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=Path("/usr/lib/postgresql/bin"))

    def client(name: str, *arguments: str) -> Command:
        return [*AS_USER, programs / name, "-h", home, *arguments]

    def server() -> Command:
        if not home.exists():
            bench.folder.chmod(0o755)
            home.mkdir()
            home.chmod(0o777)
            bench.run([*AS_USER, programs / "initdb", "-A", "trust", "--no-sync", home / "data"])
        return [*AS_USER, programs / "postgres", "-D", home / "data", "-F", "-k", home, "-c", "listen_addresses="]

    def load() -> float:
        return rate(r"tps = ([\d.]+)", bench.run(client("pgbench", "-S", "-n", "-t", str(REQUESTS["postgresql"]), "postgres")))

    return under_load(bench, server, client("pgbench", "-i", "-q", "postgres"), load, "PortalRun", "postgresql")


def rows(bench: Bench) -> Iterator[Row]:
    yield redis(bench)
    yield postgres(bench)
    python = ["/usr/bin/python3", "-c", PYTHON_WORK]
    untraced = bench.whole_run("its own run", python)
    traced = bench.whole_run("dowse", bench.dowse("pid$target:a.out::entry { @[probefunc] = count(); }")(python))
    yield Row("python-all-functions", Side("dowse", traced.traced, untraced.traced), untraced)
