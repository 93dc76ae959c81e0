"""Probes in C lose nothing to signal handlers, the ends of threads, failed runs or damaged logs."""

import os
import struct

from support import dowse, program
from test_c_probes import ProbeCase, shop

JUMPS, CALM_CALLS = 300, 500
MARK = 0x5A5B5C5D00000000


class Firings(ProbeCase):
    def profile(self, *words):
        result = self.succeed("run", "-u", "profile", "-p", "-o table", "--", program("c_left.c"), *words)
        rows = [line.split() for line in (self.folder / "table").read_text().splitlines()[1:]]
        return result, {name: (int(calls), float(total), float(own)) for calls, total, own, name in rows}

    def test_probes_go_on_after_a_handler_jumps_out_of_an_action(self):
        for stack in ("own", "alternate"):
            with self.subTest(stack):
                result, rows = self.profile("jumps", stack)
                self.assertEqual(rows["calm"][0], CALM_CALLS)
                self.assertIn(rows["spin"][0] - int(result.stdout), range(JUMPS + 1))
                for name, (_, total, own) in rows.items():
                    self.assertTrue(0 <= own <= total <= rows["main"][1], (name, rows))
                self.assertRegex(result.stderr, r"\d+ firings were left half-way")

    def test_quick_and_nested_probes_survive_those_jumps(self):
        probes = self.source("""probe thread {
            long calms, unpaired;
            probe "calm" {
#pragma nofloat
                on_entry calms++;
            }
            probe "spin" {
                long has_begun;
                probe "cleanup" { on_entry calms--; }
                on_entry has_begun = 1;
                on_exit unpaired += !has_begun;
            }
            on_exit printf("%ld %ld\\n", calms, unpaired);
        }""")
        result = self.succeed("run", "-u", probes, "--", program("c_left.c"), "jumps", "own")
        self.assertEqual(result.stdout.splitlines()[-1], f"{CALM_CALLS} 0")

    def test_every_round_of_key_destructors_fires(self):
        result, rows = self.profile("keys")
        self.assertEqual((rows["cleanup"][0], result.stderr), (int(result.stdout), ""))


class Logs(ProbeCase):
    def log(self, count, *options):
        probes = self.source(f"probe program {{ on_entry for (long i = 0; i < {count}; i++) log({MARK} + i); }}")
        return self.succeed("run", "-u", probes, "-s", "64k", *options, "--", shop())

    def report(self, content):
        (self.folder / "damaged.apd").write_bytes(content)
        result = dowse("report", "damaged.apd", cwd=self.folder)
        return [int(line) - MARK for line in result.stdout.split()], result.stderr

    def test_an_earlier_log_outlives_runs_that_fail_or_log_nothing(self):
        self.log(3, "-n", "2")
        files = lambda: {path.name: path.read_bytes() for path in self.folder.glob("shop.apd*")}
        earlier = files()
        late_failure = self.source('probe program { on_entry { log(1); ap_Error(ap_FatalSev, "no"); } }', "fails.apc")
        for words in (["trace", "-p", "no_such_function"], [late_failure, "-n", "3"]):
            self.assertNotEqual(dowse("run", "-u", *words, "--", shop(), cwd=self.folder).returncode, 0)
            self.assertEqual(files(), earlier)
        for options in ([], ["-d", "shop.apd"]):
            self.assertIn("still the log of an earlier run", self.log(0, *options).stderr)
            self.assertEqual(files(), earlier)
        self.log(1, "-n", "2")
        self.assertEqual((self.succeed("report", "shop.apd").stdout, set(files())), (f"{MARK}\n", set(earlier)))

    def test_a_damaged_log_gives_what_is_whole_and_says_so(self):
        self.log(400)
        whole, every = (self.folder / "shop.apd").read_bytes(), list(range(400))
        self.assertEqual(self.report(whole), (every, ""))
        place = lambda number: whole.index(struct.pack("<q", MARK + number))
        values, said = self.report(whole[:place(250) + 4])
        self.assertEqual((values, "cut short" in said), (every[:250], True))

        def flip(offset):
            return self.report(whole[:offset] + bytes([whole[offset] ^ 8]) + whole[offset + 1:])

        for offset in range(place(7) - 16, place(7) + 8, 2):
            values, said = flip(offset)
            self.assertEqual((values, "damaged" in said), (every[:7] + every[8:], True), offset)
        chunk = place(0) - place(0) % 4096
        header, catalogue, symbol = 28, 4096 + 20, whole.index(b"\0pack\0") + 1
        for offset in (header, catalogue, symbol, chunk - 4096 + 80, chunk + 4, chunk + 8, chunk + 12, chunk + 16):
            values, said = flip(offset)
            self.assertTrue(set(values) <= set(every) and ("damaged" in said or (offset, values) == (chunk + 8, every)), offset)
        values, said = self.report(whole[:chunk] + bytes(4096) + whole[chunk + 4096:])
        self.assertEqual((values[-1], "damaged" in said), (399, True))

    def test_a_ring_opens_without_one_of_its_files(self):
        self.log(4000, "-n", "2")
        os.remove(self.folder / "shop.apd.1")
        result = self.succeed("report", "shop.apd")
        self.assertEqual((result.stdout.split()[0], "missing" in result.stderr), (str(MARK), True))
