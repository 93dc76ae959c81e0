"""Go's functions are found at the right addresses however it is linked, and nowhere if its table is wrong."""

import re
import struct

import support
from support import PROGRAMS, dowse
from variants import VariantCase

EVERYTHING = """pid$target:MODULE::entry, pid$target:MODULE::return { calls++; }
    pid$target:MODULE:main.t_step:entry { @entries = sum(arg0); @callers[ufunc(ucaller)] = count(); }
    pid$target:MODULE:main.t_step:return { @returns = sum(arg1); }"""


class Linking(VariantCase):
    def go_build(self, *flags, output="linked"):
        self.tool("go", "build", "-o", output, *flags, PROGRAMS / "go_linked.go")
        return self.folder / output

    def check(self, executable, module="a.out"):
        result = dowse("-q", "-n", EVERYTHING.replace("MODULE", module), "-c", executable)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertRegex(" ".join(result.stdout.split()), r"^sum 15040 4950 \S+`main.run 100 15040$")
        self.assertNotIn("function table", result.stderr)

    def test_stripped_executables(self):
        modes = ["exe", "pie"] if support.CELL else ["exe"]  # each mode compiles the standard library anew
        for mode in modes:
            with self.subTest(mode):
                self.check(self.go_build(f"-buildmode={mode}", "-ldflags=-s -w"))

    def test_a_stripped_library(self):
        if not support.CELL:
            self.skipTest("it compiles Go's standard library anew, so only `make test-matrix` runs it")
        library = self.go_build("-buildmode=c-shared", "-ldflags=-s -w", output="liblinked.so")
        self.tool("gcc", self.save("main.c", "void run(void); int main(void) { run(); }"), library, "-o", "main")
        self.check(self.folder / "main", "liblinked")

    def test_a_table_that_does_not_fit_the_code_is_not_used(self):
        executable = self.go_build("-ldflags=-s -w")
        listing = ["-ln", "pid$target:a.out::entry", "-c", executable]
        self.assertIn("main.t_step", dowse(*listing).stdout)
        contents = bytearray(executable.read_bytes())
        table = re.search(rb"[\xf0\xf1]\xff\xff\xff\0\0\x01\x08(?=...\0\0\0\0\0)", contents, re.DOTALL).start()
        count, functions = struct.unpack_from("<Q48xQ", contents, table + 8)
        for at in range(table + functions + 8, table + functions + 8 * count, 8):
            struct.pack_into("<I", contents, at, struct.unpack_from("<I", contents, at)[0] + 32)
        # The runtime would not get far with that table either, so the program is only looked at.
        executable.write_bytes(contents)
        self.assertNotIn("main.t_step", dowse(*listing).stdout)
