"""The kernel engine beside bpftrace. Each probe is on a private program, or filters to it."""

import functools
import os
import select
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator

from harness import RUN_SECONDS, Bench, Command, Row, Side, Tracer, Unusable, total_of_counts

KERNEL = ("-x", "engine=kernel")
SYSCALLS, UPROBE_EVENTS, FUNCTIONS = 200_000, 20_000, 100


def check_usable(command: Command) -> None:
    if not shutil.which(command[0]):
        raise Unusable(f"{command[0]} is not installed")


def with_tracefs(tracer: Tracer) -> Tracer:
    """bpftrace finds tracepoints there. The mount is seen by that run alone."""
    mount = 'mount -t debugfs none /sys/kernel/debug 2>/dev/null; mount -t tracefs none /sys/kernel/tracing 2>/dev/null; exec "$@"'
    return lambda workload: ["unshare", "--mount", "sh", "-c", mount, "sh", *tracer(workload)]


def peak_memory(bench: Bench, name: str, command: Command) -> Side:
    """GNU time reports it, since a child forked from Python starts out as large as Python."""

    def measure() -> float:
        check_usable(command)
        bench.run(["/usr/bin/time", "--format=%M", "--output=peak", *command])
        return 1024.0 * int((bench.folder / "peak").read_text())

    return Side(name, measure, unit="B")


@functools.cache
def many_functions(bench: Bench) -> str:
    source = bench.folder / "many.c"
    source.write_text("#include <unistd.h>\nint main(void) { return pause(); }\n" +
                      "".join(f"int many_{i}(int n) {{ return n * {i + 2}; }}\n" for i in range(FUNCTIONS)))
    bench.run(["cc", "-O1", "-o", "many", source])
    return str(bench.folder / "many")


def detaching(bench: Bench, name: str, command: Command) -> Side:
    """From Ctrl-C to the tracer's end. PID in the command stands for the program's."""

    def measure() -> float:
        check_usable(command)
        with subprocess.Popen([many_functions(bench)]) as target:
            words = [str(word).replace("PID", str(target.pid)) for word in command]
            with subprocess.Popen(words, cwd=bench.folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as tracer:
                try:
                    assert tracer.stdout
                    if not select.select([tracer.stdout], [], [], RUN_SECONDS)[0] or not tracer.stdout.readline():
                        raise Unusable(f"{name} did not attach")
                    start = time.perf_counter_ns()
                    tracer.send_signal(signal.SIGINT)
                    tracer.communicate(timeout=RUN_SECONDS)
                    return time.perf_counter_ns() - start
                finally:
                    tracer.kill()
                    target.kill()

    return Side(name, measure)


def rows(bench: Bench) -> Iterator[Row]:
    if os.geteuid() != 0:
        return
    for name, mode, events, ours, theirs in [
        ("kernel-syscall", "syscall", SYSCALLS, "syscall::getppid:entry /pid == $target/ { @ = count(); }",
         "tracepoint:syscalls:sys_enter_getppid /pid == cpid/ { @ = count(); }"),
        ("kernel-syscall-keyed", "syscall", SYSCALLS, "syscall::getppid:entry /pid == $target/ { @[execname] = count(); }",
         "tracepoint:syscalls:sys_enter_getppid /pid == cpid/ { @[comm] = count(); }"),
        ("kernel-uprobe", "call", UPROBE_EVENTS, "pid$target:a.out:hot_work:entry { @ = count(); }",
         "uprobe:./hot:hot_work { @ = count(); }"),
    ]:
        yield Row(name, bench.per_event("dowse", bench.dowse(ours, *KERNEL), mode, events, 1, total_of_counts),
                  bench.per_event("bpftrace", with_tracefs(bench.bpftrace(theirs)), mode, events, 1, total_of_counts),
                  1, 1, effort=8)
    dowse: Command = [bench.dowse_path, *KERNEL, "-n", "BEGIN { exit(0); }"]
    bpftrace: Command = ["bpftrace", "-e", "BEGIN { exit(); }"]
    yield Row("kernel-start-up", bench.whole_run("dowse", dowse), bench.whole_run("bpftrace", bpftrace), 3)
    yield Row("kernel-memory", peak_memory(bench, "dowse", dowse), peak_memory(bench, "bpftrace", bpftrace), 3)
    dowse = [bench.dowse_path, *KERNEL, "-q", "-n", 'pidPID:a.out:many_*:entry { @ = count(); } tick-10ms { printf("on\\n"); }']
    bpftrace = ["bpftrace", "-q", "-B", "none", "-e", 'uprobe:./many:many_* { @ = count(); } interval:ms:500 { printf("on\\n"); }']
    yield Row("kernel-detach", detaching(bench, "dowse", dowse), detaching(bench, "bpftrace", bpftrace), 10)
