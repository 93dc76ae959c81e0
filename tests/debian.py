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


class Unavailable(Exception):
    pass


def is_made(folder):
    return folder.exists() and folder.with_name(f"{folder.name}.done").exists()


def make_once(folder, fill):
    """Returns `folder`, which fill(folder) makes in place. It counts only once fill has returned."""
    if not is_made(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with open(f"{folder}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not is_made(folder):
                Path(f"{folder}.done").unlink(missing_ok=True)
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                fill(folder)
                Path(f"{folder}.done").touch()
    return folder


def mirror():
    found = subprocess.check_output(["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"], text=True).split()
    if not found:
        raise Unavailable("apt knows no mirror of Debian: add one to its sources, and run apt-get update")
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

    def download_missing(self, packages):
        """Returns the files of these packages and of what they need, less what this machine has."""
        shutil.copy("/var/lib/dpkg/status", self.state / "status")
        self.apt("get", "-qq", "--download-only", "--no-upgrade", "install", *packages)
        return sorted(self.state.glob("cache/archives/*.deb"))


@contextlib.contextmanager
def suite(name):
    with tempfile.TemporaryDirectory(prefix="dowse-apt-") as state:
        yield Suite(name, Path(state))


def unpack(package, folder, *tar_arguments):
    with subprocess.Popen(["dpkg-deb", "--fsys-tarfile", package], stdout=subprocess.PIPE) as reader:
        subprocess.check_call(["tar", "x", "--keep-directory-symlink", "--no-same-owner", *tar_arguments],
                              stdin=reader.stdout, cwd=folder)


def unpack_root(packages, root):
    """Lays packages out as under a merged /usr, with links that stay inside `root`."""
    for name in "bin", "sbin", "lib", "lib64":
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    for package in packages:
        unpack(package, root)
    for link in (root / "usr").rglob("*"):
        if link.is_symlink() and (target := link.readlink()).is_absolute():
            link.unlink()
            link.symlink_to(os.path.relpath(root / target.relative_to("/"), link.parent))
