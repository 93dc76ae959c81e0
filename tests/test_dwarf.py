"""Typed arguments, inlined calls and source lines."""

import unittest

from support import PROGRAMS, dowse, program
from variants import VariantCase

TYPED = r'''
pid$target::visit:entry {
    printf("%s %s %d %d %d %d %s %d\n", stringof(args[0]->name), stringof(args[0]->next->name), args[0]->weight,
           args[0]->flag, args[0]->level, args[0]->bytes[1], stringof(args[0]->label), args[1]);
}
pid$target::visit:return { printf("%d\n", args[1]->weight); }
pid$target::blend:entry { printf("%d %.2f %.2f %d\n", args[0], args[1], args[2], args[3]); }
pid$target::blend:return { printf("%.2f\n", args[1]); }
pid$target::spread:entry { printf("%d %d %.1f\n", args[1].z, args[3], args[4]); }
pid$target::spread:return { printf("%d\n", args[1].y); }
pid$target::crowd:entry { printf("%d %d %d\n", args[5], args[6], args[7]); }
pid$target::crowd:return { printf("%d\n", args[1]); }
'''
TYPED_LINES = ["first last -300 1 -7 1 tag -2", "9", "-1 2.50 0.25 200", "201.75", "30 5 6.5", "11", "6 -7 -80", "-66"]


def line_of(marker):
    lines = (PROGRAMS / "inlined.c").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"// line: {marker}"))


def own_counts(result):
    return {name: int(count) for name, count in map(str.split, result.stdout.splitlines())}


class TypedArguments(VariantCase):
    def test_every_class_of_argument(self):
        for recipe in ("gcc -O0 -g", "gcc -O2 -g", "gcc -O2 -gdwarf-4 -no-pie", "gcc -O2 -g -flto", "gcc -O2 -g -gz",
                       "gcc -O2 -g -gsplit-dwarf", "clang -O0 -g"):
            with self.subTest(recipe):
                self.assertEqual(self.lines(TYPED, self.build("typed.c", recipe)), TYPED_LINES)

    def test_dwarf_compressed_with_zstd(self):
        self.tool("objcopy", "--compress-debug-sections=zstd", program("typed.c"), "packed")
        self.assertEqual(self.lines(TYPED, self.folder / "packed"), TYPED_LINES)

    def test_cplusplus_classes_and_references(self):
        script = r'''pid$target::geo::Shape::area:entry { printf("%d %d\n", args[0]->id, args[0]->side); }
                     pid$target::geo::use:entry { printf("%d %d %d\n", args[0].value, args[1]->side, args[2]); }'''
        self.assertEqual(self.lines(script, program("overloads.cc")), ["7 3", "40 3 5"])

    def test_go(self):
        script = r'''pid$target::main.mix:entry { printf("%d %d\n", args[0], args[8]); }
                     pid$target::main.mix:return { printf("%d\n", args[1]); }'''
        self.assertEqual(self.lines(script, program("go_arguments.go")), ["1 9", "45"])

    def test_the_listing_shows_types(self):
        listing = dowse("-lvn", "pid$target::visit:entry", "-c", program("typed.c")).stdout
        self.assertIn("args[0]: struct node *", listing)
        self.assertIn("args[1]: signed char", listing)

    def test_a_bad_pointer_fires_error(self):
        script = r'pid$target::visit:return { trace(args[1]->next->weight); } ERROR { printf("error\n"); }'
        self.assertEqual(self.lines(script, program("typed.c")), ["error"])


class InlinedCalls(VariantCase):
    def test_a_count_is_exact_or_says_what_it_misses(self):
        for recipe in ("gcc -O0", "gcc -O1", "gcc -O2", "gcc -O3", "gcc -Os", "gcc -O2 -flto", "clang -O0", "clang -O2"):
            executable = self.build("inlined.c", f"{recipe} -g")
            for name in ("entry", "return"):
                result = self.count(", ".join(f"pid$target::{f}:{name}" for f in ("square", "clamp", "spin", "both")),
                                    executable)
                for function in ("square", "clamp", "spin", "both"):
                    with self.subTest(recipe=recipe, function=function, name=name):
                        counted, made = result.counts.get(function, 0), own_counts(result)[function]
                        if f"{function}:{name}" in result.stderr:
                            self.assertLess(counted, made)
                        else:
                            self.assertEqual(counted, made)

    def test_unrolled_nested_and_out_of_line_copies_all_count(self):
        result = self.count("pid$target::square:entry, pid$target::both:entry", program("inlined.c"))
        self.assertEqual(result.counts, {name: own_counts(result)[name] for name in ("square", "both")})

    def test_a_vectorised_copy_is_named(self):
        result = self.count("pid$target::lane:entry, pid$target::chain:entry", program("vectorised.c"))
        self.assertLess(result.counts["lane"], 1000)
        self.assertIn("lane:entry may count too few: its inlined copy in main at vectorised.c:15", result.stderr)
        self.assertEqual(result.counts["chain"], 1000)
        self.assertNotIn("chain", result.stderr)

    def test_entries_and_returns_alternate(self):
        script = r'''self int inside;
                     pid$target::square:return { @[self->inside] = count(); self->inside = 0; }
                     pid$target::square:entry { self->inside++; }
                     END { printa("%d %@d\n", @); }'''
        result = self.trace(script, program("inlined.c"))
        self.assertEqual(result.lines, [f"1 {own_counts(result)['square']}"])

    def test_arguments(self):
        script = r'pid$target::clamp:entry { @ = sum(arg0 * args[1]); } END { printa("%@d\n", @); }'
        expected = sum(i * 20 for count in range(1, 40) for i in range(1, count, 2))
        self.assertEqual(self.lines(script, program("inlined.c")), [str(expected)])

    def test_a_stack_has_the_inlined_frames(self):
        script = "pid$target::square:entry /arg0 == 21 && !seen++/ { ustack(); }"
        stack = "\n".join(self.lines(script, self.build("inlined.c", "gcc -O0 -g")))
        self.assertRegex(stack, r"`square\b.*\n.*`unrolled\b.*\n.*`main\b")


class SourceLines(VariantCase):
    def test_counts(self):
        for recipe in ("gcc -O0", "gcc -O2", "gcc -O3", "clang -O0"):
            with self.subTest(recipe):
                turn, odd = f"inlined.c@{line_of('turn')}", f"inlined.c@{line_of('odd')}"
                result = self.count(f"pid$target::in_loop:{turn}, pid$target:::{odd}",
                                    self.build("inlined.c", f"{recipe} -g"), "probename")
                self.assertEqual(result.counts, {turn: own_counts(result)["turn"], odd: own_counts(result)["odd"]})

    def test_parameters_at_a_line(self):
        script = rf'pid$target::in_loop:inlined.c@{line_of("odd")} {{ @ = max(args[0]); }} END {{ printa("%@d\n", @); }}'
        self.assertEqual(self.lines(script, self.build("inlined.c", "gcc -O0 -g")), ["39"])

    def test_a_line_without_code_suggests_the_next(self):
        line = line_of("after the blank")
        self.assertIn(f"inlined.c@{line}", self.failure(f"pid$target::in_loop:inlined.c@{line - 1}", program("inlined.c")))

    def test_a_program_without_dwarf(self):
        self.assertIn("build it with -g", self.failure("pid$target::main:symbols.c@50", program("symbols.c")))


if __name__ == "__main__":
    unittest.main()
