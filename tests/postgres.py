"""A PostgreSQL server of a test's own, run by an ordinary user, on a socket in its own folder."""

import functools
import signal
import subprocess
import unittest
from pathlib import Path

import live
import support


class PostgresCase(live.TestCase):
    @functools.cached_property
    def programs(self):
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"))
        if not found:
            raise unittest.SkipTest("postgresql is not installed")
        return found[-1].parent

    def client(self, name, *arguments):
        result = support.run([self.programs / name, "-h", self.public_folder, *arguments, "postgres"], timeout=120, **self.ordinary_user)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    def start_server(self):
        data = self.public_folder / "data"
        made = support.run([self.programs / "initdb", "-A", "trust", "--no-sync", "--no-locale", data], timeout=120, **self.ordinary_user)
        self.assertEqual(made.returncode, 0, made.stderr)
        server = self.start(self.programs / "postgres", "-D", data, "-F", "-k", self.public_folder, "-c", "listen_addresses=",
                            "-c", "autovacuum=off", stderr=subprocess.DEVNULL, preexec_fn=live.allow_tracing, **self.ordinary_user)
        # Its children leave its process group, so it must be the one to end them.
        self.addCleanup(server.wait, live.PATIENCE)
        self.addCleanup(server.send_signal, signal.SIGQUIT)
        live.await_true(lambda: support.run([self.programs / "pg_isready", "-h", self.public_folder], **self.ordinary_user).returncode == 0)
        return server

    def start_session(self):
        """Returns psql, and its backend's pid."""
        session = self.start(self.programs / "psql", "-XAtq", "-h", self.public_folder, "postgres", **self.ordinary_user)
        return session, int(self.ask(session, "select pg_backend_pid()"))

    def ask(self, session, query):
        print(f"{query};", file=session.stdin, flush=True)
        return live.read_line(session)

    def need_right_to_attach(self):
        """Under Yama a server's leave to be traced does not pass to its children."""
        scope = Path("/proc/sys/kernel/yama/ptrace_scope")
        if scope.exists() and scope.read_text().strip() != "0":
            self.skipTest("kernel.yama.ptrace_scope is not 0")
