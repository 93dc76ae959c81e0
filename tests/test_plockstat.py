"""The plockstat provider."""

import re

import support
from support import program

WATCH = "pid$target:a.out:watch:entry { lock = arg0; }"
EVENTS = WATCH + 'plockstat$target::: /arg0 == lock/ { printf("%s %s %d %d\\n", tid == pid ? "main" : "rival", probename, arg1, arg2); }'


class Plockstat(support.TestCase):
    def assert_events(self, mode, *expected):
        for suffix in "", "-static":
            with self.subTest(suffix):
                self.assertEqual(self.output(EVENTS, "--", f"{program('locks.c')}{suffix}", mode).strip().splitlines(), list(expected))

    def test_a_contended_mutex(self):
        self.assert_events("mutex", "main mutex-acquire 0 0", "rival mutex-block 0 0", "rival mutex-blocked 0 0",
                           "rival mutex-error 110 0", "rival mutex-block 0 0", "main mutex-release 0 0",
                           "rival mutex-blocked 1 0", "rival mutex-acquire 0 0", "rival mutex-release 0 0")

    def test_a_contended_read_write_lock(self):
        self.assert_events("rwlock", "main rw-acquire 1 0", "rival rw-block 1 0", "rival rw-blocked 1 0",
                           "rival rw-error 1 110", "rival rw-block 0 0", "main rw-release 1 0", "rival rw-blocked 0 1",
                           "rival rw-acquire 0 0", "rival rw-release 0 0")

    def test_recursion_errors_and_conditions(self):
        self.assert_events("kinds", "main mutex-acquire 0 0", "main mutex-acquire 1 0", "main mutex-release 1 0",
                           "main mutex-release 0 0", "main mutex-error 1 0", *["main mutex-acquire 0 0", "main mutex-release 0 0"] * 2)

    def test_counts_are_exact_under_contention(self):
        script = WATCH + '''
            plockstat$target:::mutex-acquire /arg0 == lock && holders++/ { @["overlap"] = count(); }
            plockstat$target:::mutex-release /arg0 == lock/ { holders--; }
            plockstat$target:::mutex-* /arg0 == lock/ { @[probename] = count(); }'''
        words = self.output(script, "--", program("locks.c")).split()
        counts = dict(zip(words[::2], words[1::2]))
        self.assertEqual(counts.pop("mutex-block", 0), counts.pop("mutex-blocked", 0))
        self.assertEqual(counts, {"mutex-acquire": "400000", "mutex-release": "400000"})

    def test_hold_times_by_stack(self):
        output = self.output('''
            plockstat$target:::mutex-acquire { self->since[arg0] = timestamp; }
            plockstat$target:::mutex-release /self->since[arg0]/ {
                @[ustack(3)] = sum(timestamp - self->since[arg0]); self->since[arg0] = 0; }''', "--", program("locks.c"), "hold")
        for function in "hold_long", "hold_briefly":
            held = re.search(rf"{function} (\d+)", output)[1]
            seen = re.search(rf"mutex_unlock\s+locks`{function}\S+\s+locks`main\S+\s+(\d+)", output)[1]
            self.assertAlmostEqual(int(seen) / int(held), 1, delta=0.1)
