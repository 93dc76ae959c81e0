"""What the compiler says about a wrong script, and the limits that it states."""

from language import LanguageCase

# Each is wrong in one way, which the tag names.
MISTAKES = [
    ("D_SYNTAX", "BEGIN { x = 1 y = 2; }"),
    ("D_SYNTAX", "BEGIN { x = 1.5; }"),
    ("D_SYNTAX", "BEGIN { while (1) x++; }"),
    ("D_SYNTAX", 'BEGIN { printf("100%"); }'),
    ("D_SYNTAX", "/* never closed"),
    ("D_SYNTAX", "int total = 0;"),
    ("D_STR_NL", 'BEGIN { s = "open; }'),
    ("D_INT_DIGIT", "BEGIN { x = 09; }"),
    ("D_INT_OFLOW", "BEGIN { x = 99999999999999999999; }"),
    ("D_MACRO_UNDEF", "BEGIN { x = $target; }"),
    ("D_MACRO_UNDEF", "BEGIN { x = $1; }"),
    ("D_PDESC_INVAL", "pid$target:::entry { }"),
    ("D_PDESC_INVAL", "a:b:c:d:e { }"),
    ("D_PRAGCTL_INVAL", "#define N 1"),
    ("D_PRAGMA_OPTSET", "#pragma D option quite"),
    ("D_PRAGMA_DEPEND", "#pragma D depends_on library absent.d"),
    ("D_DECL_IDRED", "int n; string n;"),
    ("D_DECL_IDRED", "int pid;"),
    ("D_DECL_INCOMPLETE", "struct loop { struct loop inner; };"),
    ("D_DECL_TYPERED", "struct s { struct s { int a; } *b; };"),
    ("D_DECL_COMBO", "struct a { int x; } struct b { int y; };"),
    ("D_DECL_DYNOBJ", "int table[3][string];"),
    ("D_DECL_BFSIZE", "struct s { short wide : 17; };"),
    ("D_IDENT_UNDEF", "BEGIN { trace(`jiffies); }"),
    ("D_IDENT_UNDEF", "BEGIN { printa(@later); }"),
    ("D_IDENT_BADREF", "BEGIN { a[1] = 1; trace(a); }"),
    ("D_VAR_UNDEF", "BEGIN { trace(self->never); }"),
    ("D_FUNC_IDKIND", "BEGIN { pid(); }"),
    ("D_OP_INCOMPAT", 'BEGIN /arg0 == "name"/ { }'),
    ("D_OP_INCOMPAT", "BEGIN { @a = count(); x = @a; }"),
    ("D_OP_INCOMPLETE", "BEGIN { trace(curthread->t_pri); }"),
    ("D_OP_WRITE", "BEGIN { timestamp++; }"),
    ("D_OP_LVAL", "BEGIN { EINTR = 1; }"),
    ("D_OP_DYN", "BEGIN { pid ? @a = count() : 0; }"),
    ("D_CAST_INVAL", "struct s { int a; } v; BEGIN { trace((int)v); }"),
    ("D_DIV_ZERO", "BEGIN { x = pid % (2 - 2); }"),
    ("D_PRED_SCALAR", "BEGIN /execname/ { }"),
    ("D_PROTO_ARG", "BEGIN { trace(strlen(arg0)); }"),
    ("D_PROTO_LEN", "BEGIN { @[1] = count(); @[1, 2] = count(); }"),
    ("D_PRINTF_ARG_TYPE", 'BEGIN { printf("%s", arg0); }'),
    ("D_PRINTF_FMT_EMPTY", 'BEGIN { printf(""); }'),
    ("D_TRACE_AGG", "BEGIN { @a = count(); trace(@a); }"),
    ("D_AGG_FUNC", "BEGIN { count(); }"),
    ("D_AGG_REDEF", "BEGIN { @a = sum(1); @a = avg(1); }"),
    ("D_LQUANT_MATCHSTEP", "BEGIN { @a = lquantize(1, 0, 10, 1); @a = lquantize(1, 0, 10, 2); }"),
    ("D_SPEC_DREC", "BEGIN { trace(1); speculate(1); }"),
    ("D_SPEC_DREC", "BEGIN { if (pid) trace(1); speculate(1); }"),
    ("D_SPEC_DREC", "BEGIN { if (pid) speculate(1); trace(1); }"),
    ("D_EXIT_SPEC", "BEGIN { speculate(1); if (pid) exit(0); }"),
    ("D_REGS_IDX", "BEGIN { trace(uregs[99]); }"),
    ("D_ARGS_NONE", "inline int first = args[0];"),
    ("D_ARGS_IDX", "BEGIN { trace(args[0]); }"),
    ("D_XLATE_NOCONV", "struct s { int a; }; translator struct s < int n > { }; BEGIN { xlate <struct s> (1).a; }"),
    ("D_PROV_BADNAME", "provider app2 { probe go(); };"),
    ("D_PROV_PRDUP", "provider app { probe go(); probe go(int); };"),
    ("D_DECL_PROTO_FORM", "provider app { probe go(int a) : (int b); };"),
    ("D_DESTRUCTIVE", 'BEGIN { system("true"); }'),
    ("D_UNSUPPORTED", "BEGIN { panic(); }"),
]


class Messages(LanguageCase):
    def test_each_mistake_gives_one_error_with_its_tag(self):
        for tag, script in MISTAKES:
            with self.subTest(script):
                said = self.errors(script, "-x", "errtags")
                self.assertIn(f": [{tag}] line 1: ", said)
                self.assertEqual(said.count("error:"), 1, said)

    def test_layout(self):
        said = self.errors("BEGIN\n{\n\t/* é */ @calls[probefun] = count();\n}")
        self.assertIn("script.d:3:17: error: unknown variable 'probefun' [D_IDENT_UNDEF]\n"
                      "    3 | \t/* é */ @calls[probefun] = count();\n"
                      "      | \t               ^~~~~~~~ did you mean 'probefunc'?\n", said)

    def test_suggestions(self):
        for script, wanted in [('BEGIN { pritnf("a"); }', "'printf'"),
                               ("BEGIN { self->n = 1; trace(n); }", "'self->n'"),
                               ("BEGIN { trace(curpsinfo->pr_psarg); }", "'pr_psargs'"),
                               ("BEGIN { trace(ENOENTT); }", "'ENOENT'"), ("BEGIN { trace($traget); }", "'target'"),
                               ("BEGIN { @calls = count(); printa(@cals); }", "'calls'")]:
            with self.subTest(script):
                self.assertIn(f"did you mean {wanted}", self.errors(script))

    def test_one_run_shows_each_error_once(self):
        said = self.errors('BEGIN /a/ { b = a + 1; trace(b); } END { trace(a); @x = sum("s"); printa(@x); exit(); }')
        self.assertEqual([line.rsplit(" ", 1)[1] for line in said.splitlines() if "error:" in line],
                         ["[D_IDENT_UNDEF]", "[D_AGG_SCALAR]", "[D_PROTO_LEN]"])

    def test_a_missing_semicolon_is_shown_where_it_belongs(self):
        self.assertIn("script.d:2:10: error: expected ';'", self.errors("BEGIN {\n    x = 1\n    y = 2;\n}"))

    def test_an_unknown_type_is_named(self):
        for script in ["BEGIN { trace(((conn_t *)arg0)->id); }", "BEGIN { x = (conn_t)arg0; }", "self conn_t c;"]:
            with self.subTest(script):
                self.assertIn("unknown type 'conn_t'", self.errors(script))

    def test_the_script_cannot_send_escape_sequences_to_the_terminal(self):
        self.assertNotIn("\x1b", self.errors('BEGIN { trace("\x1b[2J" + unknown); }\n'))

    def test_an_error_comes_before_the_command_starts(self):
        marker = self.folder / "ran"
        self.errors("pid$target:::entry { trace(args[0]->x + nothing); }", "-c", f"touch {marker}")
        self.assertFalse(marker.exists())


class Limits(LanguageCase):
    def test_what_is_within_the_limits_compiles(self):
        nested = "(" * 300 + "n" + ")" * 300
        chain = " + ".join(["n"] * 900)
        self.assert_values([(nested, 1), (chain, 900)], "", "n = 1;")

    def test_what_exceeds_them_is_refused(self):
        doubling = "inline long a0 = arg0;" + "".join(f"inline long a{i + 1} = a{i} + a{i};" for i in range(64))
        for name, script in [("parentheses", "BEGIN { x = " + "(" * 100000),
                             ("chain", "BEGIN { 1" + "+1" * 100000 + "}"),
                             ("ifs", "BEGIN { " + "if (1) " * 100000), ("pointers", "int " + "*" * 100000 + "p;"),
                             ("structs", "struct {" * 100000), ("inlines", doubling), ("array", "char a[1l << 40];"),
                             ("globals", "char a[1 << 29];"), ("frame", "this char a[1 << 29];"),
                             ("keys", "BEGIN { @[" + "1," * 100 + "1] = count(); }"),
                             ("buckets", "BEGIN {" + "".join(f"@a{i} = lquantize(1, 0, 65000);" for i in range(9999)) + "}"),
                             ("members", "struct s {" + "".join(f"int m{i};" for i in range(5000)) + "};"),
                             ("size", " " * (17 << 20))]:
            with self.subTest(name):
                said = self.errors(script)
                self.assertIn("limit", said)
                self.assertLess(len(said), 2000)
