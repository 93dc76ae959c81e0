"""Other C libraries and compilers than the machine's, from Debian's suites and from conda-forge.

`fetch` unpacks one into the cache. `stage` makes a folder whose bin/ has commands under the usual names (gcc, go, ...), so
that putting it first on PATH is all that a test needs. The libraries that programs load are copied there too, since
another user may be unable to read the cache. A toolchain's `witness` is a shell script that builds and runs a program
which prints the version that it met."""

import dataclasses
import hashlib
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import debian

ARCH = "x86_64-linux-gnu"


def c_witness(compiler, declaration, expression):
    source = f"#include <stdio.h>\n{declaration}\nint main(void) {{ puts({expression}); }}"
    return f"echo {shlex.quote(source)} >witness.c; {compiler} witness.c -o witness; ./witness"


def machines(tool):
    return shutil.which(tool, path=os.defpath)


def write_command(stage, name, *words, linking=(), dropping=()):
    """`linking` are more words, for a command that is to link dynamically. It is not given the arguments in `dropping`."""
    def line(*extra):
        return f'exec {shlex.join(map(str, [*words, *extra]))} "$@"'

    alone = f'case " $* " in *" -static"* | *" -"[cESr]" "* | " -v ") {line()} ;; esac\n' if linking else ""
    drop = f'for word; do shift; case $word in {"|".join(dropping)}) ;; *) set -- "$@" "$word" ;; esac; done\n' if dropping else ""
    (stage / "bin" / name).write_text(f"#!/bin/sh\n{drop}{alone}{line(*linking)}\n")
    (stage / "bin" / name).chmod(0o755)


def copy_libraries(stage, folder, *patterns):
    for pattern in patterns:
        for library in folder.glob(pattern):
            shutil.copy(library, stage / "lib")


@dataclasses.dataclass
class FromDebian:
    suite: str
    packages: list[str]

    def fill(self, root):
        with debian.suite(self.suite) as suite:
            debian.unpack_root(suite.download(self.packages), root)
            (root / "version").write_text(re.search(r"^Version: ([\d.]+)", suite.apt("cache", "show", self.packages[0]), re.M)[1])

    def version(self, root):
        return (root / "version").read_text()


class Glibc(FromDebian):
    """The machine's gcc, with the suite's headers and libraries."""
    title = "glibc"
    witness = c_witness("gcc", "#include <gnu/libc-version.h>", "gnu_get_libc_version()")

    def __init__(self, suite, older_gcc=None):
        # The machine's C++ headers and libgcc.a do for a newer glibc, but ask too much of an older one.
        own = [f"libstdc++-{older_gcc}-dev", f"libgcc-{older_gcc}-dev"] if older_gcc else []
        super().__init__(suite, ["libc6", "libc6-dev", "linux-libc-dev", "libgcc-s1", "libstdc++6", *own])
        self.older_gcc = older_gcc

    def stage(self, root, stage):
        libraries = root / "usr/lib" / ARCH
        copy_libraries(stage, libraries, "*.so.[0-9]")
        flags = [f"--sysroot={root}", f"-B{libraries}", "-idirafter", f"/usr/include/{ARCH}", "-idirafter", "/usr/include"]
        version = self.older_gcc or subprocess.check_output([machines("gcc"), "-dumpversion"], text=True).strip()
        headers = (root if self.older_gcc else Path("/")) / "usr/include"
        flags += [f"-L{root}/usr/lib/gcc/{ARCH}/{version}", f"-L{libraries}"]
        cxx = ["-nostdinc++", "-isystem", headers / f"c++/{version}", "-isystem", headers / f"{ARCH}/c++/{version}"]
        linking = [f"-Wl,--dynamic-linker={stage}/lib/ld-linux-x86-64.so.2,--disable-new-dtags,-rpath,{stage}/lib"]
        if self.older_gcc:  # what is now all in libc was then apart
            linking.append("-Wl,--push-state,--no-as-needed,-ldl,-lrt,-lpthread,--pop-state")
        for name in "cc", "gcc":
            write_command(stage, name, machines("gcc"), *flags, linking=linking)
        for name in "c++", "g++":
            write_command(stage, name, machines("g++"), *flags, *cxx, linking=linking)


class Musl(FromDebian):
    """C only: Debian has no C++ library for musl."""
    title = "musl"
    witness = c_witness("gcc", "", '""') + r"""; $(readelf -l witness | sed -n 's/.*interpreter: \(.*\)]/\1/p') 2>&1 | cat"""

    def __init__(self, suite):
        super().__init__(suite, ["musl", "musl-dev", "linux-libc-dev"])

    def stage(self, root, stage):
        libraries = root / "usr/lib/x86_64-linux-musl"
        copy_libraries(stage, libraries, "libc.so")
        loader = stage / "lib/ld-musl-x86_64.so.1"
        loader.symlink_to("libc.so")
        specs = (libraries / "musl-gcc.specs").read_text().replace("/usr/", f"{root}/usr/")
        (stage / "specs").write_text(specs.replace("/lib/ld-musl-x86_64.so.1", str(loader)))
        for name in "cc", "gcc", "musl-gcc":
            write_command(stage, name, machines("gcc"), f"-specs={stage}/specs", "-idirafter", root / "usr/include",
                          "-idirafter", root / "usr/include" / ARCH)


class FromConda:
    """The newest version that conda-forge has when the cache is filled."""

    def __init__(self, *packages):
        self.packages = packages

    def fill(self, root):
        if not shutil.which("micromamba"):
            raise debian.Unavailable("micromamba is not installed, and the newest compilers come from conda-forge")
        root.rmdir()
        subprocess.check_call(["micromamba", "create", "--quiet", "--yes", "--root-prefix", debian.CACHE / "conda",
                               "--prefix", root, "--override-channels", "--channel", "conda-forge", *self.packages],
                              stdout=subprocess.DEVNULL, env={**os.environ, "MAMBA_REGISTER_ENVS": "false"})

    def version(self, root):
        name = self.packages[0].partition(">")[0]
        return next(root.glob(f"conda-meta/{name}-[0-9]*.json")).name.rsplit("-", 2)[1]


class Gcc(FromConda):
    title = "gcc"
    witness = c_witness("gcc", "", "__VERSION__")

    def stage(self, root, stage):
        copy_libraries(stage, root / "lib", "libstdc++.so.6", "libgcc_s.so.1")
        # The machine's C library, in place of conda-forge's old one.
        flags = ["--sysroot=/", f"-B/usr/lib/{ARCH}", "-idirafter", f"/usr/include/{ARCH}"]
        linking = [f"-Wl,-rpath,{stage}/lib,-rpath-link,/usr/lib/{ARCH}"]
        for name, tool in ("cc", "gcc"), ("gcc", "gcc"), ("c++", "g++"), ("g++", "g++"):
            write_command(stage, name, root / f"bin/x86_64-conda-linux-gnu-{tool}", *flags, linking=linking)


class Clang(FromConda):
    """It also builds what asks for gcc."""
    title = "clang"
    witness = c_witness("gcc", "", "__clang_version__")

    def stage(self, root, stage):
        flags = ["--no-default-config", f"--target={ARCH}", "--sysroot=/", "--gcc-toolchain=/usr", "-Qunused-arguments",
                 "-Wno-ignored-optimization-argument", "-Dnoipa=noinline"]
        only_gcc_has = ["-fno-allocation-dce", "-fno-tree-switch-conversion", "-fno-reorder-blocks-and-partition", "-fno-ipa-cp"]
        for name in "cc", "gcc", "clang":
            write_command(stage, name, root / "bin/clang", *flags, dropping=only_gcc_has)
        for name in "c++", "g++", "clang++":
            write_command(stage, name, root / "bin/clang", "--driver-mode=g++", *flags, dropping=only_gcc_has)


class Rust(FromConda):
    title = "Rust"
    witness = "echo 'fn main() {}' >witness.rs; rustc witness.rs; ./witness; readelf -p .comment witness | grep rustc"

    def stage(self, root, stage):
        write_command(stage, "rustc", root / "bin/rustc", "-Clinker=cc")


class Go(FromConda):
    title = "Go"
    witness = """echo 'package main; import "runtime"; func main() { println(runtime.Version()) }' >witness.go
                 go run witness.go 2>&1"""

    def stage(self, root, stage):
        write_command(stage, "go", "sh", "-c", 'CGO_ENABLED=${CGO_ENABLED:-1} exec "$@"', "sh", "env", "-u", "GOROOT", "CC=gcc",
                      "CXX=g++", "GOTOOLCHAIN=local", f"GOCACHE={debian.CACHE}/go-builds", root / "bin/go")


class Node(FromConda):
    title = "Node.js"
    witness = "node -p process.version"

    def stage(self, root, stage):
        (stage / "bin/node").symlink_to(root / "bin/node")


class Ocaml(FromConda):
    title = "OCaml"
    witness = "echo 'print_endline Sys.ocaml_version' >witness.ml; ocamlopt witness.ml -o witness; ./witness"

    def stage(self, root, stage):
        tools = ["CONDA_OCAML_AS=as", "CONDA_OCAML_CC=gcc", "CONDA_OCAML_LD=ld", "CONDA_OCAML_MKEXE=gcc"]
        write_command(stage, "ocamlopt", "env", f"PATH={root}/bin:{os.defpath}", f"OCAMLLIB={root}/lib/ocaml", *tools,
                      root / "bin/ocamlopt")


ALL = {
    "debian11": Glibc("bullseye", older_gcc=10),
    "debian13": Glibc("trixie"),
    "sid": Glibc("sid"),
    "musl": Musl("sid"),
    "gcc": Gcc("gcc_impl_linux-64", "gxx_impl_linux-64"),
    "clang": Clang("clang"),
    "rust": Rust("rust"),
    "go": Go("go-nocgo"),
    "node": Node("nodejs"),
    "ocaml": Ocaml("ocaml>=5"),
}


def is_fetched(name):
    return debian.is_made(debian.CACHE / name)


def fetch(name):
    return debian.make_once(debian.CACHE / name, ALL[name].fill)


def fetched_version(name):
    return ALL[name].version(fetch(name))


def fingerprint(name):
    """Changes whenever what `stage` makes would."""
    fetched = (debian.CACHE / f"{name}.done").stat().st_mtime_ns
    return hashlib.sha256(Path(__file__).read_bytes() + str(fetched).encode()).hexdigest()[:12]


def stage(name, folder):
    for part in "bin", "lib":
        (folder / part).mkdir(parents=True)
    ALL[name].stage(fetch(name), folder)
