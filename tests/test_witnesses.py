"""Real programs under the flags that change calls, returns and symbols. A seeded few run; the matrix runs all."""

import dataclasses
import json
import os
import random
import unittest
from pathlib import Path

import support
from variants import VariantCase
from witnesses import Witnesses

EITHER = ["-O0", "-O1", "-O2", "-O3", "-Os", "-O2 -flto", "-O2 -static", "-O2 -fno-pie -no-pie", "-O2 -fno-plt -fPIC",
          "-O2 -fno-omit-frame-pointer -fcf-protection -fstack-protector-all -fstack-clash-protection -D_FORTIFY_SOURCE=2",
          "-O1 -fsanitize=address", "-O2 -fsanitize=undefined", "-O2 -finstrument-functions",
          "-O2 -fpatchable-function-entry=7,2", "-O2 -mcmodel=large", "-O2 -fno-asynchronous-unwind-tables",
          "-O2 -ffunction-sections -fuse-ld=gold -Wl,--icf=all"]
GCC = ["-O2 -mindirect-branch=thunk -mfunction-return=thunk", "-O2 -mindirect-branch=thunk-inline -mfunction-return=thunk-inline",
       "-O2 -fzero-call-used-regs=all -mharden-sls=all", "-O2 -fsplit-stack -fuse-ld=gold", "-O2 --coverage", "-O3 -fipa-pta -fipa-cp-clone"]
CLANG = ["-Oz", "-O2 -mretpoline", "-O2 -ffunction-sections -fbasic-block-sections=all", "-O2 -fsanitize=safe-stack",
         "-O2 -flto=thin -fuse-ld=lld -fvisibility=hidden -fsanitize=cfi", "-O2 -fxray-instrument",
         "-O2 -mllvm -hot-cold-split", "-O2 -ffunction-sections -fuse-ld=lld -Wl,--icf=all"]
BUILDS = [
    *(("witnessed_stb.c", f"gcc -g {flags}") for flags in EITHER + GCC),
    *(("witnessed_stb.c", f"clang -gdwarf-4 {flags}") for flags in EITHER + CLANG),
    *(("witnessed.cc", f"g++ -g {flags}") for flags in ["-O0", "-O2", "-Os -flto", "-O2 -static"]),
    *(("witnessed.cc", f"clang++ -gdwarf-4 {flags}") for flags in ["-O2", "-O2 -ffunction-sections -fbasic-block-sections=all"]),
    *(("witnessed_duktape.c", recipe) for recipe in ["gcc -g -Os", "clang -gdwarf-4 -O1"]),
    *(("witnessed.rs", f"rustc --edition 2021 -g {flags}") for flags in ["-Copt-level=0", "-O", "-Copt-level=s -Clto"]),
    *(("witnessed.go", f"go build {flags}") for flags in ["", "-gcflags=all=-l", "-buildmode=pie"]),
]
SEED, SLICE = 16, 3


class Agreement(VariantCase):
    slow = True

    def check(self, source, recipe):
        support.need("gdb", "strace", "setarch")
        if not Path("/usr/include/stb/stb_image.h").exists() or not Path("/usr/share/duktape").exists():
            raise unittest.SkipTest("libstb-dev and duktape-dev are not installed")
        executable = self.folder / "witnessed"
        self.tool(*recipe.split(), "-o", executable, support.PROGRAMS / source, *["-lm"] * source.endswith(".c"))
        witnesses = Witnesses(executable, self.folder, is_go=source.endswith(".go"))
        witnesses.compare_calls()
        # Unoptimised parameters have no place yet at the entry, and gdb 13 crashes on basic block sections.
        if source.endswith(".c") and "-O0" not in recipe and "block-sections" not in recipe:
            witnesses.compare_arguments()
            self.assertGreater(witnesses.tally.values + witnesses.tally.unreadable_values, 0)
        if "-fsanitize=address" not in recipe:  # it reads the list of its own mappings
            witnesses.compare_system_calls()
        if totals := os.environ.get("DOWSE_TALLY"):
            with open(totals, "a") as file:
                print(json.dumps(dataclasses.asdict(witnesses.tally)), file=file)
        self.assertEqual(witnesses.tally.differences, [])
        self.assertGreater(witnesses.tally.functions, 15)


def add_case(number, source, recipe):
    name = f"Build{number:02}"
    test = {f"test_{Path(source).name}_{recipe}".replace(".", "_").replace(" ", "_"): lambda self: self.check(source, recipe)}
    globals()[name] = type(name, (Agreement,), test)


QUICK = [number for number, (source, _) in enumerate(BUILDS) if source != "witnessed_duktape.c"]
for chosen in range(len(BUILDS)) if support.CELL == "witnesses" else random.Random(SEED).sample(QUICK, SLICE):
    add_case(chosen, *BUILDS[chosen])
