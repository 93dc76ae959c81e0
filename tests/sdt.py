"""For tests that build programs with static probes, as a user's build would."""

import os
import re

import support
from variants import VariantCase

STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-Wredundant-decls", "-Wshadow", f"-I{support.ROOT / 'include'}"]


class BuildCase(VariantCase):
    def write(self, name, text):
        self.save(name, text + "\n")

    def dtrace(self, *arguments, status=0, **variables):
        result = support.dowse(*arguments, cwd=self.folder, env={**os.environ, **variables})
        self.assertEqual(result.returncode, status, result.stderr)
        return result

    def header(self, provider):
        self.write("probes.d", provider)
        self.dtrace("-h", "-s", "probes.d")

    def compile(self, command, *files, output="main"):
        self.tool(*command.split(), *STRICT, *files, "-o", output)
        return self.folder / output

    def sites(self, file):
        """The name, address, base and semaphore in each note, as readelf sees them."""
        notes = re.findall(r"Name: (\S+)\s+Location: (\w+), Base: (\w+), Semaphore: (\w+)", self.tool("readelf", "-n", file))
        return [(name, *(int(number, 16) for number in numbers)) for name, *numbers in notes]
