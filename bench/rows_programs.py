"""Real programs: what a latency histogram on each request costs Redis and PostgreSQL, and Python with every function counted."""

import contextlib
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import Bench, Command, Row, Side, Unusable

# PostgreSQL refuses to run as root.
AS_USER = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if os.geteuid() == 0 else []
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


def await_server(bench: Bench, ping: Command) -> None:
    for _ in range(200):
        with contextlib.suppress(Unusable):
            bench.run(ping)
            return
        time.sleep(0.05)
    raise Unusable("the server did not start")


def under_load(bench: Bench, server: Callable[[], Command], ping: Callable[[], Command], load: Callable[[], float],
               function: str, name: str) -> Row:
    """The bar is that tracing adds at most a fiftieth of a request's untraced time."""

    def measure(traced: bool) -> float:
        with contextlib.ExitStack() as stack:
            pid = stack.enter_context(running(bench, server())).pid
            await_server(bench, ping())
            if traced:
                tracer = stack.enter_context(running(bench, [bench.dowse_path, "-q", "-xfollow", "-p", str(pid), "-n", latency_of(function)]))
                if not tracer.stdout or tracer.stdout.readline() != "armed\n":
                    raise Unusable("dowse could not attach")
            return 1e9 / load()

    return Row(name, Side("dowse", lambda: measure(True), lambda: measure(False)), Side("a request", lambda: measure(False)), 50)


def rate(pattern: str, output: str) -> float:
    found = re.search(pattern, output)
    if not found:
        raise Unusable("the load generator gave no rate")
    return float(found[1])


def redis(bench: Bench) -> Row:
    socket = bench.folder / "redis.socket"
    load = ["redis-benchmark", "-s", socket, "-q", "-t", "get", "-n", "200000"]
    return under_load(bench, lambda: ["redis-server", "--port", "0", "--unixsocket", socket, "--save", "", "--logfile", "/dev/null"],
                      lambda: ["redis-cli", "-s", socket, "ping"],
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
        bench.run(client("pgbench", "-i", "-q", "postgres"))
        return rate(r"tps = ([\d.]+)", bench.run(client("pgbench", "-S", "-n", "-t", "30000", "postgres")))

    return under_load(bench, server, lambda: client("pg_isready"), load, "PortalRun", "postgresql")


def rows(bench: Bench) -> Iterator[Row]:
    yield redis(bench)
    yield postgres(bench)
    python = ["/usr/bin/python3", "-c", PYTHON_WORK]
    untraced = bench.whole_run("its own run", python)
    traced = bench.whole_run("dowse", bench.dowse("pid$target:a.out::entry { @[probefunc] = count(); }")(python))
    yield Row("python-all-functions", Side("dowse", traced.traced, untraced.traced), untraced)
