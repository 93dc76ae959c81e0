"""Aggregations: their values, their order, their layouts, and printa() with clear() and trunc()."""

import collections
import json
import math
import random
import re

from support import TestCase, dowse, program

STEP = "pid$target:a.out:step:entry"


class Totals(TestCase):
    def begin(self, statements, *arguments):
        return self.output(f"BEGIN {{ {statements}; exit(0); }}", *arguments)

    def test_functions_agree_with_arithmetic(self):
        chance = random.Random(1)
        values = [chance.randrange(-2**40, 2**41) for _ in range(40)]
        updates = "".join(f"@{name} = {name}({value});" for value in values
                          for name in ("sum", "min", "max", "avg", "stddev"))
        mean = sum(values) // len(values)
        deviation = math.isqrt(sum(value**2 for value in values) // len(values) - mean**2)
        self.assertEqual([int(word) for word in self.begin(updates[:-1]).split()],
                         [sum(values), min(values), max(values), mean, deviation])

    def test_buckets_hold_their_values(self):
        chance = random.Random(2)
        values = [chance.randrange(-2**bits, 2**bits) for bits in range(1, 40) for _ in range(3)]
        for call in ("quantize(%d)", "lquantize(%d, -100, 100, 10)", "llquantize(%d, 10, 1, 5, 20)"):
            with self.subTest(call):
                lines = self.begin(";".join(f"@ = {call % value}" for value in values), "-x", "oformat=json")
                buckets = json.loads(lines.splitlines()[-1])["buckets"]
                self.assertEqual(sum(bucket["count"] for bucket in buckets), len(values))
                for bucket in buckets:
                    self.assertEqual(bucket["count"], sum(bucket["min"] <= value <= bucket["max"] for value in values))

    def test_default_layout(self):
        self.assertEqual(self.begin('@a["x", 7] = sum(5); @b = quantize(2, 3); @b = quantize(4)'),
                         f"\n  {'x':50}{7:9}{5:17}\n\n"
                         "           value  ------------- Distribution ------------- count    \n"
                         "               1 |                                         0        \n"
                         "               2 |@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@           3        \n"
                         "               4 |@@@@@@@@@@                               1        \n"
                         "               8 |                                         0        \n\n")

    def test_bars_and_packed_rows(self):
        self.assertIn(f"{'a':>17} |{'@' * 10:40} 1 ", self.begin('@["a"] = sum(1); @["b"] = sum(3)', "-x", "agghist"))
        self.assertIn("    1 : X : 4    | 1\n", self.begin("@ = quantize(2)", "-x", "aggpack", "-x", "encoding=ascii"))

    def test_sort_options(self):
        statements = """@a["p", 3] = sum(2); @a["q", 1] = sum(3); @a["r", 2] = sum(1); @b["p", 3] = sum(9);
                        printa("%s%d=%@d,%@d ", @a, @b)"""
        for options, expected in [("", "rpq"), ("aggsortrev", "qpr"), ("aggsortkey", "pqr"), ("aggsortpos=1", "rqp"),
                                  ("aggsortkey aggsortkeypos=1", "qrp")]:
            rows = {"p": "p3=2,9", "q": "q1=3,0", "r": "r2=1,0"}
            self.assertEqual(self.begin(statements, *(f"-x{option}" for option in options.split())).split(),
                             [rows[key] for key in expected], options)

    def test_trunc_normalize_and_clear(self):
        show = 'printa("%d:%@d ", @); printf("| ")'
        self.assertEqual(self.output(f"""
            BEGIN {{ @[1] = min(10); @[2] = min(20); @[3] = min(30); @[4] = min(40); }}
            BEGIN {{ trunc(@, 3); trunc(@, -2); normalize(@, 10); {show}; denormalize(@); clear(@); {show}; }}
            BEGIN {{ @[2] = min(5); }} BEGIN {{ {show}; exit(0); }}"""), "2:2 3:3 | 2:0 3:0 | 3:0 2:5 | \n")

    def test_symbols_merge_by_what_they_print(self):
        printed = self.output("pid$target:a.out:nest_*:entry, pid$target:a.out:nest_*:return "
                              "{ @f[ufunc(uregs[R_PC])] = count(); @m[umod(uregs[R_PC])] = count(); }",
                              "-c", program("nest.c"))
        self.assertEqual(sorted(line.split() for line in printed.splitlines() if line),
                         [["nest", "8"], ["nest`nest_inner", "4"], ["nest`nest_outer", "4"]])


class UnderLoad(TestCase):
    def test_periodic_printa_loses_no_count(self):
        for emptying in ("clear", "trunc"):
            with self.subTest(emptying):
                printed = self.output(f"""{STEP} {{ @[arg0 % 8] = count(); }}
                                          tick-2ms, END {{ printa("%d %@d\\n", @); {emptying}(@); }}""",
                                      "--", program("steps.c"), 8_000_000, 3)
                totals = collections.Counter()
                for key, count in re.findall(r"(\d+) (\d+)", printed):
                    totals[int(key)] += int(count)
                self.assertEqual(totals, dict.fromkeys(range(8), 3_000_000))

    def test_printed_and_dropped_records_add_up(self):
        result = dowse("-qb", "64k", "-n", STEP + '{ printf("%d\\n", arg0); }', "--", program("steps.c"), 500_000, 2)
        dropped = sum(int(count) for count in re.findall(r"(\d+) drops?; raise -x bufsize", result.stderr))
        self.assertEqual(len(result.stdout.split()) + dropped, 1_000_000)

    def test_records_of_all_threads_come_in_time_order(self):
        printed = self.output(STEP + '{ printf("%d\\n", timestamp); }', "-x", "bufpolicy=wait",
                              "--", program("steps.c"), 100_000, 3)
        times = [int(word) for word in printed.split()]
        self.assertEqual(len(times), 300_000)
        self.assertTrue(times == sorted(times))
