"""What the tests of the kernel engine share. Each probe that they load filters, in the probe, to a program that has a
name of the test's own, and uprobes go only on that copy."""

import functools
import secrets
import shutil
import unittest

import live
import support

KERNEL = ["-x", "engine=kernel"]


@functools.cache
def obstacle():
    result = support.dowse(*KERNEL, "-q", "-n", "BEGIN { exit(0); }")
    is_forbidden = any(words in result.stderr for words in ("needs root", "forbids eBPF", "needs Linux", "kernel's BTF"))
    return result.stderr.splitlines()[0] if is_forbidden else None


def need_bpf():
    if obstacle():
        raise unittest.SkipTest(obstacle())


class TestCase(live.TestCase):
    def setUp(self):
        need_bpf()
        self.name = f"k{secrets.token_hex(5)}x"

    @functools.cached_property
    def workload(self):
        """A copy of kernel_events.c, whose static probes have the provider `self.name` too."""
        path = self.folder / self.name
        path.write_bytes(support.program("kernel_events.c").read_bytes().replace(b"kernelevents", self.name.encode()))
        path.chmod(0o755)
        return path

    def copy_of(self, command):
        return shutil.copy(shutil.which(command), self.folder / self.name)

    def apart(self, *arguments, program=support.DOWSE, **options):
        """Runs dowse in a pid namespace of its own, which then limits `record --all` and a provider that ends in *."""
        support.need("unshare")
        result = support.run(["unshare", "--pid", "--fork", "--mount-proc", program, *arguments], **options)
        if result.stderr.startswith("unshare"):
            self.skipTest(result.stderr)
        return result

    def spell(self, script):
        return script.replace("OURS", f'execname == "{self.name}"').replace("NAME", self.name)

    def watch(self, script, *arguments):
        """Returns a dowse that names no process, once its probes are armed."""
        tracer = self.start_dowse("-q", *arguments, "-n", f"{live.ANNOUNCE} {self.spell(script)}")
        self.assertEqual(live.read_line(tracer), "armed")
        return tracer

    def seen(self, script, *command, arguments=()):
        """The words that a script prints about a command that starts after it, and ends before it."""
        tracer = self.watch(script, *arguments)
        self.ran = support.run(command)
        return self.detach(tracer)

    def launched(self, script, *words, arguments=()):
        """The same for the workload under -c."""
        result = support.dowse(*KERNEL, "-q", *arguments, "-n", self.spell(script), "--", self.workload, *words)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.said = result.stderr
        return result.stdout.split()
