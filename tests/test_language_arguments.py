"""args[] with the types that a script declares for a program's static probes."""

from language import LanguageCase
from support import program

DECLARATIONS = """
struct entry { char *path; int blocks; };
typedef struct { string name; int size; } file_t;
translator file_t < struct entry *e > { name = copyinstr(e->path); size = e->blocks * 512; };
provider declared_store {
    probe file__opened(struct entry *e, int flags) : (int flags, file_t *e, struct entry *e);
    probe note(string);
};
"""


class DeclaredArguments(LanguageCase):
    def trace(self, clauses):
        return self.dowse("-q", "-s", self.save("script.d", DECLARATIONS + clauses), "-c", program("declared_probes.c"))

    def test_arguments_are_reordered_translated_and_followed(self):
        result = self.trace('''declared_store$target:::file-opened {
            printf("%d %s %d %s", args[0], args[1]->name, args[1]->size, args[2]->path); }''')
        self.assertEqual((result.stdout.split(), result.stderr), (["-2", "/etc/motd", "1536", "/etc/motd"], ""))

    def test_each_description_of_a_clause_has_its_own_types(self):
        result = self.trace('''declared_store$target:::file-opened, declared_store$target:::note {
            trace(args[0]); trace(" "); }''')
        self.assertEqual((result.stdout.split(), result.stderr), (["-2", "closing"], ""))

    def test_an_index_out_of_range(self):
        result = self.trace("declared_store$target:::note { trace(args[1]); }")
        self.assertEqual(result.returncode, 1)
        self.assertIn("has 1 argument [D_ARGS_IDX]", result.stderr)
