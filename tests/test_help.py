"""What tells a user how to run dowse, against the real binary: --help, the man page and the shells' completion."""

import functools
import os
import pty
import re
import shlex
import signal
import string
import subprocess

import support
from support import BUILD, DOWSE, ROOT, dowse, need, run

SUBCOMMANDS = re.findall(r'\{"(\w+)", \w+_main\}', (ROOT / "src/cli/main.c").read_text())
COMMANDS = [(), *((name,) for name in SUBCOMMANDS)]
ON_PATH = {"PATH": f"{DOWSE.parent}:/usr/bin:/bin"}
PROBES = 'probe thread { probe "write()" { on_entry log("wrote"); } }'


@functools.cache
def real_flags(*command):
    """Each letter, and each name in the sources, that the binary does not call unknown."""
    sources = "".join(path.read_text() for path in (ROOT / "src/cli").glob("*.c"))
    names = set(re.findall(r'\{"([a-z-]{2,})", ', sources)) if command else set()

    def is_known(flag):
        said = dowse(*command, flag, "--absent", "--absent").stderr
        return not re.search(rf"(unknown option {flag}|illegal option -- {flag[1:]})$", said, re.MULTILINE)

    # The -h of a subcommand is --help, and cc spells out its -s and -p as -std= and -pthread.
    others = {"-h", *(["-s", "-p"] if command == ("cc",) else [])} if command else set()
    return set(filter(is_known, {*(f"-{letter}" for letter in string.ascii_letters), *(f"--{name}" for name in names)})) - others


class Help(support.TestCase):
    slow = True

    def assert_names_every_flag(self, command, text):
        self.assertGreaterEqual(len(real_flags(*command)), 2)
        self.assertEqual(real_flags(*command) - {"--help"} - set(re.findall(r"(?<![\w-])--?[\w-]+", text)), set())

    def test_help_and_the_man_page_name_every_flag(self):
        self.assertIn("record", SUBCOMMANDS)
        sections = dict(re.findall(r"^\.SH (.*)\n((?:(?!\.SH).*\n)*)", (BUILD / "dowse.1").read_text(), re.MULTILINE))
        for command in COMMANDS:
            with self.subTest(command):
                self.assert_names_every_flag(command, dowse(*command, "--help").stdout)
                section = sections[f"DOWSE {command[0].upper()}" if command else "FLAGS"]
                self.assert_names_every_flag(command, re.sub(r"\\f.|\\", "", section))

    def test_the_man_page_is_well_formed(self):
        need("groff")
        self.assertEqual(run(["groff", "-man", "-ww", "-z", "-Tutf8", BUILD / "dowse.1"]).stderr, "")

    def test_the_examples_run(self):
        """Those that need no process, browser or program of the reader's own."""
        need("cc")
        (self.folder / "probes.apc").write_text(PROBES)
        for command in sorted(COMMANDS, key=lambda command: command in [("report",), ("diff",)]):
            examples = re.findall(r"^Examples:\n((?:  .*\n)+)", dowse(*command, "--help").stdout, re.MULTILINE)
            self.assertTrue(examples, command)
            for example in "".join(examples).splitlines():
                if not re.search(r"PID|dowse ui|\./app", example):
                    # One name for every output, or diff would find that the second ls writes to a new file.
                    result = run(["sh", "-c", 'exec "$@" >output', "sh", *shlex.split(example)], cwd=self.folder, env=ON_PATH)
                    self.assertEqual(result.returncode, 0, example + result.stderr)

    def bash(self, *words):
        script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _dowse "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"'
        return set(run(["bash", "-c", script, ROOT / "packaging/dowse.bash", DOWSE, *words]).stdout.split())

    def zsh(self, *words):
        """Presses Tab in a real shell, whose compadd also notes what matched."""
        (self.folder / ".zshrc").write_text(f"""
            fpath=({ROOT}/packaging $fpath)
            autoload compinit && compinit -u
            compadd() {{
                local -a matched
                (( ${{@[(I)-[OAD]]}} )) || builtin compadd -O matched "$@"
                print -rl -- $matched >>$ZDOTDIR/matched
                builtin compadd "$@"
            }}
            complete-and-leave() {{ zle complete-word; kill -KILL $$ }}
            zle -N complete-and-leave
            bindkey '^I' complete-and-leave
            PS1=ready""")
        matched = self.folder / "matched"
        matched.write_text("")
        master, slave = pty.openpty()
        with open(master, "r+b", buffering=0) as terminal:
            shell = self.start("setsid", "-wc", "zsh", "-di", stdin=slave, stdout=slave, stderr=slave, cwd=self.folder,
                               env={**ON_PATH, "ZDOTDIR": self.folder, "TERM": "vt100"})
            os.close(slave)
            shown = b""
            while b"ready" not in shown:
                shown += terminal.read(4096)
            terminal.write(" ".join(["dowse", *words]).encode() + b"\t")
            shell.wait(support.PATIENCE)
        return set(matched.read_text().split())

    def assert_completes(self, complete):
        self.assertEqual(complete(""), set(SUBCOMMANDS))
        self.assertEqual(complete("re"), {"record", "report"})
        for command in COMMANDS:
            self.assertEqual(real_flags(*command) - complete(*command, "-"), set(), command)
        self.assertEqual(complete("record", "--no-s"), {"--no-stacks"})
        self.assertEqual(complete("record", "-i", "excep"), {"exceptions"})
        self.assertEqual(complete("report", "--format", "p"), {"pprof", "perfetto"})
        self.assertIn("sleep", complete("record", "--", "slee"))
        self.assertNotIn("--no-stacks", complete("record", "--", "true", "--no-s"))

    def test_bash(self):
        self.assert_completes(self.bash)

    def test_zsh(self):
        need("zsh", "setsid")
        self.assert_completes(self.zsh)


class Manners(support.TestCase):
    def setUp(self):
        need("cc")
        (self.folder / "probes.apc").write_text(PROBES)

    def test_a_closed_pipe_ends_each_command_quietly(self):
        dowse("record", "--symbol", "libc:write", "-o", "run.dowse", "--", "echo", cwd=self.folder)
        dowse("run", "-u", "probes.apc", "-d", "run.apd", "--", "dd", "if=probes.apc", cwd=self.folder)
        commands = [*([*command, "--help"] for command in COMMANDS), ["-V"], ["-l", "-c", "true"], ["record", "--list"],
                    ["record", "-q", "-f", "-o", "typed.dowse", "--input", "terminal", "--", "echo"],
                    ["diff", "run.dowse", "run.dowse"], ["report", "run.apd"],
                    *(["report", "run.dowse", "--format", kind] for kind in ("text", "json", "csv", "opml", "perfetto"))]
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        for command in commands:
            for action in signal.SIG_DFL, signal.SIG_IGN:
                with self.subTest(command=command, action=action):
                    child = self.start(DOWSE, *command, stdin=subprocess.DEVNULL, stdout=writer, cwd=self.folder,
                                       preexec_fn=lambda: signal.signal(signal.SIGPIPE, action))
                    said = child.stderr.read()
                    self.assertIn(child.wait(support.PATIENCE), (0, -signal.SIGPIPE), said)
                    self.assertNotRegex(said, "(?i)pipe|cannot|failed")

    def test_no_color_reaches_the_compiler(self):
        (self.folder / "bad.apc").write_text(PROBES.replace('log("wrote")', "absent++"))
        for setting, is_coloured in ("", True), ("1", False):
            master, slave = pty.openpty()
            self.addCleanup(os.close, master)
            self.addCleanup(os.close, slave)
            compiler = self.start(DOWSE, "cc", "bad.apc", stderr=slave, cwd=self.folder,
                                  env={**ON_PATH, "TERM": "xterm", "NO_COLOR": setting})
            self.assertEqual(compiler.wait(support.PATIENCE), 1)
            shown = b""
            while b"did not compile" not in shown:
                shown += os.read(master, 4096)
            self.assertEqual(b"\033[" in shown, is_coloured, shown)
