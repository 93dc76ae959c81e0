"""The profile provider, on a program that spends known shares of its CPU time."""

import json
import re
import signal
import subprocess
import time
from collections import Counter

import live
import support
from support import dowse, program

STACKS = "profile-997 /pid/ { @[ustack()] = count(); }"


def stacks(output):
    """Counts by the functions of each stack, innermost first."""
    counts = Counter()
    for frames, count in re.findall(r"((?:^ +[\w\[]\S*[^\d\s]\S*(?: \[inlined\])?\n)+) +(\d+)$", output, re.MULTILINE):
        counts[tuple(re.sub(r"^.*`|\+0x\w+$", "", frame.strip()) for frame in frames.splitlines())] += int(count)
    return counts


def share(counts, function):
    return 100 * sum(count for stack, count in counts.items() if function in stack) / counts.total()


class Profile(live.TestCase):
    def without_root(self, script, *arguments):
        result = support.run([self.public(support.DOWSE), "-q", "-n", script, "--", self.public(program("shares.c")), *arguments],
                             **self.ordinary_user)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    def attached(self, script, *arguments, is_denied=False):
        target = self.target(command=[self.public(program("shares.c")), *arguments, "wait"], **self.ordinary_user)
        wrapper = [self.public(program("deny_perf.c"))] if is_denied else []
        tracer = self.start(*wrapper, self.public(support.DOWSE), "-q", "-p", target.pid, "-n", live.ANNOUNCE + script,
                            **self.ordinary_user)
        self.assertEqual(live.read_line(tracer), "armed")
        self.assertEqual((*target.communicate("\n", live.PATIENCE), target.returncode), ("", "", 0))
        output, self.said = tracer.communicate(timeout=live.PATIENCE)
        return output

    def assert_shares(self, counts, seconds, delta=3):
        self.assertAlmostEqual(counts.total() / (997 * seconds), 1, delta=0.15)
        for function, expected in ("seventy", 70), ("twenty", 20), ("ten", 10):
            self.assertAlmostEqual(share(counts, function), expected, delta=delta, msg=counts)

    def test_shares_with_whole_stacks(self):
        counts = stacks(self.without_root(STACKS, "cpu", 1.5))
        self.assert_shares(counts, 1.5)
        for stack in counts:
            if "spin" in stack:
                self.assertEqual((stack[2:4], stack[-1]), (("work", "main"), "_start"))

    def test_a_thread_that_starts_after_the_attach(self):
        self.assert_shares(stacks(self.attached(STACKS, "threads", 1)), 2)

    def test_shares_where_perf_events_are_denied(self):
        self.assert_shares(stacks(self.attached(STACKS, "cpu", 5, is_denied=True)), 5, delta=7)  # 500 stops
        self.assertIn("cannot use perf events", self.said)

    def test_kernel_time_is_not_lost(self):
        for output in (self.without_root(STACKS, "kernel", 1), self.output(STACKS, "--", program("shares.c"), "kernel", 1),
                       self.attached(STACKS, "kernel", 1, is_denied=True)):
            counts = stacks(output)
            self.assertAlmostEqual(counts.total() / 997, 1, delta=0.15)
            self.assertAlmostEqual(share(counts, "[kernel]"), 50, delta=10)

    def test_the_clause_sees_the_sampled_thread(self):
        script = '''
            self uint64_t last;
            profile-5ms /arg1 && ++self->samples > 20/ {
                @[execname, pid == $target, tid == pid, ppid == $pid, ufunc(arg1), arg0, arg2, uregs[R_RIP] == arg1,
                  timestamp > self->last] = count(); }
            profile-5ms { self->last = timestamp; }
            END { trunc(@, 2); printa("%s %d %d %d %A %d %d %d %d\\n", @); }'''
        self.assertCountEqual(self.output(script, "--", program("shares.c"), "threads", 0.4).strip().splitlines(),
                              [f"shares 1 {is_main} 1 shares`spin 0 5000000 1 1" for is_main in (0, 1)])

    def test_thread_variables_are_as_they_were_at_the_sample(self):
        output = self.output('''
            pid$target::seventy:entry, pid$target::twenty:entry, pid$target::ten:entry { self->name = probefunc; self->depth++; }
            pid$target::seventy:return, pid$target::twenty:return, pid$target::ten:return { self->name = NULL; self->depth--; }
            profile-997 /ustackdepth > 4 && arg1/ { @[self->name, ufunc(ucaller), self->depth] = count(); }
            END { printa("%s %A %d\\n", @); }''', "--", program("shares.c"), "threads", 0.5)
        self.assertCountEqual([line for line in output.splitlines() if re.search("`(seventy|twenty|ten) ", line)],
                              [f"{name} shares`{name} 1" for name in ("seventy", "twenty", "ten")])

    def test_children_only_when_followed(self):
        script = 'profile-997 /execname == "shares"/ { @ = count(); }'
        command = ["--", "sh", "-c", f"{program('shares.c')} cpu 0.3; true"]
        self.assertEqual(self.output(script, *command).split(), [])
        self.assertAlmostEqual(int(self.output(script, "-x", "follow", *command)), 300, delta=60)

    def test_records_name_the_sampled_process(self):
        output = self.output('profile-97 /pid/ { printf("%d %d", pid, tid); }', "-x", "oformat=json", "--",
                             program("shares.c"), "threads", 0.1)
        records = [record for record in map(json.loads, output.splitlines()) if "pid" in record]
        self.assertGreater(len(records), 5)
        for record in records:
            self.assertIn(f'{record["pid"]} {record["tid"]}', json.dumps(record))

    def test_blocked_threads(self):
        script = "profile-97, blocked-97 /pid/ { @[ustack()] = count(); } blocked-97 /arg3 == 230/ { state = curlwpsinfo->pr_sname; }"
        for suffix in "", "-frames":
            output = self.output(script + 'END { printf("%c\\n", state); }', "--", f"{program('shares.c')}{suffix}", "blocked", 0.5)
            (stack, count), = stacks(output).most_common(1)
            self.assertEqual((stack[0], stack[3:6], stack[-1], output[0]), ("[blocked]", ("usleep", "doze", "main"), "_start", "S"))
            self.assertGreater(count, 30)

    def test_time_in_other_probes_shows_under_their_sites(self):
        output = self.output(STACKS + "pid$target::spin:entry { chill(500000); }", "-w", "--", program("shares.c"), "cpu", 0.5)
        own = [stack for stack in stacks(output) if stack[0] == "[dowse]" and "spin" in stack]
        self.assertEqual({(stack[1], stack[3], stack[-1]) for stack in own}, {("spin", "work", "_start")})

    def test_what_a_sample_cannot_know_is_refused(self):
        for script, complaint in (("pid$target::ten:entry { self->in = 1; } profile-97 { self->in = 0; }", "cannot share self->in"),
                                  ("pid$target::ten:entry { self->in[1] = 1; } profile-97 /self->in[1]/ {}", "no history of an array"),
                                  ("profile-97 { trace(vtimestamp); }", "does not record vtimestamp"),
                                  ("profile-9999 {}", "at most 5000 Hz")):
            result = dowse("-n", script, "--", program("shares.c"), "cpu", 0)
            self.assertEqual(result.returncode, 1)
            self.assertIn(complaint, result.stderr)


class BadRates(live.TestCase):
    def test_a_bad_rate_is_not_blamed_on_privilege(self):
        result = support.run([self.public(support.DOWSE), "-xerrtags", "-n", "profile-n {}"], **self.ordinary_user)
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stderr, r"D_PDESC_ZERO.*\n.*profile-997")


class Gaps(support.TestCase):
    def test_a_gap_is_said_and_not_charged_to_a_later_wait(self):
        code = "import select; print(flush=True); input(); print(flush=True); select.select([0], [], [])"
        script = "blocked-97 /arg3 == 270/ { @ = sum(arg2); }"  # pselect6
        with subprocess.Popen([support.DOWSE, "-qn", script, "--", "python3", "-c", code], text=True, bufsize=1,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as tracer:
            tracer.stdout.readline()
            time.sleep(0.3)
            tracer.send_signal(signal.SIGSTOP)
            time.sleep(0.9)
            start = time.monotonic_ns()
            tracer.stdin.write("\n")
            tracer.stdout.readline()
            time.sleep(0.05)
            tracer.send_signal(signal.SIGCONT)
            time.sleep(0.3)
            output, said = tracer.communicate("", timeout=support.PATIENCE)
        self.assertLess(int(output.strip() or 0), time.monotonic_ns() - start + 10**8)
        self.assertIn("when dowse was busy", said)

    def test_lost_samples_are_a_drop_in_the_recording(self):
        code = "import select; print(flush=True)\nwhile not select.select([0], [], [], 0)[0]: sum(range(100000))"
        path = self.folder / "run.dowse"
        with subprocess.Popen([support.DOWSE, "record", "-q", "-o", path, "-i", "time-profiler", "--", "python3", "-c", code],
                              text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as tracer:
            tracer.stdout.readline()
            tracer.send_signal(signal.SIGSTOP)
            time.sleep(2)
            tracer.send_signal(signal.SIGCONT)
            time.sleep(0.5)
            said = tracer.communicate("", timeout=support.PATIENCE)[1]
        if "perf events" in said:
            self.skipTest("perf events are denied here")
        notes = json.loads(dowse("report", path, "--format", "json").stdout)["notes"]
        self.assertTrue([note for note in notes if note["kind"] == "drop" and "lost while dowse was busy" in note["text"]], notes)
