"""What must not be lost, put out of order or charged to the wrong place."""

import re
from collections import Counter

import support
from recordings import RecordingCase
from support import dowse, program

BUSY_CLAUSE = "pid$target::mark:entry { printf(\"%d\\n\", arg0); @ = count(); } "


def workload(*words):
    return " ".join(map(str, [program("ordered.c"), *words]))


class ControlActions(support.TestCase):
    def test_they_outlast_a_full_buffer(self):
        for action, total in (("trunc(@)", 7), ("if (arg0) clear(@)", 7), ("normalize(@, 1000)", 100)):
            with self.subTest(action):
                predicate = "" if "if" in action else "/arg0/"
                script = BUSY_CLAUSE + f'pid$target::mark:entry {predicate} {{ {action}; }} END {{ printa("total %@d\\n", @); }}'
                result = dowse("-qb", "4k", "-n", script, "-c", workload("flood"))
                self.assertIn("drop", result.stderr)
                self.assertIn(f"total {total}\n", result.stdout)

    def test_a_commit_outlasts_a_full_buffer(self):
        script = ('pid$target::main:entry { self->s = speculation(); speculate(self->s); printf("kept\\n"); }'
                  'pid$target::mark:entry { printf("%d\\n", arg0); } pid$target::mark:entry /arg0/ { commit(self->s); }')
        self.assertIn("kept\n", self.output(script, "-b", "4k", "-c", workload("flood")))

    def test_they_do_not_wait_for_the_ring(self):
        script = BUSY_CLAUSE + 'pid$target::mark:entry /arg0/ { trunc(@); } END { printa("total %@d\\n", @); }'
        self.assertIn("total 7\n", self.output(script, "-x", "bufpolicy=ring", "-b", "4k", "-c", workload("flood")))


class Order(support.TestCase):
    def test_a_sample_joins_the_speculation_of_its_moment(self):
        script = """pid$target::serve:entry { self->s = speculation(); }
                    profile-1999 /self->s && arg1/ { speculate(self->s); printf("%A\\n", arg1); }
                    profile-1999 /self->s && arg1/ { @[ufunc(arg1)] = count(); }
                    pid$target::serve:return /arg1/ { commit(self->s); self->s = 0; }
                    pid$target::serve:return /self->s/ { discard(self->s); self->s = 0; }
                    END { printa("sampled %A %@d\\n", @); }"""
        committed, _, sampled = self.output(script, "-x", "specsize=1m", "-c", workload("requests")).partition("sampled")
        self.assertNotIn("other_work", committed)
        self.assertEqual(committed.count("wanted_work"), int(re.search(r"wanted_work (\d+)", sampled)[1]))

    def test_clauses_do_not_change_each_other(self):
        calls = 'syscall:::entry, syscall:::return { printf("call %s %s\\n", probefunc, probename); } '
        functions = 'pid$target:libc:*init*:entry, pid$target:ld.so:*alloc*:entry { printf("function %s\\n", probefunc); } '
        for command in (workload("nothing"), "env " + workload("nothing")):
            with self.subTest(command):
                both = self.output(calls + functions, "-c", command).splitlines()
                for word, script in (("call", calls), ("function", functions)):
                    self.assertEqual([line for line in both if line.startswith(word)],
                                     [line for line in self.output(script, "-c", command).splitlines() if line])
                self.assertIn("call set_tid_address entry", both)

    def test_a_command_runs_once_and_only_with_a_sound_script(self):
        log = self.folder / "log"
        command = f"sh -c 'echo ran >> {log}'"
        self.assertNotEqual(dowse("-n", "syscall:::entry, pid$target:libc:absent:entry {}", "-c", command).returncode, 0)
        self.output("syscall:::entry, pid$target:libc:malloc:entry { n++; }", "-c", command)
        self.assertEqual(log.read_text(), "ran\n")

    def test_a_reloaded_library_keeps_its_stacks_together(self):
        library = program("ordered.c").parent / "libordered.so"
        output = self.output("pid$target::mark:entry { @[ustack()] = count(); }", "-c", workload("reload", library))
        self.assertEqual(re.findall(r"^ +(\d+)$", output, re.MULTILINE), ["6"])
        self.assertIn("libordered.so`from_plugin", output)


class Waits(support.TestCase):
    """Each times one stretch by the usual idiom, and by a global, which has the wall's time. dowse has much to arm
    within it."""

    def times(self, start, end, command, *options, more=""):
        script = f"""{start} {{ self->start = timestamp; began = timestamp; }}
                     {end} /self->start/ {{ this->now = timestamp; own = this->now - self->start;
                                           wall = timestamp - began; self->start = 0; }}
                     END {{ printf("\\n%d %d", own, wall); }} {more}"""
        return [int(word) for word in self.output(script, *options, "-c", command).splitlines()[-1].split()]

    def test_arming_a_library(self):
        own, wall = self.times("pid$target::load:entry", "pid$target::load:return", workload("load", "libm.so.6"), "-Z",
                               more="pid$target:libm::entry, pid$target:libm::return { n++; }")
        self.assertTrue(0 < own < wall / 2, (own, wall))

    def test_arming_a_new_program(self):
        own, wall = self.times("syscall::execve:entry", "syscall::execve:return", "env " + workload("nothing"))
        self.assertTrue(0 < own < wall, (own, wall))

    def test_a_time_that_is_seen_stays_on_the_common_clock(self):
        for use in ("trace(self->t)", "x = self->t", "@[self->t] = count()", "self->t += 1", "trace(self->t - x)",
                    "trace(self->t > 5)", "this->t = self->t; trace(this->t)", "self->t = 7", ""):
            with self.subTest(use):
                code = dowse("-Sen", f"BEGIN {{ x = 0; self->t = timestamp; trace(timestamp - self->t); {use}; }}")
                self.assertEqual("stopwatch" in code.stdout + code.stderr, not use)


class Names(RecordingCase):
    def test_file_systems_after_the_main_thread_has_ended(self):
        output = self.output('pid$target::mark:entry { printf("%s ", fds[arg0].fi_fs); }', "-c", workload("descriptors"))
        self.assertEqual(output.split(), ["sockfs", "pipefs", "anon_inodefs", "proc"])

    def test_the_command_names_its_module(self):
        link = self.folder / "alias"
        link.symlink_to(program("ordered.c"))
        self.assertEqual(self.output("pid$target:alias:mark:entry { @ = count(); }", "-c", f"{link} threads").split(), ["30"])

    def test_short_threads_keep_their_names(self):
        path = self.record("--symbol", "mark", "--", program("ordered.c"), "threads")
        names = Counter(thread["name"] for thread in self.json(path)["threads"])
        self.assertEqual((names["early"], names["late"]), (15, 15))

    def test_pprof_is_told_the_program_and_a_clean_run_says_nothing(self):
        path = self.record("-q", "-i", "syscalls", "--", program("ordered.c"), "threads")
        self.assertEqual(self.said, "")
        support.need("go")
        self.report(path, "--format", "pprof", "-o", self.folder / "profile")
        self.assertIn("File: ordered\n", support.run(["go", "tool", "pprof", "-top", self.folder / "profile"]).stdout)

    def test_threads_that_give_up_their_stacks(self):
        script = ('syscall::exit:entry /pid == $target/ { exits++; } proc:::lwp-exit /tid != pid/ { ends++; } '
                  'END { printf("%d %d", exits, ends); }')
        result = dowse("-qn", script, "-c", program("detached_musl.c"))
        self.assertEqual((result.stdout.split(), result.stderr), (["ok", "300", "300"], ""))
        self.record("-q", "-i", "syscalls", "--", program("detached_musl.c"))
        self.assertIn("300 detached threads", self.said)
        self.record("-q", "-i", "syscalls", "--", program("interleaved.go"))
        self.assertNotIn("given up its stack", self.said)

    def test_perf_events_are_not_blamed_on_a_setting_that_allows_them(self):
        result = support.run([program("deny_perf.c"), support.DOWSE, "-qn", "profile-97 { n++; }", "-c", "true"])
        with open("/proc/sys/kernel/perf_event_paranoid") as setting:
            if int(setting.read()) > 2:
                self.skipTest("the setting does deny them")
        self.assertIn("seccomp", result.stderr)
        self.assertNotIn("perf_event_paranoid", result.stderr)


class Recordings(RecordingCase):
    def states(self, path):
        return Counter(event["state"] for event in self.events(path, "-n", "1000"))

    def test_a_reloaded_library_has_one_heaviest_stack(self):
        instrument = self.instrument("#pragma instrument point seen(weight bytes size)\npid$target::mark:entry { seen(8); }")
        library = program("ordered.c").parent / "libordered.so"
        path = self.record("-i", instrument, "--", program("ordered.c"), "reload", library)
        self.assertEqual(re.findall(r"in (\d+) events? from", self.report(path)), ["6"])

    def test_calls_nest_by_fibre(self):
        symbols = [word for name in ("schedule", "resume", "task", "step") for word in ("--symbol", f"a.out:{name}")]
        for options, place in (([], []), ([], ["heap"]), (["--no-stacks"], ["heap"])):
            with self.subTest(options=options, place=place):
                path = self.record(*symbols, *options, "--", program("ordered.c"), "fibres", *place)
                self.assertEqual(self.tree(path), {"schedule": 1, "schedule;resume": 15, "task": 3, "task;step": 12})
                self.assertEqual(self.states(path), {"whole": 31})

    def test_a_call_with_no_result_ends_on_its_fibre(self):
        path = self.record("--symbol", "a.out:step", "--symbol", "a.out:yield", "--", program("ordered.c"), "fibres", "heap")
        self.assertEqual(self.tree(path), {"step": 12, "step;yield": 12})
        self.assertEqual(self.states(path), {"whole": 12, "unread": 12})

    def test_calls_nest_by_goroutine(self):
        path = self.record("--symbol", "main.task", "--symbol", "main.step", "--", program("interleaved.go"))
        self.assertEqual(self.tree(path), {"main.task": 20, "main.task;main.step": 100})
        self.assertEqual(self.states(path), {"whole": 120})
        path = self.record("--under", "main.step", "--symbol", "main.task", "--symbol", "main.step", "--",
                           program("interleaved.go"))
        self.assertEqual(self.tree(path), {"main.step": 100})
        self.assertEqual(self.states(path), {"whole": 100})

    def test_an_aggregation_is_of_the_selection_or_has_no_figure(self):
        instrument = self.instrument("#pragma instrument point seen(int value)\n"
                                     "pid$target::mark:entry { seen(arg0); @total = sum(arg0); @least = min(arg0); }")
        path = self.record("-i", instrument, "--", program("ordered.c"), "phases")
        first, second = self.events(path)

        def figures(*filters):
            return [None if "unknown" in each else each["rows"][0]["value"]
                    for each in self.json(path, *filters)["instruments"][0]["aggregations"]]

        self.assertEqual(figures(), [11, 2])
        self.assertEqual(figures("--to", f"{first['time'] + 1}ns"), [9, 9])
        self.assertEqual(figures("--from", f"{second['time']}ns"), [2, None])
        self.assertEqual(figures("--thread", first["tid"]), [None, None])
        self.assertIn("no figure", self.report(path, "--from", f"{second['time']}ns"))
