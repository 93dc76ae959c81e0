"""The dtrace(1) command line: flags, arguments, #! scripts, exit statuses and signals."""

import json
import re
import shlex
import signal

import live
from support import DOWSE, TestCase, dowse, need, program, run

HELLO = 'BEGIN { printf("hello"); exit(0); }'


class Flags(TestCase):
    def script(self, text):
        path = self.save("script.d", text)
        path.chmod(0o755)
        return path

    def test_exit_statuses(self):
        for status, arguments, message in [
            (7, ["-n", "BEGIN { exit(7); }"], "matched 1 probe"),
            (1, ["-n", "BEGIN { exit(nothing); }"], "nothing"),
            (1, ["-n", "BEGAN { exit(0); }"], "BEGIN"),
            (1, ["-s", self.folder / "absent.d"], "absent.d"),
            (1, ["-x", "strsiz=1", "-n", HELLO], "did you mean 'strsize'"),
            (1, ["-b", "2g", "-n", HELLO], "at most 1g"),
            (1, ["-o", self.folder, "-n", HELLO], "failed to open output file"),
            (1, ["-o", "/dev/full", "-n", HELLO], "No space left on device"),
            (1, ["-q"], "no probes specified"),
            (2, [], "--help"),
            (2, ["reprot", "run.dowse"], "did you mean 'report'?"),
            (2, ["script.d"], "-s FILE"),
            (2, ["record", "-qf", "--", "true"], "write -q -f"),
            (2, ["-K"], "illegal option -- K"),
            (2, ["-n"], "requires an argument"),
            (2, ["-l", "-V"], "only one of"),
        ]:
            with self.subTest(arguments):
                result = dowse(*arguments)
                self.assertEqual(result.returncode, status, result.stderr)
                self.assertIn(message, result.stderr)

    def test_help_and_version(self):
        self.assertIn("-n SCRIPT", dowse("--help").stdout)
        self.assertRegex(dowse("-V").stdout, r"^dowse: dowse \d+\.\d+")

    def test_flags_may_follow_arguments(self):
        path = self.script('BEGIN { printf("%d %s %d", $1, $$2, $3); exit(0); }')
        self.assertEqual(dowse("-s", path, "1", "-q", "two words", "--", "-3").stdout, "1 two words -3\n")

    def test_scripts_run_in_the_order_given(self):
        result = dowse("-qn", 'BEGIN { printf("a"); }', "-s", "-", "-i", "1 { exit(0); }",
                       input='BEGIN { printf("b"); }')
        self.assertEqual(result.stdout, "ab\n")

    def test_interpreter_lines(self):
        for flags, ending in [("-qs", "\n"), ("-q -x strsize=1k -s", "\n"), ("-qs", "\r\n")]:
            with self.subTest(flags=flags, ending=ending):
                path = self.script(f'#!{DOWSE} {flags}{ending}BEGIN {{ printf("%s %d", $$0, $1); exit(0); }}{ending}')
                self.assertEqual(run([path, "5"]).stdout, f"{path} 5\n")

    def test_the_name_dtrace(self):
        (self.folder / "dtrace").symlink_to(DOWSE)
        path = self.script(HELLO)
        self.assertEqual(run([self.folder / "dtrace", "-s", path]).stderr, f"dtrace: script '{path}' matched 1 probe\n")

    def test_output_is_appended(self):
        for _ in range(2):
            self.assertEqual(self.output(HELLO, "-o", self.folder / "log"), "")
        self.assertEqual((self.folder / "log").read_text(), "hello\n" * 2)

    def test_compiling_only_runs_nothing(self):
        result = dowse("-eSn", HELLO)
        self.assertEqual((result.returncode, result.stdout), (0, ""))
        self.assertIn("BEGIN", result.stderr)

    def test_the_command_line_overrides_a_pragma(self):
        path = self.script("#pragma D option strsize=8\nBEGIN { trace(sizeof(string)); exit(0); }")
        self.assertEqual(dowse("-qs", path, "-x", "strsize=32").stdout, "32\n")

    def test_preprocessor(self):
        need("cpp")
        (self.folder / "numbers.h").write_text("#define TWO 2\n")
        path = self.script("#include <numbers.h>\nBEGIN { trace(TWO * THREE); exit(0); }")
        self.assertEqual(dowse("-qCI", self.folder, "-DTHREE=3", "-s", path).stdout, "6\n")

    def test_listing(self):
        command = ["-l", "-f", "pid$target:a.out:nest_inner", "-c", program("nest.c")]
        heading, *rows = [line.split() for line in dowse(*command).stdout.splitlines()]
        self.assertEqual(heading, ["ID", "PROVIDER", "MODULE", "FUNCTION", "NAME"])
        self.assertLessEqual({("nest_inner", "entry"), ("nest_inner", "return")}, {tuple(row[3:]) for row in rows})
        listed = [json.loads(line) for line in dowse(*command, "-x", "oformat=json").stdout.splitlines()]
        self.assertEqual([probe["name"] for probe in listed], [row[4] for row in rows])

    def test_an_id_from_a_listing_names_the_same_probe(self):
        command = ["-c", program("overloads.cc")]
        for description, fired in [("pid$target::geo::scale(int):return", "geo::scale(int):return " * 2),
                                   ("syscall::exit_group:entry", "exit_group:entry ")]:
            with self.subTest(description):
                number = dowse("-ln", description, *command).stdout.splitlines()[1].split()[0]
                result = dowse("-qi", number + ' { printf("%s:%s ", probefunc, probename); }', *command)
                self.assertEqual(result.stdout.rstrip("\n"), fired, result.stderr)
        result = dowse("-i", "99999999", *command)
        self.assertEqual(result.returncode, 1)
        self.assertIn("no probe has the id 99999999", result.stderr)

    def test_a_pid_in_the_description_lists_the_same_ids(self):
        target = self.start("cat", preexec_fn=live.allow_tracing)
        target.stdin.write("up\n")
        target.stdin.flush()
        target.stdout.readline()
        number = dowse("-ln", f"pid{target.pid}:libc:write:return").stdout.splitlines()[1].split()[0]
        self.assertIn(":libc.so.6:write:return", dowse("-e", "-i", number, "-p", target.pid).stderr)

    def test_stability_report(self):
        for script, expected in [
            ("dtrace:::BEGIN { trace(pid); }", "Stable Stable Common Stable Stable Common"),
            ("dtrace:::BEGIN, pid$target:::entry { trace(arg0); }", "Evolving Evolving ISA Stable Stable Common"),
            ("pid$target::visit:entry { trace(args[1]); }", "Private Private Unknown Private Private Unknown"),
        ]:
            with self.subTest(script):
                report = dowse("-evn", script, "-c", program("typed.c")).stdout
                self.assertIn("Stability attributes for description", report)
                self.assertEqual(re.findall(r"(?:Names|Semantics|Class): +(\w+)", report), expected.split())

    def test_a_command_gets_its_words_and_environment_and_no_descriptor(self):
        shell = ["sh", "-c", 'echo "$1|$ADDED|${REMOVED-none}"; ls /proc/$$/fd', "sh", "a 'b'"]
        for command in (["--", *shell], ["-c", shlex.join(shell)]):
            printed = self.output("BEGIN {}", "-o", self.folder / "log", "-x", "setenv=ADDED=1",
                                  "-x", "unsetenv=REMOVED", *command, env={"REMOVED": "1", "PATH": "/usr/bin:/bin"})
            self.assertEqual(printed, "a 'b'|1|none\n0\n1\n2\n")


class Ending(TestCase):
    def test_a_signal_prints_the_aggregations(self):
        for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            with self.subTest(ending):
                tracer = self.start(DOWSE, "-qn", 'BEGIN { printf("ready\\n"); @ = sum(5); } END { printf("end"); }',
                                    preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
                self.assertEqual(tracer.stdout.readline(), "ready\n")
                tracer.send_signal(ending)
                self.assertEqual(tracer.stdout.read().split(), ["end", "5"])
                self.assertEqual(tracer.wait(60), 0)

    def test_a_closed_pipe_ends_it_quietly(self):
        tracer = self.start(DOWSE, "-qn", 'tick-1ms { printf("line\\n"); }')
        tracer.stdout.readline()
        tracer.stdout.close()
        self.assertEqual((tracer.wait(60), tracer.stderr.read()), (0, ""))
