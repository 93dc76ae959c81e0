"""Every name that dowse prints selects that function again."""

import json
import re

from support import dowse, need, program, run
from variants import VariantCase


class RoundTrip(VariantCase):
    def listed(self, executable, *arguments):
        result = dowse("-l", "-x", "oformat=json", *arguments, "-c", executable)
        self.assertEqual(result.returncode, 0, result.stderr[:2000])
        return [json.loads(line) for line in result.stdout.splitlines()]

    def check(self, executable, module, least, keep=bool):
        names = [probe["function"] for probe in self.listed(executable, "-n", f"pid$target:{module}::entry") if keep(probe["function"])]
        self.assertGreater(len(names), least)
        self.assertEqual(len(set(names)), len(names))
        script = self.save("names.d", "".join(f"pid$target:{module}:{name}:entry {{}}\n" for name in names))
        again = [probe["function"] for probe in self.listed(executable, "-s", script)]
        self.assertCountEqual(again, names)

    def test_the_cxx_library(self):
        self.check(program("overloads.cc"), "libstdc++", 2000)

    def test_objective_c(self):
        self.check(program("objc_zoo.m"), "a.out", 20)

    def test_llvm(self):
        need("llvm-ar-14")
        self.check("llvm-ar-14 --version", "libLLVM-14", 30000, keep=lambda name: not name.startswith("sub_"))

    def test_names_are_the_toolchains_own(self):
        need("c++filt")
        executable = program("overloads.cc")
        library = run(["g++", "-print-file-name=libstdc++.so.6"]).stdout.strip()
        symbols = re.findall(r" [TW] (\w+)", run(["nm", "-D", "--defined-only", library]).stdout)
        known = {name for options in (["-p"], []) for name in run(["c++filt", "-i", *options], input="\n".join(symbols)).stdout.splitlines()}
        known |= {name[space.end():] for name in known for space in re.finditer(" ", name)}  # dowse leaves out a result's type
        listed = [probe["function"] for probe in self.listed(executable, "-n", "pid$target:libstdc++::entry")]
        parts = [part for name in listed for part in ([name] if name in known else name.split("|"))]
        self.assertEqual([part for part in parts if part not in known and not re.fullmatch(r"sub_\w+|\+\d+", part)], [])

    def test_lambdas_and_operators(self):
        self.check(self.build("overloads.cc", "g++ -O0"), "a.out", 8)

    def test_rust(self):
        for flags in ("", "-C symbol-mangling-version=v0"):
            with self.subTest(flags):
                self.check(self.build("mangled.rs", f"rustc --edition 2021 -C strip=debuginfo {flags}"), "a.out", 200)

    def test_code_that_the_linker_folded(self):
        need("ld.lld")
        folded = "-C link-arg=-fuse-ld=lld -C link-arg=-Wl,--icf=all"
        self.check(self.build("mangled.rs", f"rustc --edition 2021 -C strip=debuginfo {folded}"), "a.out", 200)

    def test_go(self):
        self.check(program("goroutines.go"), "a.out", 500)
