"""dowse record: Trace Symbol, the nesting of calls, instruments' tracks, and the file's safety."""

import os
import random
import signal
import time
from collections import Counter

from recordings import RecordingCase
from support import DOWSE, ROOT, dowse, program

HEAP = """#pragma instrument allocations heap(key pointer address, weight bytes size, name string class)
#pragma instrument point mark(string text)
pid$target::r_take:entry { heap_alloc(arg0, arg1, arg1 % 2 ? "odd" : "even"); }
pid$target::r_give:entry { heap_free(arg0); }
pid$target::r_say:entry { mark(arg0); }
"""


class Symbols(RecordingCase):
    def test_a_call_has_its_caller_argument_result_and_stack(self):
        path = self.record("--symbol", "recorded:r_pair", "--", program("recorded.c"), "pairs", 3)
        events = self.events(path, "--stacks")
        self.assertEqual([event["values"] for event in events],
                         [{"caller": "r_worker", "argument": hex(i), "result": hex(4 * i + 3)} for i in range(3)])
        stack = events[0]["stack"]
        self.assertEqual([frame["function"] for frame in stack[:3]], ["r_pair", "r_worker", "main"])
        source = (ROOT / "tests/programs/recorded.c").read_text().splitlines()
        self.assertIn("r_pair(i)", source[stack[1]["line"] - 1])
        self.assertTrue(all(module["build_id"] for module in self.json(path)["modules"]))

    def test_no_stacks_keeps_the_caller(self):
        path = self.record("--symbol", "r_leaf", "--no-stacks", "--", program("recorded.c"), "pairs", 2)
        self.assertEqual([(event["values"]["caller"], event["stack"]) for event in self.events(path, "--stacks")],
                         [("main", [])] + [("r_pair", [])] * 4)

    def test_calls_in_loops_keep_their_own_values_and_their_order(self):
        path = self.record("--symbol", "r_leaf", "--symbol", "r_triple", "--no-stacks", "--", program("recorded.c"),
                           "bursts", 150)
        loops = [("burst", "r_leaf", 2), ("burst", "r_triple", 3), ("other_burst", "r_leaf", 2)]
        expected = [(name, {"caller": caller, "argument": hex(x), "result": hex(factor * x)}) for i in range(150)
                    for caller, name, factor in loops for x in range(1000 * i, 1001 * i)]
        events = self.events(path, "--limit", 100000)
        self.assertEqual(len(events), 2 * len(expected))
        for tid in {event["tid"] for event in events}:
            own = [event for event in events if event["tid"] == tid]
            self.assertTrue([(event["name"], event["values"]) for event in own] == expected)
            self.assertTrue(all(a["time"] + a["duration"] < b["time"] for a, b in zip(own, own[1:])))
        # Two moments of a thread that the clock cannot tell apart are moved a nanosecond or two.
        self.assertTrue(all(a["time"] <= b["time"] + 10 for a, b in zip(events, events[1:])))

    def test_a_handler_that_interrupts_a_firing_keeps_the_times_of_its_calls(self):
        path = self.record("--symbol", "r_leaf", "--symbol", "spin_5us", "--", program("recorded.c"), "interrupted", 300)
        durations = [event["duration"] for event in self.events(path, "--name", "spin_5us", "--limit", 100000)]
        self.assertEqual(len(durations), int(self.printed))
        self.assertGreater(min(durations), 4900)

    def test_threads_and_tail_calls_nest_and_nothing_is_lost(self):
        path = self.record("--symbol", "r_[ptl]*", "--no-stacks", "-x", "bufsize=64k", "--", program("recorded.c"),
                           "threads", 50000)
        calls = {"r_pair": 1, "r_pair;r_leaf": 1, "r_pair;r_tail": 1, "r_pair;r_tail;r_leaf": 1}
        self.assertEqual(self.tree(path), dict.fromkeys(calls, 150000))
        self.assertEqual(sorted(row["count"] for row in self.track(path)["summary"]["threads"]), [200000, 400000])

    def test_tail_calls_that_lead_back_into_a_function_nest(self):
        path = self.record("--symbol", "r_again", "--", program("recorded.c"), "again", 2, 0, 1)
        self.assertEqual(self.tree(path), {"r_again": 3, "r_again;r_again": 2, "r_again;r_again;r_again": 1})
        self.assertEqual({(event["state"], event["values"]["result"]) for event in self.events(path)},
                         {("whole", "0x7")})
        self.assertEqual(self.track(path)["unmatched"], 0)

    def test_a_long_chain_of_tail_calls_matches_every_return(self):
        path = self.record("--symbol", "r_again", "--", program("recorded.c"), "again", 99, 99)
        waiting = 26  # in one frame; the other jumps return at once, with no result
        self.assertEqual(Counter((event["state"], event["values"].get("result")) for event in self.events(path)),
                         {("whole", "0x7"): 2 * (waiting + 1), ("unread", None): 2 * (99 - waiting)})
        self.assertEqual(self.track(path)["unmatched"], 0)

    def test_drops_are_stored_and_leave_the_nesting_sound(self):
        path = self.record("--symbol", "r_[pl]*", "-x", "bufpolicy=switch", "-x", "bufsize=4k", "--",
                           program("recorded.c"), "pairs", 200000)
        self.assertGreater(sum(note["count"] for note in self.json(path)["notes"] if note["kind"] == "drop"), 0)
        self.assertLessEqual(set(self.tree(path)), {"r_pair", "r_leaf", "r_pair;r_leaf"})
        self.assertIn("bufsize", self.report(path))

    def test_exceptions_unwind_the_tree(self):
        path = self.record("--symbol", "exceptions:t_*", "--", program("exceptions.cc"))
        chain = ["t_catch", "t_rethrow", "t_guarded", "t_early_call", "t_throw"]
        self.assertEqual(self.tree(path), {";".join(chain[:i + 1]): 6000 for i in range(5)})
        unwound = Counter(event["name"] for event in self.events(path) if event["state"] == "unwound")
        self.assertEqual(unwound, {"t_rethrow": 1000, "t_guarded": 2000, "t_early_call": 2000, "t_throw": 2000})

    def test_longjmp_unwinds_the_tree(self):
        path = self.record("--symbol", "longjmp:t_*", "--", program("longjmp.c"))
        expected = {"t_attempt": 6000, "t_attempt;t_attempt": 6000}
        expected |= {"t_attempt;t_attempt" + ";t_descend" * (depth + 1): 600 * (10 - depth) for depth in range(10)}
        self.assertEqual(self.tree(path), expected)
        whole = Counter(event["name"] for event in self.events(path) if event["state"] == "whole")
        self.assertEqual(whole, {line.split()[1]: int(line.split()[3]) for line in self.printed.splitlines()[:2]})

    def test_an_inlined_call_ends_without_a_result(self):
        path = self.record("--symbol", "r_inlined", "--symbol", "r_leaf", "--", program("recorded.c"), "inlined", 5)
        self.assertEqual(self.tree(path), {"r_inlined": 5, "r_inlined;r_leaf": 5})

    def test_two_names_for_one_function_end_together(self):
        path = self.record("--symbol", "r_leaf", "--symbol", "twin", "--", program("recorded.c"), "pairs", 2)
        self.assertEqual((sorted(self.tree(path).values()), self.track(path)["unmatched"]), ([5, 5], 0))
        self.assertNotIn("unwound", [event["state"] for event in self.events(path)])

    def test_deep_recursion_counts_its_time_once(self):
        path = self.record("--symbol", "r_deep", "--no-stacks", "--", program("recorded.c"), "deep", 20000)
        summary = self.track(path)["summary"]
        self.assertEqual((summary["count"], summary["names"][0]["time"]), (20001, summary["longest"]))
        self.assertEqual(self.events(path, "-n", "1")[0]["values"]["result"], hex(20000))

    def test_under_records_only_within_the_function(self):
        path = self.record("--symbol", "r_leaf", "--symbol", "r_tail", "--under", "r_tail", "--", program("recorded.c"),
                           "pairs", 7)
        self.assertEqual(self.tree(path), {"r_tail": 7, "r_tail;r_leaf": 7})
        self.assertEqual({event["state"] for event in self.events(path)}, {"whole"})

    def test_follow_takes_in_children(self):
        path = self.record("--symbol", "r_pair", "--follow", "--", program("recorded.c"), "child", 5)
        self.assertEqual(self.counts(path), {"r_pair": 10})
        self.assertEqual(len({thread["pid"] for thread in self.json(path)["threads"]}), 2)

    def test_attaches_for_a_while_and_can_be_read_meanwhile(self):
        target = self.start(program("recorded.c"), "forever", 10)
        target.stdout.readline()
        self.assertGreater(self.counts(self.record("--symbol", "r_pair", "-p", target.pid, "--duration", "100ms"))["r_pair"], 0)
        live = self.folder / "live.dowse"
        recorder = self.start(DOWSE, "record", "--symbol", "r_pair", "-p", target.pid, "-o", live)
        while not (live.exists() and "r_pair" in dowse("report", live).stdout):
            self.assertIsNone(recorder.poll())
        self.assertFalse(self.json(live)["complete"])
        recorder.send_signal(signal.SIGINT)
        self.assertEqual(recorder.wait(30), 0)
        self.assertTrue(self.json(live)["complete"])
        self.assertIsNone(target.poll())

    def test_a_ring_keeps_what_led_up_to_a_crash(self):
        path = self.record("--symbol", "r_pair", "--ring", "32k", "--", program("recorded.c"), "crash", 300000)
        track = self.track(path, "--view", "events")
        self.assertGreater(track["overwritten"], 0)
        self.assertEqual([int(event["values"]["argument"], 16) for event in track["events"]],
                         list(range(track["overwritten"], 300000)))
        self.assertLess(path.stat().st_size, 40000)


class Instruments(RecordingCase):
    def test_points_logs_values_and_aggregations(self):
        mine = self.instrument("""#pragma instrument name "Mine"
            #pragma instrument point said(string text, \\
                int length, symbol from)
            #pragma instrument value size(weight bytes length)
            pid$target::r_say:entry { this->n = arg0 ? strlen(copyinstr(arg0)) : 0; said(arg0, -this->n, ucaller); size(this->n); }
            pid$target::r_say:entry /arg0/ { printf("got %s\\n", copyinstr(arg0)); @words[copyinstr(arg0)] = count(); }
            END { printf("done"); }""")
        path = self.record("-i", mine, "--", program("recorded.c"), "say", "one", "three", "one")
        self.assertEqual([tuple(event["values"].values()) for event in self.events(path, "-i", "mine/said")],
                         [("one", -3, "main"), ("three", -5, "main"), ("one", -3, "main"), ("", 0, "main")])
        self.assertEqual([event["values"]["text"] for event in self.events(path, "-i", "mine/log")],
                         ["got one", "got three", "got one", "done"])
        self.assertEqual(self.events(path, "-i", "mine/log", "--stacks")[0]["stack"][1]["function"], "main")
        self.assertEqual(self.track(path, "-i", "mine/size")["summary"]["greatest"], 5)
        stored = self.json(path)["instruments"][0]
        self.assertEqual((stored["name"], stored["source"]), ("Mine", mine.read_text()))
        self.assertEqual(stored["aggregations"][0]["rows"], [{"keys": ["one"], "value": 2}, {"keys": ["three"], "value": 1}])

    def test_each_instrument_has_its_own_names(self):
        script = "#pragma instrument point seen(%s value)\npid$target::r_leaf:entry { self->x = %s; @n = count(); }\n" \
                 "pid$target::r_leaf:return { seen(self->x); }"
        path = self.record("-i", self.instrument(script % ("int", "arg0"), "a"),
                           "-i", self.instrument(script % ("string", "probefunc"), "b"), "--", program("recorded.c"), "pairs")
        self.assertEqual([self.events(path, "-i", name)[0]["values"]["value"] for name in "ab"], [-1, "r_leaf"])
        self.assertEqual([each["aggregations"][0]["rows"][0]["value"] for each in self.json(path)["instruments"]], [1, 1])

    def test_keyed_intervals_end_long_after_they_begin(self):
        mine = self.instrument("""#pragma instrument interval held(key int slot) -> (string by)
            pid$target::r_take:entry { held_begin(arg0); }
            pid$target::r_give:entry { held_end(arg0, probefunc); }""")
        events = self.events(self.record("-i", mine, "--", program("recorded.c"), "heap", 20000))
        self.assertEqual([event["values"]["by"] for event in events],
                         [None if i % 4 == 2 else "r_give" for i in range(1, 20001)])

    def test_allocations_give_total_live_and_growth(self):
        path = self.record("-i", self.instrument(HEAP), "--", program("recorded.c"), "heap", 20000)
        pause = f"{self.events(path, '-i', 'mine/mark')[0]['time']}ns"
        track = self.track(path)
        self.assertEqual((track["summary"]["weight"], track["summary"]["live_weight"], track["peak"]),
                         (sum(range(20001)), sum(range(2, 20001, 4)), sum(range(2, 20001, 2))))
        self.assertEqual(self.counts(path), {"odd": 10000, "even": 10000})
        self.assertEqual(self.track(path, "--to", pause)["summary"]["live_weight"], sum(range(2, 20001, 2)))
        growth = self.tree(path, "--from", pause, "--measure", "growth", view="flat", field="self")
        self.assertEqual(growth["r_take"], -sum(range(4, 20001, 4)))

    def test_exit_stops_the_recording_with_its_status(self):
        mine = self.instrument("pid$target::r_nap:entry { exit(3); }")
        self.assertTrue(self.json(self.record("-i", mine, "--", program("recorded.c"), "forever", 1, status=3))["complete"])

    def test_the_library_has_the_users_own(self):
        folder = self.folder / "dowse/instruments"
        folder.mkdir(parents=True)
        (folder / "hello.d").write_text('#pragma instrument description "Says hello."\nBEGIN { printf("hello"); }')
        (folder / "broken.d").write_text("#pragma instrument pont x()")
        environment = {**os.environ, "XDG_CONFIG_HOME": str(self.folder)}
        listed = dowse("record", "--list", env=environment)
        self.assertRegex(listed.stdout, r"hello +Says hello\. \(yours\)")
        for built_in in (ROOT / "instruments").glob("*.d"):
            self.assertIn(f"  {built_in.stem} ", listed.stdout)
        self.assert_refused(listed, 0, "broken.d:1: unknown instrument pragma 'pont'", "did you mean 'point'?")
        dowse("record", "-i", "hello", "--", "true", env=environment, cwd=self.folder)
        self.assertIn("hello", self.report(self.folder / "run.dowse", "-i", "hello/log"))

    def test_the_small_built_in_instruments(self):
        path = self.record("-i", "exceptions", "--", program("exceptions.cc"))
        self.assertEqual(self.counts(path), {"St13runtime_error": 2000})
        path = self.record("-i", "environment", "--", "env", "-u", "UNLIKELY_NAME")
        self.assertEqual(self.counts(path, "-i", "environment/change"), {"UNLIKELY_NAME": 1})

    def test_mistakes_are_named_and_leave_no_file(self):
        point = "#pragma instrument point seen(int x)\n"
        for text, phrase in [
                ("\n#pragma instrument point a(strng x)", "mine.d:2: unknown column type 'strng'"),
                ("#pragma instrument value a(int x)", "put 'weight' before"),
                ("#pragma instrument point a(int x) -> (int y)", "only intervals and calls"),
                ("#pragma instrument point a(int x, int x)", "already has a column 'x'"),
                (point + "BEGIN { seen(1, 2); }", "mine.d:2:9: error: seen() takes 1 argument"),
                (point + 'BEGIN { seen("a"); }', "takes an integer or a pointer"),
                (point + "BEGIN { sean(1); }", "did you mean 'seen'?"),
                ("BEGIN { speculate(1); trace(1); }", "--ring")]:
            with self.subTest(phrase):
                result = dowse("record", "-i", self.instrument(text), "-o", self.folder / "x", "--", "true")
                self.assert_refused(result, 1, phrase)
                self.assertFalse((self.folder / "x").exists())


class Files(RecordingCase):
    def test_bad_command_lines(self):
        for words, status, phrase in [
                (["--symbol", "r_leaf"], 2, "nothing to record"),
                (["--symbl", "x"], 2, "did you mean --symbol?"),
                (["--duration", "soon", "true"], 2, "takes a time"),
                (["--ring", "1", "true"], 2, "at least 4k"),
                (["-i", "enviroment", "true"], 1, "did you mean 'environment'?"),
                (["--symbol", "-[Word", "true"], 1, "is not a method"),
                (["--symbol", "r_laef", program("recorded.c")], 1, "did you mean 'r_leaf'"),
                (["--symbol", "nothing_is_near", program("recorded.c")], 1, "'nothing_is_near'\n  -Z waits"),
                (["--symbol", "a:entry{exit(7);}b", "true"], 1, "no function matches"),
                (["--symbol", "malloc", "-o", "no/such/folder", "true"], 1, "cannot create")]:
            with self.subTest(words):
                self.assert_refused(dowse("record", *words, cwd=self.folder), status, phrase)
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_never_overwrites_unasked(self):
        (self.folder / "run.dowse").write_text("precious")
        self.assert_refused(dowse("record", "-i", "environment", "-o", "run.dowse", "--", "touch", "ran", cwd=self.folder),
                            1, "exists already", "--force")
        self.assertEqual(dowse("record", "-i", "environment", "--", "true", cwd=self.folder).returncode, 0)
        self.assert_refused(dowse("report", "run-2.dowse", "-o", "run.dowse", cwd=self.folder), 1, "exists already")
        self.assertEqual(sorted(path.name for path in self.folder.iterdir()), ["run-2.dowse", "run.dowse"])
        self.assertEqual((self.folder / "run.dowse").read_text(), "precious")

    def test_a_full_disk_is_an_error(self):
        self.assert_refused(dowse("record", "-i", "environment", "-o", "/dev/full", "--", "true"), 1, "No space left")

    def test_a_killed_recorder_leaves_a_file_that_opens(self):
        chance = random.Random(7)
        for run in range(100):
            target = self.start(program("recorded.c"), "forever", 20000)
            target.stdout.readline()
            path = self.folder / f"{run}.dowse"
            recorder = self.start(DOWSE, "record", "--symbol", "r_*", "--no-stacks", "-p", target.pid, "-o", path)
            while not path.exists():
                self.assertIsNone(recorder.poll())
                time.sleep(0.001)
            time.sleep(0.3 * chance.random() ** 4)
            recorder.kill()
            recorder.wait()
            self.assertIsNone(target.poll())
            target.kill()
            self.assert_refused(dowse("report", path, "--view", "top-down", "--min-duration", "1ns"), 0, "cut off")

    def test_a_cut_file_opens_and_a_damaged_one_is_refused(self):
        whole = self.record("--symbol", "r_*", "--", program("recorded.c"), "pairs", 3000).read_bytes()
        path, chance = self.folder / "other.dowse", random.Random(1)
        for size in [16, 17, len(whole) - 1, *chance.sample(range(16, len(whole)), 20)]:
            path.write_bytes(whole[:size] + bytes(size % 2 * 5000))
            self.assert_refused(dowse("report", path, "--view", "events", "-n", "5"), 0)
        for place in chance.sample(range(16, len(whole)), 40):
            path.write_bytes(whole[:place] + bytes([whole[place] ^ 16]) + whole[place + 1:])
            self.assert_refused(dowse("report", path), 1, "is damaged")
        for contents, phrase in [(b"", "it is empty"), (b"hello, this is some text", "is not a recording"),
                                 (whole[:8] + b"\2" + whole[9:], "newer dowse")]:
            path.write_bytes(contents)
            self.assert_refused(dowse("report", path), 1, phrase)

    def test_format_version_1_still_opens(self):
        """It was made from HEAP and `--symbol r_nap`, on `recorded heap 100`."""
        path = ROOT / "tests/data/version-1.dowse"
        self.assertEqual(self.track(path)["summary"]["live_weight"], sum(range(2, 101, 4)))
        self.assertEqual([(event["values"]["argument"], event["stack"][2]["function"])
                          for event in self.events(path, "-i", "symbols", "--stacks")], [(hex(20000), "main")] * 2)
