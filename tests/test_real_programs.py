"""Other people's programs come through tracing unchanged: Debian's, and those of the matrix's newest runtimes.

These tests exist only under `make test-programs` and `make test-matrix`, which fetch what they need."""

import live
import real_programs
import support
from survival import Lines, Survival


def add_class(name, subject, cell):
    if support.CELL == cell:
        globals()[name] = type(name, (Survival, live.TestCase), {"subject": subject, "__module__": __name__})


def source(name):
    return {name: (support.PROGRAMS / "real" / name).read_text()}


for name, program in real_programs.ALL.items():
    add_class(f"Debian_{name}", program.subject, "programs")
add_class("Node", Lines("node", "work.js", files=source("work.js")), "node")
add_class("Ocaml", Lines("./work", files=source("work.ml"), prepare="ocamlopt work.ml -o work"), "ocaml")
add_class("Go", Lines("./work", files=source("work.go"), prepare="go build -ldflags='-s -w' work.go"), "go")
add_class("Rust", Lines("./work", files=source("work.rs"), prepare="rustc -O work.rs"), "rust")
