#!/usr/bin/env python3
"""Attaches to the awkward targets at random instants, then detaches or is killed at another. No result may change."""

import argparse
import collections
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

import live
import support

SCRIPT = """
pid$target::t_*:entry, pid$target::main.t_*:entry { @entries[probefunc] = count(); self->depth++; }
pid$target::t_*:return, pid$target::main.t_*:return { @returns[probefunc] = count(); self->depth--; }
"""
WITH_STACKS = "pid$target::t_*:entry, pid$target::main.t_*:entry { @stacks[ustack(4)] = count(); }"
EVERYTHING = "pid$target:::entry, pid$target:::return { @ = count(); }"
SYSTEM = "syscall:::, proc:::, plockstat$target:::, profile-997 { @[ustack(8)] = count(); }"
FILTERED = """
pid$target:::entry /arg0 & 8/ { @[ustack(2)] = count(); }
pid$target::t_*:return /!(arg1 & 1023)/ { printf("%.0d", 0); }
"""
IN_C = """#include <string.h>
probe program {
    on_entry
        for (ap_Uint32 i = 0; i < ap_NumberOfFunctions(ap_ApplicationModuleId()); i++) {
            ap_FunctionIdT function = ap_FunctionIndexToFunctionId(i, ap_ApplicationModuleId());
            if (strncmp(ap_SymbolName(ap_FunctionToSymbol(function)), "t_", 2) == 0)
                ap_InstrumentFunction(function);
        }
}
probe thread { long depth; probe all { on_entry depth++; on_exit log(--depth); } }
"""
SCRIPTS = [SCRIPT, SCRIPT, FILTERED, WITH_STACKS, EVERYTHING, SYSTEM, IN_C]
ROUNDS_PER_RUN = 4


def timed(command):
    start = time.monotonic()
    return support.run(command), time.monotonic() - start


class Target:
    """A program, and what it does untraced."""

    def __init__(self, name):
        self.name = name
        self.program = support.program(name)
        (first, one), (second, other) = timed([self.program]), timed([self.program])
        self.seconds = min(one, other)
        # Some count signals, or races won.
        self.repeatable = first.stdout == second.stdout and name not in ("signals.c", "threads.c", "goroutines.go")
        self.result = self.essence(first.stdout)

    def essence(self, output):
        return output if self.repeatable else re.sub(r" \d+", "", output)


class Soak:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.tally = collections.Counter()
        self.problems = []
        self.arming_seconds = collections.defaultdict(lambda: 0.03)  # a running mean, by target and script
        self.folder = tempfile.TemporaryDirectory()
        Path(self.folder.name, "soak.apc").write_text(IN_C)
        support.dowse("cc", "soak.apc", cwd=self.folder.name).check_returncode()

    def start_tracer(self, script, pid, errors):
        """Its first line of output says that the probes are armed."""
        if script == IN_C:
            return subprocess.Popen([support.DOWSE, "run", "-u", "soak.so", "-s", "64k", "-n", "2", "--pid", str(pid)],
                                    stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, cwd=self.folder.name)
        return subprocess.Popen([support.DOWSE, "-q", "-Z", "-p", str(pid), "-n", live.ANNOUNCE + script],
                                stdout=subprocess.PIPE, stderr=errors, text=True)

    def report(self, problem):
        print(problem, flush=True)
        self.problems.append(problem)

    def pause(self, longest):
        time.sleep(self.random.uniform(0, longest))

    def visit(self, target, child):
        """Most targets would end before dowse is in, so they are often kept stopped until about then."""
        script = self.random.choice(SCRIPTS)
        arming = self.arming_seconds[target.name, script]
        # Probes in C are loaded by one of the target's threads, so it has to run.
        stopped = script != IN_C and (self.random.random() < 0.3 or target.seconds < 4 * arming)
        if stopped:
            child.send_signal(signal.SIGSTOP)
        ending = self.random.choice([signal.SIGINT, signal.SIGKILL])
        start = time.monotonic()
        with tempfile.TemporaryFile("w+") as errors, self.start_tracer(script, child.pid, errors) as tracer:
            try:
                if self.random.random() < 0.5:
                    moment = "while arming"
                    self.pause(arming)
                elif re.match("armed|dowse: probing", live.read_line(tracer)):
                    moment = "once armed"
                    self.arming_seconds[target.name, script] = (arming + time.monotonic() - start) / 2
                else:
                    moment = "too late"
                if stopped:
                    child.send_signal(signal.SIGCONT)
                self.pause(min(target.seconds, arming) / 2)
                tracer.send_signal(ending)
                if ending == signal.SIGINT and self.random.random() < 0.3:
                    ending, moment = signal.SIGKILL, "while detaching"
                    self.pause(0.003)
                    tracer.kill()
                tracer.communicate(timeout=live.PATIENCE)
                errors.seek(0)
                said = errors.read()[-1000:]
            finally:
                tracer.kill()
        if tracer.returncode == 1:  # the target had ended, or was about to
            return None
        self.tally[f"{ending.name} {moment}"] += 1
        if tracer.returncode not in (0, -signal.SIGINT, -ending):
            self.report(f"{target.name}: dowse ended with status {tracer.returncode}: {said}")
        return f"{ending.name} {moment}, script {SCRIPTS.index(script)}"

    def run(self, target, rounds):
        """Runs the target once, with up to `rounds` visits. Returns how many it had."""
        with tempfile.TemporaryFile("w+") as output:
            child = subprocess.Popen([target.program], stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT,
                                     start_new_session=True, preexec_fn=live.allow_tracing)
            visits = []
            try:
                self.pause(target.seconds * 0.7)
                while len(visits) < rounds and child.poll() is None:
                    visits += filter(None, [self.visit(target, child)])
                child.wait(live.PATIENCE)
            except (subprocess.TimeoutExpired, AssertionError) as hang:
                self.report(f"{target.name} after {visits}: {hang}")
                return len(visits) + 1
            finally:
                support.end_group(child)
            output.seek(0)
            printed = output.read()
        if child.returncode != 0 or target.essence(printed) != target.result:
            self.report(f"{target.name} after {visits}: status {child.returncode}\n{printed[-1000:]}")
        return len(visits)


def soak(rounds, seed, names=live.TARGETS, minutes=0):
    """Goes on until it has done the rounds and the minutes have passed."""
    end = time.monotonic() + 60 * minutes
    targets = []
    for name in names:
        try:
            targets.append(Target(name))
        except unittest.SkipTest as reason:
            print(f"skipped {name}: {reason}")
    session = Soak(seed)
    for _ in range(rounds + 10):  # a bound, should dowse never get in
        for target in session.random.sample(targets, len(targets)):
            if rounds > 0:
                rounds -= session.run(target, min(rounds, ROUNDS_PER_RUN))
    while targets and time.monotonic() < end:
        session.run(session.random.choice(targets), ROUNDS_PER_RUN)
    return session


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rounds", type=int, nargs="?", default=1000)
    parser.add_argument("--minutes", type=float, default=0, help="go on for at least this long")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--target", action="append", choices=live.TARGETS, help="default: all")
    arguments = parser.parse_args()
    session = soak(arguments.rounds, arguments.seed, arguments.target or live.TARGETS, arguments.minutes)
    for kind, count in sorted(session.tally.items()):
        print(f"{count:6} {kind}")
    print(f"{session.tally.total()} rounds with seed {arguments.seed}, {len(session.problems)} problems")
    return 1 if session.problems else 0


if __name__ == "__main__":
    sys.exit(main())
