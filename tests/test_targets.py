"""Awkward programs that count their own calls: traced, each must end well, and dowse's counts must equal its own."""

import collections
import re
import shutil
from pathlib import Path

import live
import support

SCRIPT = """
pid$target::t_*:entry, pid$target::main.t_*:entry { @entries[probefunc] = count(); }
pid$target::t_*:return, pid$target::main.t_*:return { @returns[probefunc] = count(); }
END { printa("entry %s %@d\\n", @entries); printa("return %s %@d\\n", @returns); }
"""


class Targets:
    def check(self, name):
        options = self.options()
        built = support.program(name)
        program = shutil.copytree(built.parent, self.public_folder / "target") / built.name
        trace = self.public_folder / "trace"
        result = support.run([self.public(support.DOWSE), "-q", "-Z", "-o", trace, "-n", SCRIPT, "--", program], **options)
        self.assertEqual((result.returncode, result.stdout.splitlines()[-1:]), (0, ["ok"]), result.stderr)
        expected = {function: (int(entries), int(returns))
                    for function, entries, returns in re.findall(r"^expect (\S+) (\d+) (\d+)$", result.stdout, re.MULTILINE)}
        self.assertTrue(any(entries for entries, _ in expected.values()))
        seen = collections.Counter()
        for kind, function, count in re.findall(r"^(entry|return) (\S+) (\d+)$", trace.read_text(), re.MULTILINE):
            seen[kind, function] += int(count)
        self.assertEqual({function: (seen["entry", function], seen["return", function]) for function in expected},
                         expected, result.stderr)


for source in live.TARGETS:
    setattr(Targets, f"test_{Path(source).stem}", lambda self, name=source: self.check(name))


class AsOrdinaryUser(Targets, live.TestCase):
    def options(self):
        return self.ordinary_user


class AsRoot(Targets, live.TestCase):
    def options(self):
        live.need_root()
        return {}
