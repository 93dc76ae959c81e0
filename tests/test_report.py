"""dowse report and dowse diff: views, filters, and exports as other tools read them."""

import csv
import io
import json
import os
import re
import unittest
from collections import Counter
from xml.etree import ElementTree

from recordings import RecordingCase
from support import ROOT, dowse, need, program, run

HOSTILE = ["=cmd|' /C calc'!A0", '<b a="1">&amp;]]>', "\033[2J\033]0;x\007", 'two\nlines, "quoted"; 3', "\udcff\udcfe", "\uffff"]
SAYINGS = "#pragma instrument interval said(name string text)\npid$target::r_say:entry { said_ended(5, arg0); }"


def outline_of(element):
    return [(child.get("text"), *([outline_of(child)] if len(child) else [])) for child in element]


class Views(RecordingCase):
    def pairs(self, count=10000):
        return self.record("--symbol", "r_[ptlw]*", "--", program("recorded.c"), "threads", count)

    def test_the_three_trees_agree(self):
        path = self.record("--symbol", "r_[ptl]*", "--", program("recorded.c"), "threads", 10)
        self.assertEqual(self.tree(path, view="flat"), {"r_pair": 30, "r_tail": 30, "r_leaf": 60})
        self.assertEqual(self.tree(path, view="bottom-up"), {"r_pair": 30, "r_tail": 30, "r_tail;r_pair": 30, "r_leaf": 60,
                         "r_leaf;r_pair": 30, "r_leaf;r_tail": 30, "r_leaf;r_tail;r_pair": 30})
        total = self.tree(path, field="total")["r_pair"]
        for view in "top-down", "bottom-up", "flat":
            self.assertEqual(sum(self.tree(path, view=view, field="self").values()), total)
        self.assertEqual(self.tree(path, "--depth", "1", field="self"), {"r_pair": total})
        self.assertEqual(self.tree(path, "--focus", "r_tail"), {"r_tail": 30, "r_tail;r_leaf": 30})
        self.assertEqual(sum(int(line.split()[1]) for line in self.report(path, "--format", "folded").splitlines()), total)
        by_stack = self.tree(path, "--by-stack", "--hide-system", "--name", "r_pair")
        self.assertEqual(by_stack["_start;main;r_worker;r_pair"], 20)

    def test_filters_agree_with_the_events(self):
        path = self.pairs()
        events = self.events(path)
        start, end = sorted([events[9000]["time"], events[100000]["time"]])
        tid = events[-1]["tid"]
        for words, keeps in [
                ([], lambda event: True),
                (["--from", f"{start}ns", "--to", f"{end}ns"], lambda event: event["time"] < end and event["time"] + event["duration"] > start),
                (["--thread", tid], lambda event: event["tid"] == tid),
                (["--depth", "2"], lambda event: event["depth"] < 2),
                (["--min-duration", "300ns"], lambda event: event["duration"] >= 300),
                (["--text", "R_TAIL"], lambda event: event["name"] == "r_tail"),
                (["--text", "0x270"], lambda event: any("0x270" in value for value in event["values"].values()))]:
            with self.subTest(words):
                self.assertEqual(self.counts(path, *words), Counter(event["name"] for event in events if keeps(event)))
        slowest = sorted(events, key=lambda event: -event["duration"])[:30]
        self.assertEqual(self.events(path, "--sort", "-duration", "-n", "30"), slowest)
        self.assertEqual(self.events(path, "--sort", "-time", "-n", "3"), events[:-4:-1])

    def test_senseless_requests_are_refused(self):
        path = self.pairs(1)
        for words, phrase in [(["-i", "nothing"], "it has symbols/calls"), (["--format", "xml"], "one of text, json"),
                              (["--sort", "colour"], "no column 'colour'"), (["--from", "2", "--to", "1"], "ends before"),
                              (["--format", "folded", "--view", "events"], "has no events view"),
                              (["--thread", "1"], "no thread 1"), (["--measure", "live"], "only allocations")]:
            with self.subTest(words):
                self.assert_refused(dowse("report", path, *words, "-o", self.folder / "out"), 2, phrase)
                self.assertFalse((self.folder / "out").exists())


class Exports(RecordingCase):
    def export(self, path, kind, *arguments):
        self.report(path, "--format", kind, "-f", "-o", self.folder / kind, *arguments)
        return self.folder / kind

    def outline(self, path, *arguments):
        need("xmllint")
        exported = self.export(path, "opml", *arguments)
        self.assertEqual(run(["xmllint", "--noout", exported]).stderr, "")
        return ElementTree.parse(exported).find("body")

    def test_the_zoo_nests_as_its_source_does(self):
        path = self.record("--symbol", "*[Animal *]", "--symbol", "-[Dog *]", "--symbol", "scene_*", "--",
                           program("objc_zoo.m"), 3)
        main, *walkers = self.outline(path)[0]
        scenes = {scene.get("text"): scene for scene in main}
        speak = ("-[Animal speak]", [("-[Animal legs]",)])
        self.assertEqual(outline_of(scenes["scene_plain"]), [speak, *[("-[Dog speak]", [speak])] * 3,
                         ("-[Animal eat:times:]",), ("-[Animal(Tricks) roll_over:]",)])
        self.assertEqual(outline_of(scenes["scene_nil"]), [("-[nil legs]",)] * 5)
        escapes = [node for node in scenes["scene_exception"].iter() if "Animal" in node.get("text")]
        self.assertEqual([(node.get("text"), node.get("depth"), node.get("state")) for node in escapes],
                         [("-[Animal escape:]", depth, "unwound") for depth in "123"] + [("-[Animal legs]", "1", None)])
        self.assertEqual(scenes["scene_exception"][-1].get("text"), "-[Animal legs]")
        self.assertEqual(sorted([node.get("class") for node in walker if node.get("text") == "-[Animal step]"]
                                for walker in walkers), [["Animal"] * 3, ["Dog"] * 3])
        dog = scenes["scene_plain"][1]
        self.assertEqual((dog[0].get("class"), dog[0].get("self")), ("Dog", dog.get("self")))

    def test_a_deep_outline_is_valid(self):
        path = self.record("--symbol", "r_deep", "--", program("recorded.c"), "deep", 400)
        self.assertEqual(len(self.outline(path).findall(".//outline[@text='r_deep']")), 401)

    def test_traced_strings_stay_text(self):
        path = self.record("-i", self.instrument(SAYINGS), "--", program("recorded.c"), "say", *HOSTILE)
        self.assertEqual([event["name"] for event in self.events(path)][:4], HOSTILE[:4])
        self.assertEqual([node.get("text") for node in self.outline(path)[0][0]][:2], HOSTILE[:2])
        rows = list(csv.DictReader(io.StringIO(self.report(path, "--format", "csv"), newline="")))
        self.assertEqual([rows[i]["text"] for i in (0, 1, 3)], ["'" + HOSTILE[0], HOSTILE[1], HOSTILE[3]])
        folded = self.report(path, "--format", "folded").splitlines()
        self.assertEqual([line.count(";") for line in folded], [0] * 7)
        for view in "summary", "events", "top-down":
            for kind in "text", "csv", "json":
                self.assertNotRegex(self.report(path, "--format", kind, "--view", view), "[\033\007]")
        self.assertNotRegex(dowse("diff", path, path).stdout, "[\033\007]")

    def test_pprof_reads_the_same_totals(self):
        need("go")
        path = self.record("--symbol", "r_[ptl]*", "--", program("recorded.c"), "threads", 500)
        exported = self.export(path, "pprof")
        for sample, unit, field in ("calls_time", ["-unit=ns"], "self"), ("calls_count", [], "count"):
            top = run(["go", "tool", "pprof", "-top", "-nodefraction=0", "-symbolize=none", f"-sample_index={sample}",
                       *unit, exported], timeout=120)
            rows = re.findall(r"^ *(\d+)(?:ns)? .* (r_\w+)$", top.stdout, re.MULTILINE)
            self.assertEqual({name: int(value) for value, name in rows}, self.tree(path, view="flat", field=field), top.stderr)

    def test_perfetto_counts_the_same_slices(self):
        engine = os.environ.get("PERFETTO_ENGINE")
        if not engine:
            raise unittest.SkipTest("PERFETTO_ENGINE does not name a folder with Perfetto's engine_bundle.js")
        need("node")
        overlapping = self.instrument("""#pragma instrument interval held(key int slot)
            pid$target::t_throw:entry { held_begin(arg0); held_end(arg0 - 3); }""")
        path = self.record("--symbol", "exceptions:t_*", "-i", overlapping, "--", program("exceptions.cc"))
        events = self.events(path, "-i", "symbols") + self.events(path, "-i", "mine")
        query = "select count(*) || ' ' || sum(dur) || ' ' || sum(depth * (category = 'symbols/calls')) from slice"
        answer = run(["node", ROOT / "tests/perfetto_query.js", engine, self.export(path, "perfetto"), query])
        self.assertEqual(answer.stdout.split(), [str(len(events)), str(sum(event["duration"] for event in events)),
                                                 str(sum(event["depth"] for event in events))], answer.stderr)


class Diff(RecordingCase):
    def test_the_threshold_decides(self):
        before, after = (self.record("--symbol", "r_pair", "--", program("recorded.c"), "pairs", count, name=str(count))
                         for count in (100, 120))
        for words, status in [([], 0), (["--threshold", "10%"], 1), (["--threshold", "20"], 0)]:
            result = dowse("diff", before, after, "--measure", "count", *words)
            self.assertEqual(result.returncode, status, result.stdout)
            self.assertRegex(result.stdout, r"100 +120 +\+20\.0%.* r_pair")
        self.assertEqual(dowse("diff", after, before, "--measure", "count", "--threshold", "0").returncode, 0)

    def test_a_file_that_was_cut_off_does_not_pass_a_threshold(self):
        whole = self.record("--symbol", "r_pair", "--", program("recorded.c"), "pairs", 100)
        cut = self.folder / "cut.dowse"
        cut.write_bytes(whole.read_bytes()[:-20])
        self.assertEqual(dowse("diff", whole, cut).returncode, 0)
        self.assert_refused(dowse("diff", whole, cut, "--threshold", "10%"), 2, "is not whole")

    def test_the_states_of_a_profile_add_up_to_its_whole(self):
        path = self.record("--", "python3", "-c", "import time; sum(range(10**7)); time.sleep(0.3)")
        rows = json.loads(dowse("diff", path, path, "--format", "json").stdout)["tracks"][0]["rows"]
        times = {row["name"]: row["time"]["after"] for row in rows}
        self.assertEqual(times["[blocked]"] + times.get("[running]", 0), times["(all)"])

    def test_an_assertion_fails_it(self):
        mine = self.instrument("#pragma instrument assertion large(int x)\npid$target::r_pair:entry /arg0 > 5/ { large(arg0); }")
        good, bad = (self.record("-i", mine, "--", program("recorded.c"), "pairs", count, name=str(count)) for count in (5, 9))
        self.assertIn("3 failed assertions", self.said)
        self.assertEqual([dowse("diff", *files).returncode for files in ((good, bad), (bad, good))], [1, 0])
        other = self.record("-i", "environment", "--", "true")
        self.assert_refused(dowse("diff", good, other), 2, "no track in common")
        self.assert_refused(dowse("diff", good, self.folder / "missing"), 2, "cannot open")
