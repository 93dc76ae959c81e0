#!/usr/bin/env python3
"""Checks the C sources: that folders include one way, clang-format, and clang-tidy. In ui/: ESLint, tsc, Prettier."""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# The workloads in tests/programs and bench are odd on purpose, and the examples are users' code.
CHECKED = ("src", "tests/unit", "tests/fuzz", "ui")

PAGE = Path("ui")

# What each folder of src/ may include, from the architecture page's table. It may also include whatever those may.
FOLDERS = (ROOT / "docs/architecture.md").read_text().partition("## Folders")[2].partition("\n## ")[0]
MAY_USE = {folder: re.findall(r"`(\w+)`", uses) for folder, uses in re.findall(r"^\| `(\w+)` \|.*\|(.*)\|$", FOLDERS, re.MULTILINE)}

# For files that CMake does not compile itself.
PLAIN_FLAGS = ["-std=gnu11", "-D_GNU_SOURCE", "-Isrc", "-Iinclude", "-Ibench"]


def reachable(folder: str) -> set[str]:
    return {folder}.union(*(reachable(used) for used in MAY_USE[folder]))


def check_includes(file: Path) -> list[str]:
    if file.parts[0] != "src":
        return []
    folder = file.parts[1]
    if folder not in MAY_USE:
        return [f"{file}: src/{folder} has no row in the table of docs/architecture.md"]
    forbidden = MAY_USE.keys() - reachable(folder)
    problems = []
    for number, line in enumerate(file.read_text().splitlines(), 1):
        included = re.match(r'\s*#\s*include\s*"(?:\.\./)*(\w+)/', line)
        if included and included[1] in forbidden:
            problems.append(f"{file}:{number}: src/{folder} may not include from src/{included[1]}")
    return problems


def complaints(command: list[str]) -> list[str]:
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
    if result.returncode == 0:
        return []
    return [re.sub(r"^\d+ warnings? generated\.\n", "", result.stdout, flags=re.MULTILINE).rstrip()]


def check_format(file: Path) -> list[str]:
    if complaints(["clang-format", "--dry-run", "--Werror", str(file)]):
        return [f"{file}: not formatted; run clang-format -i {file}"]
    return []


def read_flags(build: Path) -> dict[Path, list[str]]:
    """The flags that bear on each file's meaning. Of the others, clang does not know all that gcc does."""
    meaningful = ("-I", "-D", "-U", "-std=", "-ffreestanding")
    return {Path(entry["file"]).resolve(): [word for word in shlex.split(entry["command"]) if word.startswith(meaningful)]
            for entry in json.loads((build / "compile_commands.json").read_text())}


def check_tidy(file: Path, flags: list[str]) -> list[str]:
    if file.suffix != ".c":
        return []
    return complaints(["clang-tidy", "--quiet", str(file), "--", *flags])


def check_page() -> list[str]:
    return complaints(["scripts/page-packages", "all"]) or complaints(["npm", "--prefix", "ui", "--silent", "run", "lint"])


def sources(paths: list[Path]) -> list[Path]:
    found = (file for path in paths for file in ([path] if path.is_file() else path.rglob("*.[ch]")))
    return sorted(found, key=lambda file: -file.stat().st_size)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="a configured build folder")
    parser.add_argument("paths", nargs="*", type=Path, help=f"files or folders (default: {' '.join(CHECKED)})")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    if not (build / "compile_commands.json").exists():
        parser.error(f"{build} is not configured: run make first")
    if missing := [str(path) for path in arguments.paths if not path.exists()]:
        parser.error(f"no such file: {' '.join(missing)}")
    paths = [Path(os.path.relpath(path, ROOT)) for path in arguments.paths] or [Path(path) for path in CHECKED]
    os.chdir(ROOT)
    flags = read_flags(build)

    def check(file: Path) -> list[str]:
        if file == PAGE:
            return check_page()
        return check_includes(file) + check_format(file) + check_tidy(file, flags.get(file.resolve(), PLAIN_FLAGS))

    files = sources([path for path in paths if path.parts[:1] != PAGE.parts])
    if any(path.parts[:1] == PAGE.parts for path in paths):
        files.insert(0, PAGE)
    faulty = 0
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for problems in pool.map(check, files):
            if problems:
                faulty += 1
                print(*problems, sep="\n", flush=True)
    print(f"lint: {len(files)} files checked, {faulty} with problems")
    return 1 if faulty else 0


if __name__ == "__main__":
    sys.exit(main())
