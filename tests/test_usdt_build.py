"""-h, -G and sys/sdt.h: what they write compiles cleanly, links in every way, and fires."""

import os
import re
import shutil
import unittest

import live
import support
from sdt import STRICT, BuildCase

PROVIDER = """provider dowseBuild {
    probe start__word(char *word, int length);
    probe idle();
};
#pragma D attributes Evolving/Evolving/Common provider dowseBuild provider
"""
WORK = """#include "probes.h"
#include "probes.h"
void work(int length);
void unused(void);
void unused(void) { if (DOWSEBUILD_IDLE_ENABLED()) DOWSEBUILD_IDLE(); }
void work(int length) {
    char word[3];
    word[0] = 'h', word[1] = 'i', word[2] = 0;
    if (DOWSEBUILD_START_WORD_ENABLED())
        DOWSEBUILD_START_WORD(word, length);
}
"""
MAIN = """#include "probes.h"
void work(int length);
int main(void) { work(-2); DOWSEBUILD_START_WORD("main", 4); return 0; }
"""
CLASSIC = """void work(int length);
void work(int length) {
    extern void __dtrace_dowseBuild___start__word(unsigned long, unsigned long);
    extern int __dtraceenabled_dowseBuild___start__word(void);
    if (__dtraceenabled_dowseBuild___start__word())
        __dtrace_dowseBuild___start__word((unsigned long)"hi", (unsigned long)length);
}
"""
WORDS = r'dowseBuild$target:::start-word { printf("%s %d\n", stringof(args[0]), args[1]); }'


class WordsCase(BuildCase):
    def setUp(self):
        self.header(PROVIDER)
        self.write("work.c", WORK)
        self.write("main.c", MAIN)

    def assert_fires(self, executable):
        self.assertEqual(self.lines(WORDS, executable), ["hi -2", "main 4"])


class Header(WordsCase):
    def test_it_is_enough_to_link_in_every_language(self):
        for command in ("gcc -O0 -std=c89", "gcc -O2 -no-pie", "g++ -O2 -std=c++98 -x c++", "gcc -O2 -x objective-c",
                        "clang -O2", "clang++ -O0 -x c++", "gcc -O2 -flto", "clang -O2 -flto=thin -fuse-ld=lld"):
            with self.subTest(command):
                self.assert_fires(self.compile(command, "work.c", "main.c"))

    def test_every_linker_keeps_the_base_when_it_collects_sections(self):
        self.tool("gcc", "-O2", "-ffunction-sections", "-fdata-sections", "-c", "work.c", "main.c")
        for linker in ("bfd", "gold", "lld", "mold"):
            with self.subTest(linker):
                support.need(f"ld.{linker}")
                executable = self.compile(f"gcc -fuse-ld={linker} -Wl,--gc-sections,--fatal-warnings", "work.o", "main.o")
                self.assert_fires(executable)
                base = re.search(r"\.stapsdt\.base +PROGBITS +(\w+)", self.tool("readelf", "-SW", executable))[1]
                self.assertEqual({site[2] for site in self.sites(executable)}, {int(base, 16)})

    def test_every_linker_takes_sdt_h_in_a_library(self):
        self.write("work.c", """#include <sys/sdt.h>
            __attribute__((visibility("hidden"))) void unused(void) { DTRACE_PROBE(dowseBuild, idle); }
            void work(int length) { DTRACE_PROBE1(dowseBuild, plain, length); }""")
        for linker in ("bfd", "gold", "lld", "mold"):
            with self.subTest(linker):
                support.need(f"ld.{linker}")
                library = self.compile(f"gcc -shared -fPIC -ffunction-sections -fuse-ld={linker} -Wl,--gc-sections", "work.c",
                                       output="libwork.so")
                self.assertEqual(self.counts("dowseBuild$target:::plain", self.compile("gcc", "main.c", library)), {"work": 1})

    def test_libraries_and_stripping(self):
        self.compile("gcc -O2 -fPIC -c", "work.c", output="work.o")
        self.tool("ar", "rc", "libwork.a", "work.o")
        self.assert_fires(self.compile("gcc -s", "main.c", "libwork.a"))
        self.assert_fires(self.compile("gcc", "main.c", self.compile("gcc -s -shared", "work.o", output="libwork.so")))

    def test_inline_functions_of_cxx(self):
        inline = '#include "probes.h"\ninline void shared(int n) { DOWSEBUILD_START_WORD("in", n); }\n'
        self.write("a.cc", inline + "void other() { shared(2); }")
        self.write("b.cc", inline + "void other(); int main() { shared(1); other(); }")
        self.assertEqual(self.lines(WORDS, self.compile("g++", "a.cc", "b.cc")), ["in 1", "in 2"])

    def test_arguments_are_type_checked(self):
        for arguments in ("1, 2", '"a", "b"', "&main, 1", '"a"'):
            self.write("bad.c", f'#include "probes.h"\nint main(void) {{ DOWSEBUILD_START_WORD({arguments}); }}')
            self.assertNotEqual(support.run(["gcc", *STRICT, "-fsyntax-only", self.folder / "bad.c"]).returncode, 0, arguments)

    def test_it_survives_the_edits_that_builds_make(self):
        self.tool("sed", "-i", r"s/DOWSEBUILD_/Trace_/; s/char \*/const char */g; s/void \*/const void */", "probes.h")
        self.tool("sed", "-i", "s/DOWSEBUILD_/Trace_/g", "work.c", "main.c")
        self.assert_fires(self.compile("gcc", "work.c", "main.c"))

    def test_probes_can_be_compiled_out(self):
        self.assertEqual(self.sites(self.compile("gcc -DDTRACE_PROBES_DISABLED", "work.c", "main.c")), [])

    def test_a_probe_is_one_nop_and_its_test_one_compare_and_branch(self):
        self.write("cost.c", """#include "probes.h"
            #include <sys/sdt.h>
            void costly(void);
            void probe(char *word, int length) { DOWSEBUILD_START_WORD(word, length); }
            void plain(char *word, int length) { DTRACE_PROBE2(dowseBuild, plain, word, length); }
            void guard(void) { if (DOWSEBUILD_IDLE_ENABLED()) costly(); }""")
        for compiler in ("gcc", "clang"):
            with self.subTest(compiler):
                self.compile(f"{compiler} -O2 -fPIC -fcf-protection=none -c", "cost.c", output="cost.o")
                code = {name: re.findall(r":\t(\w+)", self.tool("objdump", "--no-show-raw-insn", f"--disassemble={name}", "cost.o"))
                        for name in ("probe", "plain", "guard")}
                self.assertEqual((code["probe"], code["plain"]), (["nopl", "ret"], ["nopl", "ret"]))
                self.assertIn(code["guard"][:3], (["cmpw", "jne", "ret"], ["cmpw", "je", "jmp"]))

    def test_gdb_sees_the_probes(self):
        executable = self.compile("gcc -O2", "work.c", "main.c")
        said = self.tool("gdb", "-nx", "-batch", "-ex", "break -probe-stap dowseBuild:start__word", "-ex", "run", "-ex",
                         r'printf "got %s %d\n", $_probe_arg0, $_probe_arg1', executable)
        self.assertIn("got hi -2", said)

    def test_perf_sees_the_probes(self):
        executable = self.compile("gcc -O2", "work.c", "main.c")
        perf = ["perf", "--buildid-dir", self.folder / "cache"]
        self.tool(*perf, "buildid-cache", "--add", executable)
        self.assertIn("sdt_dowseBuild:start__word", self.tool(*perf, "probe", "--cache", "--list"))

    def test_bpftrace_sees_the_probes(self):
        live.need_root()
        self.assertIn("dowseBuild:start__word", self.tool("bpftrace", "-l", f"usdt:{self.compile('gcc -O2', 'work.c', 'main.c')}:*"))


class Types(BuildCase):
    def test_every_kind_of_argument(self):
        self.header("""enum colour { RED, GREEN };
            provider dowseBuild { probe all(int8_t, uint8_t, short, unsigned, int64_t, uint64_t, bool, enum colour, float,
                                            double, string, int (*)(void)); };""")
        self.write("main.c", """#include "probes.h"
            static __thread int local = 300;
            static int nothing(void) { return 0; }
            int main(int argc, char **argv) {
                DOWSEBUILD_ALL(-argc, local, -argc, -argc, -5000000000, -argc, 255 + argc, 1, argc, 2.5, argv[0], nothing);
            }""")
        script = r'''dowseBuild$target:::all { printf("%d %d %d %u %d %u %d %d %.1f %.1f %s %d\n", args[0], args[1], args[2],
                     args[3], args[4], args[5], args[6], args[7] == GREEN, args[8], args[9], basename(args[10]), arg11 != 0); }'''
        for command in ("gcc -O0", "gcc -O2 -s", "clang -O2"):
            with self.subTest(command):
                self.assertEqual(self.lines("enum colour { RED, GREEN }; " + script,
                                            self.compile(command, "main.c")),
                                 [f"-1 44 -1 {2**32 - 1} -5000000000 {2**64 - 1} 1 1 1.0 2.5 main 1"])

    def test_structs_and_translators_travel_in_the_binary(self):
        self.write("types.h", "#include <stdint.h>\nstruct point { int32_t x, y; };\n"
                              "typedef struct shape { const char *name; struct point corner; } shape_t;\n")
        self.write("probes.d", """#include "types.h"
            typedef struct { string title; int area; } shapeinfo_t;
            translator shapeinfo_t <shape_t *s> { title = strjoin("100% {", stringof(s->name)); area = s->corner.x * s->corner.y; };
            provider dowseBuild {
                probe moved(struct point *);
                probe drawn(shape_t *shape, int times) : (int times, shapeinfo_t *shape);
            };""")
        self.dtrace("-C", "-h", "-s", "probes.d")
        self.write("main.c", """#include "probes.h"
            #include "types.h"
            int main(void) { shape_t box = {"box", {3, 4}}; DOWSEBUILD_MOVED(&box.corner); DOWSEBUILD_DRAWN(&box, 2); }""")
        script = r'''dowseBuild$target:::moved { printf("%d\n", args[0]->y); }
                     dowseBuild$target:::drawn { printf("%d %s %d\n", args[0], args[1]->title, args[1]->area); }'''
        for command in ("gcc -O2 -s", "clang -O2"):
            with self.subTest(command):
                self.assertEqual(self.lines(script, self.compile(command, "main.c")), ["4", "2 100% {box 12"])
                self.assertEqual(re.findall(r"args\[\d\]: (.*)", self.dtrace("-lv", "main").stdout),
                                 ["struct point *", "int", "shapeinfo_t *"])

    def test_sdt_h_has_every_count_of_arguments(self):
        values = ["-argc", "(unsigned char)200", '"text"', "1.5", "0xffffffffU", "-5000000000", "argv", "bits.low", "array",
                  "&helper", "(short)-3", "argc++"]
        probes = "".join(f"DTRACE_PROBE{n}(dowseBuild, with__{n}, {', '.join(values[:n])});\n" for n in range(1, 13))
        self.write("main.c", f"""#include <sys/sdt.h>
            static void helper(void) {{}}
            int main(int argc, char **argv) {{
                struct {{ int low : 3; }} bits = {{-2}};
                char array[] = "array";
                DTRACE_PROBE(dowseBuild, with__0);
                {probes}
                return argc - 2;
            }}""")
        script = r'''dowseBuild$target::: { printf("%s\n", probename); }
                     dowseBuild$target:::with-12 { printf("%d %d %s %.1f %d %d %d %s %d %d\n", arg0, arg1, copyinstr(arg2),
                                                          args[3], arg4, arg5, arg7, copyinstr(arg8), arg10, arg11); }'''
        for command in ("gcc -O0", "clang -O2", "g++ -O2 -x c++", "clang++ -O0 -x c++"):
            with self.subTest(command):
                self.assertEqual(self.lines(script, self.compile(command, "main.c")),
                                 [f"with-{n}" for n in range(13)] + [f"-1 200 text 1.5 {2**32 - 1} -5000000000 -2 array -3 1"])

    def test_sdt_h_raises_the_semaphore_of_a_generated_header(self):
        self.header(PROVIDER)
        self.write("main.c", '#include "probes.h"\n#include <sys/sdt.h>\n'
                             "int main(void) { if (DOWSEBUILD_IDLE_ENABLED()) DTRACE_PROBE(dowseBuild, idle); }")
        self.assertEqual(self.counts("dowseBuild$target:::idle", self.compile("gcc -O2", "main.c")), {"main": 1})


class Object(WordsCase):
    def test_inputs_stay_untouched_and_gain_no_sites(self):
        self.tool("gcc", "-O2", "-c", "work.c", "main.c")
        before = (self.folder / "work.o").read_bytes()
        for objects in ([], ["work.o", "main.o"], ["work.o", "main.o", "probes.o"]):
            self.dtrace("-G", "-s", "probes.d", *objects, "-o", "probes.o")
            executable = self.compile("gcc -Wl,--fatal-warnings", "work.o", "main.o", "probes.o")
            self.assert_fires(executable)
            self.assertEqual(len(self.sites(executable)), 3)
        self.assertEqual((self.folder / "work.o").read_bytes(), before)

    def test_objects_that_call_dtraces_own_symbols(self):
        self.write("work.c", CLASSIC)
        for command, archive in (("gcc -O2", None), ("gcc -O2 -flto", None), ("clang -O2 -flto -fuse-ld=lld", None),
                                 ("gcc", "rc"), ("gcc", "rcT")):
            with self.subTest(command, archive=archive):
                self.tool(*command.split()[:3], "-c", "work.c")
                work = f"lib{archive}.a" if archive else "work.o"
                if archive:
                    self.tool("ar", archive, work, "work.o")
                self.assertEqual(self.dtrace("-G", "-s", "probes.d", work).stderr, "")
                self.assert_fires(self.compile(command, "main.c", work, "probes.o"))

    def test_a_call_of_an_undeclared_probe_is_named(self):
        self.write("work.c", CLASSIC.replace("start__word", "stop"))
        self.tool("gcc", "-c", "work.c")
        self.assertIn("probe stop(", self.dtrace("-G", "-s", "probes.d", "work.o").stderr)

    def test_a_source_file_among_the_inputs_is_named(self):
        self.assertIn("work.c is not an object", self.dtrace("-G", "-s", "probes.d", "work.c").stderr)

    def test_it_defines_the_semaphores_that_systemtaps_header_wants(self):
        self.write("main.c", """#define _SDT_HAS_SEMAPHORES 1
            #include <sys/sdt.h>
            extern unsigned short dowseBuild_idle_semaphore;
            int main(void) { if (dowseBuild_idle_semaphore) DTRACE_PROBE(dowseBuild, idle); }""")
        self.dtrace("-G", "-s", "probes.d")
        self.tool("gcc", "main.c", "probes.o", "-o", "main")
        self.assertEqual(self.counts("dowseBuild$target:::idle", self.folder / "main"), {"main": 1})

    def test_a_file_without_probes(self):
        self.write("empty.d", "BEGIN{}")
        self.dtrace("-G", "-s", "empty.d")
        self.assert_fires(self.compile("gcc", "work.c", "main.c", "empty.o"))

    def test_flags_of_other_dtraces_and_the_builds_tools(self):
        (self.folder / "include").mkdir()
        self.write("include/name.h", "#define NAME renamed\n")
        self.write("flags.d", "#include <name.h>\nprovider NAME { probe go(TYPE); };")
        flags = ["-xnolibs", "-fPIC", "-arch", "x86_64", "-C", "-I", "include", "-s", "flags.d"]
        self.dtrace("-h", *flags, CPP="gcc -E -DTYPE=int")
        self.assertIn("RENAMED_GO_ENABLED", (self.folder / "flags.h").read_text())
        for flag, variables, kind in (("-64", {}, "ELF64"), ("-32", {}, "ELF32"), ("-64", {"CFLAGS": "-m32 '-DA=b c' -MD"}, "ELF32"),
                                      ("-64", {"CC": "gcc -m32"}, "ELF32")):
            self.dtrace(flag, *flags, "-DTYPE=int", "-G", **variables)
            self.assertIn(kind, self.tool("readelf", "-h", "flags.o"))

    def test_every_run_gives_the_same_bytes(self):
        for mode in ("-h", "-G"):
            for name in ("first", "second"):
                self.dtrace(mode, "-s", "probes.d", "-o", name, CFLAGS="-g -flto")
            self.assertEqual((self.folder / "first").read_bytes(), (self.folder / "second").read_bytes())


class BadInput(WordsCase):
    def test_a_fault_has_a_line_and_a_caret_and_leaves_no_output(self):
        for fault, words in (("probe a(int)", "expected ';'"), ("probe a(mystery_t);", "unknown type"),
                             ("probe a(struct timeval);", "pass a pointer"), ("probe a_b(); probe a__b();", "P_A_B"),
                             ("probe a(); probe a__enabled();", "P_A_ENABLED")):
            self.write("bad.d", f"provider p {{\n{fault}\n}};\n")
            before = {path: path.read_bytes() for path in self.folder.iterdir()}
            for arguments in (["-h"], ["-G"], ["-h", "-o", "probes.h"]):
                said = self.dtrace(*arguments, "-s", "bad.d", status=1).stderr
                self.assertRegex(said, r"bad\.d:2:\d+: error: .*\n.*\n.*\^")
                self.assertIn(words, said)
            self.assertEqual({path: path.read_bytes() for path in self.folder.iterdir()}, before)

    def test_mistakes_on_the_command_line(self):
        self.tool("gcc", "-c", "work.c", "-o", "probes.o")
        for arguments, status, words in ((["-h"], 2, "-s FILE"), (["-h", "-G"], 2, "only one"),
                                         (["-h", "-s", "probes.d", "-o", "probes.d"], 1, "one of the inputs"),
                                         (["-G", "-s", "probes.d", "probes.o"], 1, "one of the inputs"),
                                         (["-G", "-s", "probes.d", "absent.o"], 1, "absent.o"),
                                         (["-h", "-s", "probes.d", "-o", "absent/probes.h"], 1, "cannot write")):
            self.assertIn(words, self.dtrace(*arguments, status=status).stderr)
        self.assertIn("$CC", self.dtrace("-G", "-s", "probes.d", status=1, CC="./absent").stderr)


class Listing(WordsCase):
    def listed(self, *arguments):
        return sorted(tuple(line.split()[1:]) for line in self.dtrace("-l", *arguments).stdout.splitlines()[1:])

    def test_a_file_is_listed_without_running_it(self):
        library = self.compile("gcc -shared -fPIC", "work.c", output="libwork.so")
        probes = [("dowseBuild", "libwork.so", "unused", "idle"), ("dowseBuild", "libwork.so", "work", "start-word")]
        self.assertEqual(self.listed("libwork.so"), probes)
        self.assertEqual(self.listed("-m", library), probes)
        self.assertEqual(self.listed("-n", "dowseBuild*:::idle", library), probes[:1])
        self.assertEqual(self.listed("-n", "dowseBuild$target:::idle", library), probes[:1])
        self.assertEqual(self.listed("-n", "pid::work:entry", library), [("pid", "libwork.so", "work", "entry")])

    def test_the_providers_stability_attributes_are_reported(self):
        def attributes(*arguments):
            return " ".join(re.findall(r"(?:Names|Semantics|Class): +(\w+)", self.dtrace(*arguments).stdout))

        self.assertEqual(attributes("-lvn", "dowseBuild*:::idle", self.compile("gcc", "work.c", "main.c")),
                         "Private Private Unknown Private Private Unknown")
        parts = {"module": "Stable/Stable/ISA", "function": "unstable/Stable", "name": "Stable", "args": "Stable/External/CPU"}
        self.header(PROVIDER + "".join(f"#pragma D attributes {parts[part]} provider dowseBuild {part}\n" for part in parts) +
                    "#pragma D attributes Internal provider other args\n")
        executable = self.compile("gcc -s", "work.c", "main.c")
        self.assert_fires(executable)
        self.assertEqual(attributes("-evn", WORDS, "-c", executable), "Evolving Evolving Common Stable External CPU")
        self.assertEqual(attributes("-lvn", "dowseBuild*:::idle", self.compile("gcc", "work.c", "main.c")),
                         "Unstable Evolving ISA Stable External CPU")

    def test_files_that_have_nothing_to_list(self):
        self.assertIn("no static probes", self.dtrace("-l", shutil.which("true")).stderr)
        self.assertIn("main.c", self.dtrace("-l", "main.c", status=1).stderr)
        self.assertIn("absent", self.dtrace("-l", "absent", status=1).stderr)


class Examples(BuildCase):
    def build_example(self, name, *commands):
        shutil.copytree(support.ROOT / "examples/static-probes" / name, self.folder, dirs_exist_ok=True)
        for command in commands:
            support.need(command.split()[0])
            self.tool("env", f"PATH={support.BUILD}:{os.environ['PATH']}", *command.split())

    def check_hello(self, executable, *commands):
        self.build_example("hello", *commands)
        lines = self.dtrace("-s", "greetings.d", "-c", executable).stdout.splitlines()
        self.assertEqual([line for line in lines if "greets" in line], [f"main() greets world, round {n}" for n in (1, 2, 3)])

    def test_make(self):
        self.check_hello("./hello", "make")

    def test_cmake(self):
        self.check_hello("out/hello", "cmake -B out -G Ninja", "ninja -C out")

    def test_meson(self):
        self.check_hello("out/hello", "meson setup out", "ninja -C out")

    def test_debug_printf(self):
        self.build_example("debug-printf", "make CFLAGS=-O2")
        self.assertEqual(self.tool(self.folder / "primes"), "2\n3\n5\n7\n")
        self.assertEqual(re.findall(r"debug: (\d) is divisible by (\d)", self.dtrace("-s", "messages.d", "-c", "./primes").stdout),
                         [("4", "2"), ("6", "2"), ("8", "2"), ("9", "3")])


if __name__ == "__main__":
    unittest.main()
