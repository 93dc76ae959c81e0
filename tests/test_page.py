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

import support

LOOKUPS = {"id": "lookups", "source": "#pragma instrument point lookup(name string variable)\n"
                                      "pid$target:libc:getenv:entry { lookup(arg0); }\n"}


class PageTest(support.TestCase):
    def serve(self, **variables):
        environment = {**os.environ, "XDG_STATE_HOME": str(self.folder), "XDG_CONFIG_HOME": str(self.folder), **variables}
        self.server = self.start(support.DOWSE, "ui", *([] if "BROWSER" in variables else ["--no-browser"]), env=environment, cwd=self.folder)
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

    def record(self, command, **target):
        run = self.call("record", target={"command": command, **target}, instruments=[LOOKUPS])["run"]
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
