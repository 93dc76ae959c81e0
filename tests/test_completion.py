"""The shell's completion, against the real binary."""

import support


class Bash(support.TestCase):
    def complete(self, *words):
        script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _dowse "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"'
        return support.run(["bash", "-c", script, support.ROOT / "packaging/dowse.bash", support.DOWSE, *words]).stdout.split()

    def test_subcommands_flags_and_instruments(self):
        self.assertEqual(self.complete("re"), ["record", "report"])
        self.assertLessEqual({"-n", "-c", "--help"}, set(self.complete("-")))
        self.assertEqual(self.complete("record", "--no-s"), ["--no-stacks"])
        self.assertEqual(self.complete("record", "-i", "excep"), ["exceptions"])
