"""What every test of the real binary shares: where it is, how to run it, and how to build a workload."""

import functools
import hashlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path

import debian
import toolchains

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("DOWSE_BUILD", ROOT / "build")).resolve()
DOWSE = BUILD / "dowse"
PROGRAMS = ROOT / "tests" / "programs"
# In a cell of the matrix: the toolchain that is first on PATH, and a folder of the cell's own for what it builds.
CELL = os.environ.get("DOWSE_CELL")
BUILT = Path(os.environ.get("DOWSE_BUILT", BUILD / "programs"))
PATIENCE = int(os.environ.get("DOWSE_TEST_PATIENCE", 60))  # seconds

# A shell starts background jobs with SIGINT ignored. Children would inherit that, and miss an early Ctrl-C.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


def run(command, timeout=PATIENCE, input=None, **options):
    """Runs a command in a process group of its own, and ends whatever it leaves there."""
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        stdin = subprocess.DEVNULL if input is None else subprocess.PIPE
        child = subprocess.Popen([str(word) for word in command], stdin=stdin, stdout=out, stderr=err,
                                 start_new_session=True, **options)
        try:
            child.communicate(None if input is None else input.encode(), timeout)
        finally:
            end_group(child)
        out.seek(0)
        err.seek(0)
        return subprocess.CompletedProcess(command, child.returncode, out.read().decode(errors="replace"),
                                           err.read().decode(errors="replace"))


def end_group(child):
    try:
        os.killpg(child.pid, signal.SIGKILL)
    except ProcessLookupError:
        pass
    child.wait()


def dowse(*arguments, **options):
    return run([DOWSE, *arguments], **options)


def need(*tools, path=None):
    """Skips the test unless each tool is installed."""
    for tool in tools:
        if not shutil.which(tool, path=path):
            raise unittest.SkipTest(f"{tool} is not installed")


@functools.cache
def environment_of(toolchain):
    """The environment in which gcc, go and so on are those of one of toolchains.ALL. Skips the test unless it is cached."""
    if toolchain in (None, CELL):
        return dict(os.environ)
    if not toolchains.is_fetched(toolchain):
        raise unittest.SkipTest(f"{toolchain} is not in the cache, where `make test-matrix ONLY={toolchain}` puts it")
    stage = debian.make_once(BUILD / "toolchains" / f"{toolchain}-{toolchains.fingerprint(toolchain)}",
                             functools.partial(toolchains.stage, toolchain))
    return {**os.environ, "PATH": f"{stage / 'bin'}:{os.environ['PATH']}"}


@functools.cache
def program(name, toolchain=None):
    """Builds tests/programs/NAME by the `build:` comment in it, once, and returns the executable.

    A `toolchain` such as "ocaml" or "sid" builds it with that compiler or C library, or skips the test."""
    source = PROGRAMS / name
    recipe = re.search(r"^\W*build: (.+?)(?: \*\))?$", source.read_text(), re.MULTILINE)[1]
    environment = environment_of(toolchain)
    key = source.read_bytes() + (environment["PATH"].partition(":")[0].encode() if toolchain else b"")
    folder = BUILT / f"{source.stem}-{hashlib.sha256(key).hexdigest()[:12]}"
    if not folder.exists():
        need(*re.findall(r"(?:^|[;&|] *|\bdo )(?:\w+=\S* +)*(musl-gcc|gcc|g\+\+|clang\S*|go|rustc|ocamlopt) ", recipe),
             path=environment["PATH"])
        folder.parent.mkdir(exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=folder.parent))
        draft.chmod(0o755)
        shutil.copy(source, draft)
        built = run(["env", f"SRC={source.name}", f"OUT={source.stem}", "sh", "-c", recipe], timeout=180, cwd=draft,
                    env=environment)
        assert built.returncode == 0, built.stderr
        try:
            draft.rename(folder)
        except OSError:  # another test process built it first
            shutil.rmtree(draft)
    return folder / source.stem


class TestCase(unittest.TestCase):
    maxDiff = None

    @functools.cached_property
    def folder(self):
        """An empty folder of this test's own."""
        folder = Path(tempfile.mkdtemp(prefix="dowse-test-"))
        self.addCleanup(shutil.rmtree, folder, ignore_errors=True)
        return folder

    def save(self, name, contents):
        """Writes text or bytes to a file in that folder."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    def start(self, *command, **options):
        """Starts a command that ends with the test at the latest. Its standard streams are text pipes."""
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        child = subprocess.Popen([str(word) for word in command], text=True, start_new_session=True, **options)
        self.addCleanup(child.__exit__, None, None, None)
        self.addCleanup(end_group, child)
        return child

    def output(self, script, *arguments, **options):
        """What a script prints under -q. It must succeed."""
        result = dowse("-q", "-n", script, *arguments, **options)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout
