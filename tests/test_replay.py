"""Recording input, and running a recording again."""

import os
import pty
import subprocess
import sys
import termios

import live
import support
from recordings import RecordingCase
from support import dowse, need

GAME = support.ROOT / "examples" / "word-game"
# Like any password prompt, it discards what was typed before it.
ASKS = "import getpass, sys, time; time.sleep(float(sys.argv[1])); print('got', getpass.getpass(sys.argv[2]), sys.stdin.readline())"
DISCARDS_LATE = "import termios, time; real = termios.tcsetattr; termios.tcsetattr = lambda *how: (time.sleep(0.3), real(*how)); "


class Replay(RecordingCase):
    def play(self, name, exchanges, *arguments):
        """Records on a terminal, where it types each answer once its prompt has shown."""
        path = self.folder / f"{name}.dowse"
        master, slave = pty.openpty()
        self.addCleanup(os.close, master)
        self.addCleanup(os.close, slave)
        modes = termios.tcgetattr(slave)
        recorder = self.start(support.DOWSE, "record", "--input", "terminal", "-o", path, *arguments, stdin=slave)
        for prompt, answer in exchanges:
            while prompt not in (line := live.read_line(recorder)):
                self.assertNotIn("[status", line)
            os.write(master, answer.encode())
        self.printed, self.said = recorder.communicate(timeout=live.PATIENCE)
        self.assertEqual(recorder.returncode, 0, self.said)
        self.assertEqual(termios.tcgetattr(slave), modes)
        return path

    def test_repeats_the_command_its_folder_and_its_instruments(self):
        first = self.folder / "first.dowse"
        mine = self.instrument('#pragma instrument point asked(name string variable)\npid$target:libc:getenv:entry { asked(arg0); }')
        dowse("record", "-i", mine, "--symbol", "libc:setlocale", "-o", first, "--", "pwd", "-P", cwd=self.folder)
        mine.unlink()
        again = self.record("--replay", first)
        self.assertEqual(self.printed, f"{self.folder.resolve()}\n")
        for instrument in "mine", "symbols":
            self.assertTrue(self.counts(first, "-i", instrument))
            self.assertEqual(self.counts(again, "-i", instrument), self.counts(first, "-i", instrument))

    def test_waits_for_each_prompt(self):
        first = self.play("first", [("Word", "sesame\r"), ("", "more\r")], "-i", "activity", "--", sys.executable, "-c", ASKS, "0", "Word\n")
        self.assertIn("passwords too", self.said)
        self.assertEqual([event["values"]["detail"] for event in self.events(first, "-i", "input-terminal", "--name", "typed")],
                         ["(hidden)", "more^M"])
        self.record("--replay", first, "--", sys.executable, "-c", ASKS, "0.7", "Word\n")
        self.assertIn("got sesame more", self.printed)
        self.assertNotIn("not as recorded", self.said)
        ticks = "import time\nfor _ in range(int(20 + 20 * %f)): time.sleep(0.1)" % (self.json(first)["duration"] / 1e9)
        self.record("--replay", first, "--", "sh", "-c", '"$1" -c "$0"; exec "$@"', ticks, sys.executable, "-c", ASKS, "0", "Word\n")
        self.assertIn("got sesame more", self.printed)
        self.assertNotIn("not as recorded", self.said)
        # The second input awaits a line's end. That of the changed prompt must not count.
        self.record("--replay", first, "--", sys.executable, "-c", DISCARDS_LATE + ASKS, "0", "Other\n")
        self.assertIn("got sesame more", self.printed)
        self.assertIn("not as recorded", self.said)

    def test_input_from_a_pipe(self):
        first = self.folder / "first.dowse"
        self.assertIn("ONE", dowse("record", "--input", "terminal", "-o", first, "--", "tr", "a-z", "A-Z", input="one").stdout)
        self.record("--replay", first)
        self.assertIn("ONE", self.printed)

    def test_stops_where_the_recording_was_stopped(self):
        first = self.record("--input", "terminal", "--duration", "200ms", "--", "sleep", "1000", name="first")
        self.assertTrue(self.json(self.record("--replay", first))["complete"])

    def test_refusals(self):
        self.assert_refused(dowse("record", "--input", "mouse", "--", "true"), 2, "terminal")
        self.assert_refused(dowse("record", "--replay", self.folder / "absent"), 1, "absent")
        self.assert_refused(dowse("record", "--input", "x11", "-o", self.folder / "x", "--", "true", env={"PATH": os.environ["PATH"]}), 1, "X")

    def test_a_recorded_game_tells_the_buggy_build_from_the_fixed(self):
        need("gcc", "make")
        built = support.run(["make", "-C", GAME, f"OUT={self.folder}"], timeout=180)
        self.assertEqual(built.returncode, 0, built.stderr)
        moves = [("board:", "cat\r"), ("kept:", "dogs\r"), ("kept:", "shake\r"), ("board:", "list\r"), ("words:", "\4")]
        game = self.play("game", moves, "-i", GAME / "pieces-changed.d", "-i", "signposts", "-i", "allocations", "--", self.folder / "game-fixed")
        fixed = self.record("--replay", game, name="fixed")
        self.assertIn("words: cat dogs", self.printed)
        buggy = self.record("--replay", game, "--", self.folder / "game-buggy", name="buggy")
        self.assertIn("words: win brae", self.printed)
        self.assertEqual(dowse("diff", game, fixed).returncode, 0)
        verdict = dowse("diff", fixed, buggy)
        self.assertEqual(verdict.returncode, 1)
        self.assertIn("changed_in_word", verdict.stdout)
        for path, pieces in (fixed, 16 + 7), (buggy, 16):
            self.assertEqual(self.counts(path, "-i", "signposts"), {"wordgame:word": 2})
            self.assertEqual(self.counts(path, "-i", "allocations/objects", "--name", "Piece"), {"Piece": pieces})

    def test_x11(self):
        need("Xvfb", "xterm", "xdotool")
        server = self.start("Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset", stderr=subprocess.DEVNULL)
        self.addCleanup(server.wait, live.PATIENCE)
        self.addCleanup(server.terminate)
        options = {"env": {**os.environ, "DISPLAY": f":{int(live.read_line(server))}"}, "cwd": self.folder}
        command, typed = ["xterm", "-e", "sh", "-c", ": >ready; head -1 >typed"], self.folder / "typed"
        recorder = self.start(support.DOWSE, "record", "--input", "x11", "-i", "activity", "-o", "first.dowse", "--", *command, **options)
        live.await_true((self.folder / "ready").exists)
        support.run(["xdotool", "search", "--sync", "--onlyvisible", "--class", "xterm", "mousemove", "40", "40", "type", "Hi there\r"], **options)
        recorder.wait(live.PATIENCE)
        self.assertEqual(typed.read_text(), "Hi there\n")
        typed.unlink()
        support.run(["xdotool", "mousemove", "900", "900"], **options)
        result = dowse("record", "--replay", "first.dowse", "--", "sh", "-c", 'sleep 0.5; exec "$@"', "sh", *command, **options)
        self.assertEqual(typed.read_text(), "Hi there\n", result.stderr)
