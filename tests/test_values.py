"""A value is true or unreadable, never a default."""

import math
import shutil
from fractions import Fraction

import kernel
from recordings import RecordingCase
from support import PROGRAMS, dowse, need, program, run
from variants import VariantCase

UNSEEN = """pid$target:a.out:t_forward:return { @seen[hasresult] = count(); }
            pid$target:a.out:t_forward:return /n++ == 0/ { printf("%d\\n", arg1); }
            ERROR { printf("error\\n"); }"""
SERIES = [[2**62 + 1, 2**62 + 2, 2**62 + 4, 2**62 + 10], [-2**63 + 1] * 3 + [-2**63 + 8], [2**63 - 1, -2**63 + 1] * 5,
          [100, 101], [-7, -2, 1], [1_800_000_000_000_000_000 + 37 * i * i for i in range(12)]]


class Parameters(VariantCase):
    def test_a_rearranged_parameter_is_true_or_unreadable(self):
        steps = {"split_first": 1, "split_last": 0, "known": 1, "unused": 1, "foreign": 0}
        others = {"known:entry": ("args[0] == 42",), "unused:entry": ("args[0] >= 1500",),
                  "split_last:entry": ("(uintptr_t)args[1] > 4096",), "split_first:entry": ("(uintptr_t)args[0] > 4096",),
                  "kept_in_memory:entry": ("args[1] / 100 == 5",)}
        script = "".join(f'pid$target:a.out:{name}*:entry {{ printf("{name} %d\\n", args[{at}]); }}' for name, at in steps.items())
        script += "".join(f'pid$target:a.out:{probe.replace(":", "*:")} /!({test})/ {{ printf("false in {probe}\\n"); }}'
                          for probe, (test,) in others.items())
        for recipe in "clang -O3 -g", "clang -O1 -g", "gcc -O2 -g":
            with self.subTest(recipe):
                self.assertEqual(self.lines(script, self.build("rewritten.c", recipe)),
                                 [f"{name} {step}" for step in (500, 501) for name in steps])

    def test_a_result_that_no_caller_reads_is_unreadable_once_optimised(self):
        script = 'pid$target:a.out:r_*:return { printf("%d\\n", args[1]); } ERROR { printf("error\\n"); }'
        self.assertEqual(self.lines(script, self.build("rewritten.c", "clang -O2 -g"))[:4], ["error", "error", "1500", "1500"])
        self.assertEqual(self.lines(script, self.build("rewritten.c", "clang -O0 -g"))[:4], ["1500"] * 4)

    def test_another_convention_without_optimisation(self):
        script = 'pid$target:a.out:foreign:entry /args[0] != 500 && args[0] != 501/ { printf("false\\n"); }'
        self.assertEqual(self.lines(script, self.build("rewritten.c", "gcc -O0 -g")), [])

    def test_split_dwarf_compressed_with_zstd(self):
        script = 'pid$target:a.out:foreign:entry { printf("%d\\n", args[1]); }'
        for compiler, packed in ("gcc", ["r.dwo"]), ("clang", ["r.dwo", "r"]), ("gcc -gdwarf-4", ["r.dwo"]):
            with self.subTest(compiler):
                shutil.copy(program("rewritten.c").with_suffix(".c"), self.folder / "r.c")
                self.tool(*compiler.split(), "-O2", "-g", "-gsplit-dwarf", "-c", "r.c")
                self.tool("gcc", "r.o", "-o", "r")
                for file in packed:
                    self.tool("objcopy", "--compress-debug-sections=zstd", file)
                self.assertEqual(self.lines(script, self.folder / "r"), ["1500", "1501"])


class Results(RecordingCase):
    def values(self, path, track):
        return [event["values"] for event in self.events(path, "-i", track, "-n", "100000")]

    def test_one_that_was_not_seen_fires_error(self):
        self.assertEqual(self.output(UNSEEN, "-c", program("requests.cc")).split(), ["error", "0", "5000"])

    def test_one_that_was_not_seen_is_not_recorded(self):
        path = self.record("--symbol", "t_forward", "--", program("requests.cc"))
        calls = self.events(path, "-n", "100000")
        self.assertEqual([(call["state"], call["values"].get("result")) for call in calls], [("unread", None)] * 5000)
        self.assertNotIn("error", self.said)

    def test_its_call_keeps_the_other_columns_of_its_return(self):
        instrument = self.save("named.d", """#pragma instrument calls calls() -> (pointer result, string function)
            pid$target::t_forward:entry { calls_enter(); }
            pid$target::t_forward:return { calls_return(arg1, probefunc); }""")
        path = self.record("-i", instrument, "--", program("requests.cc"))
        values = [call["values"] for call in self.events(path, "-n", "100000")]
        self.assertEqual([(each.get("result"), each["function"]) for each in values], [(None, "t_forward")] * 5000)

    def test_musl_allocates_in_code_that_has_no_symbol(self):
        path = self.record("-i", "allocations", "--", program("blocks.c"))
        recorded = [f"{block['address']} {block['size']}" for block in self.values(path, "allocations/heap")]
        self.assertEqual(recorded, self.printed.splitlines())
        self.assertEqual(self.values(path, "allocations/failures"), [])
        self.assertNotIn("fired early", self.said)

    def test_a_static_calloc_under_each_linker(self):
        source = self.save("zeroed.c", "int main(void) { return !__builtin_calloc(1, 777); }")
        for flags in "-static -fuse-ld=lld", "-static-pie -fuse-ld=lld", "-static-pie", "-static -fuse-ld=gold":
            with self.subTest(flags):
                need("ld.lld", "ld.gold")
                self.assertEqual(run(["gcc", *flags.split(), source, "-o", self.folder / "zeroed"]).returncode, 0)
                path = self.record("-i", "allocations", "--", self.folder / "zeroed")
                self.assertIn(777, [block["size"] for block in self.values(path, "allocations/heap")])

    def test_failed_requests_and_placement_new(self):
        path = self.record("-i", "allocations", "--", program("requests.cc"))
        self.assertEqual([(int(failure["count"]), int(failure["size"])) for failure in self.values(path, "allocations/failures")],
                         [(2**32, 2**32), (2**63 + 1, 2), (2**40, 2**30), (1, 2**64 - 1)])
        self.assertNotIn(1234, [block["size"] for block in self.values(path, "allocations/heap")])


class Moments(VariantCase):
    def check(self, *options):
        for series in SERIES:
            with self.subTest(series):
                mean = Fraction(sum(series), len(series))
                deviation = math.isqrt(int(sum((value - mean) ** 2 for value in series) / len(series)))
                updates = "".join(f"BEGIN {{ @a = avg({value}LL); @s[1] = stddev({value}LL); }}" for value in series)
                printed = self.output(updates + 'BEGIN { printa("%@d ", @a); printa("%@d", @s); exit(0); }', *options)
                self.assertEqual(printed.split(), [str(int(mean)), str(deviation)])

    def test_avg_and_stddev_are_exact(self):
        self.check()

    def test_on_the_kernel_engine(self):
        kernel.need_bpf()
        self.check(*kernel.KERNEL)


class KernelEngine(kernel.TestCase):
    def test_a_tail_call_has_no_result(self):
        words = self.output(UNSEEN, *kernel.KERNEL, "-c", self.copy_of(program("requests.cc"))).split()
        self.assertEqual(words, ["error", "0", "5000"])

    def test_a_clause_that_names_two_folded_functions_runs_once(self):
        script = "pid$target:a.out:t_left:entry, pid$target:a.out:t_right:entry { @[probefunc] = count(); }"
        self.assertEqual(self.output(script, *kernel.KERNEL, "-c", self.copy_of(program("twins.c"))).split(), ["t_left|t_right", "13"])


class SharedCode(VariantCase):
    def test_folded_functions_are_one_row(self):
        expected = {"t_left|t_right": 13, "t_down|t_up": 13, "t_real": 13, "t_wrapper": 3}
        for recipe in "gcc -O2 -g", "gcc -O2 -fno-ipa-icf -ffunction-sections -fuse-ld=lld -Wl,--icf=all":
            with self.subTest(recipe):
                need("ld.lld" if "lld" in recipe else "ld")
                executable = self.build("twins.c", recipe)
                for probe in "entry", "return":
                    self.assertEqual(self.counts(f"pid$target:a.out:t_*:{probe}", executable), expected)
                for name, row in ("t_right", "t_left|t_right"), ("t_down", "t_down|t_up"), ("t_down|t_up", "t_down|t_up"):
                    self.assertEqual(self.counts(f"pid$target:a.out:{name}:entry", executable), {row: 13})
                self.assertEqual(self.counts("pid$target:a.out:t_alias:entry", executable), {"t_alias": 13})

    def test_methods_that_the_linker_folded_are_one_row(self):
        need("ld.lld", "gnustep-config")
        self.tool(*"gcc -std=gnu11 -O2 -fno-ipa-icf -ffunction-sections -fuse-ld=lld -Wl,--icf=all -I/usr/include/GNUstep".split(),
                  PROGRAMS / "objc_folded.m", "-o", "folded", "-lgnustep-base", "-lobjc")
        for selector in "-second?", "-first:|-second:|-third:":
            self.assertEqual(self.counts(f"objc$target:Twins:{selector}:entry", self.folder / "folded"),
                             {"-first:|-second:|-third:": 15})

    def test_ifuncs_that_choose_the_same_code_are_one_row(self):
        for names in ["memcpy"], ["memcpy", "memmove"], ["memcpy|memmove"]:
            probes = ", ".join(f"pid$target:libc:{name}:entry" for name in names)
            self.assertEqual(self.counts(f"{probes} /arg2 == 4321/", program("twins.c")), {"memcpy|memmove": 5})

    def test_the_aliases_of_the_c_library_keep_their_names(self):
        listed = dowse("-l", "-n", "pid$target:libc::entry", "-c", program("twins.c")).stdout.split()
        self.assertIn("free", listed)
        self.assertEqual([name for name in listed if "|" in name and "mem" not in name], [])
