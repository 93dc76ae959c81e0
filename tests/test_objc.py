"""The objc and objc_runtime providers on live programs, and the word game's bug hunt."""

import re
import shutil

import live
import support
from support import dowse, program

GAME = support.ROOT / "examples" / "word-game"
# -dealloc frees self, so the receiver's class is read at the entry.
TABLE = '''
    objc$target:Animal*::entry, objc$target:Dog::entry {
        self->receiver[probemod, probefunc] = objc_classname(arg0);
        @entries[objc_classname(arg0), probemod, probefunc] = count(); }
    objc$target:Animal*::return, objc$target:Dog::return {
        @returns[self->receiver[probemod, probefunc], probemod, probefunc] = count(); }
    objc_runtime$target:::nil-message /args[0] == "legs"/ { @nil[args[0], ufunc(ucaller)] = count(); }
    END { printa("= %@d %@d %s %s %s\\n", @entries, @returns); printa("nil %s %A %@d\\n", @nil); }'''


class Zoo(live.TestCase):
    def builds(self):
        stripped = shutil.copy(program("objc_zoo.m"), self.folder / "stripped")
        support.run(["strip", stripped])
        return program("objc_zoo.m"), stripped

    def test_a_missing_sign_or_category_gets_a_hint(self):
        for probe, hint in ("Animal:-roll_over?", "Animal(Tricks)"), ("Dog:sp*k", "-speak"):
            result = dowse("-n", f"objc$target:{probe}:entry", "-c", program("objc_zoo.m"))
            self.assertIn(f"did you mean '{hint}'?", result.stderr)

    def assert_agree(self, table, trace):
        expected = [line.split("\t") for line in table.splitlines() if "\t" in line]
        self.assertEqual(expected.pop(), ["5", "5", "nil", "legs"])
        self.assertRegex(trace, r"nil legs (objc_zoo`scene_nil|stripped`sub_\w+) 5\n")
        seen = [[entries, returns, receiver, f"{method[0]}[{owner} {method[1:]}]"]
                for entries, returns, receiver, owner, method in re.findall(r"^= (\d+) (\d+) (\S+) (\S+) (\S+)$", trace, re.M)]
        self.assertCountEqual(seen, expected)

    def test_launched(self):
        for zoo in self.builds():
            output = self.output(TABLE, "-c", zoo)
            self.assert_agree(output, output)

    def test_attached(self):
        for zoo in self.builds():
            target = self.start(zoo, "-w", preexec_fn=live.allow_tracing)
            self.assertEqual(live.read_line(target), "ready")
            tracer = self.attach(target.pid, TABLE)
            self.assert_agree(target.communicate("\n", live.PATIENCE)[0], tracer.communicate(timeout=live.PATIENCE)[0])

    def test_every_method_at_once(self):
        result = dowse("-n", "objc$target:::entry { @ = count(); } objc$target:::return { @r = count(); }", "-c", program("objc_zoo.m"))
        self.assertGreater(int(re.search(r"matched (\d+) probes", result.stderr)[1]), 7000)
        self.assertNotIn("cannot", result.stderr)
        self.assertIn("5\t5\tnil\tlegs", result.stdout)


class Changes(live.TestCase):
    SCRIPT = 'objc$target:Box::return, objc$target:Crate::return { printf("%s %s %d\\n", probemod, probefunc, arg1); }'
    EXPECTED = "Box -size 1 Box -early 10 Box +late 20 Crate -made 30 Box -size 40".split()

    def test_launched(self):
        self.assertEqual([word for word in self.output(self.SCRIPT, "-Z", "-c", program("objc_changes.m")).split() if word != "done"],
                         self.EXPECTED)

    def test_attached(self):
        target = self.target(command=[program("objc_changes.m")])
        self.assertIn("-early", dowse("-l", "-n", "objc$target:Box:-early:entry", "-p", target.pid).stdout)
        self.assertEqual(self.detach(self.attach(target.pid, "objc$target:Box:-early:entry {}")), [])
        self.assertEqual(live.changed_code(target.pid), [])
        tracer = self.attach(target.pid, self.SCRIPT, "-Z")
        self.assertEqual((*target.communicate("\n", live.PATIENCE), target.returncode), ("", "", 0))
        self.assertEqual(self.collect(tracer), self.EXPECTED)


class WordGame(support.TestCase):
    def play(self, script, build):
        built = support.run(["make", "-C", GAME, f"OUT={self.folder}", self.folder / build])
        self.assertEqual(built.returncode, 0, built.stderr)
        result = dowse("-s", GAME / script, "-c", self.folder / build, input=(GAME / "moves.txt").read_text())
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        return result.stdout

    def test_the_script_finds_the_shallow_copy(self):
        output = self.play("pieces.d", "game-buggy")
        self.assertIn("words: win brae wine\n", output)
        self.assertEqual(len(re.findall(r"-setLetter: changes Piece .*\s+.*\s+game-buggy`-\[Game shake\]", output)), 7)

    def test_the_script_is_silent_once_it_is_fixed(self):
        output = self.play("pieces.d", "game-fixed")
        self.assertIn("words: cat dogs wine\n", output)
        self.assertNotIn("changes", output)

    def test_static_probes(self):
        output = self.play("words.d", "game-fixed")
        self.assertEqual(re.findall(r"so far: (\w+)", output)[:4], ["c", "ca", "cat", "d"])
        self.assertEqual(re.findall(r"(\w+) kept after", output), ["cat", "dogs", "wine"])
