"""Which code a function's name stands for."""

import os
import re
import shutil
import unittest
from pathlib import Path

from support import PROGRAMS, dowse, program, run
from variants import VariantCase


class Names(VariantCase):
    def setUp(self):
        self.program = program("symbols.c")

    def test_an_address_of_data_or_in_a_key_is_named(self):
        lines = self.lines("""pid$target:libc:fflush:entry, pid$target:libc:exit:entry { pc = uregs[R_PC]; }
                              pid$target:libc:_IO_file_overflow:entry { stream = arg0; }
                              END { @[pc] = count(); printa("%A\\n", @); printf("%A\\n%A\\n", stream, stream + 8); }""", "/bin/echo x")
        self.assertEqual(lines, ["libc.so.6`fflush", "libc.so.6`_IO_2_1_stdout_", "libc.so.6`_IO_2_1_stdout_+0x8"])

    def test_an_ifunc_probes_its_choice_and_not_its_resolver(self):
        self.assertEqual(self.counts("pid$target::chosen:entry", self.program), {"chosen": 10})
        self.assertEqual(self.counts("pid$target:libc:strnlen:entry /arg1 == 4321/", self.program), {"strnlen": 10})

    def test_an_implementation_for_another_cpu_does_not_get_in_the_way(self):
        result = self.count("pid$target:libc:memcpy:entry, pid$target:libc:memcpy:return", "ls /", "probename")
        self.assertEqual(result.counts["entry"], result.counts["return"], result.stderr)

    def test_an_ifunc_and_its_choice_count_once_under_a_pattern(self):
        self.assertEqual(self.counts("pid$target:a.out:*cho*:entry", self.program), {"chosen": 10})

    def test_a_choice_in_the_vdso_is_refused_by_name(self):
        result = dowse("-qZn", "pid$target:libc:gettimeofday:entry {}", "-c", self.program)
        self.assertRegex(result.stderr, r"(?s)gettimeofday.*vDSO|vDSO.*gettimeofday")

    def test_every_version_is_probed_though_the_calls_skip_the_plt(self):
        self.assertEqual(self.counts("pid$target:libsymbols:versioned:entry", self.program), {"versioned": 20})

    def test_statics_of_one_name_are_one_probe(self):
        self.assertEqual(self.counts("pid$target::twin:return", self.program), {"twin": 20})

    def test_each_enabled_alias_fires(self):
        self.assertEqual(self.counts("pid$target::original:entry, pid$target::__alias_of_original:entry", self.program),
                         {"original": 20, "__alias_of_original": 20})

    def test_a_pattern_takes_only_the_best_alias(self):
        self.assertEqual(self.counts("pid$target::*original:entry", self.program), {"original": 20})

    def test_a_jump_into_the_middle_is_no_return_of_that_function(self):
        for names, results in (("host", {"host 3000": 10}), ("[hg]*st", {"host 3000": 10, "guest 7000": 10})):
            self.assertEqual(self.counts(f"pid$target:a.out:{names}:return", self.program,
                                         'strjoin(probefunc, strjoin(" ", lltostr(arg1)))'), results)

    def test_a_symbol_without_size_or_type(self):
        self.assertEqual(self.counts("pid$target::sizeless:entry, pid$target::sizeless:return", self.program, "probename"),
                         {"entry": 10, "return": 10})

    def test_a_clone_has_its_own_name_and_is_pointed_out(self):
        self.assertEqual(self.counts("pid$target::cloned*:entry", self.program), {"cloned.constprop.0": 10})
        self.assertIn("cloned.constprop.0", self.failure("pid$target::cloned:entry", self.program))

    def test_module_names(self):
        for module in ("libsymbols", "libsymbols.so", "libsymbols.so.1", "libsym*", ""):
            with self.subTest(module):
                self.assertEqual(self.counts(f"pid$target:{module}:versioned:entry", self.program, "probemod"),
                                 {"libsymbols.so.1": 20})
        self.assertEqual(self.counts("pid$target:a.out:main:entry", self.program, "probemod"), {"symbols": 1})

    def test_twelve_arguments_and_the_result(self):
        arguments = ", ".join(f"arg{i}" for i in range(12))
        script = f'''pid$target::many:entry {{ printf("{" %d" * 12}\\n", {arguments}); }}
                     pid$target::many:return {{ printf("%d\\n", arg1); }}'''
        self.assertEqual(self.lines(script, self.program), [" 1 2 3 4 5 6 7 8 9 10 11 -12", "54"])

    def test_an_empty_name_is_every_instruction(self):
        self.assertEqual(self.counts("pid$target::sizeless:", self.program, "probename"),
                         {"entry": 10, "0": 10, "2": 10, "7": 10, "return": 10})

    def test_an_offset_within_an_instruction(self):
        self.assertIn("the one before is at 2", self.failure("pid$target::sizeless:3", self.program))

    def test_suggestions(self):
        for description, nearest in [("pid$target::orignal:entry", "original"), ("pid$target::main:retrun", "return"),
                                     ("pid$target:libsymbls:versioned:entry", "libsymbols")]:
            with self.subTest(description):
                self.assertRegex(self.failure(description, self.program), f"did you mean .*{nearest}")


class Languages(VariantCase):
    def test_overloads_are_rows_of_their_own(self):
        self.assertEqual(self.counts("pid$target::geo::scale:entry, pid$target::*Shape*:entry", program("overloads.cc")),
                         {"geo::scale(int)": 2, "geo::scale(double)": 1, "geo::Shape::area": 1})

    def test_a_mangled_name_or_a_parameter_list_picks_one_overload(self):
        for name in ("_ZN3geo5scaleEi", "geo::scale(int)"):
            with self.subTest(name):
                self.assertEqual(self.counts(f"pid$target::{name}:entry", program("overloads.cc")), {"geo::scale(int)": 2})

    def test_operators_with_a_space_or_a_slash(self):
        names = ("geo::operator/", "operator new", "operator delete")
        counts = self.counts(", ".join(f"pid$target::{name}:entry" for name in names), program("overloads.cc"))
        self.assertEqual({name.partition("(")[0] for name in counts}, set(names))
        self.assertEqual((counts["geo::operator/"], counts["operator new(unsigned long)"]), (1, 1))

    def test_a_symbol_to_record_is_taken_as_it_is_printed(self):
        for name, calls in ("geo::operator/", 1), ("geo::scale(int)", 2), ("geo::Box<geo::Box<int> >::twice<long>", 1):
            with self.subTest(name):
                dowse("record", "-q", "-f", "-o", self.folder / "r.dowse", "--symbol", name, "--", program("overloads.cc"))
                rows = dowse("report", self.folder / "r.dowse", "--view", "events", "--format", "csv").stdout.splitlines()
                self.assertEqual([name in row for row in rows[1:]], [True] * calls)

    def test_a_template_without_its_arguments_names_every_instance(self):
        self.assertEqual(self.counts("pid$target::geo::Box::twice:entry", program("overloads.cc")),
                         {"geo::Box<char>::twice<int>": 1, "geo::Box<geo::Box<int> >::twice<long>": 1})
        self.assertEqual(self.counts("pid$target::geo::Box<char>::twice:entry", program("overloads.cc")),
                         {"geo::Box<char>::twice<int>": 1})

    def test_rust_in_both_manglings(self):
        for flags in ("", "-C symbol-mangling-version=v0"):
            with self.subTest(flags):
                executable = self.build("mangled.rs", f"rustc --edition 2021 -O {flags}")
                self.assertEqual(self.counts("pid$target::mangled::shapes::area:entry", executable),
                                 {"mangled::shapes::area": 4})

    def test_go_arguments_with_and_without_symbols(self):
        arguments = ", ".join(f"arg{i}" for i in range(9))
        script = f'''pid$target::main.mix:entry {{ printf("{"%d" * 9}\\n", {arguments}); }}
                     pid$target::main.mix:return {{ printf("%d %d\\n", arg1, arg2); }}'''
        self.tool("strip", program("go_arguments.go"), "-o", "stripped")
        for executable in (program("go_arguments.go"), self.folder / "stripped"):
            self.assertEqual(self.lines(script, executable), ["123456789", "45 -8"])

    def test_the_go_runtimes_assembly_is_refused(self):
        result = dowse("-qZn", "pid$target::runtime.memmove:entry {}", "-c", program("go_arguments.go"))
        self.assertIn("Go assembly", result.stderr)


class Stripped(VariantCase):
    NAMES = "pid$target:a.out:t_cold_leaves:entry"

    def split(self, flags=""):
        """Returns a stripped program, whose symbols are in `symbols.debug`."""
        executable = self.build("switch_cold.c", f"gcc -O2 -g {flags}")
        self.tool("objcopy", "--only-keep-debug", executable, "symbols.debug")
        self.tool("strip", executable)
        return executable

    def test_functions_go_by_address_and_keep_their_cold_parts(self):
        named = program("switch_cold.c")
        symbols = dict(reversed(line.split()[::2]) for line in self.tool("nm", "--defined-only", named).splitlines())
        self.tool("strip", named, "-o", "stripped")
        returns = self.counts("pid$target:a.out::return", self.folder / "stripped")
        for name in ("t_switch", "t_cold_leaves", "t_cold_rejoins"):
            self.assertEqual(returns[f"sub_{int(symbols[name], 16):x}"], 9000)
            self.assertNotIn(f"sub_{int(symbols[name + '.cold'], 16):x}", returns)

    def test_a_missing_name_is_put_down_to_stripping(self):
        self.assertIn("switch_cold is stripped", self.failure(self.NAMES, self.split()))
        self.assertNotIn("is stripped", self.failure("pid$target::nothing_like_it:entry", program("switch_cold.c")))

    def test_cold_parts_are_not_entries(self):
        listing = dowse("-ln", "pid$target:a.out::entry", "-c", program("switch_cold.c")).stdout
        self.assertIn("t_cold_leaves", listing)
        self.assertNotIn(".cold", listing)

    def test_debuglink_with_and_without_a_build_id(self):
        for flags in ("-Wl,--build-id", "-Wl,--build-id=none"):
            with self.subTest(flags):
                executable = self.split(flags)
                self.tool("objcopy", "--add-gnu-debuglink=symbols.debug", executable)
                self.assertEqual(self.counts(self.NAMES, executable), {"t_cold_leaves": 9000})

    def test_a_debug_file_of_another_build_is_ignored(self):
        executable = self.split("-Wl,--build-id")
        self.tool("objcopy", "--add-gnu-debuglink=symbols.debug", executable)
        self.tool("gcc", "-O1", PROGRAMS / "switch_cold.c", "-o", "symbols.debug")
        self.assertIn("another build", self.failure(self.NAMES, executable))

    def test_minidebuginfo(self):
        executable = self.split()
        self.tool("strip", "--strip-debug", "symbols.debug")
        self.tool("xz", "symbols.debug")
        self.tool("objcopy", "--add-section", ".gnu_debugdata=symbols.debug.xz", executable)
        self.assertEqual(self.counts(self.NAMES, executable), {"t_cold_leaves": 9000})

    def test_build_id(self):
        libc = re.search(r"/\S+/libc\.so\.6", self.tool("ldd", program("symbols.c")))[0]
        build_id = re.search(r"Build ID: (\w+)", self.tool("readelf", "-n", libc))[1]
        if not Path(f"/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug").exists():
            self.skipTest("libc's debug file is not installed")
        self.assertEqual(self.counts("pid$target:libc:__libc_start_call_main:entry", program("symbols.c")),
                         {"__libc_start_call_main": 1})

    def test_debuginfod_only_when_it_is_configured(self):
        if "libdebuginfod.so.1" not in run(["/sbin/ldconfig", "-p"]).stdout:
            self.skipTest("libdebuginfod is not installed")
        executable = self.split("-Wl,--build-id=0x0123456789abcdef")
        served = self.folder / "server" / "buildid" / "0123456789abcdef"
        served.mkdir(parents=True)
        shutil.move(self.folder / "symbols.debug", served / "debuginfo")
        for urls, status in (("", 1), (f"file://{self.folder}/server", 0)):
            environment = {**os.environ, "DEBUGINFOD_URLS": urls, "DEBUGINFOD_CACHE_PATH": str(self.folder / "cache")}
            result = dowse("-qn", self.NAMES + " {}", "-c", executable, env=environment)
            self.assertEqual(result.returncode, status, result.stderr)

    def test_a_file_without_section_headers(self):
        executable = self.build("switch_cold.c", "gcc -O2 -rdynamic")
        contents = bytearray(executable.read_bytes())
        contents[0x28:0x30] = bytes(8)
        contents[0x3c:0x40] = bytes(4)
        executable.write_bytes(contents)
        self.assertEqual(self.counts("pid$target::t_cold_leaves:return", executable), {"t_cold_leaves": 9000})


class Generated(VariantCase):
    def test_a_perf_map_names_generated_code(self):
        result = self.trace("pid$target::called_from_jit:entry { ustack(2); }", program("jit.c"))
        Path(result.stdout.strip()).unlink()
        self.assertIn("Script.hot loop+0x6", result.lines[1])


class ObjectiveC(VariantCase):
    def zoo(self, flags=""):
        if not Path("/usr/include/GNUstep/Foundation").exists():
            self.skipTest("GNUstep is not installed")
        self.tool("gcc", "-std=gnu11", "-O2", "-pthread", "-fobjc-exceptions", "-I/usr/include/GNUstep", *flags.split(),
                  "-fconstant-string-class=NSConstantString", PROGRAMS / "objc_zoo.m", "-o", "zoo", "-lgnustep-base",
                  "-lobjc")
        return self.folder / "zoo"

    def test_methods_of_a_stripped_program(self):
        for flags in ("-s", "-s -no-pie", "-s -Wl,-z,pack-relative-relocs"):
            with self.subTest(flags):
                result = self.count("objc$target:Animal*::entry, objc$target:Dog:-speak:entry", self.zoo(flags),
                                    'strjoin(probemod, probefunc)')
                expected = {}
                for entries, sign, owner, selector in re.findall(r"(?m)^(\d+)\t.*\t(.)\[(\S+) (\S+)\]$", result.stdout):
                    expected[owner + sign + selector] = expected.get(owner + sign + selector, 0) + int(entries)
                del expected["Dog-fetch"]  # added at run time
                self.assertEqual(result.counts, expected)

    def test_folded_methods_are_counted_apart(self):
        self.zoo()
        executable = program("objc_folded.m")
        self.assertRegex(self.tool("objdump", "-d", executable), r"jmp .*<_i_Twins__")
        calls = {"-first?": 3, "-second?": 5, "-third?": 7, "-relay?": 11, "-forward?": 13, "-target?": 24}
        for name in ("entry", "return"):
            for selectors in (*([one] for one in calls), calls):
                with self.subTest(name=name, selectors=selectors):
                    descriptions = ", ".join(f"objc$target:Twins:{one}:{name}" for one in selectors)
                    self.assertEqual(self.counts(descriptions, executable),
                                     {one.replace("?", ":"): calls[one] for one in selectors})
        script = r'objc$target:Twins:-second?:return { @ = sum(arg1); } END { printa("%@d\n", @); }'
        self.assertEqual(self.lines(script, executable), ["1000"])

    def test_a_struct_result_does_not_move_self_and_stacks_name_methods(self):
        lines = self.lines('''objc$target:Animal:-penWithSide?:entry, objc$target:Animal:-range:entry {
                                  printf("%x\\n", arg0); ustack(1); }''', self.zoo("-s"))
        self.assertEqual(lines[0], lines[2])
        self.assertEqual([lines[1].strip(), lines[3].strip()], ["zoo`-[Animal penWithSide:]", "zoo`-[Animal range]"])


if __name__ == "__main__":
    unittest.main()
