"""Random integer and string expressions, run by dowse and by the C compiler, must print the same.

Where D and C differ, the expression is left out: signed overflow and shifts past a type's width, which C leaves
undefined. The C side finds those cases itself, under UBSan. DOWSE_SEED picks other expressions."""

import math
import os
import random
import re

from language import LanguageCase
from support import need, program, run

SEED = int(os.environ.get("DOWSE_SEED", "1"))
TYPES = ["int8_t", "uint8_t", "int16_t", "uint16_t", "int32_t", "uint32_t", "int64_t", "uint64_t"]
EDGES = [0, 1, 2, 3, 7, 8, 31, 32, 100, 127, 128, 255, 256, 32767, 32768, 65535, 2**31 - 1, 2**31, 2**32 - 1, 2**32,
         2**63 - 1]
WORDS = ["", "a", "ab", "abab", "Hello", "/usr/lib", "b", "ba", "x y", "12", "-7"]

# D's subroutines, written from their documentation in terms of libc.
C_PRELUDE = r"""
#include <ctype.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
typedef const char *string;
static char pool[1 << 22], *top = pool;
static char *copy(string s, long n) { char *r = memcpy(top, s, n); r[n] = 0; top += n + 1; return r; }
static string strjoin(string a, string b) { char *r = copy(a, strlen(a)); top--; copy(b, strlen(b)); return r; }
static string found(string s) { return s ? s : ""; }
static string d_strstr(string s, string t) { return found(strstr(s, t)); }
static string d_strchr(string s, char c) { return found(strchr(s, c)); }
static string d_strrchr(string s, char c) { return found(strrchr(s, c)); }
static int d_index(string s, string t) { return strstr(s, t) ? strstr(s, t) - s : -1; }
static string substr(string s, int at, int n) { return at >= (int)strlen(s) ? "" : copy(s + at, strnlen(s + at, n)); }
static string recase(string s, int (*f)(int)) {
    char *r = copy(s, strlen(s));
    for (char *p = r; *p; p++) *p = f(*p);
    return r;
}
static string d_toupper(string s) { return recase(s, toupper); }
static string d_tolower(string s) { return recase(s, tolower); }
static string lltostr(int64_t n) { char b[32]; return copy(b, sprintf(b, "%ld", n)); }
#define COMPARE(a, op, b) (strcmp(a, b) op 0)
#define SELF(name) self_##name
#define THIS(name) this_##name
#define KEYED(name) keyed_##name
/* Keeps the compiler from folding a constant, and with it an overflow, out of UBSan's sight. */
#define K(n) ({ volatile __auto_type k = n; k; })
static int undefined;
void __ubsan_on_report(void) { undefined = 1; }
#define SHOW(format, ...) { undefined = 0; printf(format, __VA_ARGS__); puts(undefined ? " undefined" : ""); }
"""


def as_d(text):
    """The generator writes C with macros; this spells the same in D."""
    text = re.sub(r"SELF\((\w+)\)", r"self->\1", text)
    text = re.sub(r"THIS\((\w+)\)", r"this->\1", text)
    text = re.sub(r"KEYED\((\w+)\)", r'keyed_\1[1, "k"]', text)
    text = re.sub(r", ([=!<>]=?),", r" \1", text)
    return re.sub(r"\b(K|COMPARE)(?=\()|\bd_", "", text)


class Generator:
    STORES = ["{}", "SELF({})", "THIS({})", "KEYED({})", "record.{}"]

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.integers = [store.format(f"v{i}") for store in self.STORES for i in range(len(TYPES))]
        self.integers += ["record.narrow", "record.bits"]
        self.strings = [store.format("s") for store in self.STORES]

    def declarations(self):
        """For C, and for D."""
        names = [*((kind, f"v{i}") for i, kind in enumerate(TYPES)), ("string", "s")]
        record = "struct { " + "".join(f"{kind} {name}; " for kind, name in names)
        record += "int narrow : 5; uint16_t bits : 11; } record;\n"
        return (record + "".join(f"{kind} {name}, self_{name}, this_{name}, keyed_{name};\n" for kind, name in names),
                record + "".join(f"{kind} {name}, keyed_{name}[int, string]; self {kind} {name}; this {kind} {name};\n"
                                 for kind, name in names))

    def assignments(self):
        pick = self.random.choice
        return "".join([*(f"{name} = {pick(['', '-'])}{pick(EDGES)}l; " for name in self.integers),
                        *(f'{name} = "{pick(WORDS)}"; ' for name in self.strings)])

    def constant(self):
        value = self.random.choice(EDGES)
        return f"K({self.random.choice([str, hex])(value)}{self.random.choice(['', '', 'u', 'l', 'ul'])})"

    def divisor(self, depth):
        """Never 0 or -1, which would stop the C program."""
        return self.random.choice([f"(({self.integer(depth)} & ~K(3)) | K(2))", "K(8)", "K(10u)", "K(16ul)", "K(7l)"])

    def operation(self, depth):
        operator = self.random.choice("+ - * & | ^ / % << >>".split())
        if operator in "/%":
            return operator, self.divisor(depth)
        if operator in ("<<", ">>"):
            return operator, f"({self.integer(depth)} & K({self.random.choice([7, 31, 63])}))"
        return operator, self.integer(depth)

    def integer(self, depth):
        pick = self.random.choice
        if depth == 0 or self.random.random() < 0.1:
            return pick([self.constant(), pick(self.integers), pick(self.integers)])
        one, text = lambda: self.integer(depth - 1), lambda: self.string(depth - 1)
        arithmetic = lambda: "({} {} {})".format(one(), *self.operation(depth - 1))
        comparison = pick("== != < <= > >=".split())
        return pick([arithmetic] * 6 + [
            lambda: f"({one()} {comparison} {one()})", lambda: f"({one()} {pick(['&&', '||'])} {one()})",
            lambda: f"({pick('-~!+')}{one()})",
            lambda: f"(({pick(TYPES)}){one()})", lambda: f"(({pick(TYPES)}){one()})",
            lambda: f"({one()} ? {one()} : {one()})",
            lambda: pick([f"strlen({text()})", f"d_index({text()}, {text()})",
                          f"COMPARE({text()}, {comparison}, {text()})"])])()

    def string(self, depth):
        pick = self.random.choice
        if depth == 0:
            return pick([f'"{pick(WORDS)}"', pick(self.strings)])
        text, small = lambda: self.string(depth - 1), lambda: f"({self.integer(depth - 1)} & K(7))"
        return pick([
            lambda: f"strjoin({text()}, {text()})", lambda: f"substr({text()}, {small()}, {small()})",
            lambda: f"d_strstr({text()}, {text()})",
            lambda: f"{pick(['d_strchr', 'd_strrchr'])}({text()}, '{pick('ab/')}')",
            lambda: f"{pick(['d_toupper', 'd_tolower'])}({text()})", lambda: f"lltostr({self.integer(depth - 1)})",
            lambda: f"({self.integer(depth - 1)} ? {text()} : {text()})"])()

    def case(self):
        """A format and its arguments, then a statement that puts back what they changed."""
        kind = self.random.random()
        if kind < 0.2:
            return '"%s", ' + self.string(self.random.randint(1, 3)), ""
        if kind < 0.7:
            return f'"%ld", (int64_t){self.integer(self.random.randint(1, 4))}', ""
        target = self.random.choice(self.integers)
        operator, value = self.operation(self.random.randint(0, 2))
        change = self.random.choice([f"{target} {operator}= {value}"] * 3 + [
            f"{target} = {value}", f"{target}++", f"--{target}"])
        return (f'"%ld", (int64_t)({self.random.choice([change, f"{change}, {target}"])})',
                f"{target} = {self.random.choice(EDGES)}l;")


class RandomExpressions(LanguageCase):
    def check(self, seed, count=500):
        need("cc")
        generator = Generator(seed)
        c_declarations, d_declarations = generator.declarations()
        assignments = generator.assignments()
        cases = [generator.case() for _ in range(count)]
        body = "".join(f"SHOW({arguments}); {reset}\n" for arguments, reset in cases)
        source = self.save("expected.c", f"{C_PRELUDE}{c_declarations}int main(void) {{ {assignments}\n{body} }}")
        built = run(["cc", "-w", "-fsanitize=signed-integer-overflow,shift", source, "-o", self.folder / "expected"])
        self.assertEqual(built.returncode, 0, built.stderr)
        expected = run([self.folder / "expected"]).stdout.split("\n")

        statements = [as_d(f'printf({arguments}); printf("\\n"); {reset}') for arguments, reset in cases]
        clauses = "".join(f"BEGIN {{ {line} }}\n" for line in [as_d(assignments), *statements])
        result = self.run_script(d_declarations + clauses)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        compared = [case for case in zip(statements, result.stdout.split("\n"), expected) if "undefined" not in case[2]]
        self.assertGreater(len(compared), count * 0.7)
        self.assertEqual([case for case in compared if case[1] != case[2]][:3], [], f"seed {seed}")

    def test_first_seed(self):
        self.check(2 * SEED)

    def test_second_seed(self):
        self.check(2 * SEED + 1)


class RandomPredicates(LanguageCase):
    """A handler tests what it can of its predicates before it has a context, and the rest after."""

    def predicate(self, pick, depth):
        """In D and in Python."""
        if depth == 0:
            term = pick(["arg0", "(arg0 & 12)", "arg0 * 3 % 7", "(arg0 >> 2)", "arg0 - limit", "arg0 + (tid == 0)"])
            text = f"{term} {pick(['==', '!=', '<', '>='])} {pick(range(16))}"
            return text, text
        (a, x), (b, y), (c, z) = (self.predicate(pick, pick(range(depth))) for _ in range(3))
        return pick([(f"({a} && {b})", f"({x} and {y})"), (f"({a} || {b})", f"({x} or {y})"),
                     (f"!({a})", f"(not {x})"), (f"({a} ? {b} : {c})", f"({y} if {x} else {z})")])

    def test_each_clause_fires_for_just_its_calls(self):
        pick = random.Random(SEED).choice
        for _ in range(12):
            script, expected = "BEGIN { limit = 20; }", []
            for function in "r_leaf", "r_tail", "r_pair":
                predicates = [self.predicate(pick, 3) for _ in range(pick([1, 1, 2, 3]))]
                for number, (d, python) in enumerate(predicates):
                    script += f' pid$target::{function}:entry /{d}/ {{ printf("{function} {number} %d\\n", arg0); }}'
                    arguments = [-1, *range(40), *range(1, 41)] if function == "r_leaf" else range(40)
                    python = python.replace("arg0 * 3 % 7", "int(math.fmod(arg0 * 3, 7))")
                    expected += [f"{function} {number} {arg0}" for arg0 in arguments
                                 if eval(python, {"arg0": arg0, "limit": 20, "tid": 1, "math": math})]
            printed = self.output(script, "--", program("recorded.c"), "pairs", 40)
            self.assertEqual(sorted(filter(None, printed.splitlines())), sorted(expected), script)
