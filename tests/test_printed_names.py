"""Every name that dowse prints selects that function again."""

import json

from support import dowse, need, program
from variants import VariantCase


class RoundTrip(VariantCase):
    def listed(self, executable, *arguments):
        result = dowse("-l", "-x", "oformat=json", *arguments, "-c", executable)
        self.assertEqual(result.returncode, 0, result.stderr[:2000])
        return [json.loads(line) for line in result.stdout.splitlines()]

    def check(self, executable, module, least):
        names = [probe["function"] for probe in self.listed(executable, "-n", f"pid$target:{module}::entry")]
        self.assertGreater(len(names), least)
        self.assertEqual(len(set(names)), len(names))
        script = self.save("names.d", "".join(f"pid$target:{module}:{name}:entry {{}}\n" for name in names))
        again = [probe["function"] for probe in self.listed(executable, "-s", script)]
        self.assertCountEqual(again, names)

    def test_the_cxx_library(self):
        self.check(program("overloads.cc"), "libstdc++", 2000)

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
