"""What records look like: the default layout, printf(), trace(), print(), speculations, buffers and JSON."""

import json
import os
import pty
import re
import subprocess

from support import DOWSE, TestCase, dowse, program, run


class Layout(TestCase):
    def test_default_columns(self):
        result = dowse("-n", 'BEGIN { trace(42); trace("hi"); } BEGIN { exit(0); }')
        self.assertEqual(re.sub(r"(?m)^ *\d+ {6}1 ", "  0      1 ", result.stdout),
                         "CPU     ID                    FUNCTION:NAME\n"
                         f"  0      1 {':BEGIN':>32} {42:9}  {'hi':33}\n"
                         f"  0      1 {':BEGIN':>32} \n\n")
        self.assertEqual(result.stderr, "dowse: description 'BEGIN ' matched 2 probes\n")

    def test_flow_is_indented_for_each_thread(self):
        result = dowse("-F", "-n", "pid$target:a.out:nest_*:entry, pid$target:a.out:nest_*:return { trace(tid); }",
                       "-c", program("nest.c"))
        threads = {}
        for indent, step, tid in re.findall(r"(?m)^ *\d+  ( *)((?:->|<-) \w+) +(\d+)$", result.stdout):
            threads.setdefault(tid, []).append(indent + step)
        self.assertEqual(list(threads.values()),
                         [["-> nest_outer", "  -> nest_inner", "  <- nest_inner", "<- nest_outer"]] * 2)

    def test_flow_shows_one_arrow_for_several_clauses(self):
        clause = "pid$target:a.out:nest_inner:entry, pid$target:a.out:nest_inner:return {}"
        result = dowse("-F", "-n", clause * 2, "-c", f"{program('nest.c')} alone")
        self.assertEqual([line[4:].rstrip() for line in result.stdout.splitlines()[1:-1]],
                         [" -> nest_inner", "  | nest_inner:entry", "  | nest_inner:return", " <- nest_inner"])


class Values(TestCase):
    def begin(self, statements, *arguments, **options):
        return self.output(f"BEGIN {{ {statements}; exit(0); }}", *arguments, **options)[:-1]

    def test_integer_conversions_agree_with_printf(self):
        cases = [(f"%{flags}{width}{letter}", value) for letter in "dixXou" for width in ("", "7", "9.5")
                 for flags in ("", "-", "0", "#" if letter in "xXo" else "+", " ") for value in (0, 255, -3000)]
        printed = self.begin(";".join(f'printf("[{form}]\\n", (long){value})' for form, value in cases))
        expected = run(["printf", "".join(f"[{form}]\\n" for form, _ in cases), *(value for _, value in cases)])
        self.assertEqual(printed, expected.stdout)

    def test_conversions_follow_the_type(self):
        self.assertEqual(self.begin('printf("%d %d %i %x %u", -1, (uint32_t)-1, (uint8_t)255, (short)-1, (char)-1)'),
                         "-1 4294967295 -1 ffff 255")

    def test_text_conversions(self):
        self.assertEqual(self.begin(r'''printf("[%5s|%-5s|%.2s|%*.*s|%c|%C|%S|%%]", "ab", "ab", "abc", -4, 1, "xy",
                                                'z', '\n', "a\tb")'''), r"[   ab|ab   |ab|x   |z|\n|a\tb\0|%]")

    def test_times(self):
        self.assertEqual(self.begin('t = 86400LL * 1000000000; printf("%Y|%T", t, t)',
                                    env={"TZ": "UTC"}), "1970 Jan  2 00:00:00|Fri, 02 Jan 1970 00:00:00 UTC")

    def test_trace_honours_signedness(self):
        self.assertEqual(self.begin('trace((char)-1); trace(" "); trace((uint64_t)-1)'), "-1 18446744073709551615")

    def test_trace_dumps_a_struct_and_shows_characters_as_text(self):
        printed = self.output("struct { int a; } s; char c[4]; BEGIN { s.a = c[0] = 65; trace(c); trace(s); exit(0); }")
        self.assertRegex(printed, r"^A\n.*abcdef\n +0: 41 00 00 00 +A\.\.\.\n")

    def test_tracemem_shows_the_asked_length(self):
        printed = self.begin('p = (char *)alloca(32); bcopy("dowse", p, 5); tracemem(p, 32, 7)')
        self.assertEqual(printed.splitlines()[2:],
                         ["         0: 64 6f 77 73 65 00 00                             dowse.."])

    def test_tracemem_of_a_shorter_copy(self):
        for lengths, shown in [("32, arg2", "68 69 0a    "), ("5", "68 69 0a 00 00    ")]:
            script = f"pid$target:libc:write:entry {{ tracemem(copyin(arg1, arg2), {lengths}); }}"
            self.assertIn(f"0: {shown}", self.output(script, "-c", "echo hi"))

    def test_a_stopped_process_can_be_inspected_and_woken(self):
        wake = "until grep -q '^State:.T' /proc/%d/status; do :; done; echo stopped; kill -CONT %d"
        for probe in ("pid$target:libc:write:entry", "syscall::write:entry"):
            with self.subTest(probe):
                printed = self.output(f'{probe} {{ stop(); system("{wake}", pid, pid); }}', "-w", "-c", "echo hi", timeout=20)
                self.assertEqual(printed.split(), ["stopped", "hi"])

    def test_a_fatal_signal_comes_after_the_firing(self):
        script = 'pid$target:libc:write:entry { raise(SIGKILL); printf("a"); } pid$target:libc:write:entry { printf("b"); }'
        self.assertEqual(self.output(script, "-w", "-c", "echo hi").strip(), "ab")

    def test_print_shows_members(self):
        script = """struct point { int x; char name[4]; short pair[2]; }; struct point p;
                    BEGIN { p.x = 255; p.name[0] = 'a'; p.pair[1] = 1; print(p); exit(0); }"""
        self.assertEqual(self.output(script), 'struct point {\n    int x = 0xff\n    char [4] name = [ "a" ]\n'
                                              '    short [2] pair = [ 0, 0x1 ]\n}\n')
        record = json.loads(self.output(script, "-x", "oformat=json"))
        self.assertEqual(record["actions"][0]["values"], [{"x": 255, "name": "a", "pair": [0, 1]}])

    def test_a_stack_names_its_callers(self):
        printed = self.output("pid$target:a.out:nest_inner:entry { ustack(); }", "-c", f"{program('nest.c')} alone")
        self.assertRegex(printed, r"^\n {14}nest`nest_inner\n {14}nest`nest_outer\+0x\w+\n {14}nest`main\+0x")

    def test_traced_text_cannot_command_a_terminal(self):
        terminal, its_end = pty.openpty()
        self.addCleanup(os.close, terminal)
        script = r'BEGIN { printf("%s|%s", strjoin("\033", "]0;title\a"), "\033[0m"); exit(0); }'
        subprocess.run([DOWSE, "-qn", script], stdout=its_end, timeout=60, check=True)
        os.close(its_end)
        self.assertEqual(os.read(terminal, 100).rstrip(), b"\\033]0;title\\007|\x1b[0m")


class Actions(TestCase):
    def test_a_traced_string_is_never_shell_syntax(self):
        text = """a  b; touch x $(touch x) `touch x` ' " \\ * $HOME\n"""
        quotings = ["%s", "'%s'", '"%s"', '"$(printf %%s. %s | tr -d .)\n"', "''%s", "\\%s"]
        for quoting in quotings:
            with self.subTest(quoting):
                command = json.dumps(f"printf '[%%s]' {quoting}")
                printed = self.output(f'BEGIN {{ system({command}, strjoin("", {json.dumps(text)})); exit(0); }}', "-w",
                                      cwd=self.folder)
                self.assertEqual(printed, f"[{text}]\n")
                self.assertEqual(list(self.folder.iterdir()), [])

    def test_a_constant_may_be_a_command(self):
        self.assertEqual(self.output('BEGIN { system("%s %d", "echo a; echo", 7); exit(0); }', "-w"), "a\n7\n\n")

    def test_freopen_and_ftruncate(self):
        printed = self.output("""BEGIN { printf("a"); freopen("log.%d", 1); printf("gone"); ftruncate(); printf("b");
                                         freopen(""); printf("c"); exit(0); }""", "-w", cwd=self.folder)
        self.assertEqual((printed, (self.folder / "log.1").read_text()), ("ac\n", "b"))

    def test_setopt_refuses_what_is_fixed(self):
        result = dowse("-qn", 'BEGIN { setopt("strsize", "1k"); printf("on"); exit(0); }')
        self.assertIn('couldn\'t set option "strsize" to "1k"', result.stderr)
        self.assertEqual((result.returncode, result.stdout), (0, "on\n"))

    def test_every_fault_is_counted(self):
        result = dowse("-qn", "int n, zero; tick-1ms /n < 50/ { n++; trace(1 / zero); }"
                              "tick-1ms /n == 50/ { exit(0); }")
        self.assertRegex(result.stderr, r"error on enabled probe ID 1 \(ID \d+: profile:::tick-1ms\): "
                                        r"divide-by-zero in action #2")
        summarised = sum(int(count) for count in re.findall(r"(\d+) more error", result.stderr))
        self.assertEqual(result.stderr.count(": error on") + summarised, 50)


class Buffers(TestCase):
    COUNT = 'int n; tick-1ms /n < 30/ { printf("%d ", n++); } tick-1ms /n == 30/ { exit(0); }'

    def test_only_committed_speculations_show(self):
        self.assertEqual(self.output("""
            BEGIN { a = speculation(); b = speculation(); }
            BEGIN { speculate(a); printf("kept "); } BEGIN { speculate(b); printf("dropped "); }
            BEGIN { printf("plain "); } BEGIN { discard(b); } BEGIN { commit(a); } BEGIN { commit(b); }
            BEGIN { exit(0); }""", "-x", "nspec=2"), "plain kept \n")

    def test_a_full_speculation_names_the_cure(self):
        result = dowse("-qx", "specsize=64", "-x", "droptags", "-n", "BEGIN { s = speculation(); }" +
                       "BEGIN { speculate(s); trace(1LL); }" * 3 + "BEGIN { commit(s); } BEGIN { exit(0); }")
        self.assertEqual(result.stdout, "11\n")
        self.assertIn("[DTRACEDROP_SPEC] 1 speculative drop; raise -x specsize", result.stderr)

    def test_a_ring_keeps_the_last_records(self):
        self.assertEqual(self.output(self.COUNT, "-x", "bufpolicy=ring", "-b", "100"), "26 27 28 29 \n")

    def test_a_full_buffer_stops_tracing_and_end_still_shows(self):
        self.assertEqual(self.output(self.COUNT + 'END { printf("end"); }', "-x", "bufpolicy=fill", "-b", "100"),
                         "0 1 2 3 end\n")


class Json(TestCase):
    def test_each_line_is_an_object(self):
        result = dowse("-x", "oformat=json", "-n", r"""
            BEGIN { printf("%s=%u", "a\"\xff", (uint64_t)-1); @h["k", -1] = quantize(5); @n = count(); printa(@n); }
            BEGIN { trace(*(int *)0); } BEGIN { exit(3); }""")
        record, count, error, leaving, histogram = map(json.loads, result.stdout.splitlines())
        self.assertEqual(record["probe"],
                         {"id": 1, "provider": "dtrace", "module": "", "function": "", "name": "BEGIN"})
        self.assertEqual(record["actions"][0], {"action": "printf", "text": f'a"\ufffd={2**64 - 1}',
                                                "values": ['a"\ufffd', 2**64 - 1]})
        self.assertEqual((count["name"], count["value"], count["time"]), ("n", 1, record["time"]))
        self.assertRegex(error["message"], r"^invalid address \(0x0\)")
        self.assertEqual(leaving["actions"], [{"action": "exit", "values": [3]}])
        self.assertEqual(histogram, {"type": "aggregation", "name": "h", "function": "quantize", "keys": ["k", -1],
                                     "buckets": [{"min": 4, "max": 7, "count": 1}]})
