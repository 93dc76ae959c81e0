#!/usr/bin/env python3
"""Runs the kernel engine's tests, or any command, as root on Debian's own kernel under qemu.

A newer kernel's verifier proves nothing about Linux 6.1, and probes that watch every process do not belong on a shared
machine. The guest sees this machine's files read-only, and has no network. The kernel's package is downloaded into the
build folder, not installed."""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

TESTS = Path(__file__).resolve().parent
# In the order in which they depend on one another.
MODULES = ["virtio_ring", "virtio", "virtio_pci_modern_dev", "virtio_pci_legacy_dev", "virtio_pci", "netfs", "fscache",
           "9pnet", "9pnet_virtio", "9p", "virtio_blk", "crc16", "mbcache", "jbd2", "crc32c_generic", "ext4"]
PROGRAMS = ["declared_probes.c", "goroutines.go", "jit.c", "kernel_events.c", "kernel_plugin.c", "static_glibc.c", "tiny.c"]
END = "guest status"

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
for module in {modules}; do insmod /$module.ko; done
mkdir /host
mount -t 9p -o trans=virtio,version=9p2000.L,ro,cache=loose,msize=512000 host /host
mount -t proc proc /host/proc
mount -t sysfs sysfs /host/sys
mount -t devtmpfs dev /host/dev
mount -t tmpfs tmp /host/run
mkdir /host/run/tmp /host/run/disk
{scratch}
mke2fs -q /host/dev/vda >/dev/null && mount -t ext4 /host/dev/vda /host/run/disk
cp /command /host/run/command
chroot /host /bin/sh /run/command
echo "{end} $?"
poweroff -f
"""


def fetch_kernel(folder):
    """Returns the kernel's image; its modules lie beside it."""
    if not (folder / "vmlinuz").exists():
        folder.mkdir(parents=True, exist_ok=True)
        depends = subprocess.check_output(["apt-cache", "depends", "linux-image-amd64"], text=True)
        subprocess.check_call(["apt-get", "-qq", "download", re.search(r"Depends: (linux-image-\S+)", depends)[1]], cwd=folder)
        package = next(folder.glob("*.deb"))
        with subprocess.Popen(["dpkg-deb", "--fsys-tarfile", package], stdout=subprocess.PIPE) as unpacker:
            subprocess.check_call(["tar", "x", "--wildcards", "--transform=s,.*/,,;s,vmlinuz-.*,vmlinuz,", "*/vmlinuz-*",
                                   *(f"*/{module}.ko" for module in MODULES)], stdin=unpacker.stdout, cwd=folder)
        package.unlink()
    return folder / "vmlinuz"


def make_ramdisk(folder, kernel, command):
    root = folder / "root"
    (root / "bin").mkdir(parents=True)
    shutil.copy(shutil.which("busybox"), root / "bin")
    for module in MODULES:
        shutil.copy(kernel.parent / f"{module}.ko", root)
    (root / "command").write_text(command)
    # Perf maps go in /tmp, which gets a writable cover unless the project lies there.
    scratch = "" if "/tmp/" in command.replace("/run/tmp", "") else "mount -t tmpfs tmp /host/tmp"
    (root / "init").write_text(INIT.format(modules=" ".join(MODULES), scratch=scratch, end=END))
    (root / "init").chmod(0o755)
    subprocess.check_call("find . | cpio --quiet -o -H newc >../ramdisk", shell=True, cwd=root)
    return folder / "ramdisk"


def boot(kernel, command):
    """Returns the command's status."""
    with tempfile.TemporaryDirectory(prefix="dowse-guest-") as name:
        folder = Path(name)
        with open(folder / "disk", "wb") as disk:
            disk.truncate(32 << 20)
        # A kernel that knows of its hypervisor swaps its spin locks for some that have no tracepoints.
        # With a thread for each CPU, a Go program under uprobes can crash in the emulator, though not on hardware. The
        # likely cause is a stale translation of the slot in which a uprobe steps.
        qemu = ["nice", "qemu-system-x86_64", "-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot",
                "-accel", "tcg,thread=single", "-cpu", "qemu64,-hypervisor", "-m", "1536", "-smp", "2",
                "-kernel", kernel, "-initrd", make_ramdisk(folder, kernel, command),
                "-append", "console=ttyS0 quiet loglevel=1 panic=-1 mitigations=off",
                "-drive", f"file={folder / 'disk'},format=raw,if=virtio",
                "-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"]
        status = 1
        with subprocess.Popen(qemu, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, errors="replace") as guest:
            for line in guest.stdout:
                if ended := re.search(rf"{END} (\d+)", line):
                    status = int(ended[1])
                else:
                    print(line.rstrip(), flush=True)
        return status


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=TESTS.parent / "build")
    parser.add_argument("--command", help="a shell command to run instead of the tests")
    parser.add_argument("tests", nargs="*", default=["test_kernel", "test_kernel_language"], help="unittest names")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    os.environ["DOWSE_BUILD"] = str(build)
    import support  # it reads that variable

    for name in PROGRAMS:  # the guest cannot write to the build folder
        support.program(name)
    command = arguments.command or shlex.join(["python3", "-B", "-m", "unittest", "-v", *arguments.tests])
    settings = {"PATH": os.environ["PATH"], "TMPDIR": "/run/tmp", "DOWSE_BUILD": build, "DOWSE_DISK": "/run/disk",
                "DOWSE_TEST_PATIENCE": 600, "DOWSE_GUEST": 1, "PYTHONPATH": TESTS}
    exports = "".join(f"export {name}={shlex.quote(str(value))}\n" for name, value in settings.items())
    return boot(fetch_kernel(build / "guest"), f"{exports}cd {shlex.quote(os.getcwd())}\nuname -r\n{command}\n")


if __name__ == "__main__":
    sys.exit(main())
