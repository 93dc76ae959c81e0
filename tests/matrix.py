#!/usr/bin/env python3
"""Runs the tests that could see harm on other C libraries, compilers and kernels than the machine's.

A cell changes one of those. What it needs is unpacked into a cache, and nothing is installed."""

import argparse
import dataclasses
import hashlib
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import debian
import guest
import live
import real_programs
import support
import toolchains

TESTS = Path(__file__).resolve().parent

# Words for tests/run.py.
AWKWARD = ["test_targets", "test_patching.Attached", "test_patching.NoStack", "test_returns", "test_stacks.", "test_unwinding",
           "test_small_stacks"]
ATTACHING = [f"test_attaching.{name}" for name in ("BusyPrograms", "Runtimes", "Children", "Launching", "Killed")]
INSTRUMENTS = ["test_instruments.Allocations", "test_instruments.Leaks", "test_instruments.System"]
SYSTEM = ["test_syscall", "test_proc.", "test_plockstat", "test_unknown_calls", "test_current_libc"]
ON_A_LIBC = [*AWKWARD, *ATTACHING, *INSTRUMENTS, *SYSTEM]
BY_A_COMPILER = [*AWKWARD, *INSTRUMENTS, "test_attaching.BusyPrograms", "test_attaching.KilledAndSecond",
                 "test_patching.BranchTargets", "test_each_way_of_reading"]
# Names for unittest. Emulation is some thirty times slower, so these are few, and share one interpreter.
ON_A_KERNEL = [
    *(f"test_targets.AsOrdinaryUser.test_{name}" for name in ("dlopen", "fork_exec", "exceptions", "static_musl", "goroutines")),
    "test_attaching.Children", "test_attaching.KilledAndSecondTracers", "test_unknown_calls.InProcess",
    *(f"test_instruments.System.test_{name}" for name in ("activity", "file_activity", "locks", "syscalls")),
    "test_instruments.Allocations.test_every_way_to_allocate_counts_once", "test_instruments.Leaks.test_finds_just_the_lost_blocks",
    "test_unknown_calls.InTheKernel",
    "test_current_libc.GuardsInsideMappings.test_a_signal_frame_is_found_below_a_guard_and_above_one",
    "test_waiting.StrictMemory.test_launched_with_libraries_children_and_exec", "test_waiting.Yama"]

# Debian's musl has no symbols or unwind tables for its insides, never unloads a library, and lacks backtrace and ucontext.
ON_MUSL = ["test_targets", *ATTACHING, "test_syscall", "test_proc.", "test_unknown_calls.In", "test_current_libc.Guards",
           "test_instruments.System", "test_unwinding.Cancellation"]
NEED_GLIBC = ["test_coroutines", "test_dlopen", "test_panic", "test_static_glibc", "test_locks", "test_an_errand",
              "test_the_stack_that_makes_a_thread", "test_the_talks_first_script"]
# The machine's own libraries would be loaded into the program, or probes in C would be.
NEED_A_NEWER_GLIBC = ["test_replacement_allocators", "test_agrees_with_heaptrack", "test_an_errand", "_in_c", "InC"]
# clang merges the hundred calls into one, and asks for retpolines with other flags.
NEED_GCC = ["test_stacks_of_two_frames", "test_retpolines"]


def without(words):
    return [f"--without={word}" for word in words]


def run_tests(build, words):
    return [sys.executable, "-B", str(TESTS / "run.py"), "--build", str(build), *sorted(words, key=lambda word: word[0] != "-")]


@dataclasses.dataclass
class Toolchain:
    """The tests build their programs anew, with the toolchain first on PATH."""
    words: list[str]

    def run(self, name, build, words):
        toolchain = toolchains.ALL[name]
        with tempfile.TemporaryDirectory(prefix=f"dowse-{name}-") as temporary:
            folder = Path(temporary)
            folder.chmod(0o755)
            toolchains.stage(name, folder)
            environment = {**os.environ, "PATH": f"{folder / 'bin'}:{os.environ['PATH']}", "DOWSE_CELL": name,
                           "DOWSE_BUILT": str(folder / "built")}
            witness = support.run(["sh", "-ec", toolchain.witness], timeout=600, cwd=folder, env=environment)
            version = toolchains.fetched_version(name)
            if version not in re.findall(r"\d+(?:\.\d+)+", witness.stdout):
                print(f"{name} {version} is in the cache, but a program said:\n{witness.stdout}{witness.stderr}")
                return False, "not the toolchain that was asked for"
            return subprocess.call(run_tests(build, words), env=environment) == 0, f"{toolchain.title} {version}"


@dataclasses.dataclass
class Kernel:
    kernel: str
    words: list[str]

    def run(self, name, build, words):
        release = (guest.fetch_kernel(self.kernel) / "release").read_text()
        check = f'[ "$(uname -r)" = {shlex.quote(release)} ] && '
        modules = {word.partition(".")[0] for word in words}
        text = "".join(path.read_text() for path in TESTS.glob("test_*.py") if path.stem in modules)
        guest.build_programs(build, [*live.TARGETS, "attachee.c", *re.findall(r"""program\(["']([\w.]+)["']\)""", text)])
        return guest.run(self.kernel, build, check + guest.unit_tests(words)) == 0, f"Linux {release}"


@dataclasses.dataclass
class Programs:
    """Debian's packages lie over /usr and /etc, where they expect to be, in namespaces that have no network."""
    words: list[str]

    def run(self, name, build, words):
        packages = sorted({package for program in real_programs.ALL.values() for package in program.packages.split()})

        def fill(root):
            with debian.suite("bookworm") as suite:
                debian.unpack_root(suite.download_missing(packages), root)

        root = debian.make_once(debian.CACHE / f"programs-{hashlib.sha256(str(packages).encode()).hexdigest()[:8]}", fill)
        setup = 'for top in usr etc; do mount -t overlay -o "lowerdir=$0/$top:/$top" programs /$top; done; busybox ip link set lo up'
        enter, leave = [], []
        if os.geteuid() != 0:
            enter, leave = ["--map-current-user", "--keep-caps"], ["setpriv", "--inh-caps=-all", "--ambient-caps=-all"]
        command = ["unshare", "--mount", "--net", *enter, "sh", "-ec", f'{setup}; exec "$@"', root, *leave]
        environment = {"DOWSE_TEST_PATIENCE": "300", **os.environ, "DOWSE_CELL": name}
        return subprocess.call([*command, *run_tests(build, words)], env=environment) == 0, "Debian 12's programs"


@dataclasses.dataclass
class Whole:
    """Tests of which `make test` runs a seeded few."""
    words: list[str]

    def run(self, name, build, words):
        return subprocess.call(run_tests(build, words), env={**os.environ, "DOWSE_CELL": name}) == 0, "every build"


CELLS = {
    "debian11": Toolchain(ON_A_LIBC + without(NEED_A_NEWER_GLIBC)),
    "debian13": Toolchain(ON_A_LIBC),
    "sid": Toolchain(ON_A_LIBC),
    "musl": Toolchain(ON_MUSL + without(NEED_GLIBC)),
    "gcc": Toolchain(BY_A_COMPILER),
    "clang": Toolchain(BY_A_COMPILER + without(NEED_GCC)),
    "rust": Toolchain(["test_panic", "test_symbols.Languages.test_rust", "test_real_programs.Rust"]),
    "go": Toolchain(["test_goroutines", ".test_go", "test_runtimes.Go", "test_go_linking", "test_boringcrypto",
                     "test_real_programs.Go"]),
    "node": Toolchain(["test_real_programs.Node", "test_v8s"]),
    "ocaml": Toolchain(["test_real_programs.Ocaml", "test_small_stacks.Ocaml"]),
    "linux-6.1": Kernel("6.1", ON_A_KERNEL),
    "linux-sid": Kernel("sid", ON_A_KERNEL),
    "witnesses": Whole(["test_witnesses"]),
    "programs": Programs(["test_real_programs.Debian_"]),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=support.BUILD)
    parser.add_argument("--tests", nargs="+", metavar="WORD", help="run the tests whose names hold one of these, instead")
    parser.add_argument("cells", nargs="*", help=f"of {', '.join(CELLS)}; by default all but the last")
    arguments = parser.parse_args()
    if unknown := set(arguments.cells) - set(CELLS):
        parser.error(f"there is no cell {', '.join(unknown)}; the cells are {', '.join(CELLS)}")
    rows = []
    for name in arguments.cells or [name for name in CELLS if name != "programs"]:
        print(f"== {name}", flush=True)
        start = time.monotonic()
        try:
            has_passed, what = CELLS[name].run(name, arguments.build.resolve(), arguments.tests or CELLS[name].words)
        except (subprocess.CalledProcessError, debian.Unavailable) as error:
            has_passed, what = False, str(error)
        rows.append((has_passed, f"{'ok' if has_passed else 'FAIL':4} {time.monotonic() - start:6.0f} s  {name:10} {what}"))
    print("", *(row for _, row in rows), sep="\n")
    return 0 if all(has_passed for has_passed, _ in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
