"""Each built-in instrument against a program with a known answer."""

import collections
import os
import re
import signal
import sys
from pathlib import Path

import live
import postgres
import support
from recordings import RecordingCase
from support import need, program

LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")
DEFINITE, INDIRECT, POSSIBLE = "definitely lost", "indirectly lost", "possibly lost"


class InstrumentCase(RecordingCase):
    def rows(self, path, track, *columns):
        return [tuple(event["values"].get(column) for column in columns) for event in self.events(path, "-i", track, "-n", "1000000")]


class Allocations(InstrumentCase):
    def assert_blocks(self, *launcher):
        path = self.record("-i", "allocations", "--", *launcher, program("heap.cc"), "50")
        blocks = self.events(path, "-i", "allocations/heap", "-n", "1000000")
        seen = collections.Counter((block["values"]["size"], block["state"] == "open") for block in blocks)
        expected = {(size, size == 1007): 100 for size in (1001, 1002, 1003, 100004, 1005, 1006, 1152, 1007)}
        self.assertEqual({key: seen[key] for key in expected}, expected)
        self.assertEqual(len(self.rows(path, "allocations/failures")), 200)

    def test_every_way_to_allocate_counts_once(self):
        self.assert_blocks()

    def test_a_program_with_no_malloc_to_probe_is_not_passed_as_clean(self):
        source, stripped = self.folder / "bare.c", self.folder / "bare"
        source.write_text("int main(void) { return !__builtin_malloc(1); }")
        self.assertEqual(support.run(["gcc", "-static", "-s", source, "-o", stripped]).returncode, 0)
        self.assertIn("allocations matches no probe", self.report(self.record("-i", "leaks", "--", stripped)))

    def test_a_static_calloc_returns_through_an_ifunc(self):
        source, static = self.folder / "zeroed.c", self.folder / "zeroed"
        source.write_text("int main(void) { for (int i = 0; i < 5; i++) __builtin_calloc(1, 777) || __builtin_printf(\"none\"); }")
        self.assertEqual(support.run(["gcc", "-static", source, "-o", static]).returncode, 0)
        path = self.record("-i", "allocations", "--", static)
        self.assertEqual(self.rows(path, "allocations/heap", "size").count((777,)), 5)
        self.assertNotIn("fired early", self.said)

    def test_replacement_allocators(self):
        for name in "libjemalloc.so.2", "libtcmalloc_minimal.so.4":
            with self.subTest(name):
                if not (LIBRARIES / name).exists():
                    self.skipTest(f"{name} is not installed")
                self.assert_blocks("env", f"LD_PRELOAD={name}")

    def test_agrees_with_heaptrack(self):
        need("heaptrack", "heaptrack_print")

        def theirs(times):
            support.run(["heaptrack", "-o", self.folder / times, program("heap.cc"), times])
            report = support.run(["heaptrack_print", *self.folder.glob(f"{times}.*")]).stdout
            return int(re.search(r"^calls to allocation functions: (\d+)", report, re.MULTILINE)[1])

        def ours(times):
            return sum(self.counts(self.record("-i", "allocations", "--", program("heap.cc"), times)).values())

        # heaptrack's own library changes what the start of a program allocates.
        self.assertEqual(ours("300") - ours("100"), theirs("300") - theirs("100"))


class Leaks(InstrumentCase):
    LOST = {(DEFINITE, 100): 10, **{(DEFINITE, size): 1 for size in (200, 304, 1 << 20, 408, 5000, 128, 912)},
            **{(INDIRECT, size): 1 for size in (208, 216, 304)}}

    def lost(self, path):
        return collections.Counter(row for row in self.rows(path, "leaks/leaked", "kind", "size") if row[0] != POSSIBLE)

    def test_finds_just_the_lost_blocks(self):
        path = self.record("-i", "leaks", "--", program("leaky.cc"))
        self.assertEqual(self.lost(path), self.LOST)
        self.assertLessEqual({(POSSIBLE, 704, ""), (POSSIBLE, 712, ""), (DEFINITE, 128, "zoo::Animal")},
                             set(self.rows(path, "leaks/leaked", "kind", "size", "class")))
        self.assertIn("lose_in_thread", self.report(path, "-i", "leaks/leaked", "-n", "50"))

    def test_replacement_allocators(self):
        for name in "libjemalloc.so.2", "libtcmalloc_minimal.so.4":
            with self.subTest(name):
                if not (LIBRARIES / name).exists():
                    self.skipTest(f"{name} is not installed")
                lost = self.lost(self.record("-i", "leaks", "--", "env", f"LD_PRELOAD={name}", program("leaky.cc")))
                self.assertEqual({key: count for key, count in lost.items() if key[1] >= 100}, self.LOST)

    def test_agrees_with_valgrind(self):
        need("valgrind")
        said = support.run(["valgrind", program("leaky.cc")], timeout=180).stderr.replace(",", "")
        if "Fatal error at startup" in said:
            self.skipTest("valgrind needs the debug symbols of this C library's loader")
        lost = self.lost(self.record("-i", "leaks", "--", program("leaky.cc")))
        for kind in DEFINITE, INDIRECT:
            sizes = [size for each, size in lost.elements() if each == kind]
            self.assertIn(f"{kind}: {sum(sizes)} bytes in {len(sizes)} blocks", said)

    def test_the_blocks_of_the_program_before_an_exec_are_not_leaks(self):
        self.assertEqual(self.lost(self.record("-i", "leaks", "--", "sh", "-c", f"exec {program('leaky.cc')}")), self.LOST)

    def test_scans_on_demand_and_at_the_end_and_reports_a_block_once(self):
        path = self.folder / "run.dowse"
        recorder = self.start(support.DOWSE, "record", "-i", "leaks", "-o", path, "--", program("leaky.cc"), "wait")
        self.assertEqual(live.read_line(recorder), "ready")
        recorder.send_signal(signal.SIGUSR1)
        live.await_true(lambda: self.rows(path, "leaks/scans"))
        print(file=recorder.stdin, flush=True)
        self.assertEqual(live.read_line(recorder), "ready")
        recorder.send_signal(signal.SIGINT)
        recorder.wait(live.PATIENCE)
        self.assertEqual(self.rows(path, "leaks/scans", "reason"), [("on demand",), ("end of recording",)])
        self.assertEqual(self.lost(path), {**self.LOST, (DEFINITE, 3000): 1})


class System(InstrumentCase):
    COPY = ["dd", "if=/dev/zero", "of=copy", "bs=1000", "count=7", "conv=fsync", "status=none"]

    def record_copy(self, instrument):
        path = self.folder / "run.dowse"
        result = support.dowse("record", "-i", instrument, "-o", path, "--", *self.COPY, cwd=self.folder)
        self.assertEqual(result.returncode, 0, result.stderr)
        return path

    def test_file_activity(self):
        path, copy = self.record_copy("file-activity"), str(self.folder.resolve() / "copy")
        self.assertEqual(self.rows(path, "file-activity/writes", "path", "size"), [(copy, 1000)] * 7)
        self.assertEqual(self.rows(path, "file-activity/reads", "path", "size").count(("/dev/zero", 1000)), 7)
        self.assertEqual([call for name, call in self.rows(path, "file-activity/operations", "path", "call") if name == copy],
                         ["openat", "close", "fsync", "close"])

    def test_syscalls(self):
        counts = self.counts(self.record_copy("syscalls"), "-n", "1000")
        self.assertEqual((counts["write"], counts["fsync"], counts["exit_group"]), (7, 1, 1))

    def test_an_exit_does_not_stay_open(self):
        path = self.record_copy("syscalls")
        self.assertEqual([event["state"] for event in self.events(path) if event["name"] == "exit_group"], ["whole"])

    def test_fstat_goes_by_the_path_of_its_file(self):
        file = str(self.folder.resolve() / "file")
        path = self.record("-i", "file-activity", "--", "python3", "-c", f"open({file!r}, 'w').close()")
        self.assertEqual({name for name, in self.rows(path, "file-activity/operations", "path") if file in name}, {file})

    def test_locks(self):
        path = self.record("-i", "locks", "--", program("locks.c"), "mutex")
        (lock, first), second = self.rows(path, "locks/wait", "lock", "acquired")
        self.assertEqual((first, second), (0, (lock, 1)))
        self.assertEqual(self.rows(path, "locks/hold", "lock").count((lock,)), 2)
        self.assertEqual(self.rows(path, "locks/failure", "lock", "error"), [(lock, 110)])

    def test_time_profiler_sees_running_and_blocked_threads(self):
        path = self.record("--", "python3", "-c", "import time; sum(range(10**7)); time.sleep(0.3)")
        self.assertEqual(set(self.counts(path)), {"running", "blocked"})
        self.assertIn("[blocked]", self.report(path, "--name", "blocked"))
        self.assertNotIn("[blocked]", self.report(path, "--name", "running"))

    def test_activity(self):
        script = "import threading, time; held = b'x' * (80 << 20); threading.Timer(1, int).start(); time.sleep(1)"
        path = self.record("-i", "activity", "--", "python3", "-c", script)
        most = max(size for kind, size in self.rows(path, "activity/memory", "kind", "size") if kind == "anonymous")
        self.assertTrue(80 << 20 <= most < 120 << 20, most)
        self.assertIn(("sleeping", 2), self.rows(path, "activity/threads", "state", "count"))
        self.assertIn(("total", 0), self.rows(path, "activity/cpu", "mode", "percent"))


class Languages(InstrumentCase):
    def test_an_instrument_that_matches_late_is_not_reported_as_unmatched(self):
        path = self.record("-i", "sqlite", "--", sys.executable, "-c", "import sqlite3; sqlite3.connect(':memory:').execute('select 1')")
        self.assertIn("sqlite matches no probe so far", self.said)
        self.assertIn("select 1", self.report(path, "--view", "events"))
        self.assertNotIn("so far", self.report(path))
        if self.json(path)["duration"] < 3e9:  # a slower start earns a note that says what was true then
            self.assertNotIn("matches no probe", self.report(path))

    def test_sqlite(self):
        need("sqlite3")
        statements = ["create table t(x);", "insert into t values(1),(2),(3);", "select x from t;"]
        path = self.record("-i", "sqlite", "--", "sqlite3", ":memory:", " ".join(statements))
        self.assertEqual([row for row in self.rows(path, "sqlite/statement", "text", "rows", "result") if row[0] != "(no text)"],
                         list(zip(statements, (0, 0, 3), [101] * 3)))

    def test_python(self):
        need("/usr/bin/python3.11")
        script = "def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)\nimport colorsys; fib(10)"
        path = self.record("-i", "python", "-i", "signposts", "--", "/usr/bin/python3.11", "-S", "-c", script)
        self.assertEqual(self.counts(path, "-i", "python/function", "--name", "fib"), {"fib": 177})
        self.assertEqual(self.tree(path, "-i", "python/function")["<module>;fib;fib"], 2)
        imports = self.rows(path, "python/import", "module", "found")
        self.assertIn(("colorsys", 1), imports)
        self.assertEqual(self.counts(path, "-i", "signposts")["python:import-find-load"], len(imports))

    def test_messages_to_nil(self):
        self.assertEqual(self.counts(self.record("-i", "nil-messages", "--", program("objc_zoo.m")), "--name", "legs"), {"legs": 5})


class PostgreSQL(postgres.PostgresCase, InstrumentCase):
    def record_server(self):
        self.need_right_to_attach()
        server, path = self.start_server(), self.folder / "server.dowse"
        announce = self.instrument("#pragma instrument point armed()\ntick-10ms { armed(); }")
        recorder = self.start(support.DOWSE, "record", "-i", "postgresql", "-i", announce, "-o", path, "-p", server.pid)
        # The file exists a moment before its tracks are in it.
        live.await_true(lambda: support.dowse("report", path, "-i", "mine").returncode == 0 and self.rows(path, "mine"))
        return path, recorder

    def test_a_server_and_its_client(self):
        path, recorder = self.record_server()
        queries = ["select 1", "select 1/0", "select 2"]
        client = self.record("-i", "postgresql", "--", self.programs / "psql", "-X", "-h", self.public_folder, "-U",
                             "nobody" if os.geteuid() == 0 else Path.home().owner(), *(f"-c{query}" for query in queries), "postgres")
        recorder.send_signal(signal.SIGINT)
        recorder.wait(live.PATIENCE)
        self.assertEqual(self.rows(client, "postgresql/client", "text"), [(query,) for query in queries])
        self.assertEqual(self.rows(path, "postgresql/query", "text", "succeeded"), list(zip(queries, (1, 0, 1))))
        self.assertEqual(self.rows(path, "postgresql/transaction", "outcome")[-3:], [("commit",), ("abort",), ("commit",)])

    def test_the_extended_protocol(self):
        path, recorder = self.record_server()
        script = self.public_folder / "script.sql"
        script.write_text("select 42")
        script.chmod(0o644)
        self.client("pgbench", "-n", "-M", "prepared", "-t", "5", "-f", script)
        recorder.send_signal(signal.SIGINT)
        recorder.wait(live.PATIENCE)
        self.assertEqual(self.rows(path, "postgresql/query", "text", "succeeded").count(("select 42", 1)), 5)
