"""The static probes in Debian's own binaries, and the example scripts for them, against ground truth."""

import os
import re
import unittest
from pathlib import Path

import live
import postgres
import support
from sdt import BuildCase

EXAMPLES = support.ROOT / "examples"
PYTHON = "/usr/bin/python3.11"


class ShippedCase(BuildCase, live.TestCase):
    def assert_every_site_is_armed(self, pid, provider, file_pattern):
        """Each site that readelf finds, or the instruction before it, is patched, and dowse reports no loss."""
        start, path = re.search(rf"^(\w+)-.* 0+ \S+ \d+ +(\S*{file_pattern}\S*)$", Path(f"/proc/{pid}/maps").read_text(), re.MULTILINE).groups()
        bias = int(start, 16) if "DYN" in self.tool("readelf", "-h", path) else 0
        sites = [bias + address for _, address, _, _ in self.sites(path)]
        self.assertTrue(sites)

        def code():
            with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
                return {hex(site - bias): os.pread(memory.fileno(), 16, site - 15) for site in sites}

        before = code()
        tracer = self.attach(pid, f"{provider}$target::: {{ @ = count(); }}")
        unchanged = dict(code().items() & before.items())
        self.detach(tracer)
        self.assertEqual([line for line in self.said.splitlines() if not re.search("fires only if|-x follow", line)], [])
        self.assertEqual(list(unchanged), [])
        self.assertTrue(code() == before)

    def waiting(self, *command):
        support.need(command[0])
        process = self.start(*command, preexec_fn=live.allow_tracing)
        self.assertEqual(live.read_line(process), "ready")
        return process.pid

    def example(self, script, command, *arguments):
        support.need(command.split()[0])
        return self.dtrace("-s", EXAMPLES / script, "-c", command, *arguments).stdout


class Python(ShippedCase):
    def test_every_site(self):
        pid = self.waiting(PYTHON, "-uc", "print('ready'); input()")
        self.assert_every_site_is_armed(pid, "python", "python3")

    def test_counts_and_arguments(self):
        support.need(PYTHON)
        self.write("job.py", "import sys\ndef step(): sys.audit('mine')\nfor _ in range(7): step()")
        script = r'''python$target:::audit /copyinstr(arg0) == "mine"/ { printf("audit\n"); }
                     python$target:::function-entry /copyinstr(arg1) == "step"/ { printf("%s %d\n", basename(copyinstr(arg0)), arg2); }'''
        self.assertEqual(self.lines(script, f"{PYTHON} {self.folder}/job.py"), ["job.py 2", "audit"] * 7)

    def test_examples(self):
        self.write("job.py", "import time\ndef nap(): time.sleep(0.06)\ndef work(): nap()\nwork()")
        self.assertEqual(self.example("python/flow.d", f"{PYTHON} job.py", "job.py").strip("\n").splitlines(),
                         ["-> <module>", "  -> work", "    -> nap", "    <- nap", "  <- work", "<- <module>"])
        self.assertEqual(re.findall(r"ms  (\S+) \(job.py:(\d)", self.example("python/slow.d", f"{PYTHON} job.py", "50")),
                         [("nap", "2"), ("work", "3"), ("<module>", "4")])


class Ruby(ShippedCase):
    def test_every_site(self):
        pid = self.waiting("ruby", "--disable-gems", "-e", "puts 'ready'; $stdout.flush; gets")
        self.assert_every_site_is_armed(pid, "ruby", "libruby")

    def test_examples_count_exactly(self):
        self.write("job.rb", "class Widget; end\n3.times { raise IOError rescue nil }\n25.times { Widget.new }")
        self.assertRegex(self.example("ruby/exceptions.d", "ruby --disable-gems job.rb"), r" 3 IOError at job.rb:2\n")
        self.assertRegex(self.example("ruby/allocations.d", "ruby --disable-gems job.rb"), r" 25 Widget\n")

    def test_method_entry_fires_once_the_hint_is_followed(self):
        support.need("ruby")
        self.write("job.rb", "TracePoint.new{}.enable\ndef fib(n) = n < 2 ? n : fib(n - 1) + fib(n - 2)\nfib(10)")
        self.assertEqual(self.counts('ruby$target:::method-* /copyinstr(arg1) == "fib"/', f"ruby --disable-gems {self.folder}/job.rb",
                                     "probename"), {"method-entry": 177, "method-return": 177})


class Others(ShippedCase):
    def test_libstdcxx(self):
        self.write("main.cc", """#include <cstdio>
            int main() { for (int i = 0; i < 3; i++) try { throw i; } catch (int) {}
                         std::puts("ready"), std::fflush(stdout), std::getchar(); }""")
        executable = self.compile("g++", "main.cc")
        self.assertEqual(self.counts("libstdcxx$target:::", executable, "probename"), {"throw": 3, "catch": 3})
        self.assert_every_site_is_armed(self.waiting(executable), "libstdcxx", "libstdc")

    def test_the_jvm(self):
        self.write("Wait.java", """class Wait { public static void main(String[] words) throws Exception {
                                                    System.out.println("ready"); System.in.read(); } }""")
        pid = self.waiting("java", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", self.folder / "Wait.java")
        self.assert_every_site_is_armed(pid, "h*", "libjvm")


class Postgres(ShippedCase, postgres.PostgresCase):
    def test_pgbench(self):
        self.need_right_to_attach()
        server = self.start_server()
        self.assert_every_site_is_armed(server.pid, "postgresql", "bin/postgres")
        self.write("bench.sql", "select 1;\nselect 2 + 2;\n")
        script = r'''postgresql$target:::query-start, postgresql$target:::query-done { @[probename, copyinstr(arg0)] = count(); }
                     postgresql$target:::transaction-commit { @["commit", ""] = count(); }
                     END { printa("%s|%s|%@d\n", @); }'''
        latency = (EXAMPLES / "postgresql/query-latency.d").read_text()
        for text in (script, latency):
            tracer = self.attach(server.pid, "\n" + text, "-xfollow", **self.ordinary_user)
            self.assertIn("processed: 150/150", self.client("pgbench", "-n", "-c3", "-t50", "-f", self.folder / "bench.sql"))
            printed = " ".join(self.detach(tracer))
            if text is latency:
                self.assertEqual(sum(map(int, re.findall(r"\|@* ?(\d+)", printed))), 300)
                self.assertIn("select 2 + 2;", printed)
                continue
            self.assertEqual({(name, query): int(count) for name, query, count in re.findall(r"(query-\w+)\|(.*?)\|(\d+)", printed)},
                             {(name, query): 150 for name in ("query-start", "query-done") for query in ("select 1;", "select 2 + 2;")})
            # Each of the four connections commits once as it starts.
            self.assertIn("commit||304", printed)


if __name__ == "__main__":
    unittest.main()
