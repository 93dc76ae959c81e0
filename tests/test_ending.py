"""How a launched command starts and ends, and which processes a script names."""

import fcntl
import os
import signal
import termios
from pathlib import Path

import live
import test_page
from support import PATIENCE, dowse, need, program, run

COUNT = "pid$target:a.out:work:entry { @ = count(); }"


class Signals(live.TestCase):
    def launchers(self):
        self.save("p.apc", 'probe thread { probe "work" { on_entry; } }')
        self.assertEqual(dowse("cc", "p.apc", cwd=self.folder).returncode, 0)
        found = {"script": ["-qn", COUNT], "record": ["record", "-q", "-f", "--symbol", "work"], "run": ["run", "-u", "p.so"]}
        if dowse("-x", "engine=kernel", "-qn", "BEGIN { exit(0); }").returncode == 0:
            found["kernel"] = ["-x", "engine=kernel", "-qn", "syscall::getppid:entry /pid == $target/ { @ = count(); }"]
        return found.items()

    def launch(self, words, *arguments, **options):
        tracer = self.start_dowse(*words, "--", program("farewell.c"), *arguments, cwd=self.folder, **options)
        word, pid = live.read_line(tracer).split()
        self.assertEqual(word, "ready")
        return tracer, int(pid)

    def assert_saved(self, tracer, number):
        self.assertIn(f"saved after 1 of {int(number)}", " ".join(self.collect(tracer)))
        self.assertNotIn("killed", self.said)

    def test_the_signal_comes_once_whether_dowse_or_its_group_had_it(self):
        for name, words in self.launchers():
            cases = [(send, number, self.launch(words, *arguments)[0]) for send, number, arguments in (
                (os.killpg, signal.SIGINT, []), (os.kill, signal.SIGINT, []), (os.kill, signal.SIGHUP, []),
                (os.killpg, signal.SIGTERM, []), (os.killpg, signal.SIGTERM, ["apart"]))]
            for send, number, tracer in cases:
                send(tracer.pid, number)
            for send, number, tracer in cases:
                with self.subTest(name, send=send.__name__, signal=number):
                    self.assert_saved(tracer, number)

    def test_a_second_ctrl_c_kills(self):
        for name, words in self.launchers():
            with self.subTest(name):
                master, terminal = os.openpty()
                self.addCleanup(os.close, master)
                tracer, pid = self.launch(words, "stubborn", stdin=terminal,
                                          preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))
                os.close(terminal)
                os.write(master, b"\3")
                self.assertIn(f"waiting for pid {pid} to end", tracer.stderr.readline())
                os.write(master, b"\3")
                self.assertIn(f"killed pid {pid}", tracer.stderr.readline())
                tracer.wait(PATIENCE)
                self.assertFalse(Path(f"/proc/{pid}").exists())

    def test_a_background_job_ends_too(self):
        tracer, _ = self.launch(["-qn", COUNT], preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN))
        tracer.send_signal(signal.SIGINT)
        self.assert_saved(tracer, signal.SIGTERM)

    def test_exit_and_a_time_limit_ask_with_sigterm(self):
        for words in (["-qn", "pid$target:a.out:work:entry { exit(0); }"], ["record", "-q", "--duration", "1s"]):
            with self.subTest(words[0]):
                self.assert_saved(self.launch(words)[0], signal.SIGTERM)

    def test_a_command_on_a_recorded_terminal_is_heard_to_the_end(self):
        tracer, _ = self.launch(["record", "-q", "--input", "terminal"])
        tracer.terminate()
        self.assert_saved(tracer, signal.SIGTERM)

    def test_nothing_outlives_a_killed_dowse_but_the_command(self):
        tracer, pid = self.launch(["-qn", COUNT])
        others = set(Path(f"/proc/{tracer.pid}/task/{tracer.pid}/children").read_text().split()) - {str(pid)}
        tracer.kill()
        for other in others:
            live.await_true(lambda: not Path(f"/proc/{other}/exe").exists())
        os.kill(pid, signal.SIGTERM)
        self.assertIn("saved after 1", tracer.stdout.read())


class Sanitizers(live.TestCase):
    SOURCE = r"""#include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    __attribute__((noinline)) int twice(int x) { return 2 * x; }
    int main(int argc, char **argv) {
        printf("%d\n", twice(argc));
        fflush(stdout);
        return system("echo ${LD_PRELOAD-unset}; tr '\\0' '\\n' < /proc/$PPID/environ | grep -c /fd/; true");
    }"""

    def test_each_runs_with_its_environment_as_it_was(self):
        self.save("t.c", self.SOURCE)
        self.save("p.apc", 'probe thread { probe "twice" { on_exit $return += 40; } }')
        self.assertEqual(dowse("cc", "p.apc", cwd=self.folder).returncode, 0)
        for compiler, kind in [("gcc", kind) for kind in ("address", "thread", "leak", "undefined")] + [
                ("clang", kind) for kind in ("address", "thread", "memory")]:
            with self.subTest(compiler, kind=kind):
                need(compiler)
                if (run([compiler, f"-fsanitize={kind}", "t.c", "-o", "t"], cwd=self.folder).returncode or
                        run(["./t"], cwd=self.folder).returncode):
                    self.skipTest("that sanitizer does not work here")
                result = dowse("run", "-u", "p.so", "--", "./t", cwd=self.folder)
                self.assertEqual((result.stdout, result.returncode), ("42\nunset\n0\n", 0), result.stderr)


class ProvidersThatEndInDigits(live.TestCase):
    def build(self, provider, output, *flags):
        source = self.save(f"{output}.c", f"""#include <sys/sdt.h>
        #include <unistd.h>
        __attribute__((constructor)) static void fire(void) {{ DTRACE_PROBE({provider}, frame); }}
        int main(int argc, char **argv) {{ while (argc > 1) {{ DTRACE_PROBE({provider}, frame); usleep(1000); }} }}""")
        if run(["cc", *flags, source, "-o", output], cwd=self.folder).returncode:
            self.skipTest("sys/sdt.h is not installed")
        return self.folder / output

    def setUp(self):
        """A bystander has the provider `wire`, and the launched program's is that with the bystander's pid."""
        self.bystander = self.start(self.build("wire", "bystander"), "loop", preexec_fn=live.allow_tracing)
        self.provider = f"wire{self.bystander.pid}"
        self.script = f'{self.provider}:::frame {{ printf("%s", execname); exit(0); }}'

    def test_in_the_command(self):
        self.assertEqual(self.output(self.script, "-c", self.build(self.provider, "named")), "named\n")

    def test_in_a_library_that_is_loaded_later(self):
        library = self.build(self.provider, "late.so", "-shared", "-fPIC")
        self.save("host.c", f'#include <dlfcn.h>\n#include <unistd.h>\nint main() {{ usleep(50000); dlopen("{library}", RTLD_NOW); }}')
        run(["cc", "host.c", "-o", "host", "-ldl"], cwd=self.folder).check_returncode()
        self.assertEqual(self.output(self.script, "-Z", "-c", self.folder / "host"), "host\n")

    def test_otherwise_they_are_a_pid(self):
        self.assertEqual(self.output(self.script), "bystander\n")
        self.assertEqual(self.output(self.script, "-c", "sleep 60"), "bystander\n")


class StopOnThePage(test_page.PageTest):
    def launch(self, *arguments):
        run = self.record(" ".join([str(program("farewell.c")), *arguments]), "BEGIN { @ = count(); }")
        self.await_text(run, "ready")
        self.call("stop", run=run)
        return run

    def await_text(self, run, text):
        self.until(lambda: text in self.call("output", run=run)["text"])

    def test_it_is_a_ctrl_c_and_a_second_kills(self):
        self.serve()
        self.await_text(self.launch(), f"saved after 1 of {int(signal.SIGINT)}")
        run = self.launch("stubborn")
        self.await_text(run, "waiting for pid")
        self.call("stop", run=run)
        self.await_text(run, "killed pid")
        self.finish()
        self.assertTrue(self.call("contents", run=run)["complete"])
