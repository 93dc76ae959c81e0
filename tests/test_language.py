"""What D's expressions, variables, types and subroutines compute."""

import errno
import os
import signal
import socket

from language import LanguageCase
from support import DOWSE

BAD_ADDRESS, ILLEGAL_OPERATION, DIVIDE_BY_ZERO = 1, 3, 4


class Integers(LanguageCase):
    def test_literals(self):
        self.assert_values([("0x7f", 127), ("017", 15), ("'a'", 97), ("'\\n'", 10), ("'\\x41'", 65), ("'ab'", 0x6162),
                            ("4294967296", 2**32), ("0xffffffff", 2**32 - 1), ("18446744073709551615u", 2**64 - 1),
                            ("sizeof(1)", 4), ("sizeof(1l)", 8), ("sizeof(2147483648)", 8), ("sizeof(0x80000000)", 4)])

    def test_conversions(self):
        self.assert_values([("c + c", 400), ("-c", -200), ("(char)c", -56), ("u + 1", 0), ("i < u", 0), ("i < 0u", 0),
                            ("(long)i < u", 1), ("u >> 31", 1), ("i >> 31", -1), ("(uint64_t)i", 2**64 - 1),
                            ("(_Bool)c", 1), ("(_Bool)256", 1), ("c += 100", 44), ("c = 257", 1), ("u /= -1", 1)],
                           "unsigned char c; unsigned u; int i;", "c = 200; u = -1; i = -1;")

    def test_an_int_is_cut_only_when_it_is_stored_cast_or_printed(self):
        self.assert_values([("5 * 1000000000 > 4999999999", 1), ("n * 1000000000 / 1000000000", 5),
                            ("(int)(n * 1000000000) / 1000", 705032), ("n * 1000000000", 705032704),
                            ("(n *= 1000000000) / 1000", 705032)], "int n;", "n = 5;")

    def test_a_variable_first_assigned_zero_still_holds_a_timestamp(self):
        self.assert_values([("last == timestamp", 1), ("self->t == timestamp", 1), ("a[1] == timestamp", 1),
                            ("(last >>= 1) == timestamp / 2", 1)], "",
                           "last = 0; self->t = 0; a[1] = 0; last = self->t = a[1] = timestamp;")

    def test_operators_evaluate_only_what_they_need(self):
        self.assert_values([("z && n++", 0), ("!z || n++", 1), ("z ? n++ : 7", 7), ("n", 0), ("z ^^ ++n", 1),
                            ("(n++, n++, n)", 3), ("n-- - 1", 2), ("--n", 1)], "int z, n;")

    def test_division(self):
        self.assert_values([("a / 2", -3), ("a % 2", -1), ("least / minus", -2**63), ("least % minus", 0)], "",
                           "a = -7; minus = -1l; least = 1l << 63;")
        self.assertEqual(self.fault("trace(1 / z);", "int z;"), DIVIDE_BY_ZERO)

    def test_enumerations(self):
        self.assert_values([("A", 0), ("C", 11), ("D", -1), ("e == B", 1), ("sizeof(e)", 4)],
                           "enum letters { A, B = A + 10, C, D = -1, } e;", "e = B;")


class Strings(LanguageCase):
    def test_comparisons(self):
        self.assert_values([('s == "abc"', 1), ('s < "abd"', 1), ('s > "ab"', 1), ('"\\377" > s', 1), ('e == ""', 1),
                            ("e == NULL", 1), ("s != NULL", 1), ('probename == "BEGIN"', 1), ('probefunc == ""', 1)],
                           "string e;", 's = "abc";')

    def test_characters_and_tails(self):
        self.assert_values([("s[1]", 98), ("*s", 97), ("s[n]", 99), ("probename[n]", 71), ('"xyz"[n]', 122)], "",
                           's = "abc"; n = 2;')
        self.assert_strings([("s + 1", "bXd"), ('"a" "b"', "ab"), ('"\\t\\101\\x42\\""', '\tAB"')], "",
                            "s = \"abcd\"; s[2] = 'X';")

    def test_an_argument_is_not_changed_by_a_later_one(self):
        self.assertEqual(self.words('BEGIN { s = "old"; printf("%s %s %s", s, s = "new", s); }'), "old new new")

    def test_a_pointer_to_a_computed_string_outlives_its_statement(self):
        self.assert_strings([('strjoin("other", "text")', "othertext"), ("stringof(p)", "ab")], "char *p;",
                            'p = strjoin("a", "b");')

    def test_strtok_goes_on_across_clauses(self):
        self.assertEqual(self.words('''BEGIN { printf("%s ", strtok("a,b;c", ",")); }
                                       BEGIN { printf("%s %s", strtok(NULL, ",;"), strtok(NULL, ";")); }'''), "a b c")

    def test_char_arrays_need_no_nul(self):
        self.assert_strings([("r.first", "ab"), ("p->first", "ab"), ("r.second", "c")],
                            "struct { char first[2], second[2]; } r, *p;",
                            'bcopy("abc", r.first, 4); p = alloca(4); *p = r;')

    def test_strsize_applies_to_what_was_declared_before_the_pragma(self):
        self.assertEqual(self.words('''struct { string s; char after; } r;
            #pragma D option strsize=8
            BEGIN { r.after = 'x'; r.s = strjoin("abcd", "efgh");
                    printf("%s %c %d", r.s, r.after, sizeof(string)); }'''),
                         "abcdefgh x 8")

    def test_a_constant_that_is_cut_is_reported_once(self):
        result = self.run_script('BEGIN { printf("a format may be longer: %s", "abcdefghij"); }', "-x", "strsize=8")
        self.assertEqual(result.stdout.strip(), "a format may be longer: abcdefgh")
        self.assertEqual(result.stderr.count("warning: this string is cut to 8 bytes; -x strsize=10"), 1)


class Variables(LanguageCase):
    def test_scopes_are_apart(self):
        self.assert_values([("x", 1), ("self->x", 2), ("this->x", 3)], "", "x = 1; self->x = 2; this->x = 3;")

    def test_this_lasts_for_one_firing(self):
        self.assertEqual(self.words('''this int n; BEGIN { this->n++; } BEGIN { printf("%d ", ++this->n); }
                                       END { printf("%d", this->n); }'''), "2 0")

    def test_associative_arrays(self):
        self.assert_values([('a["x", 1]', 5), ('a["x", 2]', 0), ('a["y", 1]++', 0), ('a["y", 1] -= 3', -2),
                            ('a["x", 1] *= 3', 15), ("self->b[7] += 2", 2), ("bytes[1]--", 0), ("bytes[1]", 255)],
                           "uint8_t bytes[int];", 'a["x", 1] = 5;')

    def test_a_wide_key_is_not_cut_to_the_type_of_the_first(self):
        self.assert_values([("a[0]", 1), ("a[big]", 2)], "", "big = 1l << 32; a[0] = 1; a[big] = 2;")
        self.assertEqual(self.words('BEGIN { @[0] = count(); @[1l << 32] = count(); printa("%d ", @); }'),
                         "0 4294967296")

    def test_a_key_is_evaluated_once(self):
        self.assert_values([("a[n++] += 5", 5), ("n", 1), ("a[0]", 5)], "int n; int a[int];")

    def test_parts_of_thread_and_associative_variables(self):
        self.assert_values([("self->p.y", 2), ("self->p.v[n]", 9), ("all[3].x", 2), ("all[4].x", 0),
                            ("by[self->p]", 7)],
                           "struct point { int x, y, v[3]; }; self struct point p; struct point all[int];",
                           "n = 2; self->p.y = 2; self->p.v[n] = 9; all[3].x++; all[3].x++; by[self->p] = 7;")
        self.assert_strings([("self->name", "hey")], "self char name[8];", 'bcopy("hey", self->name, 4);')

    def test_a_predicate_and_its_body_may_define_for_each_other(self):
        self.assertEqual(self.words('''BEGIN /x == 0/ { x = 1; printf("a "); }
            BEGIN /(this->n = 4) > 1/ { y = this->n; printf("%d ", y); }
            BEGIN /!self->seen/ { printf("b"); }'''), "a 4 b")

    def test_a_script_may_reuse_the_librarys_names(self):
        self.assert_values([("EINTR", 1000), ("sizeof(time_t)", 1), ("(bool) + 1", 4), ("curpsinfo->pr_pid == pid", 1)],
                           "inline int EINTR = 1000; typedef char time_t; typedef char pid_t;", "bool = 3;")


class Memory(LanguageCase):
    def test_arrays_and_pointers(self):
        self.assert_values([("m[1][2]", 12), ("*(p + 5)", 12), ("p[i * 3 + 2]", 12), ("&m[1][2] - p", 5),
                            ("2[m[1]]", 12),
                            ("(p += 5, *p--)", 12), ("p > &m[0][0]", 1), ("sizeof(m[0])", 12),
                            ("&m[1][3] - &m[1][0]", 3)],
                           "int m[2][3]; int *p;", "i = 1; m[i][2] = 12; p = m[0];")

    def test_bit_fields(self):
        self.assert_values([("b.low", -3), ("b.middle", 0x1ff), ("b.high", 2**40 - 1), ("b.middle++", 0x1ff),
                            ("b.middle", 0), ("b.low = 9", 1), ("p->high", 2**40 - 1), ("sizeof(b)", 8)],
                           "struct bits { int low : 3; unsigned middle : 9; uint64_t high : 40; } b, *p;",
                           "b.low = 5; b.middle = -1; b.high = -1; p = alloca(8); *p = b;")

    def test_unions_and_anonymous_members(self):
        self.assert_values([("u.bytes[0]", 0x44), ("u.high", 0x1122), ("offsetof(union word, high)", 2)],
                           "union word { uint32_t all; uint8_t bytes[4]; struct { short low, high; }; } u;",
                           "u.all = 0x11223344;")

    def test_bad_addresses_fault(self):
        for statements in ["trace(*(int *)8);", "*(int *)8 = 1;", "trace(copyinstr(8));", "n = 4; a[n] = 1;",
                           "n = -1; trace(a[n]);", "tracemem(8, 4);", "copyin(8, 4);"]:
            with self.subTest(statements):
                self.assertEqual(self.fault(statements, "int before, a[4], after;"), BAD_ADDRESS)

    def test_tracemem_pads_a_short_allocation(self):
        script = "BEGIN { p = (char *)alloca(2); p[1] = 7; tracemem(p, 4); } BEGIN { exit(0); }"
        self.assertIn("0: 00 07 00 00 ", self.dowse("-qn", script).stdout)

    def test_network_subroutines(self):
        self.assert_values([("htons(0x1122)", 0x2211), ("ntohl(0x11223344)", 0x44332211), ("htonll(1)", 1 << 56)])
        self.assert_strings([("inet_ntoa(p)", "127.0.0.1"), ("inet_ntop(AF_INET, p)", "127.0.0.1"),
                             ("inet_ntop(AF_INET6, p)", "7f00:1::"), ("inet_ntoa6(p)", "7f00:1::")], "",
                            "p = (uint32_t *)alloca(16); *p = htonl(0x7f000001);")
        self.assertEqual(self.fault("trace(inet_ntop(AF_UNIX, alloca(16)));"), ILLEGAL_OPERATION)


class Definitions(LanguageCase):
    TRANSLATOR = '''
        typedef struct { int twice; string text; char tag[4]; int unset; } view_t;
        translator view_t < int n > { twice = 2 * n; text = lltostr(n); tag = "abcdef"; };
        inline view_t *views[int n] = xlate <view_t *> (n);'''

    def test_inlines(self):
        self.assert_values([("add[1, add[2, 3]]", 6), ("twice[n++]", 0), ("n", 1), ("alias = 8", 8), ("n", 8),
                            ("sizeof(sized)", 12)],
                           """int n; inline int add[int a, int b] = a + b; inline int twice[int x] = x + x;
                              inline int alias = n; inline int THREE = 1 + 2; int sized[THREE];""")

    def test_a_constant_condition_may_choose_an_action(self):
        self.assertEqual(self.words('''inline int ON = 1; inline int OFF = 0;
                                       BEGIN { ON ? printf("yes") : 1; OFF ? printf("no") : 1; }'''), "yes")

    def test_translators(self):
        self.assert_values([("xlate <view_t> (4).twice", 8), ("views[views[1]->twice]->twice", 4), ("v.twice", 42),
                            ("v.unset", 0), ("(*views[5]).twice", 10)], self.TRANSLATOR, "v = *views[21];")
        self.assert_strings([("views[7]->text", "7"), ("v.text", "21"), ("v.tag", "abc")], self.TRANSLATOR,
                            "v = *views[21];")

    def test_if_and_else(self):
        self.assertEqual(self.words('''BEGIN { n = 2;
            if (n == 1) printf("one ");
            else if (n == 2) { printf("two "); if (n > 5) printf("big "); } else printf("? ");
            if (n) if (!n) printf("inner "); else printf("nearest") }'''), "two nearest")

    def test_exit_in_a_branch_leaves_out_what_follows_the_branch(self):
        self.assertEqual(self.words('''BEGIN { if (pid) { exit(0); printf("rest "); } printf("later "); }
                                       END { if (pid) exit(0); printf("end"); }'''), "rest end")

    def test_a_branch_that_is_not_taken_records_nothing(self):
        result = self.dowse("-n", "BEGIN { if (n++) trace(1); } BEGIN { if (n) trace(2); } BEGIN { exit(0); }")
        self.assertEqual(result.stdout.count(":BEGIN"), 2)

    def test_a_provider_declaration_is_accepted_beside_clauses(self):
        self.assertEqual(self.words('''typedef struct { int id; } info_t; translator info_t < int n > { id = n; };
            provider app { probe start(void); probe query__done(const char *text, int n) : (string text, info_t *n); };
            #pragma D attributes Evolving/Evolving/Common provider app args
            BEGIN { printf("ok"); }'''), "ok")


class Undeclared(LanguageCase):
    def test_a_variable_holds_what_any_clause_puts_in_it(self):
        self.assertEqual(self.words("""BEGIN { total = 0; copy = 0; self->last = 0; calls = 0x7fffffff; }
            END { printf("%d %d %d %d", total, copy, self->last, calls); }
            BEGIN { copy = total; total += (int64_t)1 << 40; copy = total; self->last = 5000000000; calls++; }"""),
                         f"{2**40} {2**40} 5000000000 {2**31}")

    def test_a_declared_one_wraps(self):
        self.assertEqual(self.words('int total; BEGIN { total += ((int64_t)1 << 40) + 5; printf("%d", total); }'), "5")


class Library(LanguageCase):
    def test_constants(self):
        self.assert_values([("ENOENT", errno.ENOENT), ("EAGAIN", errno.EAGAIN), ("SIGUSR1", int(signal.SIGUSR1)),
                            ("O_CLOEXEC", os.O_CLOEXEC), ("AF_INET6", int(socket.AF_INET6)),
                            ("getmajor(%d)" % os.makedev(259, 70000), 259),
                            ("getminor(%d)" % os.makedev(259, 70000), 70000)])

    def test_process_and_thread(self):
        self.assert_values([("curpsinfo->pr_pid == $pid", 1), ("curpsinfo->pr_ppid", os.getpid()),
                            ("curpsinfo->pr_euid", os.geteuid()), ("curpsinfo->pr_sid == $pid", 1),
                            ("curlwpsinfo->pr_lwpid == tid", 1), ("curpsinfo->pr_argc", 4 + len(self.flags))])
        self.assertEqual(self.words('BEGIN { printf("%s", copyinstr(*(char **)curpsinfo->pr_envp)); }', env={"A": "b"}),
                         "A=b")

    def test_scheduling(self):
        script = 'BEGIN { printf("%d %d %s", curlwpsinfo->pr_nice, curlwpsinfo->pr_pri, curlwpsinfo->pr_clname); }'

        def lower_priority():
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
            os.setpriority(os.PRIO_PROCESS, 0, 19)

        self.assertEqual(self.words(script, preexec_fn=lower_priority), "19 139 B")

    def test_names_for_old_scripts(self):
        self.assert_strings([("zonename", "global"), ("root", "/")])

    def test_files(self):
        path = self.save("input.txt", "")
        script = '''BEGIN { printf("%s %s %d %s", fds[1].fi_name, fds[1].fi_dirname, fds[1].fi_oflags & O_ACCMODE, cwd);
                            exit(0); }'''
        with path.open("w") as output:
            child = self.start(DOWSE, *self.flags, "-qn", script, stdout=output, cwd="/")
            self.assertEqual(child.wait(60), 0)
        self.assertEqual(path.read_text().split(), ["input.txt", str(self.folder), str(os.O_WRONLY), "/"])

    def test_objc_classname_follows_an_object_to_its_class(self):
        self.assert_strings([("objc_classname(object)", "Word"), ("objc_classname(0)", "nil")], "",
                            """class = (char **)alloca(24); class[2] = "Word";
                               object = (char ***)alloca(8); *object = class;""")
