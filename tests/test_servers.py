"""Debian's own PostgreSQL and Redis, traced by the ordinary user that they run as."""

import re
import threading

import debugger
import live
import postgres
import support

EVERYTHING = "pid$target:::entry, pid$target:::return { @all = count(); }"


class Postgres(postgres.PostgresCase):
    def setUp(self):
        self.need_right_to_attach()
        self.server = self.start_server()

    def test_one_backend(self):
        session, backend = self.start_session()
        with self.subTest("ExecutorRun, which has no ret, lasts as long as its query"):
            tracer = self.attach(backend, "pid$target::ExecutorRun:entry { self->t = timestamp; }"
                                          "pid$target::ExecutorRun:return { trace(timestamp - self->t); }", **self.ordinary_user)
            self.ask(session, "select pg_sleep(0.05)")
            self.assertGreater(int(*self.detach(tracer)), 50_000_000)
        tracer = self.attach(backend, 'pid$target::int4mul: /probename != "entry" && probename != "return"/ { printf("%s ", probename); }',
                             **self.ordinary_user)
        self.assertEqual(self.ask(session, "select 6 * 7"), "42")
        offsets = self.detach(tracer)
        for name, offset in (("entry", "0"), (offsets[2], offsets[2]), ("return", offsets[-1])):
            with self.subTest("stacks are gdb's", at=name):
                tracer = self.attach(backend, f"pid$target::int4mul:{name} {{ ustack(200); }}", "-xstacksymbols=0", **self.ordinary_user)
                self.assertEqual(self.ask(session, "select 6 * 7"), "42")
                ours = [int(word, 16) % 4096 for word in self.detach(tracer)]
                asker = threading.Thread(target=lambda: (live.await_true(lambda: live.status(backend, "State")[0] == "t"),
                                                         self.ask(session, "select 6 * 7")))
                asker.start()
                self.assertEqual(ours, debugger.gdb_stack(self.folder, f"int4mul+0x{offset}", pid=backend))
                asker.join()
        self.assertEqual(live.changed_code(backend), [])

    def test_following_the_postmaster_with_every_function_armed(self):
        self.client("pgbench", "-i", "-q", "-I", "dtGp")
        session, _ = self.start_session()
        script = 'pid$target::PortalRun:return { @ = count(); } END { printa("%@d ", @); printa("%@d", @all); }'
        tracer = self.attach(self.server.pid, EVERYTHING.replace(":::", ":a.out::") + script, "-xfollow", **self.ordinary_user)
        for _ in range(3):
            self.assertIn("processed: 40/40", self.client("pgbench", "-n", "-c2", "-t20"))
        self.assertEqual(self.ask(session, "select sum(delta) = (select sum(abalance) from pgbench_accounts) from pgbench_history"), "t")
        queries, firings = map(int, self.detach(tracer))
        self.assertEqual(queries, 3 * (40 * 7 + 2) + 1)
        self.assertGreater(firings, 1_000_000)
        self.assertEqual(live.changed_code(self.server.pid), [])


class Redis(live.TestCase):
    def test_every_function_armed_under_load(self):
        support.need("redis-server", "redis-benchmark", "redis-cli")
        socket = self.public_folder / "socket"
        server = self.start("redis-server", "--port", "0", "--unixsocket", socket, "--save", "", "--logfile", "/dev/null",
                            preexec_fn=live.allow_tracing, **self.ordinary_user)
        live.await_true(socket.exists)
        script = 'pid$target::incrCommand:entry { @ = count(); } END { printa("%@d ", @); printa("%@d", @all); }'
        tracer = self.attach(server.pid, EVERYTHING + script, **self.ordinary_user)
        load = support.run(["redis-benchmark", "-s", socket, "-q", "-n", "3000", "-c", "5", "-t", "incr,lpush,set"])
        self.assertEqual(len(re.findall("requests per second", load.stdout)), 3)
        increments, firings = map(int, self.detach(tracer))
        self.assertEqual((increments, support.run(["redis-cli", "-s", socket, "get", "counter:__rand_int__"]).stdout), (3000, "3000\n"))
        self.assertGreater(firings, 1_000_000)
