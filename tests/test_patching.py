"""Windows and relocation, through the real binary. The unit tests cover more shapes of code, without a tracer."""

import collections
import re
from pathlib import Path

import live
import support
from variants import VariantCase

CALLS = """
pid$target::t_*:entry { @entries[probefunc] = count(); }
pid$target::t_*:return { @returns[probefunc] = count(); }
END { printa("entry %s %@d\\n", @entries); printa("return %s %@d\\n", @returns); }
"""
EVERY_FUNCTION = 'pid$target:::entry, pid$target:::return { @ = count(); } END { printa("%@d\\n", @); }'


def parse_calls(words):
    """{function: (entries, returns)}"""
    counts = collections.defaultdict(collections.Counter)
    for kind, function, count in zip(words[::3], words[1::3], words[2::3]):
        counts[function][kind] += int(count)
    return {function: (count["entry"], count["return"]) for function, count in counts.items()}


class BranchTargets(VariantCase):
    """Jump tables, landing pads and cold parts, as each compiler lays them out, with a probe on every instruction."""

    def check(self, source, recipe):
        result = self.trace(CALLS + "pid$target:a.out:t_*: { fired++; }", self.build(source, recipe))
        self.assertEqual(result.stdout.splitlines()[-1], "ok")
        expected = {function: (int(entries), int(returns))
                    for function, entries, returns in re.findall(r"^expect (\S+) (\d+) (\d+)$", result.stdout, re.MULTILINE)}
        if "-Os" in recipe:  # cases may be packed too tightly for any jump, and then dowse must say so
            for function in re.findall(r"cannot arm \S+:(\w+):return: there is no room", result.stderr):
                expected[function] = (expected[function][0], 0)
        self.assertEqual(parse_calls(" ".join(result.lines).split()), expected, result.stderr)

    def test_jump_tables_and_cold_parts(self):
        for recipe in ["gcc -O0", "gcc -O2", "gcc -Os", "gcc -O2 -fno-pie -no-pie", "gcc -O2 -fcf-protection",
                       "gcc -O2 -mcmodel=large", "clang -Dnoipa=noinline -O2", "clang -Dnoipa=noinline -O2 -fno-pie -no-pie"]:
            with self.subTest(recipe):
                if support.CELL == "clang" and "large" in recipe:
                    self.skipTest("dowse refuses the exits of a function with one of clang's 64-bit jump tables")
                self.check("switch_cold.c", recipe.replace("gcc", "gcc -fno-tree-switch-conversion"))

    def test_computed_gotos(self):
        for recipe in ["gcc -O0", "gcc -O2", "gcc -Os", "gcc -Os -fno-pie -no-pie", "clang -O2", "clang -Os -fno-pie -no-pie"]:
            with self.subTest(recipe):
                self.check("computed_goto.c", recipe)

    def test_code_that_the_loader_relocates_is_not_moved(self):
        program = self.build("switch_cold.c", "gcc -Os -mcmodel=large -fno-pic -pie -Wl,-z,notext")
        result = self.count("pid$target::t_*:", program, "probename")
        self.assertEqual((result.stdout.splitlines()[-1], result.counts["return"]), ("ok", 27000))
        self.assertIn("must run at its own address", result.stderr)

    def test_landing_pads(self):
        for recipe in ["g++ -O0", "g++ -O2", "g++ -Os"]:
            with self.subTest(recipe):
                self.check("exceptions.cc", recipe)

    def test_retpolines(self):
        for recipe in ["gcc -O2 -mindirect-branch=thunk -mfunction-return=thunk", "gcc -O2 -mindirect-branch=thunk-inline",
                       "clang -Dnoipa=noinline -O2 -mretpoline"]:
            for source in ["computed_goto.c", "tail_calls.c"][:1 if "clang" in recipe else 2]:
                with self.subTest(recipe=recipe, source=source):
                    self.check(source, f"{recipe} -fcf-protection=none")

    def test_split_stacks(self):
        self.check("switch_cold.c", "gcc -O2 -fno-tree-switch-conversion -fsplit-stack -fuse-ld=gold")

    def test_basic_block_sections(self):
        self.check("exceptions.cc", "clang++ -Dnoipa=noinline -O2 -ffunction-sections -fbasic-block-sections=all")

    def test_code_after_a_trap(self):
        self.check("trapping.c", "gcc -O2")

    def test_return_addresses_of_setjmp(self):
        self.check("longjmp.c", "gcc -Os")

    def test_functions_shorter_than_a_jump(self):
        self.check("tiny.c", "gcc -O2")

    def test_tail_calls(self):
        self.check("tail_calls.c", "gcc -Os -fno-plt")

    def test_registers_flags_and_the_red_zone(self):
        if " avx " not in Path("/proc/cpuinfo").read_text():
            self.skipTest("it needs AVX")
        self.check("registers.c", "gcc -O2")

    def test_each_instruction_fires_as_often_as_callgrind_counts(self):
        program = self.build("computed_goto.c", "gcc -O2 -fno-pie -no-pie -fno-reorder-blocks-and-partition")
        self.tool("valgrind", "--tool=callgrind", "--dump-instr=yes", "--dump-line=no", "--compress-pos=no",
                  "--callgrind-out-file=costs", program)
        start, size = (int(number, 16) for number in re.search(r"(\w+) (\w+) T t_by_offset", self.tool("nm", "-S", program)).groups())
        expected = collections.Counter()
        for address, count in re.findall(r"^0x(\w+) (\d+)$", (self.folder / "costs").read_text(), re.MULTILINE):
            if 0 <= int(address, 16) - start < size:
                expected[f"{int(address, 16) - start:x}"] += int(count)
        counts = self.counts("pid$target::t_by_offset:", program, "probename")
        self.assertEqual((counts.pop("entry"), counts.pop("return")), (expected["0"], expected["0"]))
        self.assertEqual(counts, expected)


class NoStack(VariantCase):
    def test_threads_that_give_up_their_stacks_before_they_end(self):
        result = self.count("pid$target::t_thread:entry", support.program("detached_musl.c"))
        self.assertEqual((result.counts, result.stdout, result.stderr), ({"t_thread": 300}, "ok\n", ""))

    def test_no_probe_is_armed_where_the_stack_is_gone(self):
        result = self.count("pid$target::__unmapself:", support.program("detached_musl.c"))
        self.assertEqual(result.stdout, "ok\n")
        self.assertIn("given up its stack", result.stderr)


class Attached(live.TestCase):
    def setUp(self):
        self.program = self.target(command=[support.program("windows.c")])

    def calls(self, *commands):
        tracer = self.attach(self.program.pid, CALLS)
        self.tell(self.program, *commands)
        counts = parse_calls(self.detach(tracer))
        self.assertEqual(live.changed_code(self.program.pid), [])
        return counts

    def test_short_functions_and_loops_into_the_first_bytes(self):
        names = ["t_one", "t_three", "t_load", "t_spin", "t_branch_tracked"]
        self.assertEqual(self.calls("call", "call"), dict.fromkeys(names, (2, 2)))
        self.assert_unharmed(self.program)

    def test_a_backtrace_through_a_moved_call(self):
        self.assertEqual(self.calls("backtrace"), {"t_call_first": (1, 1)})
        self.assert_unharmed(self.program)

    def test_a_moved_instruction_that_faults_is_retried_or_left(self):
        self.assertEqual(self.calls("retry", "leave"), {"t_load": (2, 1)})
        self.assert_unharmed(self.program)

    def test_a_return_address_in_the_first_bytes(self):
        self.tell(self.program, "wait in a call")
        self.assertEqual(self.calls("go on"), {"t_call_back": (0, 1)})
        self.assert_unharmed(self.program)

    def test_a_signal_frame_that_points_into_a_window(self):
        self.tell(self.program, "wait in a handler")
        self.assertEqual(self.calls("go on", "retry").get("t_load"), (1, 2), self.said)
        self.assert_unharmed(self.program)

    def test_a_signal_frame_that_points_into_a_trampoline_outlives_dowse(self):
        self.calls("wait in a handler")
        self.tell(self.program, "go on", "call")
        self.assert_unharmed(self.program)

    def test_patching_and_unpatching_under_busy_threads(self):
        self.tell(self.program, "busy")
        for round in range(16):
            self.detach(self.attach(self.program.pid, CALLS if round % 2 else "pid$target:a.out:t_*: { @ = count(); }"))
        self.assertEqual(live.changed_code(self.program.pid), [])
        self.assert_unharmed(self.program)

    def test_no_free_memory_within_reach_is_said(self):
        self.tell(self.program, "crowd")
        result = support.dowse("-q", "-p", self.program.pid, "-n", CALLS + "tick-10ms { exit(0); }")
        self.assertRegex(result.stderr, "cannot arm .*t_one:entry: .* within 2 G")
        self.tell(self.program, "call")
        self.assert_unharmed(self.program)


class EveryFunction(support.TestCase):
    """Entry and return on every function of a program and its libraries change nothing that it prints."""

    def check(self, *command):
        support.need(command[0])
        untraced = support.run(command)
        traced = support.dowse("-q", "-o", self.folder / "trace", "-n", EVERY_FUNCTION, "--", *command, timeout=120)
        self.assertEqual((untraced.returncode, traced.returncode, traced.stdout), (0, 0, untraced.stdout), traced.stderr)
        self.assertGreater(int((self.folder / "trace").read_text()), 100000)
        return traced.stderr

    def test_python(self):
        said = self.check("/usr/bin/python3.11", "-c", """if True:
            import concurrent.futures, json, re, subprocess
            def work(n): return re.sub(r"\\d+", lambda m: hex(int(m[0])), json.dumps({str(i): i ** 9 / 7 for i in range(n)}))
            print(*concurrent.futures.ThreadPoolExecutor(4).map(work, range(40)))
            print(subprocess.check_output(["echo", "child"]))""")
        self.assertNotRegex(said, ":python3.11:.*no room for a jump")

    def test_sqlite(self):
        self.check("sqlite3", ":memory:", """
            create table t as with recursive n(i) as (select 1 union all select i + 1 from n where i < 3000)
                select i, printf('%x%.3f', i * i, i / 7.0) as s from n;
            create index by_s on t(s);
            select count(*), sum(a.i), max(b.s) from t a join t b on a.s = b.s where a.s like '%1%' group by a.i % 7;""")
