"""The README and the docs: their commands print what they show, and their links hold."""

import re

from support import DOWSE, ROOT, TestCase, run


class Manual(TestCase):
    def test_readme(self):
        self.assert_prints_what_it_shows("README.md", least=0)

    def test_links_lead_somewhere(self):
        pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/*.md")]
        links = [(page, *link) for page in pages for link in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text())]
        self.assertGreater(len(links), 30)
        for page, path, anchor in links:
            target = page.parent / path if path else page
            self.assertTrue(target.exists(), f"{page}: {path}")
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                self.assertIn(anchor, [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], page)

    def test_one_liners(self):
        self.assert_prints_what_it_shows("docs/one-liners.md", least=10)

    def test_tutorial(self):
        self.assert_prints_what_it_shows("docs/tutorial.md", least=8)

    def assert_prints_what_it_shows(self, path, least):
        """Each block is a command, then lines of its output. Numbers, bars and spacing differ from machine to machine."""
        def shape(text):
            return " ".join(re.sub(r"\d+", "N", re.sub(r"\|@*", "|", text)).split())

        page = (ROOT / path).read_text()
        blocks = re.findall(r"```console\n\$ ((?:[^'\n]|'[^']*'|(?<=\\)\n)*)\n((?:.*\n)*?)```", page)
        self.assertGreater(len(blocks), least)
        for command, shown in blocks:
            with self.subTest(command):
                result = run(["sh", "-c", command], cwd=self.folder, env={"PATH": f"{DOWSE.parent}:/usr/bin:/bin"})
                self.assertEqual(result.returncode, 0, result.stderr)
                self.assertNotRegex(result.stderr, "error|drop")
                for line in shown.splitlines():
                    self.assertIn(shape(line.replace("...", "")), shape(result.stdout))
