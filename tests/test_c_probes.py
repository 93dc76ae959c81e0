"""Probes in C: the examples, the language's rules, the run-time semantics, logs, and attaching."""

import functools
import os
import signal
import tempfile
from pathlib import Path

from support import BUILD, DOWSE, ROOT, TestCase, dowse, program, run

EXAMPLES = ROOT / "examples" / "c-probes"
LABELS = "label 1: printed\nlabel 2: printed\nlabel 3: printed\n"


@functools.cache
def shop():
    with tempfile.TemporaryDirectory(dir=BUILD) as draft:
        run(["cc", "-g", "-o", Path(draft, "shop"), EXAMPLES / "shop.c"]).check_returncode()
        (BUILD / "programs").mkdir(exist_ok=True)
        return Path(draft, "shop").rename(BUILD / "programs" / "shop")


class ProbeCase(TestCase):
    def source(self, text):
        path = self.folder / "probe.apc"
        path.write_text(text)
        return path

    def succeed(self, *arguments, **options):
        result = dowse(*arguments, cwd=self.folder, **options)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result

    def probed(self, text, mode, *options):
        return self.succeed("run", "-u", self.source(text), *options, "--", program("c_probed.cc"), mode)


class Examples(ProbeCase):
    def example(self, name, *options):
        return self.succeed("run", "-u", EXAMPLES / name, *options, "--", shop()).stdout

    def test_umbrella(self):
        self.assertEqual(self.example("umbrella.apc"), LABELS + "pack(3) wrapped 3 times\ntotal 7.50\n")

    def test_symbols(self):
        self.example("symbols.apc")
        self.assertRegex(self.succeed("report", "shop.apd").stdout,
                         r"^inside price of shop\nshop has: .*price wrap pack main")

    def test_timing_through_cc(self):
        self.succeed("cc", EXAMPLES / "timing.apc", "-o", "timing.so")
        self.assertRegex(self.succeed("run", "-u", "timing.so", "--", shop()).stdout, r"\nprice took [\d.e-]+ s\ntotal")
        self.assertEqual(os.listdir(self.folder), ["timing.so"])

    def test_timing_by_name(self):
        self.assertEqual(self.example("timing_by_name.apc", "-p", "pack").count("pack took"), 3)

    def test_first_calls(self):
        self.assertEqual(self.example("first_calls.apc"), LABELS + "wrap(3)\nwrap(2)\ntotal 7.50\n")

    def test_ring(self):
        self.example("ring.apc", "-s", "8k", "-n", "3")
        report = self.succeed("report", "shop.apd")
        kept = [int(line.split()[1]) for line in report.stdout.splitlines() if line.startswith("filler")]
        self.assertEqual(kept, list(range(kept[0], 2000)))
        self.assertIn("move number 5\n", report.stdout)
        self.assertIn("the ring overwrote", report.stderr)

    def test_count_writes(self):
        self.assertIn("this thread wrote 3 times\n", self.example("count_writes.apc"))

    def test_values(self):
        self.assertEqual(self.example("values.apc"), LABELS + "3 of tea at 2.5\nthe total is 15\n1 taken\ntotal 15.25\n")

    def test_fail_malloc(self):
        self.assertEqual(self.example("fail_malloc.apc", "-p", "2"),
                         LABELS.replace("2: printed", "2: no memory") + "total 7.50\n")


class Predefined(ProbeCase):
    def test_trace_with_a_configuration_file(self):
        (self.folder / "trace.cfg").write_text("include p*\ninclude main  # and this\nexclude pack\n")
        self.succeed("run", "-u", "trace", "-p", "-c trace.cfg", "--", shop())
        self.assertEqual(self.succeed("report", "shop.apd").stdout, "-> main\n  -> price\n  <- price\n<- main\n")

    def test_profile_and_coverage_together(self):
        told = self.succeed("run", "-u", "profile", "-u", "coverage", "--", shop()).stderr
        self.assertRegex(told, r" 4 +[\d.]+ +[\d.]+  wrap\n")
        self.assertRegex(told, r"main: reached, \d+ of \d+ lines; missed 38\n")
        self.assertIn("4 of 4 functions", told)


class Language(ProbeCase):
    def test_what_is_rejected(self):
        for text, message in [
            ("probe program { probe program {} }", "a program probe cannot be nested"),
            ("probe thread { probe program {} }", "a program probe cannot be nested"),
            ("probe program { probe format {} }", "a format probe cannot be nested"),
            ("probe format { probe thread {} }", "cannot hold other probes"),
            ("probe thread { probe thread {} }", "only in a program probe"),
            ('probe thread { probe "f" { probe thread {} } }', "only in a program probe"),
            ('probe "f" {}', "must be nested in a thread probe"),
            ("probe program { probe all {} }", "must be nested in a thread probe"),
            ('probe thread { probe "f" { int g(void) { return 1; } } }', "but no function"),
            ("probe thread { probe all { on_line(3); } }", "on_line can be used only"),
            ("typedef probe { on_line(3); } T;", "on_line can be used only"),
            ("probe thread { on_line(3); }", "on_line can be used only"),
            ('typedef probe "f" {} T;', "has no target"),
            ("typedef probe {}", "needs a name"),
            ('typedef probe {} T; probe program { T t("f"); }', "only in a thread or function probe"),
            ("probe thread { on_entry $1; }", "only in a function probe"),
            ('probe thread { probe "f" { on_entry $return; } }', "only in on_exit"),
            ("probe thread { int n; on_entry n++; n++; }", "expected a declaration"),
            ("probe thread {", "never closed"),
            ('probe thread { probe "f" { int n; } on_entry n++; }', "undeclared"),
        ]:
            with self.subTest(text):
                result = dowse("cc", self.source("\n\n" + text), cwd=self.folder)
                self.assertEqual(result.returncode, 1)
                self.assertRegex(result.stderr, r"probe\.apc:3:.*" + message.replace("$", r"\$"))

    def test_probes_start_in_the_order_of_the_source_and_end_in_reverse(self):
        text = "".join(f'probe {kind} {{ on_entry printf("{n}"); on_exit printf("{n}"); }}\n'
                       for n, kind in enumerate(["program", "program", "thread", "thread"]))
        self.assertEqual(self.probed(text, "none").stdout, "01233210")

    def test_visibility_and_shadowing(self):
        self.assertEqual(self.probed("""
            #include <math.h>
            int bump(void);
            static int outside(void) { return bump(); }
            probe program {
                int n = 100;
                probe thread {
                    struct { int n; } pair = {7};
                    char name[] = "abc";
                    int mine = n + 1, list[] = {1, 2, 3};
                    int bump(void) { return ++mine; }
                    on_entry {
                        for (int n = 0; n < 3; n++) mine += list[n];
                        { size_t mine = 0; mine++; }
                        printf("%d %d %d %s %g\\n", n, pair.n, outside(), name, log(1.0));
                    }
                }
            }""", "none").stdout, "100 7 108 abc 0\n")


class Semantics(ProbeCase):
    def test_each_level_of_recursion_has_its_own_nested_probe(self):
        self.assertEqual(self.probed("""probe thread { probe "descend" {
            int steps;
            probe "step" { on_entry steps++; }
            on_exit printf("%d:%d ", $n, steps);
        } }""", "calls").stdout, "0:0 1:1 2:2 25\n")

    def test_states(self):
        self.assertEqual(self.probed("""probe thread {
            void show(void) { printf("%c", "EDAB"[ap_ProbeState(inner)]); }
            probe "descend" {
                on_entry { show(); ap_DisableProbe(ap_ThisProbe); show(); ap_EnableProbe(inner); show();
                           ap_DisableProbe(inner); }
                on_exit show();
            } inner;
            probe "tail" { on_exit printf("%s", ""); }
            on_entry { show(); ap_DisableProbe(inner); show(); ap_EnableProbe(inner); }
            on_exit show();
        }""", "calls").stdout, "EDABAB25\nD")

    def test_exit_reasons(self):
        self.assertEqual(self.probed("""probe thread { probe "leave" { on_exit {
            static const char *names[] = {[ap_ExitAction] = "return", [ap_CppExceptionPropagated] = "exception",
                                          [ap_UnknownReason] = "unknown", [ap_ThreadExiting] = "thread"};
            printf("%d %s\\n", $how, names[ap_ProbeActionReason]);
        } } }""", "leave").stdout, "0 return\n1 exception\ncaught\n2 unknown\njumped\n3 thread\n4 thread\n")

    def test_a_tail_call_has_its_true_result(self):
        self.assertEqual(self.probed('probe thread { probe "tail" { on_exit $return *= 10; } }', "calls").stdout, "214\n")

    def test_a_hundred_threads(self):
        self.probed("""probe thread { int calls; probe "step" { on_entry calls++; } on_exit log(calls); }""", "threads")
        self.assertEqual(sorted(map(int, self.succeed("report", "c_probed.apd").stdout.split())), list(range(101)))

    def test_floats_and_vectors_are_kept(self):
        if "avx" not in Path("/proc/cpuinfo").read_text():
            self.skipTest("this CPU has no AVX")
        result = self.probed("""
            #define SPOIL { printf("%g %Lg ", 1.5, 2.5L); __asm__ volatile("vzeroall; fninit"); }
            probe program { on_entry { ap_InstrumentSymbolByName("vectors", 0, 0); ap_InstrumentSymbolByName("extended", 0, 0); } }
            probe thread { probe all { on_entry SPOIL on_exit SPOIL } }""", "floats")
        self.assertEqual(result.stdout, "1.5 2.5 " * 4 + "44 33 22 11 0.333333333333333333\n")

    def test_a_lone_nofloat_entry_probe_keeps_arguments_and_knows_its_state(self):
        result = self.probed("""probe thread { int calls; probe "step" {
            #pragma nofloat
            on_entry {
                log(++calls, ap_ProbeState(ap_ThisProbe) == ap_ProbeActive, ap_ModuleNameToId("c_probed"));
                if (calls == 2) ap_DisableProbe(ap_ThisProbe);
            }
        } }""", "calls")
        self.assertEqual(result.stdout, "25\n")
        self.assertEqual(self.succeed("report", "c_probed.apd").stdout, "1 1 1\n2 1 1\n")

    def test_a_lone_nofloat_entry_probe_keeps_errno_and_has_an_aligned_stack(self):
        result = self.probed("""#include <errno.h>
        __attribute__((noipa)) static long misalignment(void) { return (long)__builtin_frame_address(0) % 16; }
        probe thread { probe "step" {
            #pragma nofloat
            on_entry { log(misalignment(), errno == 4242); errno = 4242; }
        } }""", "calls")
        self.assertEqual(result.stdout, "25\n")
        self.assertEqual(set(self.succeed("report", "c_probed.apd").stdout.splitlines()), {"0 0"})

    def test_new_with_no_function_says_so(self):
        result = self.probed("typedef probe {} T; probe thread { on_entry new T(ap_NoFunctionId); }", "none")
        self.assertIn("new was given no function", result.stderr)

    def test_a_probe_does_not_recurse(self):
        self.assertEqual(self.probed('probe thread { probe "puts" { on_entry puts("first"); } }', "leave").stdout,
                         "first\ncaught\nfirst\njumped\n")

    def test_a_child_is_silent_and_counted(self):
        result = self.probed('probe thread { probe "step" { on_entry puts("fired"); } }', "fork")
        self.assertEqual(result.stdout, "")
        self.assertIn("1 forked child", result.stderr)

    def test_the_environment_is_the_programs_own(self):
        for environment in ({}, {"LD_PRELOAD": "libm.so.6"}):
            environment["PATH"] = os.environ["PATH"]
            environment["ASAN_OPTIONS"] = "verify_asan_link_order=0"  # else a sanitized dowse refuses the preload
            self.assertEqual(self.succeed("run", "-u", self.source(""), "--", "env", env=environment).stdout,
                             run(["env"], env=environment).stdout)

    def test_what_cannot_be_probed_is_refused_before_the_program_runs(self):
        for text, command, message in [
            ('probe thread { probe "nothing" {} }', shop(), "no function nothing"),
            ('probe thread { probe "wrap" { on_line(2); } }', shop(), "no code at that line"),
            ('probe thread { probe "wrap" { on_entry $nothing++; } }', shop(), "cannot find $nothing"),
            ("", program("static_glibc.c"), "linked statically"),
        ]:
            with self.subTest(message):
                result = dowse("run", "-u", self.source(text), "--", command, cwd=self.folder)
                self.assertEqual((result.returncode, result.stdout), (1, ""))
                self.assertIn(message, result.stderr)


class Logs(ProbeCase):
    def test_a_log_survives_a_crash_and_the_probe_is_named(self):
        result = dowse("run", "-u", self.source("""probe thread {
            probe "pack" { on_entry { log("boxes ", $1, -2L, 1.5, (char *)"text", (void *)16); *(volatile int *)0 = 1; } }
        }"""), "--", shop(), cwd=self.folder)
        self.assertEqual(result.returncode, 128 + signal.SIGSEGV)
        self.assertRegex(result.stderr, r"was running the probe at .*probe\.apc:2")
        self.assertEqual(self.succeed("report", "shop.apd").stdout, "boxes 3 -2 1.5 text 0x10\n")
        self.succeed("report", "shop.apd", "--recording", "log.dowse")
        self.assertIn("boxes 3 -2 1.5 text 0x10", self.succeed("report", "log.dowse", "--view", "events").stdout)

    def test_a_full_log_counts_what_it_drops(self):
        result = self.probed("probe program { on_entry for (int i = 0; i < 1000; i++) log(i); }", "none", "-s", "4k")
        self.assertRegex(result.stderr, "is full.* -s.* -n")
        report = self.succeed("report", "c_probed.apd")
        self.assertIn(f"{1000 - len(report.stdout.split())} records were dropped", report.stderr)

    def test_a_format_probe_runs_though_nothing_was_logged(self):
        self.probed('probe format { on_entry puts("formatted"); }', "none")
        self.assertEqual(self.succeed("report", "c_probed.apd").stdout, "formatted\n")

    def test_another_file_is_not_replaced(self):
        result = dowse("run", "-u", self.source("int kept;"), "-d", "probe.apc", "--", shop(), cwd=self.folder)
        self.assertEqual((result.returncode, (self.folder / "probe.apc").read_text()), (1, "int kept;"))


class Attaching(ProbeCase):
    def ask(self, server):
        print(1, file=server.stdin, flush=True)
        return int(server.stdout.readline())

    def test_detach_kill_and_attach_again(self):
        self.succeed("cc", "-o", "add.so", self.source("""probe thread {
            int calls;
            probe "step" { on_exit { $return += 100; calls++; } }
            on_exit fprintf(stderr, "%d calls\\n", calls);
        }"""))
        server = self.start(program("c_probed.cc"), "serve")
        self.assertEqual(self.ask(server), 2)
        for ending in (signal.SIGINT, signal.SIGKILL, signal.SIGINT):
            tracer = self.start(DOWSE, "run", "-u", "add.so", "--pid", server.pid, cwd=self.folder)
            self.assertIn("probing pid", tracer.stderr.readline())
            self.assertEqual([self.ask(server), self.ask(server)], [102, 102])
            self.assertIn("another dowse", dowse("-n", "pid$target::step:entry", "-p", server.pid).stderr)
            tracer.send_signal(ending)
            self.assertEqual(tracer.wait(30), 0 if ending == signal.SIGINT else -ending)
            self.assertEqual(self.ask(server), 2)
        self.assertEqual(server.communicate(timeout=30), ("", "2 calls\n2 calls\n"))
        self.assertEqual(server.returncode, 0)
