"""Workloads built in more ways than their `build:` comment gives, and traces of them."""

import shlex

from support import PROGRAMS, TestCase, dowse, need, run


class VariantCase(TestCase):
    def tool(self, *command):
        need(command[0])
        result = run(command, timeout=180, cwd=self.folder)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    def build(self, source, recipe):
        """Builds tests/programs/SOURCE with a compiler and its flags, in this test's folder."""
        executable = self.folder / (PROGRAMS / source).stem
        self.tool(*shlex.split(recipe), PROGRAMS / source, "-o", executable)
        return executable

    def trace(self, script, executable, *options):
        """Runs a script that must succeed, and returns its lines and what dowse said beside them."""
        output = self.folder / "trace"
        output.unlink(missing_ok=True)
        result = dowse("-q", "-o", output, *options, "-n", script, "-c", executable)
        self.assertEqual(result.returncode, 0, result.stderr)
        result.lines = [line for line in output.read_text().splitlines() if line]
        return result

    def lines(self, script, executable):
        return self.trace(script, executable).lines

    def count(self, descriptions, executable, key="probefunc"):
        """Like `trace`; the result's `counts` has the firings for each value of `key`."""
        result = self.trace(f'{descriptions} {{ @[{key}] = count(); }} END {{ printa("%s %@d\\n", @); }}', executable)
        result.counts = {name: int(count) for name, count in (line.rsplit(" ", 1) for line in result.lines)}
        return result

    def counts(self, descriptions, executable, key="probefunc"):
        return self.count(descriptions, executable, key).counts

    def failure(self, script, executable):
        result = dowse("-q", "-n", script, "-c", executable)
        self.assertEqual(result.returncode, 1, result.stderr)
        return result.stderr
