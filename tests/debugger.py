"""gdb's backtraces, as ground truth for ustack()."""

import re

import support

# For each real frame: its file, its function's name if it has one, and the low bits of its address.
BACKTRACE = """python
frame = gdb.newest_frame()
while frame:
    if frame.type() not in (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME):
        print("frame %x" % (frame.pc() % 4096))
    frame = frame.older()
"""


def gdb_stack(folder, location, command=None, pid=None, started=None):
    """The page offset of each frame's address, at the first hit of a breakpoint."""
    support.need("gdb")
    script = folder / "backtrace.gdb"
    script.write_text(f"set backtrace past-main\nset backtrace past-entry\n{started or ''}\nbreak *{location}\n"
                      f"{'continue' if pid else 'run'}\n{BACKTRACE}end\n")
    target = ["-p", pid] if pid else ["--args", *command]
    result = support.run(["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-x", script, *target])
    frames = [int(offset, 16) for offset in re.findall(r"^frame (\w+)$", result.stdout, re.MULTILINE)]
    assert frames, result.stdout + result.stderr
    return frames


def raw_stack(output):
    """The same from a ustack() that was printed with -x stacksymbols=0."""
    return [int(address, 16) % 4096 for address in re.findall(r"^ +0x(\w+)$", output, re.MULTILINE)]
