#!/usr/bin/env python3
"""Runs the kernel engine's tests, or any command, as root on one of Debian's own kernels under qemu.

A newer kernel's verifier proves nothing about Linux 6.1, sid's kernel refuses what older ones allow, and probes that watch
every process do not belong on a shared machine. The guest has no network. It sees this machine's files, and what it
writes to them stays in its own memory. The kernel is unpacked into a cache, not installed."""

import argparse
import lzma
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import debian

TESTS = Path(__file__).resolve().parent
SUITES = {"6.1": "bookworm", "sid": "sid"}
# What these depend on is loaded too. A kernel may have any of them built in.
MODULES = ["virtio_pci", "9pnet_virtio", "9p", "overlay", "virtio_blk", "crc32c_generic", "ext4"]
PROGRAMS = ["declared_probes.c", "goroutines.go", "jit.c", "kernel_events.c", "kernel_plugin.c", "static_glibc.c", "tiny.c"]
END = "guest status"
LONGEST_LIFE = 3600  # seconds, for a guest that hangs

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
for module in /modules/*; do insmod $module; done
mkdir /host /changes /merged
mount -t 9p -o trans=virtio,version=9p2000.L,ro,cache=loose,msize=512000 host /host
mount -t tmpfs changes /changes
mkdir /changes/upper /changes/work
mount -t overlay -o lowerdir=/host,upperdir=/changes/upper,workdir=/changes/work merged /merged
cd /merged
mount -t proc proc proc
mount -t sysfs sysfs sys
mount -t devtmpfs dev dev
mkdir dev/pts dev/shm
mount -t devpts pts dev/pts
mount -t tmpfs shm dev/shm
ln -s /proc/self/fd dev/fd
ln -s fd/0 dev/stdin; ln -s fd/1 dev/stdout; ln -s fd/2 dev/stderr
mount -t tmpfs tmp run
mkdir -m 1777 run/tmp run/disk
mke2fs -q dev/vda >/dev/null && mount -t ext4 dev/vda run/disk
ip link set lo up
cp /command run/command
cp /bin/busybox run
# A process in a chroot may not make a user namespace, so the root is moved.
exec switch_root . /run/busybox sh -c '/bin/sh /run/command; echo "{end} $?"; /run/busybox poweroff -f'
"""


def keep_modules(unpacked, folder):
    """Writes out MODULES and what they depend on, uncompressed, under names that sort in the order of loading."""
    files = {path.name.partition(".")[0].replace("-", "_"): path for path in unpacked.rglob("*.ko*")}
    folder.mkdir()

    def keep(name):
        if path := files.pop(name.replace("-", "_"), None):
            contents = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
            for needed in re.search(rb"\0depends=([^\0]*)", contents)[1].decode().split(","):
                keep(needed)
            (folder / f"{len(list(folder.iterdir())):02}-{name}.ko").write_bytes(contents)

    for name in MODULES:
        keep(name)


def fetch_kernel(name):
    """Returns a folder with vmlinuz, its modules, and a file that holds its release."""
    def fill(folder):
        with debian.suite(SUITES[name]) as suite:
            image = next(package for package in suite.dependencies("linux-image-amd64") if package.startswith("linux-image-"))
            parts = [package for package in suite.dependencies(image) if re.match(r"linux-(binary|modules)-", package)]
            unpacked = folder / "unpacked"
            unpacked.mkdir()
            for package in suite.download(parts or [image]):
                debian.unpack(package, unpacked)
        next(path for path in unpacked.rglob("vmlinuz*") if not path.is_symlink()).rename(folder / "vmlinuz")
        (folder / "release").write_text(image.removeprefix("linux-image-"))
        keep_modules(unpacked, folder / "modules")
        shutil.rmtree(unpacked)

    return debian.make_once(debian.CACHE / f"linux-{name}", fill)


def make_ramdisk(folder, kernel, command):
    root = folder / "root"
    (root / "bin").mkdir(parents=True)
    shutil.copy(shutil.which("busybox"), root / "bin")
    shutil.copytree(kernel / "modules", root / "modules")
    (root / "command").write_text(command)
    (root / "init").write_text(INIT.format(end=END))
    (root / "init").chmod(0o755)
    subprocess.check_call("find . | cpio --quiet -o -H newc >../ramdisk", shell=True, cwd=root)
    return folder / "ramdisk"


def has_kvm():
    """Some virtual machines have a /dev/kvm with no hardware behind it, which cannot boot a stock kernel."""
    return os.access("/dev/kvm", os.R_OK | os.W_OK) and bool({"vmx", "svm"} & set(Path("/proc/cpuinfo").read_text().split()))


def processor(accelerated):
    # A kernel that knows of its hypervisor swaps its spin locks for some that have no tracepoints.
    if accelerated:
        return ["-accel", "kvm", "-cpu", "host,-hypervisor"]
    # With a thread for each CPU, a Go program under uprobes can crash in the emulator, though not on hardware. The
    # likely cause is a stale translation of the slot in which a uprobe steps.
    return ["-accel", "tcg,thread=single", "-cpu", "qemu64,-hypervisor"]


def boot(kernel, command, kernel_arguments="", accelerated=False):
    """Returns the command's status."""
    with tempfile.TemporaryDirectory(prefix="dowse-guest-") as name:
        folder = Path(name)
        with open(folder / "disk", "wb") as disk:
            disk.truncate(32 << 20)
        qemu = ["timeout", "--foreground", "--verbose", str(LONGEST_LIFE), "qemu-system-x86_64", "-nodefaults",
                "-display", "none", "-serial", "stdio", "-no-reboot", *processor(accelerated), "-m", "3072", "-smp", "2",
                "-kernel", kernel / "vmlinuz", "-initrd", make_ramdisk(folder, kernel, command),
                "-append", f"console=ttyS0 quiet loglevel=1 panic=-1 mitigations=off {kernel_arguments}",
                "-drive", f"file={folder / 'disk'},format=raw,if=virtio",
                "-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"]
        status = None
        with subprocess.Popen(qemu, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, errors="replace") as guest:
            for line in guest.stdout:
                if ended := re.search(rf"{END} (\d+)", line):
                    status = int(ended[1])
                elif status is None:
                    print(line.rstrip(), flush=True)
        return 1 if status is None else status


def build_programs(build, names):
    """Compiling is far quicker out here. A test whose program cannot be built says so itself."""
    script = "import contextlib, support, sys\nfor name in sys.argv[1:]:\n with contextlib.suppress(Exception): support.program(name)"
    subprocess.check_call([sys.executable, "-c", script, *names], cwd=TESTS, env={**os.environ, "DOWSE_BUILD": str(build)})


def unit_tests(names):
    return shlex.join([sys.executable, "-m", "unittest", "-v", *names])


def run(kernel, build, command, kernel_arguments="", emulates=False):
    settings = {"PATH": os.environ["PATH"], "TMPDIR": "/run/tmp", "DOWSE_BUILD": build, "DOWSE_DISK": "/run/disk",
                "DOWSE_TEST_PATIENCE": 600, "DOWSE_GUEST": 1, "PYTHONPATH": TESTS, "XDG_CACHE_HOME": debian.CACHE.parent}
    exports = "".join(f"export {name}={shlex.quote(str(value))}\n" for name, value in settings.items())
    script = f"{exports}cd {shlex.quote(os.getcwd())}\nuname -r\n{command}\n"
    return boot(fetch_kernel(kernel), script, kernel_arguments, has_kvm() and not emulates)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=TESTS.parent / "build")
    parser.add_argument("--kernel", choices=SUITES, default="6.1")
    parser.add_argument("--append", default="", metavar="ARGUMENTS", help="more arguments for the kernel")
    parser.add_argument("--emulate", action="store_true", help="do without KVM, even where it works")
    parser.add_argument("--command", help="a shell command to run instead of the tests")
    parser.add_argument("tests", nargs="*", default=["test_kernel", "test_kernel_language"], help="unittest names")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    if not arguments.command:
        build_programs(build, PROGRAMS)
    command = arguments.command or unit_tests(arguments.tests)
    return run(arguments.kernel, build, command, arguments.append, arguments.emulate)


if __name__ == "__main__":
    sys.exit(main())
