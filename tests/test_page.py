"""`dowse ui`: what its server refuses, that runs outlive it, and the page itself in Chromium."""

import http.client
import json
import os
import shutil
import signal
import socket
import time
import unittest
import urllib.parse

import kernel
import support

LOOKUPS = {"id": "lookups", "source": "#pragma instrument point lookup(name string variable)\n"
                                      "pid$target:libc:getenv:entry { lookup(arg0); }\n"}


class PageTest(support.TestCase):
    def serve(self, *words, **variables):
        environment = {**os.environ, "XDG_STATE_HOME": str(self.folder), "XDG_CONFIG_HOME": str(self.folder), **variables}
        self.server = self.start(support.DOWSE, "ui", *words, *([] if "BROWSER" in variables else ["--no-browser"]), env=environment, cwd=self.folder)
        self.address = self.server.stdout.readline().strip()
        if not self.address:
            complaint = self.server.stderr.read()
            if "built without its page" in complaint:
                raise unittest.SkipTest("dowse was built without its page, which needs Node.js")
            self.fail(complaint)
        self.url = urllib.parse.urlsplit(self.address)

    def request(self, method, path, body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.url.port, timeout=60)
        self.addCleanup(connection.close)
        connection.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
        response = connection.getresponse()
        response.body = response.read()
        return response

    def call(self, route, **parameters):
        return json.loads(self.request("POST", f"{self.url.path}api/{route}", json.dumps(parameters)).body)

    def until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.05)

    def record(self, command, source=LOOKUPS["source"], settings="", **target):
        run = self.call("record", target={"command": command, **target}, instruments=[{**LOOKUPS, "source": source}],
                        settings=settings)["run"]
        self.addCleanup(self.end_run, run)
        return run

    def end_run(self, run):
        """Its keeper is in a session of its own, where no other clean-up would reach it."""
        try:
            control = os.open(self.folder / f"dowse/runs/{run}/control", os.O_WRONLY | os.O_NONBLOCK)
        except OSError:
            return
        os.write(control, b"\n")
        os.close(control)

    def finish(self):
        self.until(lambda: not any(run["recording"] for run in self.call("runs")["runs"]))


class Guards(PageTest):
    def setUp(self):
        self.serve()

    def test_every_request_needs_the_token(self):
        token = self.url.path.strip("/")
        wrong = token[:-1] + ("0" if token[-1] != "0" else "1")
        for prefix in ["/", f"/{wrong}/", f"/{token[:-1]}/", f"/{token}0/", f"/x/{token}/"]:
            for method, path in [("GET", ""), ("GET", "icon.svg"), ("POST", "api/runs"), ("OPTIONS", "api/runs")]:
                response = self.request(method, prefix + path, "{}")
                self.assertEqual(response.status, 403, prefix + path)
                self.assertNotIn(token.encode(), response.body)

    def test_a_foreign_host_or_origin_is_refused(self):
        path, port = f"{self.url.path}api/runs", self.url.port
        for headers in [{"Host": "example.test"}, {"Host": f"localhost.example.test:{port}"}, {"Origin": "null"},
                        {"Host": f"127.0.0.1:{port}@example.test"}, {"Origin": "http://example.test"},
                        {"Origin": f"http://127.0.0.1:{port + 1}"}]:
            for method in ["POST", "OPTIONS"]:
                response = self.request(method, path, "{}", Access_Control_Request_Method="POST", **headers)
                self.assertEqual(response.status, 403, headers)
                self.assertIsNone(response.getheader("Access-Control-Allow-Origin"))
        tunnel = {"Host": "localhost:7070", "Origin": "http://localhost:7070"}
        self.assertEqual(self.request("POST", path, "{}", **tunnel).status, 200)

    def test_only_the_pages_own_files_are_served(self):
        secret = self.folder / "secret.txt"
        secret.write_text("hidden words")
        for path in ["secret.txt", "../secret.txt", f"../../..{secret}", f"%2e%2e%2f{secret}", str(secret), "api/../icon.svg"]:
            response = self.request("GET", self.url.path + path)
            self.assertIn(response.status, (403, 404), path)
            self.assertNotIn(b"hidden words", response.body)
        page = self.request("GET", self.url.path)
        self.assertEqual(page.status, 200)
        self.assertIn("default-src 'none'", page.getheader("Content-Security-Policy"))
        self.assertNotIn("unsafe", page.getheader("Content-Security-Policy"))
        run = self.record("date")
        self.finish()
        self.assertIn("no frame", self.call("source", run=run, file=str(secret), line=1)["error"]["message"])
        self.assertIn("id", self.call("save-instrument", id="../outside", source="")["error"]["message"])

    def test_it_listens_on_loopback_only(self):
        with open("/proc/net/tcp") as table:
            listening = [fields[1] for fields in map(str.split, table) if fields[3] == "0A"]
        self.assertEqual([place for place in listening if place.endswith(f":{self.url.port:04X}")],
                         [f"0100007F:{self.url.port:04X}"])

    def test_bad_requests_get_reasons(self):
        api = f"{self.url.path}api/"
        self.assertEqual(self.request("GET", api + "record").status, 405)
        self.assertEqual(self.request("POST", api + "check", "[1").status, 400)
        self.assertEqual(self.request("POST", api + "check", Content_Length=str(2 << 20)).status, 413)
        run = self.record("date")
        self.finish()
        for route, parameters in [("events", {"track": 99}), ("events", {"sort": 99}), ("stack", {"stack": -1}),
                                  ("tree", {"view": "sideways"}), ("timeline", {"from": 9, "to": 3}), ("chart", {"run": 77}),
                                  ("open", {"path": str(self.folder)}), ("record", {"instruments": [LOOKUPS]})]:
            self.assertTrue(self.call(route, **{"run": run, **parameters})["error"]["message"], route)
        self.server.send_signal(signal.SIGINT)
        self.assertEqual(self.server.wait(), 0, self.server.stderr.read())


class Runs(PageTest):
    def test_killing_the_server_harms_neither_target_nor_recording(self):
        self.serve()
        script = "echo $GREETING; pwd; grep SigIgn /proc/self/status; read line; echo got $line; read line"
        run = self.record(f"sh -c '{script}'", directory="/usr", environment="GREETING=hello")
        self.until(lambda: "SigIgn" in self.call("output", run=run)["text"])
        self.server.kill()
        self.server.wait()
        self.serve()
        self.assertTrue(self.call("runs")["runs"][0]["recording"])
        self.call("input", run=run, text="on\n")
        self.until(lambda: "got on" in self.call("output", run=run)["text"])
        self.call("stop", run=run)
        self.finish()
        self.assertTrue(self.call("contents", run=run)["complete"])
        words = self.call("output", run=run)["text"].split()
        place = words.index("SigIgn:")
        self.assertEqual(words[place - 2:place], ["hello", "/usr"])
        self.assertEqual(int(words[place + 1], 16) & (1 << signal.SIGPIPE - 1), 0)

    def test_replay_repeats_the_command_its_environment_and_its_input(self):
        self.serve()
        target = {"command": "sh -c 'echo ready; read line; echo $GREETING $line'", "environment": "GREETING=hello"}
        first = self.call("record", target=target, instruments=[LOOKUPS], keep_input=True)["run"]
        self.addCleanup(self.end_run, first)
        self.until(lambda: "ready" in self.call("output", run=first)["text"])
        self.call("input", run=first, text="again\n")
        self.finish()
        second = self.call("replay", run=first, target=target)["run"]
        self.addCleanup(self.end_run, second)
        self.finish()
        self.assertIn("hello again", self.call("output", run=second)["text"])
        self.assertEqual(self.call("contents", run=second)["instruments"][0]["id"], "lookups")

    def test_a_file_is_replaced_only_when_asked_and_never_deleted(self):
        self.serve()
        run = self.record("date")
        self.finish()
        path = self.folder / "kept.dowse"
        path.write_text("precious")
        self.assertTrue(self.call("save", run=run, path=str(path))["error"]["exists"])
        self.assertEqual(path.read_text(), "precious")
        self.assertEqual(self.call("save", run=run, path=str(path), replace=True), {})
        self.assertEqual(self.call("remove", run=self.call("open", path=str(path))["run"]), {})
        self.assertEqual(support.dowse("report", path).returncode, 0)

    def test_the_browser_does_not_get_the_token_on_its_command_line(self):
        browser = self.folder / "browser"
        browser.write_text('#!/bin/sh\n{ echo "$@"; cat "$1"; } >seen.part; mv seen.part seen\n')
        browser.chmod(0o755)
        self.serve(BROWSER=str(browser))
        self.until((self.folder / "seen").exists)
        words, page = (self.folder / "seen").read_text().split("\n", 1)
        self.assertNotIn(self.url.path, words)
        self.assertIn(self.address, page)

    def test_what_keeps_it_from_starting_is_said(self):
        self.serve()
        environment = {**os.environ, "XDG_STATE_HOME": str(self.folder)}
        with socket.create_server(("127.0.0.1", 0)) as taken:
            for arguments, status, said in [(["--port", taken.getsockname()[1]], 1, "port is taken"),
                                            (["--port", "70000"], 2, "--port"), (["none.dowse"], 1, "none.dowse")]:
                result = support.dowse("ui", "--no-browser", *arguments, env=environment)
                self.assertEqual(result.returncode, status)
                self.assertIn(said, result.stderr)


class Ranges(PageTest):
    WRITES = "#pragma instrument point wrote(int size)\npid$target:libc:write:entry { wrote(arg2); %s }\n"

    def setUp(self):
        self.serve()

    def totals(self, run, **filters):
        parts = self.call("aggregations", run=run, instrument=0, **filters).get("aggregations", [])
        return {part["aggregation"]["name"]: part for part in parts}

    def test_aggregations_and_comparisons_follow_the_selection(self):
        run = self.record("cat", self.WRITES % "@n[arg2] = count(); @sizes = quantize(arg2); @most = max(arg2); @cut = count();"
                          + "END { trunc(@cut, 5); }")
        for count, line in enumerate(["a\n", "bbbbbbb\n", "bbbbbbb\n", "ccc\n"], 1):
            self.call("input", run=run, text=line)
            self.until(lambda: [row["value"] for row in self.totals(run).get("sizes", {}).get("aggregation", {}).get("rows", [])] == [count])
        self.call("stop", run=run)
        self.finish()
        times = [event["time"] for event in self.call("events", run=run, track=0, limit=9)["events"]]
        middle = {"from": times[1], "to": times[2] + 1}
        parts = self.totals(run, **middle)
        self.assertEqual(parts["n"]["aggregation"]["rows"], [{"keys": ["8"], "value": 2}])
        self.assertEqual(parts["sizes"]["aggregation"]["rows"][0]["buckets"], [{"from": 8, "count": 2}])
        self.assertTrue(times[0] < parts["n"]["from"] <= times[1] and times[2] < parts["n"]["to"] <= times[3])
        self.assertEqual([name for name, part in parts.items() if "from" not in part], ["most", "cut"])
        self.assertEqual([(parts[name]["aggregation"]["rows"], "unknown" in parts[name]["aggregation"])
                          for name in ("most", "cut")], [([], True)] * 2)
        self.assertEqual(self.totals(run, text="4")["n"]["aggregation"]["rows"], [{"keys": ["4"], "value": 1}])

        for whole, before in [(False, 2), (True, 4)]:
            difference = self.call("compare", run=run, before=run, whole_before=whole, **middle)["difference"]
            self.assertEqual(difference["tracks"][0]["rows"][0]["count"], {"before": before, "after": 2, "regressed": False})
            self.assertEqual(difference["lacks_events"], {"before": False, "after": False})

    def test_a_drop_has_the_times_between_which_it_happened(self):
        run = self.record("sh -c 'read go; exec dd if=/dev/zero of=/dev/null bs=1 count=100000 status=none'",
                          self.WRITES % "", settings="-x bufpolicy=switch  bufsize=4k")
        self.until(lambda: self.call("contents", run=run).get("duration"))
        quiet = self.call("contents", run=run)["duration"] // 2
        self.call("input", run=run, text="\n")
        self.finish()
        contents = self.call("contents", run=run)
        drops = [note for note in contents["notes"] if note["kind"] == "drop"]
        self.assertEqual(sum(note["count"] for note in drops) + contents["instruments"][0]["tracks"][0]["event_count"], 100000)
        self.assertTrue(all(quiet < note["since"] < note["time"] for note in drops), drops)
        for end, lacks in [(quiet, False), (0, True)]:
            self.assertEqual(self.call("compare", run=run, before=run, to=end)["difference"]["lacks_events"]["after"], lacks)


class Trees(PageTest):
    def test_a_node_has_its_heaviest_stack(self):
        self.serve()
        source = "#pragma instrument point wrote(weight bytes size)\npid$target:libc:write:entry { wrote(arg2); }\n"
        (self.folder / "two.c").write_text('#include <unistd.h>\nint main(void) {\nwrite(1, "a", 1);\nwrite(1, "bbb", 3);\nwrite(1, "cc", 2);\n}\n')
        support.run(["cc", "-g", "-o", "two", "two.c"], cwd=self.folder).check_returncode()
        run = self.record("./two", source)
        self.finish()
        for view in ["top-down", "bottom-up", "flat"]:
            node = next(node for node in self.call("tree", run=run, track=0, view=view)["nodes"] if node["name"] == "main")
            frames = self.call("stack", run=run, stack=node["stack"])["frames"]
            self.assertEqual([frame["line"] for frame in frames if frame["function"] == "main"], [4], view)


class Logs(PageTest):
    def log(self, probes):
        ran = support.dowse("run", "-u", probes, "-d", "made.apd", "--", support.program("recorded.c"), "pairs", 2, cwd=self.folder)
        self.assertEqual(ran.returncode, 0, ran.stderr)
        return str(self.folder / "made.apd")

    def texts(self, run):
        return [event["values"]["text"] for event in self.call("events", run=run, track=0, limit=99)["events"]]

    def test_a_log_is_a_track_and_its_format_routines_run_only_when_trusted(self):
        probes = self.folder / "shown.apc"
        probes.write_text('#include <stdio.h>\nstatic void Show(int *n) { fclose(fopen("ran", "w")); printf("<%d>\\n", *n); }\n'
                          'probe thread { int n; probe "r_pair" { on_entry { n++; log(n) with Show; } } }\n')
        path = self.log(probes)
        self.serve(path)
        run = self.call("session")["first_run"]
        self.assertEqual(self.texts(run), ["1", "2"])
        self.assertEqual(self.call("runs")["runs"][0]["about"]["unrun_formatters"], [str(probes)])
        self.assertFalse((self.folder / "ran").exists())
        self.assertEqual(self.call("open", path=path, trust=True)["run"], run)
        self.assertEqual(self.texts(run), ["<1>", "<2>"])
        probes.unlink()
        self.assertIn("gone or has changed", self.call("open", path=path, trust=True)["error"]["message"])
        self.call("remove", run=run)
        self.assertIn("made.apd", [entry["name"] for entry in self.call("files", folder=str(self.folder))["entries"]])

    def test_a_predefined_probe_formats_its_log_unasked(self):
        self.serve()
        self.assertEqual(self.texts(self.call("open", path=self.log("trace"))["run"])[0], "-> main")


class AllProcesses(PageTest):
    def test_without_privilege_the_page_learns_that_it_needs_root(self):
        support.need("unshare")
        environment = {**os.environ, "XDG_STATE_HOME": str(self.folder)}
        self.serve()
        server = self.start("unshare", "--map-user=1000", support.DOWSE, "ui", "--no-browser", env=environment)
        self.url = urllib.parse.urlsplit(server.stdout.readline().strip())
        if not self.url.port:
            self.skipTest(f"no user namespace: {server.stderr.read()}")
        self.assertTrue(self.call("session")["obstacle_to_all"]["needs_root"])

    def test_each_process_can_be_asked_about(self):
        kernel.need_bpf()
        self.serve()
        self.assertIsNone(self.call("session")["obstacle_to_all"])
        program = shutil.copy(shutil.which("dd"), self.folder / f"dd{os.getpid()}")
        source = f'#pragma instrument point wrote()\nBEGIN {{ @began = count(); }}\nsyscall::write:entry /execname == "{program.name}"/ {{ wrote(); }}\n'
        run = self.call("record", target={"all": True}, instruments=[{"id": "writes", "source": source}])["run"]
        self.addCleanup(self.end_run, run)
        self.until(lambda: self.call("aggregations", run=run).get("aggregations"))
        writers = {count: self.start(program, "if=/dev/zero", "of=/dev/null", f"count={count}", "status=none") for count in (3, 5)}
        for writer in writers.values():
            writer.wait()
        self.call("stop", run=run)
        self.finish()
        for count, writer in writers.items():
            self.assertEqual(self.call("events", run=run, track=0, pid=writer.pid)["total"], count)

    def test_the_built_in_instruments(self):
        kernel.need_bpf()
        support.need("unshare")
        self.serve()
        inside = '"$0" ui --no-browser & read go; dd if=/dev/zero of=written bs=7 count=3 status=none; echo done; read go'
        shell = self.start("unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", inside, support.DOWSE,
                           env={**os.environ, "XDG_STATE_HOME": str(self.folder)}, cwd=self.folder)
        self.url = urllib.parse.urlsplit(shell.stdout.readline().strip())
        if not self.url.port:
            self.skipTest(f"no pid namespace: {shell.stderr.read()}")
        wanted = ["time-profiler", "syscalls", "file-activity", "activity"]
        instruments = [each for each in self.call("library")["instruments"] if each["id"] in wanted and not each["needs_target"]]
        run = self.call("record", target={"all": True}, instruments=instruments)["run"]
        self.until(lambda: self.call("contents", run=run).get("duration"))
        print(file=shell.stdin, flush=True)
        shell.stdout.readline()
        self.call("stop", run=run)
        self.finish()
        contents = self.call("contents", run=run)
        self.assertCountEqual([each["id"] for each in contents["instruments"]], wanted)
        self.assertLessEqual({thread["name"] for thread in contents["threads"] if thread["tid"] == thread["pid"]}, {"sh", "dd", "dowse"})
        tracks = {track["name"]: track["index"] for each in contents["instruments"] for track in each["tracks"]}
        writes = self.call("events", run=run, track=tracks["writes"], text="/written", limit=9)["events"]
        self.assertEqual([event["values"]["size"] for event in writes], [7, 7, 7])
        memory = self.call("timeline", run=run, track=tracks["memory"], by_name=True)
        self.assertEqual(len(memory["series"]) + memory["left_out"], self.call("summary", run=run, track=tracks["memory"])["rows"])


class Browser(PageTest):
    slow = True

    def node(self, file, *arguments, **variables):
        support.need("node", "npm")
        result = support.run([support.ROOT / "scripts/page-node", file, *arguments], timeout=550, env={**os.environ, **variables})
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)

    def test_the_builder_keeps_every_instrument(self):
        self.serve()
        self.node("tests/builder.test.ts", self.address, support.ROOT / "instruments")

    def test_the_demos_of_the_talk(self):
        support.need("chromium", "gcc", "make")
        self.serve()
        built = support.run(["make", "-C", support.ROOT / "examples/word-game", f"OUT={self.folder}"], timeout=180)
        self.assertEqual(built.returncode, 0, built.stderr)
        self.node("tests/demos.test.ts", DOWSE=str(support.DOWSE), CHROMIUM=shutil.which("chromium"), GAMES=str(self.folder))
