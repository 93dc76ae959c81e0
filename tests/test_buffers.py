"""Nothing is lost without a word, and nothing that a program does to the shared memory hurts dowse."""

import re

import support

EVENT = "pid$target:a.out:t_event:entry"


class Case(support.TestCase):
    def trace(self, script, mode, count, *options, status=0):
        """The script's output. The program's number of calls is in `self.calls`, and dowse's remarks in `self.said`."""
        file = self.folder / "trace"
        file.unlink(missing_ok=True)
        result = support.dowse("-q", *options, "-o", file, "-n", script, "--", support.program("firings.c"), mode, count)
        self.assertEqual(result.returncode, status, result.stderr)
        self.printed, self.said = result.stdout.split(), result.stderr
        self.calls = int(self.printed[-2]) if self.printed[-1:] == ["ok"] else None
        return file.read_text(errors="replace")

    def dropped(self, kind):
        return sum(map(int, re.findall(rf"^dowse: (\d+) {kind}drops?\b", self.said, re.MULTILINE)))


class Drops(Case):
    def test_records_delivered_plus_dropped_equal_those_fired(self):
        lines = self.trace(EVENT + '{ printf("%d\\n", arg0); }', "threads", 100000, "-b", "1k").split()
        self.assertGreater(self.dropped(""), 0)
        self.assertEqual(len(set(lines)) + self.dropped(""), self.calls)
        self.assertIn("bufsize", self.said)

    def test_waiting_drops_none(self):
        lines = self.trace(EVENT + '{ printf("%d\\n", arg0); }', "threads", 20000, "-b", "4k", "-xbufpolicy=wait").split()
        self.assertEqual((sorted(map(int, lines)), self.said), (list(range(self.calls)), ""))

    def test_a_clause_whose_record_drops_still_counts(self):
        output = self.trace(EVENT + '{ trace(1); @ = count(); } END { printa(" %@d", @); }', "threads", 50000, "-b", "1k")
        self.assertEqual(int(output.split()[-1]), self.calls)

    def test_aggregations_delivered_plus_dropped_equal_those_fired(self):
        script = EVENT + '{ @[arg0] = count(); } END { printa("%d\\n", @); }'
        keys = self.trace(script, "threads", 20000, "-xaggsize=4k").split()
        self.assertGreater(self.dropped("aggregation "), 0)
        self.assertEqual(len(keys) + self.dropped("aggregation "), self.calls)

    def test_variables_stored_plus_dropped_equal_those_fired(self):
        script = EVENT + '{ seen[arg0] = 1; @ = sum(seen[arg0]); } END { printa("%@d", @); }'
        stored = int(self.trace(script, "threads", 5000, "-xdynvarsize=16k"))
        self.assertGreater(stored, 0)
        self.assertEqual(stored + self.dropped("dynamic variable "), self.calls)

    def test_exit_and_end_work_when_the_buffer_is_full(self):
        script = EVENT + '{ trace(""); } ' + EVENT + '/arg0 == 30000/ { exit(5); } END { printf("the end"); }'
        self.assertEqual(self.trace(script, "threads", 10**9, "-b", "1k", status=5).strip(), "the end")

    def test_the_records_of_a_killed_program_all_arrive(self):
        self.assertEqual(self.trace(EVENT + '{ printf("%d ", arg0); }', "crash", 1000).split(), list(map(str, range(1000))))
        self.assertIn("SIGKILL", self.said)


class Threads(Case):
    def test_records_are_in_time_order(self):
        times = list(map(int, self.trace(EVENT + '{ printf("%d\\n", timestamp); }', "threads", 50000).split()))
        self.assertEqual((len(times), times), (self.calls, sorted(times)))

    def test_shared_variables_lose_no_update(self):
        script = EVENT + '{ total++; by_key[arg0 & 1] += 2; } END { printf("%d %d", total, by_key[0] + by_key[1]); }'
        self.assertEqual(self.trace(script, "threads", 50000).split(), [str(self.calls), str(2 * self.calls)])

    def test_a_new_thread_has_new_variables(self):
        script = EVENT + '{ @[++self->calls, ++self->by_key["a"]] = count(); } END { printa("%d %d %@d\\n", @); }'
        self.assertEqual(self.trace(script, "brief", 1000).split(), "1 1 2000 2 2 2000 3 3 2000".split())

    def test_a_signal_handler_that_jumps_out_of_firings(self):
        output = self.trace(EVENT + '{ @[arg0 >= 0] = count(); } END { printa("%d %@d\\n", @); }', "longjmp", 1000)
        self.assertIn("1 1000\n", output)


class Strings(Case):
    SCRIPT = EVENT + '{ this->s = copyinstr(arg1); printf("%d %.3s\\n", strlen(this->s), this->s); } ERROR { printf("error\\n"); }'

    def test_long_untouched_and_cut_off_strings(self):
        lines = self.trace(self.SCRIPT, "strings", 0, "-xstrsize=8k").splitlines()
        self.assertEqual(lines[:1] + [lines[1][-3:]] + lines[2:5], ["5000 xxx", "ELF", "4 edg", "error", "error"])
        self.assertEqual(self.calls, 5)

    def test_a_cut_string_is_said(self):
        self.assertTrue(self.trace(self.SCRIPT, "strings", 0).startswith("256 xxx"))
        self.assertRegex(self.said, "1 string was cut.*strsize")


class Damage(Case):
    def test_dowse_survives_a_program_that_scribbles_on_its_memory(self):
        script = (EVENT + '{ printf("%s %d\\n", copyinstr(arg1), arg0); @a[probefunc, ustack()] = quantize(arg0); '
                  '@b[copyinstr(arg1)] = max(arg0); names[arg0 % 500] = probefunc; }'
                  'tick-2ms { n++; names[n % 499] = strjoin(names[n % 500], probename); printa(@b); }')
        for seed in range(6):
            with self.subTest(seed=seed):
                self.trace(script, "scribble", seed)
                self.assertEqual(self.calls, 40000)


class Agent(Case):
    def test_a_firing_needs_little_stack(self):
        script = ("pid$target:a.out:t_*:entry, pid$target:a.out:t_*:return { @[ustack(), ucaller, probefunc] = count(); "
                  'by_key[copyinstr(arg1)] = json("{}", "a"); trace(*(int *)8); } ERROR { trace(timestamp); }')
        self.trace(script, "stack", 0)
        self.assertIn(int(self.printed[0]), range(48, 105))

    def test_it_has_no_vector_or_string_instruction(self):
        support.need("objdump")
        listing = support.run(["objdump", "-d", support.BUILD / "agent.elf"]).stdout
        functions = re.findall(r"^\w+ <(\S+)>:\n(.*?)\n\n", listing, re.MULTILINE | re.DOTALL)
        code = "".join(body[:body.rfind("\tret")] for name, body in functions if name != "agent_region")
        self.assertGreater(code.count("\n"), 3000)
        self.assertEqual(re.findall(r"%[xyz]mm\d|%st\b|\t(?:rep\w* |movs[bwlq]? |stos|cmps|scas|lods)", code), [])
