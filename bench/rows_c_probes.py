"""Probes in C: against a D count(), and log() against an LTTng-UST tracepoint with the same two integers."""

import os
from collections.abc import Iterator

from harness import SOURCES, Bench, Command, Row, Side, Tracer, total_of_counts

EVENTS, LOGGED_EVENTS = 5_000_000, 400_000

COUNT = "pid$target:a.out:hot_work:entry { @ = count(); }"
PROBE = 'probe thread {{ long n; probe "hot_work" {{\n{}\n{} }} }}\n'
LTTNG_SESSION = ("{ lttng-sessiond --no-kernel --daemonize; lttng create bench --snapshot; "
                 "lttng enable-event --userspace bench:pair; lttng start; } >&2;")


def c_probe(bench: Bench, name: str, actions: str, pragma: str = "#pragma nofloat") -> Tracer:
    def command(workload: list[str]) -> Command:
        if not (bench.folder / f"{name}.so").exists():
            (bench.folder / f"{name}.apc").write_text(PROBE.format(pragma, actions))
            bench.run([bench.dowse_path, "cc", f"{name}.apc"])
        return [bench.dowse_path, "run", "-u", f"{name}.so", "--", *workload]

    return command


def lttng(bench: Bench) -> Side:
    """In namespaces of its own, since an instrumented program would also look for the machine's session daemon."""

    def measure(steps: str) -> float:
        if not (bench.folder / "tracepoint").exists():
            bench.run(["cc", "-O2", f"-I{SOURCES}", "-o", "tracepoint", SOURCES / "tracepoint.c", "-llttng-ust", "-ldl"])
        script = f"mount -t tmpfs none /run; mount -t tmpfs none /dev/shm; {steps} ./tracepoint {LOGGED_EVENTS}"
        user = [] if os.geteuid() == 0 else ["--map-root-user"]
        return float(bench.run(["env", "LTTNG_HOME=/run", "LTTNG_UST_REGISTER_TIMEOUT=-1" if steps else "LC_ALL=C", "unshare", *user,
                                "--mount", "--net", "--ipc", "--pid", "--kill-child", "--mount-proc", "sh", "-ec", script]))

    return Side("LTTng-UST", lambda: measure(LTTNG_SESSION), lambda: measure(""))


def rows(bench: Bench) -> Iterator[Row]:
    count = bench.per_event("D count()", bench.dowse(COUNT), "call", EVENTS, 1, total_of_counts)
    empty = c_probe(bench, "empty", "on_entry;")
    disabled = c_probe(bench, "disabled", "on_entry ap_DisableProbe(ap_ThisProbe);")
    logging = c_probe(bench, "logging", "on_entry { n++; log(n, n & 255); }")
    yield Row("c-probe-empty", bench.per_event("dowse", empty, "call", EVENTS, 1), count, 0.5, 1, effort=8)
    yield Row("c-probe-disabled", bench.per_event("dowse", disabled, "call", EVENTS, 1), count, 1, 1, effort=8)
    yield Row("c-probe-log", bench.per_event("dowse", logging, "call", LOGGED_EVENTS, 1), lttng(bench), 2, 1)
    for name, tracer in [("argument", c_probe(bench, "argument", "on_entry n += $1;")),
                         ("exit", c_probe(bench, "exit", "long before; on_entry before = n; on_exit n = before + 1;")),
                         ("float", c_probe(bench, "float", "on_entry n++;", pragma=""))]:
        yield Row(f"c-probe-{name}", bench.per_event("dowse", tracer, "call", EVENTS // 5, 1), threads=1)
