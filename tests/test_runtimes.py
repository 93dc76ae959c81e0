"""Go, the JVM, and naming processes in more ways than by one pid."""

import shutil

import live
import support


class Go(support.TestCase):
    def test_thread_variables_belong_to_the_goroutine(self):
        script = ("pid$target::main.t_wait:entry { self->id = arg0; }"
                  'pid$target::main.t_wait:return { @[self->id == arg1] = count(); self->id = 0; } END { printa("%d %@d", @); }')
        self.assertEqual(self.output(script, "--", support.program("handoff.go")).split(), ["ok", "1", "2000"])

    def test_stacks_and_a_bad_pointer(self):
        script = 'pid$target::main.t_load:entry { ustack(); } pid$target::main.t_load:entry { trace(copyinstr(arg0)); } ERROR { trace("error"); }'
        output = self.output(script, "--", support.program("handoff.go"))
        self.assertRegex(output, r"(?s)`main.t_load.*`main.main\+.*`runtime.main\+.*`runtime.goexit\S*\s+error")
        self.assertIn("ok\n", output)

    def test_every_function_of_the_program_and_its_runtime(self):
        script = 'pid$target:a.out::entry, pid$target:a.out::return { @[probefunc, probename] = count(); self->calls++; }'
        output = self.output(script, "--", support.program("handoff.go"))
        self.assertRegex(output, r"(?s)^ok\n.*main.t_wait +entry +2000\n")


class Java(support.TestCase):
    SOURCE = """public class Nulls {
        public static void main(String[] arguments) {
            int caught = 0;
            for (int i = 0; i < 200000; i++) {
                try { caught -= (i % 1000 == 0 ? null : "").length(); } catch (NullPointerException e) { caught++; }
                if (i % 20000 == 0) Thread.yield();
            }
            System.gc();
            System.out.println("caught " + caught);
        }
    }"""

    def test_native_code_under_a_runtime_that_handles_its_own_faults(self):
        support.need("java")
        source = self.folder / "Nulls.java"
        source.write_text(self.SOURCE)
        script = ("pid$target:libjvm:JVM_*:entry, pid$target:libjvm:JVM_*:return { @[probefunc, probename] = count(); }"
                  'pid$target:libjvm:JVM_Yield:entry { trace(copyinstr(8)); } ERROR { @["ERROR", ""] = count(); }')
        output = self.output(script, "-Z", "--", "java", "-XX:-UsePerfData", "-XX:TieredStopAtLevel=1", source, timeout=180)
        for expected in ("caught 200\n", "JVM_Yield +return +10\n", "ERROR +10\n"):
            self.assertRegex(output, expected)


class Naming(live.TestCase):
    COUNT = 'pid$target:a.out:t_work:entry { @[pid] = count(); } END { printa("%d %@d\\n", @); }'

    def own_copy(self):
        return shutil.copy(support.program("attachee.c"), self.folder / self.folder.name[-14:])

    def test_several_pids_and_a_name(self):
        program = self.own_copy()
        first, second = self.target(command=[program]), self.target(command=[program])
        for name in (f"{first.pid},{second.pid}", program.name):
            tracer = self.attach(name, self.COUNT)
            self.tell(first, "call 10")
            self.tell(second, "call 20")
            self.assertEqual(self.detach(tracer), [str(first.pid), "10", str(second.pid), "20"])

    def test_waiting_for_a_program_to_start(self):
        program = self.own_copy()
        tracer = self.start_dowse("-q", "-W", program.name, "-n", live.ANNOUNCE + self.COUNT)
        self.assertIn("waiting for", tracer.stderr.readline())
        target = self.target(command=[program])
        self.assertEqual(live.read_line(tracer), "armed")
        self.tell(target, "call 5")
        self.assertEqual(self.detach(tracer), [str(target.pid), "5"])
