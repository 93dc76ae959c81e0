"""Packages of any Debian suite, unpacked into a cache. Nothing is installed, and nothing needs root.

Each suite has apt state of its own. The mirror is the one from which this machine takes its own suite."""

import contextlib
import fcntl
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dowse-tests"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


@contextlib.contextmanager
def locked(name):
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(name, fill):
    """Returns the cache's folder NAME, which fill(folder) makes once. It counts only when fill has returned."""
    folder, mark = CACHE / name, CACHE / f"{name}.done"
    if not (mark.exists() and folder.exists()):
        with locked(name):
            if not (mark.exists() and folder.exists()):
                mark.unlink(missing_ok=True)
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                fill(folder)
                mark.touch()
    return folder


def mirror():
    found = subprocess.check_output(["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"], text=True).split()
    if not found:
        raise SystemExit("apt knows no mirror of Debian: add one to its sources, and run apt-get update")
    return found[0]


class Suite:
    """A suite's packages as they are now. The lists are fetched anew, since sid's files go within days."""

    def __init__(self, name, state):
        self.state = state
        for folder in "lists/partial", "cache/archives/partial", "empty":
            (state / folder).mkdir(parents=True)
        (state / "status").touch()
        (state / "sources.list").write_text(f"deb [arch=amd64 signed-by={KEYRING}] {mirror()} {name} main\n")
        settings = {"Dir::State": state, "Dir::State::lists": state / "lists", "Dir::State::status": state / "status",
                    "Dir::Cache": state / "cache", "Dir::Cache::pkgcache": "packages.bin", "Dir::Cache::srcpkgcache": "",
                    "Dir::Etc::sourcelist": state / "sources.list", "Dir::Etc::sourceparts": state / "empty",
                    "Dir::Etc::preferencesparts": state / "empty", "Acquire::Languages": "none", "Acquire::Retries": 3,
                    "Acquire::GzipIndexes": "false", "APT::Install-Recommends": "false", "APT::Sandbox::User": "root"}
        # Read after the machine's own settings, whose proxies it keeps and whose hooks it drops.
        (state / "apt.conf").write_text("#clear APT::Update;\n#clear DPkg;\n#clear APT::Default-Release;\n" +
                                        "".join(f'{key} "{value}";\n' for key, value in settings.items()))
        self.apt("get", "-qq", "--error-on=any", "update")

    def apt(self, tool, *arguments, **options):
        return subprocess.check_output([f"apt-{tool}", "-c", self.state / "apt.conf", *arguments], text=True, **options)

    def dependencies(self, package):
        return re.findall(r"Depends: (\S+)", self.apt("cache", "depends", package))

    def download(self, packages):
        """Returns the files of just these packages."""
        folder = Path(tempfile.mkdtemp(dir=self.state))
        self.apt("get", "-qq", "download", *packages, cwd=folder)
        return sorted(folder.glob("*.deb"))


@contextlib.contextmanager
def suite(name):
    with tempfile.TemporaryDirectory(prefix="dowse-apt-") as state:
        yield Suite(name, Path(state))


def unpack(package, folder, *tar_arguments):
    with subprocess.Popen(["dpkg-deb", "--fsys-tarfile", package], stdout=subprocess.PIPE) as reader:
        subprocess.check_call(["tar", "x", "--keep-directory-symlink", "--no-same-owner", *tar_arguments],
                              stdin=reader.stdout, cwd=folder)
