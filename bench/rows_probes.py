"""The cost of one probe on a hot function or a USDT site, and of starting at all."""

from collections.abc import Iterator

from harness import Bench, Row, total_of_counts, total_of_histogram

# Each run lasts a tenth of a second or so.
DOWSE_EVENTS, BPFTRACE_EVENTS, UFTRACE_EVENTS = 5_000_000, 100_000, 1_000_000

ENTRY, RETURN = "pid$target:a.out:hot_work:entry", "pid$target:a.out:hot_work:return"
UPROBE, URETPROBE = "uprobe:./hot:hot_work", "uretprobe:./hot:hot_work"

REJECTING = "/arg0 == 1000/ { @ = count(); }"

LATENCY = (f"{ENTRY} {{ self->t = timestamp; }} "
           f"{RETURN} /self->t/ {{ @ = quantize(timestamp - self->t); self->t = 0; }}")
BPFTRACE_LATENCY = (f"{UPROBE} {{ @s[tid] = nsecs; }} "
                    f"{URETPROBE} /@s[tid]/ {{ @ = hist(nsecs - @s[tid]); delete(@s[tid]); }}")

# The name, hot's mode, dowse's script, bpftrace's, and the bar.
COUNTS = [
    ("count", "call", f"{ENTRY} {{ @ = count(); }}", f"{UPROBE} {{ @ = count(); }}", 130),
    ("count-by-integer", "call", f"{ENTRY} {{ @[arg0] = count(); }}", f"{UPROBE} {{ @[arg0] = count(); }}", 80),
    ("count-by-string", "call", f"{ENTRY} {{ @[copyinstr(arg1)] = count(); }}", f"{UPROBE} {{ @[str(arg1)] = count(); }}", None),
    ("count-by-stack", "call", f"{ENTRY} {{ @[ustack()] = count(); }}", f"{UPROBE} {{ @[ustack] = count(); }}", 15),
    ("usdt", "usdt", "hot$target:::tick { @ = count(); }", "usdt:./hot:hot:tick { @ = count(); }", 130),
]


def rows(bench: Bench) -> Iterator[Row]:
    for threads in (1, 2):
        for name, mode, ours, theirs, bar in COUNTS:
            yield Row(name, bench.per_event("dowse", bench.dowse(ours), mode, DOWSE_EVENTS, threads, total_of_counts),
                      bench.per_event("bpftrace", bench.bpftrace(theirs), mode, BPFTRACE_EVENTS, threads, total_of_counts),
                      bar, threads)
        yield Row("rejected", bench.per_event("dowse", bench.dowse(f"{ENTRY} {REJECTING}"), "call", DOWSE_EVENTS, threads),
                  bench.per_event("bpftrace", bench.bpftrace(f"{UPROBE} {REJECTING}"), "call", BPFTRACE_EVENTS, threads),
                  None, threads)
        latency = bench.per_event("dowse", bench.dowse(LATENCY), "call", DOWSE_EVENTS, threads, total_of_histogram)
        yield Row("latency", latency,
                  bench.per_event("bpftrace", bench.bpftrace(BPFTRACE_LATENCY), "call", BPFTRACE_EVENTS, threads), 55, threads)
        # uftrace cannot aggregate: it records each entry and exit, and works the durations out later.
        yield Row("latency", latency,
                  bench.per_event("uftrace", bench.uftrace("-P", "hot_work"), "call", UFTRACE_EVENTS, threads), None, threads)
    yield Row("start-up", bench.whole_run("dowse", [bench.dowse_path, "-n", "BEGIN { exit(0); }"]),
              bench.whole_run("bpftrace", ["bpftrace", "-e", "BEGIN { exit(); }"]), 10)
