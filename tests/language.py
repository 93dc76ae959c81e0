"""What the tests of the D language share. They run the same on every engine: set `flags` in a subclass, or
DOWSE_FLAGS in the environment (such as "-x engine=kernel"), to add to each command line."""

import os
import shlex

from support import TestCase, dowse


class LanguageCase(TestCase):
    flags = shlex.split(os.environ.get("DOWSE_FLAGS", ""))

    def dowse(self, *arguments, **options):
        return dowse(*self.flags, *arguments, **options)

    def run_script(self, script, *arguments, **options):
        """Runs the text as a file under -q. The script ends after its BEGIN clauses."""
        return self.dowse("-q", "-s", self.save("script.d", script + "\nBEGIN { exit(0); }\n"), *arguments, **options)

    def words(self, script, *arguments, **options):
        """What a script that must succeed prints, with single spaces for all white space."""
        result = self.run_script(script, *arguments, **options)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        return " ".join(result.stdout.split())

    def assert_values(self, cases, declarations="", statements="", conversion="%d"):
        """Each expression, in turn and in one clause, prints as its value does."""
        prints = "".join(f'printf("{conversion}\\n", {expression});\n' for expression, _ in cases)
        result = self.run_script(f"{declarations}\nBEGIN {{ {statements}\n{prints} }}")
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        printed = zip((expression for expression, _ in cases), result.stdout.split("\n"))
        self.assertEqual(list(printed), [(expression, str(value)) for expression, value in cases])

    def assert_strings(self, cases, declarations="", statements=""):
        self.assert_values(cases, declarations, statements, "%s")

    def errors(self, script, *arguments):
        """What dowse says of a script that must not compile."""
        result = self.run_script(script, *arguments)
        self.assertEqual((result.returncode, result.stdout), (1, ""), result.stderr)
        return result.stderr

    def fault(self, statements, declarations=""):
        """The number of the fault that the statements end with."""
        result = self.run_script(f'{declarations} BEGIN {{ {statements} }} ERROR {{ printf("%d", arg4); }}')
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertRegex(result.stdout, r"^\d+\s*$", result.stderr)
        return int(result.stdout)
