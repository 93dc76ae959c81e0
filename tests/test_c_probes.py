"""Probes in C: the examples, the language's rules, the run-time semantics, logs, and attaching."""

import functools
import os
import signal
import tempfile
from pathlib import Path

import live
from support import BUILD, DOWSE, ROOT, TestCase, dowse, need, program, run

EXAMPLES = ROOT / "examples" / "c-probes"
LABELS = "label 1: printed\nlabel 2: printed\nlabel 3: printed\n"


@functools.cache
def shop():
    with tempfile.TemporaryDirectory(dir=BUILD) as draft:
        run(["cc", "-g", "-o", Path(draft, "shop"), EXAMPLES / "shop.c"]).check_returncode()
        (BUILD / "programs").mkdir(exist_ok=True)
        return Path(draft, "shop").rename(BUILD / "programs" / "shop")


def code_of(pid):
    """The path, the offset in it and the bytes of each executable mapping."""
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        found = []
        for span, rights, offset, _, _, *path in map(str.split, Path(f"/proc/{pid}/maps").read_text().splitlines()):
            start, end = (int(bound, 16) for bound in span.split("-"))
            if rights == "r-xp":
                found.append((" ".join(path), int(offset, 16), os.pread(memory.fileno(), end - start, start)))
        return found


def changed_files(pid):
    return [path for path, offset, code in code_of(pid)
            if os.path.isfile(path) and not code.startswith(Path(path).read_bytes()[offset:offset + len(code)])]


class ProbeCase(TestCase):
    def source(self, text, name="probe.apc"):
        path = self.folder / name
        path.write_text(text)
        return path

    def succeed(self, *arguments, **options):
        result = dowse(*arguments, cwd=self.folder, **options)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result

    def probed(self, text, mode, *options):
        return self.succeed("run", "-u", self.source(text), *options, "--", program("c_probed.cc"), mode)

    def attach(self, probes, server):
        tracer = self.start(DOWSE, "run", "-u", probes, "--pid", server.pid, cwd=self.folder)
        self.assertIn("probing pid", tracer.stderr.readline())
        return tracer

    def ask(self, server, number=1):
        print(number, file=server.stdin, flush=True)
        return int(server.stdout.readline())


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

    def test_switch_on(self):
        self.assertEqual(self.example("switch_on.apc"), LABELS + "wrap(1) after packing\ntotal 7.50\n")

    def test_all(self):
        self.assertEqual(self.example("all.apc"), LABELS + "into main of shop\ninto price of shop\nwithin price of shop\n"
                         "out of price of shop\ntotal 7.50\nout of main of shop\n")

    def test_batches(self):
        self.example("batches.apc", "-p", "unused")
        self.assertEqual(self.succeed("report", "shop.apd").stdout, "batch: 3 2 1\nbatch: 1\n")
        self.assertEqual(self.succeed("report", "shop.apd", "-u", EXAMPLES / "batches.apc", "-p", "boxes:").stdout,
                         "boxes: 3 2 1\nboxes: 1\n")

    def test_aprobes_own_names_for_commands_and_libraries(self):
        def command(name, *arguments):
            (self.folder / name).symlink_to(DOWSE)
            result = run([self.folder / name, *arguments], cwd=self.folder)
            self.assertEqual(result.returncode, 0, result.stderr)
            return result.stdout

        self.source('probe program { on_entry log(ap_UalArgv[0], ap_UalArgv[1], ap_UalArgc); }', "probe.APC")
        command("apc", "probe.APC")
        command("aprobe", "-u", "probe.dll", "-p", "word", "-u", "trace.dll", "-p", "price()", "-d", "fred.apd", shop())
        self.assertEqual(command("apformat", "fred.apd"), "probe.dll word 2\n-> price\n<- price\n")


class Predefined(ProbeCase):
    def test_trace_with_a_configuration_file(self):
        (self.folder / "windows.cfg").write_text('\ufeffINCLUDE "p*" // and\r\ninclude main# this\rexclude "pack()" in shop\r\n')
        for path in (EXAMPLES / "trace.cfg", "windows.cfg"):
            self.succeed("run", "-u", "trace", "-p", f"-c '{path}'", "--", shop())
            self.assertEqual(self.succeed("report", "shop.apd").stdout, "-> main\n  -> price\n  <- price\n<- main\n")

    def test_a_bad_line_is_named(self):
        (self.folder / "trace.cfg").write_text("\nSaveTraceDataTo NOWHERE\n")
        result = dowse("run", "-u", "trace", "-p", "-c trace.cfg", "--", shop(), cwd=self.folder)
        self.assertEqual((result.returncode, result.stdout), (1, ""))
        self.assertIn("trace.cfg:2: a trace is saved only to APD_FILE", result.stderr)

    def test_a_pattern_that_chooses_nothing_is_named(self):
        told = self.succeed("run", "-u", "profile", "-p", "write in libc.so paint* f in libgone", "--", shop()).stderr
        self.assertRegex(told, r"(?s)matches paint\*.*libgone is not loaded.* 3 +[\d.]+ +[\d.]+  _*write\n")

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

    def test_functions_that_share_a_name_keep_their_own_types(self):
        (self.folder / "a.c").write_text("static long f(char c) { return c; } long a(void) { return f('x'); }")
        (self.folder / "b.c").write_text("static long f(long n) { return n; } long a(void); int main() { return !f(a() << 32); }")
        run(["cc", "-g", "-o", "two", "a.c", "b.c"], cwd=self.folder).check_returncode()
        self.succeed("run", "-u", self.source("""probe thread {
            probe "a.c":"f" in "two" { on_entry log("a ", $1); }
            probe "b.c":"f" { on_entry log("b ", $1); }
            probe "f" { on_entry log($1); }
        }"""), "--", "./two")
        self.assertEqual(self.succeed("report", "two.apd").stdout, f"a x\n120\nb {120 << 32}\n{120 << 32}\n")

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

    def test_a_recursive_call_of_a_disabled_probe_runs_no_line_action(self):
        line = (EXAMPLES / "shop.c").read_text().split("void wrap(")[0].count("\n") + 2
        text = 'probe thread { probe "wrap" { on_entry ap_DisableProbe(ap_ThisProbe); on_line(%d) puts("line"); } }' % line
        self.assertEqual(self.succeed("run", "-u", self.source(text), "--", shop()).stdout.count("line"), 1)

    def test_exit_reasons(self):
        self.assertEqual(self.probed("""probe thread { probe "leave" { on_exit {
            static const char *names[] = {[ap_ExitAction] = "return", [ap_CppExceptionPropagated] = "exception",
                                          [ap_UnknownReason] = "unknown", [ap_ThreadExiting] = "thread"};
            printf("%d %s\\n", $how, names[ap_ProbeActionReason]);
        } } }""", "leave").stdout, "0 return\n1 exception\ncaught\n2 unknown\njumped\n3 thread\n4 thread\n")

    def test_cpp_names_a_global_and_a_negative_char_with_each_compiler(self):
        self.source("""
            int offset = 5;
            struct Add { long operator()(signed char n); };
            long Add::operator()(signed char n) { return n + offset; }
            __attribute__((abi_tag("new"))) int tagged(double d) { return d; }
            int (*volatile kept)(double) = tagged;
            long (Add::*volatile call)(signed char) = &Add::operator();
            int main() { return (Add().*call)(1) != kept(1); }""", "add.cc")
        probes = self.source("""probe thread {
            probe "Add::operator()" { on_entry { $n = -$offset; $offset = 12; } }
            probe "tagged()" { on_entry $d = 7.5; }
        }""")
        for compiler in ("g++", "clang++"):
            with self.subTest(compiler):
                need(compiler)
                run([compiler, "-O2", "-g", "-o", "add", "add.cc"], cwd=self.folder).check_returncode()
                told = self.succeed("run", "-u", probes, "-u", "profile", "-p", "*::operator()", "--", "./add").stderr
                self.assertRegex(told, r" 1 .* Add::operator\(\)\n")

    def test_a_result_whose_class_dwarf_only_declares_shifts_no_argument(self):
        need("clang++")
        self.source("""#include <sstream>
            std::string dashes(int count) { return std::string(count, '-'); }
            std::stringstream stream(int count) { return std::stringstream(dashes(count)); }
            int main() { stream(3); }""", "dashes.cc")
        run(["clang++", "-g", "-o", "dashes", "dashes.cc"], cwd=self.folder).check_returncode()
        text = 'probe thread { probe "%s" { on_entry printf("%%d", $count); } }'
        self.assertEqual(self.succeed("run", "-u", self.source(text % "dashes"), "--", "./dashes").stdout, "3")
        result = dowse("run", "-u", self.source(text % "stream"), "--", "./dashes", cwd=self.folder)
        self.assertTrue(result.stdout == "3" or "cannot find $count" in result.stderr, result)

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

    def test_avx_512_state_is_kept_whichever_parts_the_program_and_the_action_use(self):
        if "avx512bw" not in Path("/proc/cpuinfo").read_text():
            self.skipTest("this CPU has no AVX-512")
        high = r'__asm__ volatile(".irp n, 16,23,31\nvpternlogd $255, %zmm\\n, %zmm\\n, %zmm\\n\n.endr; kxnorq %k0, %k0, %k0; kxnorq %k7, %k7, %k7");'
        for action in (high, high + '__asm__ volatile("vpternlogd $255, %zmm3, %zmm3, %zmm3");', high + 'printf("%g %Lg", 1.5, 2.5L);'):
            with self.subTest(action):
                probes = self.source(f'probe thread {{ probe "untouched" {{ on_entry {{ {action} }} on_exit {{ {action} }} }} }}')
                self.assertRegex(self.succeed("run", "-u", probes, "--", program("c_avx512.c")).stdout, "0 of 8 differ\n$")

    def test_sse_state_is_kept_and_the_rest_is_left_as_at_the_start(self):
        spoil_x87 = '__asm__ volatile("fldcw %0; fld1" : : "m"((short){0x7f}));'
        for more in ("", "volatile double zero = 0; zero = 1 / zero;", spoil_x87):
            with self.subTest(more):
                action = '{ __asm__ volatile("pcmpeqd %%xmm0, %%xmm0" : : : "xmm0"); ' + more + "}"
                result = self.probed(f'probe thread {{ probe "third" {{ on_entry {action} on_exit {action} }} }}', "rounding")
                self.assertEqual(result.stdout, "0x1.5555555555556p-2 5fa0 0.333333333333333333\n")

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

    def test_a_fatal_error_switches_the_probes_off_and_the_program_goes_on(self):
        result = self.probed('probe thread { probe "step" { on_entry ap_Error(ap_FatalSev, "enough"); } }', "calls")
        self.assertEqual(result.stdout, "25\n")
        self.assertRegex(result.stderr, "^dowse: probe fatal: enough\n.*fatal error switched the probes off.*\n$")

    def test_a_probe_does_not_recurse(self):
        self.assertEqual(self.probed('probe thread { probe "puts" { on_entry puts("first"); } }', "leave").stdout,
                         "first\ncaught\nfirst\njumped\n")

    def test_program_thread_and_format_probes_end_as_a_thread_does(self):
        text = "".join(f"probe {kind} {{ on_entry printf(\"%d\", ap_ProbeActionReason == ap_EntryAction);"
                       'on_exit printf("%d", ap_ProbeActionReason == ap_ThreadExiting); }' for kind in ("program", "thread", "format"))
        self.assertEqual(self.probed(text, "none").stdout, "1111")
        self.assertEqual(self.succeed("report", "c_probed.apd").stdout, "11")

    def test_calls_on_a_coroutines_stack_end_when_they_return(self):
        self.assertEqual(self.probed("""
            typedef probe { on_exit printf("%d:%d ", (int)$return, ap_ProbeActionReason == ap_ExitAction); } T;
            probe thread { probe "main" { T paused("pause_for"); T resumed("resume"); } }""", "coroutine").stdout,
                         "1:1 10:1 2:1 20:1 3:1 ")

    def test_rcx_and_the_flags_are_kept_on_each_path(self):
        for body in ("on_entry ap_DisableProbe(ap_ThisProbe);", "\n#pragma nofloat\non_entry calls++;", "on_exit calls++;",
                     "on_exit ap_DisableProbe(ap_ThisProbe);"):
            with self.subTest(body):
                text = 'probe thread { int calls; probe "carry" { probe "add_with_carry" { %s } } }' % body
                self.assertEqual(self.probed(text, "carry").stdout, "-1,0 0,1 1,1 ")
        self.assertEqual(self.probed('probe thread { probe "add_with_carry" { on_entry $4 = 5; } }', "carry").stdout, "6,0 7,0 8,0 ")

    def test_the_further_arguments_of_a_variadic_function(self):
        self.assertEqual(self.probed("""probe thread { probe "scaled_sum" {
            on_entry { printf("%g %d %ld %ld %ld ", $1, $2, $3, $7, $9); $8 += 100; }
        } }""", "variadic").stdout, "2 7 1 5 7 256\n")

    def test_an_argument_that_one_of_all_functions_lacks_is_said_and_counted(self):
        result = self.probed('probe thread { probe "step" {} probe all { on_entry printf("%ld ", $2); } }', "calls")
        self.assertEqual(result.stdout, "0 0 0 25\n")
        self.assertRegex(result.stderr, r"(?s)no \$2 in step, which takes 1 argument;.*3 uses of a \$ name")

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
            ('probe thread { probe "price" { on_entry $3++; } }', shop(), "no $3 in price, which takes 2 arguments"),
            ('probe thread { probe "wrap" { on_exit $return++; } }', shop(), "no $return in wrap, which returns nothing"),
        ]:
            with self.subTest(message):
                result = dowse("run", "-u", self.source(text), "--", command, cwd=self.folder)
                self.assertEqual((result.returncode, result.stdout), (1, ""))
                self.assertIn(message, result.stderr)


class OtherStacks(ProbeCase):
    def check(self, expected):
        """Each exit shows the argument, the result and the reason."""
        self.succeed("cc", self.source("""
            typedef probe { on_exit printf("%d:%d:%c ", (int)$1, (int)$return, "  rtx?"[ap_ProbeActionReason]); } T;
            probe thread {
                T a("step"); T b("pause_for"); T c("resume"); T d("signal_self");
                probe "jump_out" { on_exit printf("out "); }
            }"""))
        for modes, exits in expected.items():
            for mode in modes.split():
                with self.subTest(mode):
                    result = self.succeed("run", "-u", "probe.so", "--", program("c_stacks.cc"), mode)
                    self.assertEqual(result.stdout, exits)
                    self.assertEqual("2 calls on the stacks of coroutines" in result.stderr, mode == "migrate", result.stderr)

    def test_coroutines(self):
        self.check({"inner below": "1:1:r 10:10:r 2:2:r 20:20:r 30:30:r 3:3:r ",
                    "throw-low throw-high": "-1:0:x 5:5:r 10:10:r 10:10:r ",
                    "migrate": "1:1:r 2:2:r 20:0:t 10:0:? 3:3:r "})

    def test_signal_handlers(self):
        self.check({"signal-inner": "2:2:r 1:1:r back ", "jump jump-inner": "out 1:0:? back "})


class Unprobed(ProbeCase):
    def test_a_child_is_silent_and_counted(self):
        result = self.probed('probe thread { probe "step" { on_entry puts("fired"); } }', "fork")
        self.assertEqual(result.stdout, "")
        self.assertRegex(result.stderr, "1 child process;.*-x follow")

    def test_a_child_made_without_fork_handlers_is_silent_too(self):
        self.assertEqual(self.probed('probe thread { probe "step" { on_entry puts("fired"); } on_exit puts("end"); }',
                                     "bare-fork").stdout, "end\n")

    def test_a_spawned_child_and_an_exec(self):
        self.assertRegex(self.probed("", "spawn").stderr, r"(?s)called exec.*to probe \S+/true, run.*1 child process;")

    def test_inlined_calls_and_clones(self):
        told = self.probed('probe thread { probe "twice" {} }', "copies").stderr
        self.assertRegex(told, r"1 inlined call \(twice\); build with -fno-inline")
        (self.folder / "cloned.c").write_text("""
            __attribute__((noinline)) static int f(int a, int b) { int s = 0; for (int i = 0; i < b; i++) s += a / (i + b); return s; }
            int (*volatile kept)(int, int) = f;
            int main(int n, char **v) { for (int i = 0; i < 999; i++) n += f(n, 1); return n == -1; }""")
        run(["cc", "-O3", "-o", "cloned", "cloned.c"], cwd=self.folder).check_returncode()
        if b"f.constprop" not in (self.folder / "cloned").read_bytes():
            self.skipTest("this compiler made no clone")
        told = self.succeed("run", "-u", self.source('probe thread { probe "f" {} }'), "--", "./cloned").stderr
        self.assertIn("1 specialised clone (f.constprop.0)", told)

    def refuse(self, path, reason):
        launched = dowse("run", "-u", "trace", "--", path, cwd=self.folder)
        self.assertEqual((launched.returncode, launched.stdout), (1, ""))
        self.assertRegex(launched.stderr, f"(?s){reason}.*D script")
        target = self.start(path)
        self.assertEqual(target.stdout.readline(), "done\n")
        before = code_of(target.pid)
        attached = dowse("run", "-u", "trace", "--pid", target.pid, cwd=self.folder)
        self.assertEqual(attached.returncode, 1)
        self.assertRegex(attached.stderr, f"(?s){reason}.*D script")
        self.assertTrue(code_of(target.pid) == before)
        self.assertEqual((*target.communicate("call 3\n", timeout=30), target.returncode), ("done\nok\n", "", 0))
        self.assertEqual(os.listdir(self.folder), [])

    def test_static_programs_are_refused_untouched(self):
        for ending in ("", "-musl"):
            self.refuse(f"{program('attachee_static.c')}{ending}", "linked statically")

    def test_go_is_refused_untouched(self):
        self.refuse(program("attachee_go.go"), "is a Go program")

    def test_musl_is_refused_untouched(self):
        self.refuse(program("c_musl.c"), "its loader is .*musl.*needs glibc")


class LaterLibraries(ProbeCase):
    def plugged(self, text, numbers):
        return self.succeed("run", "-u", self.source(text), "--", program("c_plugins.c"), input=numbers)

    def test_probed_before_its_constructor_and_again_wherever_it_is_reloaded(self):
        result = self.plugged("""
            static void show(ap_FunctionIdT *f, long *n) { printf("%s(%ld) ", ap_SymbolName(ap_FunctionToSymbol(*f)), *n); }
            probe thread {
                probe "square" in "plugin.so" { on_entry log(ap_FunctionId, $n) with show; }
                probe "work" in "plugin" { on_exit $return += 100; }
                probe "dlopen" { on_exit; }
                probe "dlsym" { on_exit; }
            }""", "2 0 -3 4")
        self.assertEqual(result.stdout, "109\n101\n104\n125\n")
        self.assertEqual(self.succeed("report", "c_plugins.apd").stdout,
                         "square(0) square(3) square(1) square(0) square(-2) square(0) square(5) ")

    def test_two_names_for_one_function_a_line_and_probe_all(self):
        result = self.plugged("""
            probe program { on_entry ap_InstrumentSymbolByName("square", "plugin.so", ap_NoName); }
            probe thread {
                probe "work" in "plugin.so" { on_entry { printf("w "); ap_DisableProbe(ap_ThisProbe); } on_exit printf("W "); }
                probe "labour" in "plugin.so" { on_line(14) printf("%ld ", $n); on_exit printf("L "); }
                probe all { on_entry printf("a "); }
            }""", "2 3")
        self.assertEqual(result.stdout, "a w a 2 a L W 9\na 3 a L 16\n")

    def test_what_is_never_found_is_said(self):
        result = self.plugged('probe thread { probe "rest" in "plugin.so" {} probe "work" in "absent.so" {} }', "0 0")
        self.assertEqual(result.stdout, "1\n1\n")
        self.assertEqual(result.stderr.count("plugin.so has no function rest"), 1)
        self.assertIn("never loaded absent.so, so work was not probed", result.stderr)

    def test_attached_it_is_probed_when_reloaded_and_restored_at_the_end(self):
        self.succeed("cc", self.source('probe thread { probe "work" in "plugin.so" { on_exit $return += 100; } }'))
        server = self.start(program("c_plugins.c"))
        self.assertEqual(self.ask(server, 1), 4)
        for ending in (signal.SIGKILL, signal.SIGINT):
            tracer = self.attach("probe.so", server)
            self.assertEqual([self.ask(server, n) for n in (0, -1, 1)], [101, 100, 104])
            tracer.send_signal(ending)
            tracer.wait(30)
            self.assertEqual(self.ask(server, 1), 4)
        self.assertEqual(changed_files(server.pid), [])
        self.assertEqual([self.ask(server, n) for n in (0, 1)], [1, 4])


class Seccomp(ProbeCase, live.TestCase):
    COUNTING = '''probe program {
        long total;
        probe thread { long n; probe "descend" { on_exit log(++n); } on_exit total += n; }
        on_exit printf("%ld", total);
    }'''

    def test_the_library_makes_no_system_call_under_a_new_filter(self):
        for words in ((), ("seccomp",)):
            result = self.succeed("run", "-u", self.source(self.COUNTING), "--", program("c_sandboxed.c"), *words, input="")
            self.assertRegex(result.stdout, "4\n6005$")
            self.assertIn("tried exec 1 times", result.stderr)

    def test_strict_mode_ends_the_probes(self):
        if "Seccomp:\t0" not in Path("/proc/self/status").read_text():
            self.skipTest("a process that has a filter cannot enter strict mode")
        result = dowse("run", "-u", self.source(self.COUNTING), "--", program("c_sandboxed.c"), "strict", cwd=self.folder)
        self.assertEqual(result.returncode, 7)
        self.assertIn("strict mode", result.stderr)

    def test_detaching_from_a_filter_is_safe_and_attaching_to_it_is_refused(self):
        server = self.start(program("c_sandboxed.c"), "seccomp")
        self.assertEqual(server.stdout.readline(), "free\n")
        tracer = self.attach(self.source('probe thread { probe "descend" { on_exit $return = 0; } }'), server)
        print(file=server.stdin, flush=True)
        self.assertEqual(server.stdout.readline(), "filtered\n")
        tracer.send_signal(signal.SIGINT)
        self.assertEqual(tracer.wait(30), 0)
        refused = dowse("run", "-u", "probe.apc", "--pid", server.pid, cwd=self.folder)
        self.assertEqual(refused.returncode, 1)
        self.assertIn("seccomp", refused.stderr)
        self.assertEqual((server.communicate(timeout=30)[0], server.returncode), ("4\n", 0))

    def test_a_filter_that_shuts_dowse_out_later_has_a_cure_that_applies(self):
        options = self.ordinary_user
        server = self.start(self.public(program("c_sandboxed.c")), "seccomp", preexec_fn=live.allow_tracing, **options)
        self.assertEqual(server.stdout.readline(), "free\n")
        self.succeed("cc", self.source(self.COUNTING), "-o", "probe.so")
        tracer = self.start(self.public(DOWSE), "run", "-u", self.folder / "probe.so", "-d", self.folder / "log.apd",
                            "--pid", server.pid, **options)
        self.assertIn("probing pid", tracer.stderr.readline())
        print(file=server.stdin, flush=True)
        self.assertEqual(server.stdout.readline(), "filtered\n")
        tracer.send_signal(signal.SIGINT)
        self.assertRegex(tracer.communicate(timeout=30)[1], "(?s)on_exit actions: .*seccomp.*without its sandbox")
        self.assertEqual((server.communicate(timeout=30)[0], server.returncode), ("4\n", 0))


class Logs(ProbeCase):
    def test_a_log_of_version_3_opens(self):
        self.assertEqual(self.succeed("report", ROOT / "tests" / "data" / "version-3.apd").stdout,
                         "boxes 3 -2 1.5 text\nboxes 2 -2 1.5 text\nboxes 1 -2 1.5 text\n")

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


class SignalsWhileAttaching(ProbeCase):
    """A signal comes while the waiting thread runs the program probe's on_entry, or its on_exit at a detach."""

    def interrupt(self, *arguments, action="on_entry", signals=(signal.SIGUSR1,), kill=False):
        gate = self.folder / "gate"
        gate.unlink(missing_ok=True)
        probes = self.source(f"""#include <unistd.h>
        probe program {{ {action} {{ write(1, "busy\\n", 5); while (access("{gate}", F_OK)); write(1, "done\\n", 5); }} }}""")
        server = self.start(program("c_interrupted.c"), *arguments)
        self.assertEqual(server.stdout.readline(), "waiting\n")
        if action == "on_entry":
            tracer = self.start(DOWSE, "run", "-u", probes, "--pid", server.pid, cwd=self.folder)
        else:
            tracer = self.attach(probes, server)
            tracer.send_signal(signal.SIGINT)
        self.assertEqual(server.stdout.readline(), "busy\n")
        if kill:
            tracer.kill()
            tracer.wait(30)
        for number in signals:
            server.send_signal(number)
        return server, gate

    def assert_ends(self, server, gate, *lines):
        gate.touch()
        self.assertEqual([server.stdout.readline() for _ in range(len(lines) + 1)], [f"{line}\n" for line in ("done", *lines)])

    def assert_waits_on(self, server, gate, *lines):
        self.assert_ends(server, gate, *lines)
        self.assertEqual(server.communicate("x", timeout=30)[0], "returned, same mask\n")

    def test_each_wait_ends_with_eintr(self):
        for wait in ("pause", "read", "nanosleep", "epoll_wait", "sigsuspend", "ppoll", "pselect", "epoll_pwait"):
            with self.subTest(wait):
                self.assert_ends(*self.interrupt(wait), "handled", "EINTR, same mask")

    def test_at_a_detach(self):
        self.assert_ends(*self.interrupt("read", action="on_exit"), "handled", "EINTR, same mask")

    def test_after_dowse_is_killed(self):
        self.assert_ends(*self.interrupt("read", kill=True), "handled", "EINTR, same mask")

    def test_sa_restart_spares_a_read_but_no_pause(self):
        self.assert_ends(*self.interrupt("pause", "restart"), "handled", "EINTR, same mask")
        self.assert_ends(*self.interrupt("read", "restart", signals=(signal.SIGUSR1, signal.SIGUSR2)),
                         "handled", "handled", "EINTR, same mask")
        self.assert_waits_on(*self.interrupt("read", "restart"), "handled")

    def test_a_child_that_ends_fails_no_call_that_may_wait_for_it(self):
        self.assert_waits_on(*self.interrupt("read", signals=(signal.SIGCHLD,)), "handled")
        self.assert_ends(*self.interrupt("pause", signals=(signal.SIGCHLD,)), "handled", "EINTR, same mask")

    def test_a_signal_that_the_probes_work_may_cause_ends_nothing(self):
        self.assert_waits_on(*self.interrupt("read", signals=(signal.SIGPROF,)), "handled")

    def test_a_signal_that_the_call_blocks_ends_nothing(self):
        for wait in ("ppoll", "pselect", "epoll_pwait"):
            with self.subTest(wait):
                self.assert_waits_on(*self.interrupt(wait, "masked"), "handled")

    def test_an_ignored_signal_ends_nothing(self):
        self.assert_waits_on(*self.interrupt("read", signals=(signal.SIGWINCH,)))

    def test_a_handler_may_jump_out(self):
        self.assert_ends(*self.interrupt("read", "jump"), "handled", "jumped, same mask")

    def test_beside_a_thread_that_blocks_the_signal(self):
        self.assert_ends(*self.interrupt("read", "deaf-thread", signals=(signal.SIGINT,)), "handled", "EINTR, same mask")

    def test_a_signal_that_could_be_a_collectors_is_not_held_up(self):
        for sender in ("collector", "deaf-thread"):
            with self.subTest(sender):
                server, gate = self.interrupt("read", sender, signals=(signal.SIGHUP,))
                self.assertEqual(server.stdout.readline(), "handled\n")
                self.assert_ends(server, gate)

    def test_a_fatal_signal_is_not_held_up(self):
        server, _ = self.interrupt("read", signals=(signal.SIGTERM,))
        self.assertEqual(server.wait(30), -signal.SIGTERM)


class Attaching(ProbeCase):
    def test_again_and_again_while_another_thread_allocates(self):
        self.succeed("cc", self.source('probe thread { probe "malloc" { on_exit; } probe "step" { on_exit $return += 100; } }'))
        server = self.start(program("c_probed.cc"), "serve", "allocating")
        for _ in range(3):
            self.assertEqual(self.ask(server), 2)
            tracer = self.attach("probe.so", server)
            self.assertEqual(self.ask(server), 102)
            tracer.send_signal(signal.SIGINT)
            self.assertEqual(tracer.wait(30), 0)

    def test_the_thread_that_loads_the_probes_comes_back_to_where_a_patch_now_is(self):
        server = self.start(program("spinner.c"))
        self.assertEqual(server.stdout.readline(), "done\n")
        tracer = self.attach(self.source('probe thread { probe "t_spin" { on_entry puts("again"); } }'), server)
        server.send_signal(signal.SIGUSR1)
        self.assertEqual((server.communicate(timeout=30)[0], server.returncode), ("again\nagain\nok\n", 0))
        self.assertEqual(tracer.wait(30), 0)

    def test_a_stack_with_little_room_is_not_overrun(self):
        self.succeed("cc", self.source('probe program { on_entry puts("in"); on_exit puts("out"); }'))
        for stack in ("thread", "static", "local"):
            with self.subTest(stack):
                server = self.start(program("cramped.c"), stack)
                self.assertEqual(server.stdout.readline(), "done\n")
                tracer = self.attach("probe.so", server)
                tracer.send_signal(signal.SIGINT)
                self.assertEqual(tracer.wait(30), 0)
                server.send_signal(signal.SIGUSR1)
                self.assertEqual((server.communicate(timeout=30)[0], server.returncode), ("in\nout\n0 bytes changed\n", 0))

    def test_a_detach_while_the_only_thread_waits_in_an_action(self):
        for seconds, last_words in ((0.1, "thread ends\n"), (3, "still in an action")):
            with self.subTest(seconds):
                server = self.start(program("c_probed.cc"), "serve")
                self.assertEqual(self.ask(server), 2)
                tracer = self.attach(self.source(f"""#include <unistd.h>
                probe thread {{
                    probe "step" {{ on_entry {{ write(1, "0\\n", 2); usleep({seconds} * 1e6); write(2, "woke\\n", 5); }} }}
                    on_exit fputs("thread ends\\n", stderr);
                }}"""), server)
                self.assertEqual(self.ask(server), 0)
                tracer.send_signal(signal.SIGINT)
                self.assertEqual(tracer.wait(30), 0)
                output, errors = server.communicate(timeout=30)
                self.assertEqual((output, server.returncode), ("2\n", 0))
                self.assertIn(last_words, errors)
                self.assertNotIn("thread ends\nwoke", errors)

    def test_a_detach_at_each_instruction_on_the_way_to_an_action(self):
        for actions in ("\n#pragma nofloat\non_entry calls++;", "on_exit calls++;"):
            with self.subTest(actions):
                server = self.start(program("parked.c"))
                self.assertEqual(server.stdout.readline(), "done\n")
                tracer = self.attach(self.source(f'long calls; probe thread {{ probe "t_step" {{ {actions} }} }}'), server)
                self.assertEqual(self.ask(server), 0)
                tracer.send_signal(signal.SIGINT)
                self.assertEqual(tracer.wait(30), 0)
                self.assertEqual((server.communicate(timeout=30)[0], server.returncode), ("0 wrong\n", 0))

    def test_the_thread_that_loads_the_probes_restarts_its_restartable_sequence(self):
        server = self.start(program("c_rseq.c"))
        if server.stdout.readline() != "spinning\n":
            self.skipTest("glibc has not registered rseq")
        tracer = self.attach(self.source('probe thread { probe "tell" { on_entry; } }'), server)
        server.send_signal(signal.SIGUSR1)
        self.assertEqual(server.communicate(timeout=30)[0], "whole\n")
        self.assertEqual(tracer.wait(30), 0)

    def test_detach_kill_and_attach_again(self):
        self.succeed("cc", "-o", "add.so", self.source("""probe thread {
            int calls;
            probe "step" { on_exit { $return += 100; calls++; } }
            on_exit fprintf(stderr, "%d calls\\n", calls);
        }"""))
        server = self.start(program("c_probed.cc"), "serve")
        self.assertEqual(self.ask(server), 2)
        for ending in (signal.SIGINT, signal.SIGKILL, signal.SIGINT):
            tracer = self.attach("add.so", server)
            self.assertEqual([self.ask(server), self.ask(server)], [102, 102])
            self.assertIn("another dowse", dowse("-n", "pid$target::step:entry", "-p", server.pid).stderr)
            tracer.send_signal(ending)
            self.assertEqual(tracer.wait(30), 0 if ending == signal.SIGINT else -ending)
            self.assertEqual(self.ask(server), 2)
        self.assertEqual(server.communicate(timeout=30), ("", "2 calls\n2 calls\n"))
        self.assertEqual(server.returncode, 0)
