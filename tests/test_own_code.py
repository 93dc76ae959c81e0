"""Programs that copy or check their own code run as they would untraced, and only that code is refused."""

import os
import re
import shutil

import support
from support import PROGRAMS, TestCase, dowse, need, run

READ = {"summed_first", "summed_last", "passed_first", "passed_last", "walked_first", "walked_last", "peeked", "copied",
        "folded", "folded_by_words", "folded_by_index", "listed_first", "listed_last", "pointed_at"}
ENTRIES = "pid$target:a.out::entry { @[probefunc] = count(); }"
HASHER = """package main
import ("crypto/sha256"; "fmt")
func main() { fmt.Printf("%x\\n", sha256.Sum256([]byte("dowse"))) }
"""


class OwnCode(TestCase):
    def build(self, *command, **variables):
        need(command[0])
        return run(command, cwd=self.folder, timeout=300, env={**os.environ, **variables})

    def refused(self, command, script, *options, **variables):
        """The functions that dowse refuses to change. It must leave the command's first line as it is."""
        options, environment = (*options, "-qn", script, "--"), {**os.environ, **variables}
        self.result = dowse(*options, *command, cwd=self.folder, env=environment)
        alone = run(command, cwd=self.folder, env=environment)
        self.assertEqual((alone.returncode, self.result.stdout.split("\n")[0]), (0, alone.stdout.strip()), self.result.stderr)
        return set(re.findall(r"cannot arm \w+:[^:]*:(.*):entry: .*(?:as data|self-test|a copy).*; ", self.result.stderr))

    def test_each_way_of_reading_from_each_compiler(self):
        for build in ("gcc -O0", "gcc -O2", "gcc -O3", "gcc -O2 -fno-pie -no-pie", "gcc -O2 -static", "gcc -O1 -fPIC -Wl,--no-relax",
                      "clang -O0", "clang -O2"):
            with self.subTest(build):
                self.build(*build.split(), PROGRAMS / "own_code.c", "-o", "reader").check_returncode()
                refused = self.refused(["./reader"], ENTRIES)
                if support.CELL == "clang" and "-static" in build:  # mlock's arguments outlive it, and seem passed on
                    self.assertEqual(refused - {"locked"}, READ)
                    continue
                self.assertEqual(refused, READ)
                self.assertRegex(self.result.stdout, r"\blocked +1\b")

    def test_probes_in_c_and_uprobes(self):
        self.build("cc", "-O2", PROGRAMS / "own_code.c", "-o", "reader").check_returncode()
        result = dowse("run", "-u", "profile", "--", "./reader", cwd=self.folder)
        self.assertEqual(result.stdout, run(["./reader"], cwd=self.folder).stdout)
        self.assertRegex(result.stderr, "copied.*as data")
        if dowse("-x", "engine=kernel", "-qn", "BEGIN { exit(0); }").returncode == 0:
            self.assertEqual(self.refused(["./reader"], ENTRIES, "-x", "engine=kernel"), READ)

    def test_gprofs_bounds_are_no_read(self):
        self.save("plain.c", '#include <stdio.h>\nint main(void) { puts("hello"); }')
        for flags in ([], ["-static"]):
            self.build("gcc", "-pg", *flags, "plain.c", "-o", "plain").check_returncode()
            self.assertEqual(self.refused(["./plain"], "pid$target:a.out:main:entry { @ = count(); }"), set())

    def test_v8s_builtins(self):
        need("node")
        node = [shutil.which("node"), "-e", "let s = 0; for (let i = 0; i < 50000; i++) s += Math.hypot(i, 2); console.log(s)"]
        script = "pid$target::Builtins_MathHypot:entry { @ = count(); }"
        if dowse("-ln", script, "--", *node).returncode:
            self.skipTest("this node has no symbols")
        self.assertEqual(self.refused([node[0], "--use-largepages=on", *node[1:]], script), {"Builtins_MathHypot"})
        if not self.refused(node, script):  # an older V8 can only copy them
            self.assertEqual(self.result.stdout.split()[-1], "50000")
        self.assertEqual(self.refused([node[0], "--no-short-builtin-calls", "--no-opt", *node[1:]], script), set())
        self.assertEqual(self.result.stdout.split()[-1], "50000")

    def test_boringcrypto_with_and_without_symbols(self):
        self.save("hasher.go", HASHER)
        if self.build("go", "build", "hasher.go", GOEXPERIMENT="boringcrypto", CGO_ENABLED="1").returncode:
            self.skipTest("this Go cannot build with BoringCrypto")
        self.assertTrue(self.refused(["./hasher"], "pid$target:a.out:*SHA256*:entry { @ = count(); }"))
        self.build("strip", "hasher").check_returncode()
        self.refused(["./hasher"], "pid$target:a.out::entry, syscall:::entry { @ = count(); }")

    def test_gos_own_module_only_when_it_is_checked(self):
        self.save("hasher.go", HASHER)
        need("go")
        if run(["go", "list", "crypto/fips140"]).returncode:
            self.skipTest("this Go has no FIPS 140 module")
        self.build("go", "build", "-ldflags=-s", "hasher.go").check_returncode()
        script = "pid$target:a.out:*fips140/sha256*Write:entry { @ = count(); }"
        self.assertTrue(self.refused(["./hasher"], script, GODEBUG="fips140=on"))
        self.assertFalse(self.refused(["./hasher"], script))
