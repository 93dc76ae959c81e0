"""Compares what dowse says of a whole program with what a breakpoint counter, gdb and strace saw of the same run."""

import bisect
import collections
import dataclasses
import json
import os
import re

import support

# Addresses are the same in each run, so that the program does the same. A leak checker would need ptrace itself.
STEADY = ["setarch", "--addr-no-randomize", "env", "-i", f"PATH={os.defpath}", "ASAN_OPTIONS=detect_leaks=0",
          "LLVM_PROFILE_FILE=/dev/null", "GOGC=off"]
# Parts that are jumped to, and what the program never returns from in its own right.
NOT_CALLED = re.compile(r"\.cold(\.\d+)?$|\.__part\.\d+$|\.eh$|^_start$|^__restore_rt$")
# They return elsewhere than to their caller, or twice.
ODD_RETURNS = re.compile(r"^__morestack|^__x86_|^__llvm_retpoline|setjmp|longjmp|^_Unwind_|^__stack_split")
# A sanitizer's library or Go's runtime does what its threads and the layout of memory call for.
UNSTEADY = re.compile(r"__[a-z]*san|__sanitizer|__interce|safestack|^(runtime|internal/|sync|syscall|gc|go:|type[.:])")
GO_PACKAGES = re.compile(r"^(main|regexp|regexp/syntax|sort|strconv|strings|unicode|unicode/utf8|fmt)\.")
CALLS = """pid$target:a.out::entry { @[probename, uregs[R_PC]] = count(); }
           pid$target:a.out::return { @[probename, uregs[R_PC] - (int)arg0] = count(); }
           END { printa("%s %d %@d\\n", @); }"""
PIE_BASE = 0x555555554000
# gdb stops once at each function's first instruction, and tells the integers that it finds in registers.
PARAMETERS = """
import json
found = {}
class First(gdb.Breakpoint):
    def stop(self):
        if self.name not in found and gdb.block_for_pc(gdb.selected_frame().pc()):
            frame = gdb.selected_frame()
            while frame.type() == gdb.INLINE_FRAME:
                frame = frame.older()
            block = frame.block()
            while not block.superblock.is_static:
                block = block.superblock
            values = [symbol.value(frame) for symbol in block if symbol.is_argument]
            found[self.name] = [int(value) if value.type.strip_typedefs().code == gdb.TYPE_CODE_INT and
                                not value.is_optimized_out and value.address is None else None for value in values]
        return False
for name, address in FUNCTIONS:
    First("*%d" % address, internal=True).name = name
gdb.execute("run")
open(OUTPUT, "w").write(json.dumps(found))
"""


@dataclasses.dataclass
class Tally:
    functions: int = 0
    refused_functions: int = 0
    values: int = 0
    unreadable_values: int = 0
    system_calls: int = 0
    differences: list[str] = dataclasses.field(default_factory=list)


class Witnesses:
    def __init__(self, executable, folder, is_go=False):
        self.executable, self.folder, self.is_go, self.tally = executable, folder, is_go, Tally()
        self.names = collections.defaultdict(list)
        for line in self.run("readelf", "-sW", executable).stdout.splitlines():
            if found := re.match(r" *\d+: (\w+) +\w+ FUNC +\w+ +\w+ +\d+ (\S+)", line):
                self.names[int(found[1], 16)].append(found[2])
        self.starts = sorted(self.names)
        self.linked_at = 0
        if is_movable := executable.read_bytes()[16] == 3:
            self.linked_at = int(re.search(r"LOAD +\w+ (\w+)", self.run("readelf", "-lW", executable).stdout)[1], 16)
        self.bias = PIE_BASE - self.linked_at if is_movable else 0
        self.expected_output = self.run(*STEADY, executable).stdout
        self.calls = {}

    def run(self, *command):
        result = support.run(command, timeout=5 * support.PATIENCE, cwd=self.folder)
        assert result.returncode == 0, f"{command}: {result.stdout[-2000:]}{result.stderr[-2000:]}"
        return result

    def trace(self, script):
        (self.folder / "trace").unlink(missing_ok=True)
        result = self.run(*STEADY, support.DOWSE, "-q", "-o", "trace", "-n", script, "-c", self.executable)
        if result.stdout != self.expected_output:
            self.tally.differences.append(f"the program printed {result.stdout!r}")
        return [line.split() for line in (self.folder / "trace").read_text().splitlines() if line], result.stderr

    def is_watched(self, names):
        if self.is_go:
            return any(map(GO_PACKAGES.match, names))
        return not any(NOT_CALLED.search(name) or UNSTEADY.search(name) for name in names)

    def count_by_breakpoints(self):
        lines = [f"{start - self.linked_at:x}" for start, names in self.names.items() if self.is_watched(names)]
        if self.is_go:  # morestack_noctxt goes on to morestack, and the others keep a restart from being charged amiss
            lines += [f"{start - self.linked_at:x}{'!' if re.fullmatch(r'runtime.morestack(.abi0)?', names[0]) else '?'}"
                      for start, names in self.names.items() if not self.is_watched(names)]
        (self.folder / "addresses").write_text("\n".join(lines))
        self.run(*STEADY, support.program("witness.c"), "addresses", "counts", self.executable)
        rows = map(str.split, (self.folder / "counts").read_text().splitlines())
        calls = {int(start, 16) + self.linked_at: {"entry": int(entries), "return": int(returns)} for start, entries, returns in rows}
        return {start: counts for start, counts in calls.items() if self.is_watched(self.names[start])}

    def was_refused(self, names, kind, said):
        stems = [re.sub(r"::h[0-9a-f]{16}$", "", self.run("c++filt", "-p", name).stdout.strip()) for name in names]
        return any(re.search(rf"cannot arm \S+?:\S+?:{re.escape(stem)}(\(.*)?:{kind}: ", said) for stem in names + stems)

    def compare_calls(self):
        self.calls = self.count_by_breakpoints()
        rows, said = self.trace(CALLS)
        fired = collections.Counter()
        for kind, address, count in rows:
            fired[self.starts[bisect.bisect(self.starts, int(address) - self.bias) - 1], kind] += int(count)
        for start, counts in self.calls.items():
            names = self.names[start]
            if self.is_go:
                counts["return"] = counts["entry"]
            kinds = ["entry"] if any(map(ODD_RETURNS.search, names)) else ["entry", "return"]
            differing = [kind for kind in kinds if fired[start, kind] != counts[kind]]
            wrong = [kind for kind in differing if fired[start, kind] or not self.was_refused(names, kind, said)]
            self.tally.functions += counts["entry"] > 0
            self.tally.refused_functions += len(wrong) < len(differing)
            self.tally.differences += [f"{names[0]}:{kind} fired {fired[start, kind]} times for {counts[kind]}" for kind in wrong]

    def compare_arguments(self, most=40):
        """Of the functions that are called least, since gdb is slow. A clone's parameters are not its source's."""
        called = sorted((counts["entry"], self.names[start][0], start) for start, counts in self.calls.items()
                        if counts["entry"] and len(self.names[start]) == 1 and re.fullmatch(r"(stb|duk)\w+", self.names[start][0]))
        starts = {name: start + self.bias for _, name, start in called[:most]}
        (self.folder / "ask.py").write_text(f"FUNCTIONS = {list(starts.items())!r}\nOUTPUT = 'parameters'\n{PARAMETERS}")
        self.run(*STEADY, "gdb", "-nx", "-batch", "-iex", "set startup-with-shell off", "-iex", "set auto-solib-add off",
                 "-x", "ask.py", self.executable)
        wanted = {(name, str(index)): value for name, values in json.loads((self.folder / "parameters").read_text()).items()
                  for index, value in enumerate(values) if value is not None and abs(value) < 1 << 31}
        # An inlined copy has no entry at that address.
        rows, _ = self.trace("".join(f"""pid$target:a.out:{name}:entry /uregs[R_PC] - {starts[name]} <= 4 && !seen{number}++/
                                         {{ printf("{name} {index} %d\\n", (long)args[{index}]); }}"""
                                     for number, (name, index) in enumerate(wanted)) + "BEGIN {}")
        given = {(name, index): int(value) for name, index, value in rows}
        self.tally.values += len(given)
        self.tally.unreadable_values += len(wanted) - len(given)
        self.tally.differences += [f"args[{key[1]}] of {key[0]} is {value} for {wanted[key]}" for key, value in given.items()
                                   if value != wanted[key]]

    def compare_system_calls(self):
        """Those on files, which do not depend on what else is in memory."""
        compared = ["openat", "open", "write", "close", "newfstatat", "fstat", "pread64"]
        self.run(*STEADY, "strace", "-fqq", "-o", "strace", "-e", f"trace={','.join(compared)}", self.executable)
        seen = collections.Counter(re.findall(r"^\d+ +(\w+)\(", (self.folder / "strace").read_text(), re.MULTILINE))
        rows, _ = self.trace('syscall:::entry { @[probefunc] = count(); } END { printa("%s %@d\\n", @); }')
        fired = {name: int(count) for name, count in rows if name in compared}
        self.tally.system_calls += seen.total()
        if fired != seen:
            self.tally.differences.append(f"system calls {fired} for {dict(seen)}")
