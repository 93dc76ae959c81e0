"""The D language on the kernel engine: the language's own tests again, and random scripts on both engines."""

import json
import random

import test_language
import test_language_arguments
import test_language_random
from kernel import KERNEL, need_bpf
from language import LanguageCase
from test_language_random import SEED, Generator, as_d


class OnKernel:
    flags = KERNEL

    def setUp(self):
        need_bpf()


class Integers(OnKernel, test_language.Integers): pass
class Strings(OnKernel, test_language.Strings): pass
class Variables(OnKernel, test_language.Variables): pass
class Memory(OnKernel, test_language.Memory): pass
class Definitions(OnKernel, test_language.Definitions): pass
class Library(OnKernel, test_language.Library): pass
class DeclaredArguments(OnKernel, test_language_arguments.DeclaredArguments): pass
class RandomExpressions(OnKernel, test_language_random.RandomExpressions): pass


class Statements(Generator):
    """Adds what C has no answer for: every subroutine on awkward text, aggregations, and faults."""

    def text(self):
        pick = self.random.choice
        pieces = pick([["/", "/", ".", "..", "a", "bc"], ["a", "b", "ab", " ", "Z", "\xe9"], ["-", "+", "0x", "1", "7", "f", " ", "z"]])
        return self.quoted("".join(pick(pieces) for _ in range(pick([0, 1, 2, 4, 9, 40]))))

    @staticmethod
    def quoted(text):
        return '"' + "".join(c if c.isascii() and c.isalnum() else f"\\{ord(c):03o}" for c in text) + '"'

    def document(self, depth):
        pick = self.random.choice
        if depth == 0:
            return pick([1, -2.5e30, True, False, None, "x", 'q"}', "\xe9"])
        values = [self.document(pick([0, depth - 1])) for _ in range(pick([0, 2, 3, 3]))]
        return pick([values, dict(zip("abc", values))])

    def json_call(self):
        text = json.dumps(self.document(2), separators=self.random.choice([(",", ":"), (" , ", " : ")]))
        if self.random.random() < 0.3:
            at = self.random.randrange(len(text))
            text = text[:at] + self.random.choice(["", '"', "]", "\\", "e"]) + text[at + 1:]
        selector = "".join(self.random.choice([".a", ".b", "[0]", "[1]", ".2", "."]) for _ in range(self.random.randint(0, 2)))
        return f"json({self.quoted(text[:250])}, {self.quoted(selector)})"

    def address(self):
        groups = "".join(f"g[{i}] = {self.random.choice([0, 0, 0, 1, 0xffff, 0x1234])}; " for i in range(8))
        return f'{groups} printf("%s %s", inet_ntoa6((in6_addr_t *)&g[0]), inet_ntoa((ipaddr_t *)&g[6]));'

    def statement(self):
        pick, text = self.random.choice, self.text
        small = lambda: pick([0, 1, 2, 5, 8, 10, 16, 36, 37, -1, -3, 300, 2**40])
        number = lambda: as_d(self.integer(2))
        strings = [lambda: f"{pick(['basename', 'dirname', 'cleanpath', 'toupper', 'tolower'])}({text()})",
                   lambda: f"{pick(['strjoin', 'strstr', 'strtok'])}({text()}, {text()})",
                   lambda: f"strjoin(strtok({text()}, \"/ \"), strtok(NULL, \"a\"))", self.json_call, self.json_call,
                   lambda: f"substr({text()}, {small()}{pick(['', f', {small()}'])})", lambda: f"lltostr({number()}, {small()})"]
        integers = [lambda: f"{pick(['index', 'rindex'])}({text()}, {text()}{pick(['', f', {small()}'])})",
                    lambda: f"strtoll({text()}, {small()})", lambda: f"{text()} < {text()}", 
                    lambda: f"{number()} {pick('/%')} ({number()} & {as_d(pick(self.integers))})", lambda: f"{number()} >> {number()}", lambda: f"htonl({number()})"]
        function = pick(["sum(%s)", "min(%s)", "max(%s)", "avg(%s)", "stddev(%s)", "quantize(%s)", "lquantize(%s, -5, 300, 50)",
                         "llquantize(%s, 2, 0, 8, 2)"])
        name = function.split("(")[0]
        key = pick([f"{name}_0", f"{name}_1[{pick(range(3))}]", f"{name}_2[{pick(['probename', text()])}, {pick(range(2))}]"])
        return pick([lambda: f'printf("%s", {pick(strings)()});'] * 3 + [
            lambda: f'printf("%d", {pick(integers)()});', lambda: f'printf("%d", {pick(integers)()});', self.address,
            lambda: f"@{key} = {function % number()};", lambda: "printf(%s); %s" % tuple(map(as_d, self.case()))])()


class Differential(LanguageCase):
    flags = []

    def test_both_engines_print_the_same(self):
        need_bpf()
        generator = Statements(random.Random(SEED).random())
        clauses = [as_d(generator.assignments()), *(f'printf("\\n{i} "); {generator.statement()}' for i in range(600))]
        script = (f"{generator.declarations()[1]} uint16_t g[8];\n" + "".join(f"BEGIN {{ {line} }}\n" for line in clauses) +
                  'ERROR { printf("\\nfault %d in %d", arg4, arg1); }')
        ours, theirs = (self.run_script(script, "-x", f"engine={engine}") for engine in ("kernel", "inproc"))
        self.assertEqual((ours.returncode, theirs.returncode), (0, 0), ours.stderr + theirs.stderr)
        self.assertGreater(len(theirs.stdout.split("\n")), 600)
        differences = [pair for pair in zip(ours.stdout.split("\n"), theirs.stdout.split("\n")) if pair[0] != pair[1]]
        self.assertEqual(differences[:3], [], f"seed {SEED}")
        self.assertEqual((len(ours.stdout), ours.stderr), (len(theirs.stdout), theirs.stderr))
