"""Code that is not where its file says, probes that are written over, and modules that come and go without end."""

import re
import subprocess
from pathlib import Path

from support import DOWSE, TestCase, dowse, program

CALLS = 100
LOADER = "/lib64/ld-linux-x86-64.so.2"
COUNT = """pid$target:a.out:work:entry { @[ufunc(uregs[R_PC]), ufunc(ucaller)] = count(); }
    pid$target:a.out:work:return { @returns = count(); } END { printa("%A %A %@d\\n", @); printa("%@d\\n", @returns); }"""


def remapper():
    return program("remapper.c")


class Places(TestCase):
    def assert_counted(self, output, errors, calls):
        *rows, returns = [line.split() for line in output.splitlines() if line not in ("", "ready")]
        self.assertEqual({row[0] for row in rows}, {"remapper`work"})
        self.assertLessEqual({row[1] for row in rows}, {"remapper`call", "remapper`main"})
        self.assertEqual((sum(int(row[2]) for row in rows), returns, errors), (calls, [str(calls)], ""))

    def launch(self, calls, *command):
        result = dowse("-qn", COUNT, "--", *command, input="\n")
        self.assert_counted(result.stdout, result.stderr, calls)

    def attach(self, calls, *command):
        target = self.start(*command)
        self.assertEqual(target.stdout.readline(), "ready\n")
        tracer = self.start(DOWSE, "-qn", COUNT + ' BEGIN { printf("ready\\n"); }', "-p", target.pid)
        self.assertEqual(tracer.stdout.readline(), "ready\n")
        target.communicate("\n", timeout=30)
        self.assertEqual(target.returncode, 0)
        self.assert_counted(*tracer.communicate(timeout=30), calls)

    def test_code_that_is_moved_to_memory_without_a_file(self):
        self.launch(CALLS, remapper(), "move")
        self.attach(CALLS, remapper(), "move")

    def test_a_part_of_the_file_that_is_mapped_again(self):
        self.launch(3 * CALLS, remapper(), "copy")
        self.attach(3 * CALLS, remapper(), "copy")

    def test_a_program_that_the_loader_starts(self):
        self.launch(CALLS, LOADER, remapper(), "plain")
        self.attach(CALLS, LOADER, remapper(), "move")
        loader = Path("/lib/ld-musl-x86_64.so.1")
        if loader.exists():
            source = self.save("main.c", "__attribute__((noipa)) int work(int x) { return x * 77777; } int main() { return work(0); }")
            subprocess.run(["musl-gcc", "-O1", source, "-o", self.folder / "main"], check=True)
            script = 'pid$target:a.out:work:entry { printf("once"); }'
            self.assertEqual(self.output(script, "--", loader, self.folder / "main").strip(), "once")

    def test_overwritten_probes_are_named(self):
        for how, calls in (("write", CALLS), ("mmap", CALLS), ("only unprotect", 2 * CALLS)):
            with self.subTest(how):
                result = dowse("-qn", "pid$target::work:entry { @ = count(); }", "--", remapper(), "overwrite", how)
                self.assertEqual(int(result.stdout), calls)
                self.assertRegex(result.stderr, "partial: .* remapper`work" if calls == CALLS else "^$")


class ProbesInC(TestCase):
    def probed(self, function, *command, **options):
        probes = self.save("count.apc", f'probe thread {{ long calls; probe {function} {{ on_entry calls++; }} '
                                        'on_exit printf("%ld\\n", calls); }')
        result = dowse("run", "-u", probes, "--", *command, cwd=self.folder, **options)
        return int(result.stdout.split()[-1]), result.stderr

    def test_moved_code_and_a_start_by_the_loader(self):
        self.assertEqual(self.probed('"work"', LOADER, remapper(), "move", input="\n")[0], CALLS)

    def test_overwritten_probes_are_named(self):
        calls, said = self.probed('"work"', remapper(), "overwrite", "write")
        self.assertEqual(calls, CALLS)
        self.assertRegex(said, "partial: .* work")

    def test_reloads_keep_their_probes(self):
        self.assertEqual(self.probed('"run" in "remapper.1"', remapper(), "reload", input="100\n"), (50, ""))


class Growth(TestCase):
    PLUGINS = """pid$target:remapper.[12]::entry, pid$target:remapper.[12]::return { @all[ustack()] = count(); }
        pid$target::plugin?:entry { @[probefunc, ustack(2)] = count(); } END { trunc(@all); printa("%s%k%@d\\n", @); }"""

    def grow(self, mode, script, rounds):
        """The output, and how many KB dowse grew by in `rounds` after as many to warm up."""
        tracer = self.start(DOWSE, "-Zq", "-x", "follow", "-n", script, "--", remapper(), mode)
        sizes = []
        for count in (rounds, rounds, None):
            self.assertEqual(tracer.stdout.readline(), "ready\n")
            status = Path(f"/proc/{tracer.pid}/status").read_text()
            sizes.append(int(re.search(r"RssShmem:\s*(\d+)", status)[1]))
            if count:
                print(count, file=tracer.stdin, flush=True)
        output, errors = tracer.communicate(timeout=30)
        self.assertEqual(errors, "")
        return output, sizes[2] - sizes[1]

    def plugin_calls(self, output):
        calls = {}
        for name, frames, count in re.findall(r"(plugin\d)\n(.*?)\n(\d+)\n", output, re.DOTALL):
            self.assertEqual(re.findall(r"(\S+`\w+)", frames), [f"remapper.{name[-1]}`{name}", f"remapper.{name[-1]}`run"])
            calls[name] = calls.get(name, 0) + int(count)
        return calls

    def test_reloads_use_the_same_room_again(self):
        output, growth = self.grow("reload", self.PLUGINS, 200)
        self.assertEqual(self.plugin_calls(output), {"plugin1": 200, "plugin2": 200})
        self.assertLess(growth, 400)  # their sites alone take 1,600

    def test_children_use_the_same_room_again(self):
        output, growth = self.grow("spawn", "pid$target::work:entry { @ = count(); } pid$target:libc.so.6:str*:entry /0/ {}", 50)
        self.assertEqual(int(output), 100 * CALLS)
        self.assertLess(growth, 400)

    def test_a_child_takes_over_the_stacks_of_an_earlier_one(self):
        script = "pid$target::work:entry /ustackdepth > 12/ { @ = count(); }"
        self.assertEqual(self.output(script, "-x", "follow", "--", remapper(), "fork", 5).split(), ["0", str(5 << 12)])

    def test_a_child_keeps_a_library_that_its_parent_unloads(self):
        for options, calls in ((["-x", "follow"], {"plugin1": 1, "plugin2": 80}), ([], {"plugin2": 80})):
            output = self.output(self.PLUGINS, "-Z", *options, "--", remapper(), "outlive", 80)
            self.assertEqual((output.split()[0], self.plugin_calls(output)), ("0", calls))
