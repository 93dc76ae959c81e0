"""A debugger's breakpoints among the jumps of a running trace."""

import live
import support
from variants import VariantCase

COUNT = 'pid$target::t_*:entry, pid$target::t_*:return { @ = count(); } END { printa("%@d", @); }'


class Breakpoints(VariantCase, live.TestCase):
    def check(self, recipe, *places):
        return self.debug(recipe, "".join(f'dprintf {place}, "stopped at {place}\\n"\n' for place in places) +
                          "echo set\\n\ncontinue\n")

    def debug(self, recipe, commands):
        support.need("gdb")
        target = self.target(command=[self.build("debugged.c", recipe)])
        tracer = self.attach(target.pid, COUNT)
        script = self.save("stops.gdb", commands)
        debugger = self.start("gdb", "-nx", "-q", "-batch", "-iex", "set debuginfod enabled off", "-iex",
                              "set auto-solib-add off", "-p", target.pid, "-x", script)
        while (line := live.read_line(debugger)) != "set":
            self.assertNotIn("[status", line)
        self.assertEqual((*target.communicate("\n", live.PATIENCE), target.returncode), ("ok\n", "", 0))
        self.assertEqual(self.collect(tracer), [str(2 * (1 + 4 + 2 + 2 + 2))])
        return debugger.communicate(timeout=live.PATIENCE)[0]

    def test_on_functions(self):
        for recipe in ["gcc -O0", "gcc -O0 -g", "gcc -O0 -fcf-protection", "gcc -O2 -fno-omit-frame-pointer"]:
            with self.subTest(recipe):
                self.assertEqual(self.check(recipe, "t_bare", "t_short", "t_loop").count("stopped at t_bare"), 2)

    def test_a_moved_call_or_jump_does_not_pass_one_by(self):
        for recipe in ["gcc -O2", "gcc -O2 -g", "gcc -Os -g"]:
            with self.subTest(recipe):
                said = self.check(recipe, "t_bare", "t_calls", "t_jumps")
                self.assertEqual([said.count(f"stopped at t_{name}") for name in ("bare", "calls", "jumps")], [2, 2, 2])

    def test_a_function_stops_after_its_prologue_and_can_be_stepped(self):
        said = self.debug("gcc -O0 -g", "break t_short\nbreak t_loop\necho set\\n\ncontinue\nnext\ncontinue\nnext\n"
                          "delete\ncontinue\n")
        self.assertRegex(said, r"(?s)t_loop \(count=4\) at \S+:28\n.*\n29\t.*t_short \(number=3\) at \S+:21\n.*\n22\t")

    def test_on_every_line(self):
        for recipe in ["gcc -O0 -g", "gcc -O2 -g", "gcc -Os -g", "clang -O1 -gdwarf-4"]:
            with self.subTest(recipe):
                self.check(recipe, *(f"debugged.c:{line}" for line in range(7, 33)))
