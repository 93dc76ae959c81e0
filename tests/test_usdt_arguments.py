"""Static probes: their operands, their semaphores, and notes that are damaged."""

import unittest
from pathlib import Path

from support import dowse, program
from variants import VariantCase


def printing(name, count, conversion="%d", argument="arg{}"):
    arguments = ", ".join(argument.format(i) for i in range(count))
    return f'dowse_operands$target:::{name} {{ printf("{" ".join([conversion] * count)}\\n", {arguments}); }}'


class Operands(VariantCase):
    def check(self, script, expected):
        for flags in ("-pie", "-no-pie"):
            with self.subTest(flags):
                self.assertEqual(self.lines(script, self.build("usdt_operands.c", f"gcc -O2 {flags}")), expected)

    def test_registers(self):
        self.check(printing("in-registers", 11),
                   [f"130 -126 129 -127 33154 -32382 {0x80008182} {0x80008182 - 2**32} {0x80008182 - 2**63} 254 -2"])

    def test_constants(self):
        self.check(printing("constants", 7), [f"-1 255 -1 {2**32 - 2} -2 {1 - 2**63} {0x123456789a}"])

    def test_memory(self):
        self.check(printing("in-memory", 9), ["10 -15 11 -77 12 -2 65534 -15 13"])

    def test_floats(self):
        self.check(printing("floats", 3, "%.1f", "args[{}]"), ["1.5 1.5 1.5"])

    def test_each_site_has_its_own_operands(self):
        self.check(printing("several", 1), ["1", "2", "10"])

    def test_a_base_that_is_zero_or_has_moved(self):
        self.check(printing("zero-base", 1) + printing("moved", 1), ["5", "6"])

    def test_declared_types(self):
        self.check(r'dowse_operands$target:::declared { printf("%s %d\n", copyinstr((uintptr_t)args[0]), args[1]); }',
                   ["typed text 3"])

    def test_each_site_has_its_own_semaphore(self):
        result = self.count("dowse_operands$target:::guarded", program("usdt_operands.c"))
        self.assertEqual((result.stdout, result.counts), ("semaphores 1 1\n", {"fire": 2}))

    def test_an_argument_that_cannot_be_located_fires_error_and_spares_the_rest(self):
        script = (printing("lost", 1) + printing("lost", 1, argument="arg1") + printing("lost", 1, argument="arg2") +
                  r'ERROR { printf("error\n"); }')
        result = self.trace(script, program("usdt_operands.c"))
        self.assertEqual(result.lines, ["error", "error", "7"])
        self.assertRegex(result.stderr, r"arg0 of \S+:lost .*missing")

    def test_a_stripped_symbol_is_not_guessed(self):
        self.tool("strip", program("usdt_operands.c"), "-o", "stripped")
        script = printing("in-memory", 1) + r'ERROR { printf("error\n"); }'
        self.assertEqual(self.lines(script, self.folder / "stripped"), ["error"])

    def test_damaged_notes_are_named_and_the_others_fire(self):
        result = self.count("dowse_operands$target:::", program("usdt_operands.c"), "probename")
        self.assertEqual(result.counts, {"in-registers": 1, "constants": 1, "floats": 1, "in-memory": 1, "lost": 1,
                                         "several": 3, "zero-base": 1, "moved": 1, "guarded": 2, "declared": 1})
        for words in ("no-nop", "no nop", "bad-semaphore", "not in writable data", ":cut", "note is damaged"):
            self.assertIn(words, result.stderr)

    def test_suggestions(self):
        self.assertIn("constants", self.failure("dowse_operands$target:::constnts", program("usdt_operands.c")))


class Shipped(VariantCase):
    def script(self, interpreter, text):
        if not Path(interpreter).exists() or "stapsdt" not in self.tool("sh", "-c", f"readelf -n {interpreter} "
                                                                        f"$(ldd {interpreter} | grep -o '/\\S*ruby\\S*')"):
            self.skipTest(f"{interpreter} has no static probes")
        (self.folder / "script").write_text(text)
        return f"{interpreter} {self.folder}/script"

    def test_pythons_function_probes_fire_alone(self):
        command = self.script("/usr/bin/python3.11", "def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)\nfib(10)")
        for name in ("function-entry", "function-return"):
            self.assertEqual(self.counts(f'python$target:::{name} /copyinstr(arg1) == "fib"/', command, "probename"),
                             {name: 177})

    def test_rubys_method_entry_gets_a_hint(self):
        command = self.script("/usr/bin/ruby", "")
        self.assertIn("TracePoint", dowse("-qn", "ruby$target:::method-entry {}", "-c", command).stderr)


if __name__ == "__main__":
    unittest.main()
