"""Scripts as files and arguments: macros, pragmas, the preprocessor, libraries, descriptions and the code for -S."""

import codecs
import re

from language import LanguageCase
from support import ROOT, need, run


class Macros(LanguageCase):
    def test_an_argument_is_the_token_that_it_looks_like(self):
        script = 'BEGIN { printf("%d %d %d %s %s|%s", $1 + 1, $2, $3 == pid, $$1, $4, $5); }'
        self.assertEqual(self.words(script, "0x10", "+5", "pid", "two words", '"quoted"'),
                         "17 5 1 0x10 two words|quoted")

    def test_default_arguments(self):
        self.assertEqual(self.words('#pragma D option defaultargs\nBEGIN { printf("%d[%s]", $1, $$2); }'), "0[]")

    def test_an_unused_argument_is_refused(self):
        self.assertIn("extra argument 'stray'", self.errors("", "stray"))
        self.assertEqual(self.words("#pragma D option argref", "stray"), "")

    def test_in_a_description(self):
        self.assertEqual(self.words('dtrace:::$1 { printf("%s", probename); }', "BEGIN"), "BEGIN")

    def test_the_command_line_wins_over_a_pragma(self):
        script = '#pragma D option strsize=32 /* small */\nBEGIN { printf("%d", sizeof(string)); }'
        self.assertEqual(self.words(script), "32")
        self.assertEqual(self.words(script, "-x", "strsize=64"), "64")


class Preprocessor(LanguageCase):
    HEADERS = """errno.h fcntl.h dirent.h math.h netdb.h netinet/tcp.h pthread.h signal.h stdbool.h stddef.h stdint.h
        stdio.h stdlib.h string.h sys/epoll.h sys/mman.h sys/resource.h sys/socket.h sys/stat.h sys/time.h sys/un.h
        sys/wait.h time.h unistd.h linux/perf_event.h netinet/ip.h ucontext.h wchar.h complex.h elf.h""".split()
    QUESTIONS = ["sizeof(struct stat)", "offsetof(struct stat, st_mtim)", "sizeof(struct epoll_event)", "sizeof(FILE)",
                 "sizeof(siginfo_t)", "sizeof(pthread_mutex_t)", "sizeof(struct tcp_info)", "sizeof(struct iphdr)",
                 "sizeof(struct perf_event_attr)", "offsetof(struct perf_event_attr, wakeup_events)",
                 "sizeof(register_t)",
                 "sizeof(max_align_t)", "sizeof(ucontext_t)", "sizeof(struct dirent)", "sizeof(fd_set)",
                 "sizeof(va_list)",
                 "EPOLLET", "SOCK_CLOEXEC", "S_ISDIR(040755)", "PERF_CONTEXT_USER"]

    def setUp(self):
        need("cpp")

    def test_definitions_and_includes(self):
        self.save("beside.h", "#define BESIDE 3\n")
        self.save("far/away.h", "typedef short away_t;\n")
        script = '''#!/usr/bin/env dowse
#include "beside.h"
#include <away.h>
#ifndef GONE
BEGIN { linux = 1; printf("%d %d %d %d", BESIDE, sizeof(away_t), GIVEN, linux); }
#endif'''
        self.assertEqual(self.words(script, "-C", "-I", self.folder / "far", "-DGIVEN=9", "-DGONE", "-UGONE"),
                         "3 2 9 1")

    def test_system_headers_lay_types_out_as_the_c_compiler_does(self):
        need("cc")
        includes = "".join(f"#include <{header}>\n" for header in self.HEADERS)
        prints = "".join(f'printf("%ld ", (long)({question}));\n' for question in self.QUESTIONS)
        source = self.save("sizes.c", f"{includes}int main(void) {{ {prints} }}")
        self.assertEqual(run(["cc", source, "-o", self.folder / "sizes"]).returncode, 0)
        script = f'{includes}BEGIN /execname != NULL && errno >= 0/ {{ {prints} }}'
        self.assertEqual(self.words(script, "-C"), run([self.folder / "sizes"]).stdout.strip())

    def test_errors_name_the_original_line(self):
        self.assertIn("script.d:4:", self.errors("#!/bin/dowse -Cs\n#include <stdio.h>\n\nBEGIN { nothing; }", "-C"))
        self.assertIn("absent.h", self.errors("#include <absent.h>", "-C"))

    def test_it_runs_once(self):
        wrapper = self.save("cpp.sh", f'echo run >> {self.folder}/runs; exec cpp "$@"')
        result = self.run_script("#warning careful", "-C", env={"CPP": f"sh {wrapper}", "PATH": "/usr/bin:/bin"})
        self.assertEqual((result.returncode, result.stderr.count("warning: #warning careful")), (0, 1))
        self.assertEqual((self.folder / "runs").read_text(), "run\n")

    def test_a_missing_preprocessor_is_named(self):
        result = self.run_script("", "-C", env={"CPP": "/absent/cpp"})
        self.assertEqual(result.returncode, 1)
        self.assertIn("cannot run the C preprocessor, /absent/cpp", result.stderr)


class Libraries(LanguageCase):
    def test_files_load_in_the_order_of_their_dependencies(self):
        self.save("lib/a.d",
                  "#pragma D depends_on library z.d\n#pragma D depends_on library errno.d\ninline int A = Z + 1;")
        self.save("lib/z.d", 'inline int Z = EPERM;\n#pragma D binding "1.0" Z\n')
        script = 'BEGIN { printf("%d", A); }'
        self.assertEqual(self.words(script, "-L", self.folder / "lib"), "2")
        self.assertIn("unknown variable 'A'", self.errors(script, "-L", self.folder / "lib", "-x", "nolibs"))

    def test_a_faulty_library_is_named(self):
        self.save("lib/bad.d", "\ninline int B = absent;")
        self.assertIn("bad.d:2:16: error", self.errors("", "-L", self.folder / "lib"))


class Listings(LanguageCase):
    def listing(self, *arguments):
        result = self.dowse("-S", "-e", "-Z", "-q", *arguments)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout + result.stderr

    def test_descriptions(self):
        for flag, text, fields in [
                ("-n", "f:entry", "::f:entry"), ("-P", "dtrace", "dtrace:::"), ("-m", "p:m", "p:m::"),
                ("-f", "m:f", ":m:f:"), ("-i", "1", "dtrace:::BEGIN"), ("-n", "p::f:entry/pid==1/{}", "p::f:entry"),
                ("-n", "p::parse:util.c@120", None), ("-n", "p:Word(Cat):-set*?:entry", None),
                ("-n", "p::main.(*T).f:entry", None), ("-n", "p::ns::Class::method:entry", None),
                ("-n", "p::std::pair<int, long>::swap:entry", None), ("-n", "p::A::operator<<:entry", None),
                ("-n", "p:A:-set:with::entry", None), ("-n", "pidgin::net/http.Get:entry", None)]:
            with self.subTest(text):
                self.assertIn(f":1: {fields or text}\n", self.listing(flag, text))

    def test_hot_clauses_lower_to_the_minimum(self):
        for clause, opcodes in [
                ("{ @ = count(); }", "aggregate"), ("{ @[arg0] = count(); }", "argument aggregate"),
                ("{ @[probefunc] = count(); }", "aggregate"), ("{ self->t = timestamp; }", "builtin variable_store"),
                ("{ n++; }", "atomic_add"), ("{ a[tid] += arg0; }", "argument builtin variable_add"),
                ("/pid == 3 * 4 && !arg0/ { }", "builtin skip argument skip"),
                ("/self->t/ { @ = quantize(timestamp - self->t); self->t = 0; }",
                 "variable_load skip builtin variable_load subtract aggregate variable_store")]:
            with self.subTest(clause):
                listing = self.listing("-n", f"self uint64_t t; BEGIN {clause}")
                self.assertEqual(" ".join(re.findall(r"^ +\d+ +(?:\S+ = )?(\w+)", listing, re.MULTILINE)), opcodes)

    def test_statements_share_their_temporaries(self):
        statement = 'trace(strjoin(execname, "!"));'
        self.assertIn(" 256 of frame", self.listing("-x", "strsize=255", "-n", f"BEGIN {{ {statement * 9} }}"))


class SavedForms(LanguageCase):
    EXAMPLES = ["hello.d", "histogram.d", "paths.d"]
    CLEAN = {
        "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
        "CR": lambda text: text.replace("\n", "\r").encode(),
        "byte-order mark": lambda text: codecs.BOM_UTF8 + text.encode(),
        "byte-order mark and CRLF": lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        "tabs": lambda text: re.sub(r"(?m)^ +|(?<=#pragma) ", "\t", text).encode(),
        "no final newline": lambda text: text.rstrip().encode(),
        "trailing blanks": lambda text: text.replace("\n", " \t\n").encode(),
        "UTF-8 in a comment": lambda text: text.replace("/*", "/* “naïve” ☃", 1).encode(),
        "Latin-1 in a comment": lambda text: text.encode().replace(b"/*", b"/* na\xefve", 1),
    }
    NAMED = {
        "typographic quote": lambda text: re.sub(r'"([^"\n]*)"', r"“\1”", text).encode(),
        "a typographic quote cannot close": lambda text: re.sub(r'"([^"\n]*)"', r'"\1”', text).encode(),
        "no-break space": lambda text: text.replace("\n    ", "\n\u00a0   ").encode(),
        "UTF-16": lambda text: text.encode("utf-16"),
    }

    def run_example(self, name, form, *flags):
        return self.dowse(*flags, "-s", self.save(name, form((ROOT / "examples" / name).read_text())))

    def test_forms_that_give_the_clean_result(self):
        need("cpp")
        for name in self.EXAMPLES:
            clean = self.run_example(name, str.encode)
            self.assertEqual((clean.returncode, clean.stderr), (0, ""))
            self.assertTrue(clean.stdout.strip())
            for title, form in self.CLEAN.items():
                for flags in [(), ("-C",)] if name == self.EXAMPLES[0] else [()]:
                    with self.subTest(name=name, form=title, flags=flags):
                        result = self.run_example(name, form, *flags)
                        self.assertEqual((result.returncode, result.stdout, result.stderr), (0, clean.stdout, ""))

    def test_forms_that_are_named(self):
        for name in self.EXAMPLES:
            for cause, form in self.NAMED.items():
                with self.subTest(name=name, form=cause):
                    result = self.run_example(name, form)
                    self.assertEqual(result.returncode, 1)
                    self.assertIn(cause, result.stderr)

    def test_utf8_in_strings(self):
        self.assertEqual(self.words('BEGIN { printf("%s “%d”", "héllo ☃", strlen("é")); }'),
                         "héllo ☃ “2”")
