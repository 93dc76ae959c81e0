"""Limits on the traced program and on dowse: dowse takes little, grows as needed, and names a limit that stops it."""

import collections
import re
import shutil
import signal
from pathlib import Path

import live
import support

EVENT = "pid$target:a.out:l_event:entry"
COUNT = f"{EVENT} {{ @ = count(); }}"
# Each part of the region that a firing can fill.
FILL = f"""{EVENT} {{ @all = count(); @keys[pid, arg0] = count(); @stacks[ustack(40)] = count(); seen[pid, arg0] = 1; }}
           {EVENT} {{ @found = sum(seen[pid, (arg0 + 1) / 2]); }}
           pid$target:a.out:l_tail:return {{ @tails = sum(arg1 != 0); }}
           END {{ printa("%@d ", @all); printa("%@d ", @found); printa("%@d ", @tails); trunc(@keys); trunc(@stacks); }}"""
PROBE = """static long n;
           probe thread { probe "l_event" { on_entry { log(__atomic_add_fetch(&n, 1, __ATOMIC_RELAXED)); } } }
           probe program { on_exit printf("%ld\\n", n); }"""
MREMAP, MUNLOCK, MOUNT, PRLIMIT = 25, 150, 165, 302


class LimitCase(live.TestCase):
    @property
    def limited(self):
        return self.public(support.program("limited.c"))

    def as_user(self, *arguments, **options):
        """Runs dowse without the privilege that would lift a limit."""
        return support.run([self.public(support.DOWSE), *arguments], **{"cwd": self.folder, **self.ordinary_user, **options})

    def traced(self, script, *commands, arguments=()):
        result = self.as_user("-q", *arguments, "-n", script, "--", self.limited, *commands)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.said = result.stderr
        return result.stdout.split()

    def probe_library(self):
        built = self.as_user("cc", self.save("count.apc", PROBE))
        self.assertEqual(built.returncode, 0, built.stderr)
        return self.folder / "count.so"

    def probed(self, *commands, arguments=()):
        result = self.as_user("run", "-u", self.probe_library(), "-d", "log", *arguments, "--", self.limited, *commands)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.said = result.stderr
        return result.stdout.split()

    def logged(self):
        return [int(word) for word in self.as_user("report", "log").stdout.split()]

    def drops(self, kind):
        return sum(map(int, re.findall(rf"(\d+) {kind}drops?\b", self.said)))


class AddressSpace(LimitCase):
    def test_a_script_takes_a_few_megabytes(self):
        alone = int(support.run([self.limited, "size"]).stdout.split()[0])
        self.assertLess(int(self.traced(FILL, "events=10", "size")[0]) - alone, 4 << 10)

    def test_a_program_may_limit_or_lock_its_memory_later(self):
        for commands in (["space=40000", "events=1000", "load", "allocate=30000"],
                         ["lock=8192", "events=1000", "allocate=1000"], ["data=20000", "events=1000", "allocate=16000"]):
            with self.subTest(commands[0]):
                self.assertEqual((self.traced(COUNT, *commands), self.said), (["ok", "1000"], ""))
                self.assertEqual((self.probed(*commands), self.said), (["ok", "1000"], ""))
                recorded = self.as_user("record", "-q", "-o", f"{commands[0][:4]}.dowse", "--", self.limited, *commands)
                self.assertEqual((recorded.returncode, recorded.stdout), (0, "ok\n"), recorded.stderr)

    def test_every_part_grows_under_threads_signals_and_children(self):
        calls, ok, *totals = self.traced(FILL, "stacks=15", "tails=5000", "crowd=1000", "child=30000", "events=30000", "calls",
                                         arguments=["-x", "follow"])
        lost = self.drops("dynamic variable ")  # a signal handler may meet its own thread's lock
        self.assertEqual((ok, totals[0], totals[2]), ("ok", calls, "5000"), self.said)
        # A key is missing only if it is the parent's and this is the child, or if another thread has yet to store it.
        self.assertGreater(int(totals[1]), int(calls) - 60000 - 1000 - 2 * lost)
        self.assertNotIn("grow", self.said)

    def test_many_stacks_stay_apart(self):
        script = f'{EVENT} {{ @[ustack(40)] = count(); }} END {{ printa("%@d\\n", @); }}'
        counts = collections.Counter(self.traced(script, "stacks=16", "stacks=16")[1:])
        self.assertEqual(counts, {"2": 1 << 16})

    def test_growth_is_not_locked_memory(self):
        words = self.traced(FILL, "lock=8192", "events=200000", "allocate=1000")
        self.assertEqual((words, self.said), (["ok", "200000", "200000"], ""))
        self.assertEqual(self.probed("lock=8192", "events=400000", "allocate=1000"), ["ok", "400000"])
        self.assertTrue(self.logged() == list(range(1, 400001)))

    def test_growth_leaves_the_program_its_limit_and_drops_are_said(self):
        script = f"{EVENT} {{ seen[arg0] = 1; @ = sum(seen[arg0]); }}"
        ok, kept = self.traced(script, "space=64000", "events=300000", "allocate=54000")
        self.assertEqual((ok, int(kept) + self.drops("dynamic variable ")), ("ok", 300000))
        self.assertIn("ulimit -v", self.said)
        self.assertEqual(self.probed("space=64000", "events=300000", "allocate=54000"), ["ok", "300000"])
        self.assertIn("ulimit -v", self.said)
        self.assertGreater(len(self.logged()), 10000)

    def test_a_program_that_is_near_its_limit_keeps_the_rest(self):
        commands = ["space=1000000", "allocate=980000", "events=800000", "allocate=10000"]
        self.assertEqual(self.traced(f"{EVENT} {{ seen[arg0] = 1; }}", *commands), ["ok"])
        self.assertIn("ulimit -v", self.said)
        self.assertEqual(self.probed(*commands), ["ok", "800000"])
        self.assertIn("ulimit -v", self.said)

    def test_waiting_for_room_ends_where_the_pool_cannot_grow(self):
        script = f'{EVENT} {{ @[arg0] = count(); printf("%d\\n", arg0); }} END {{ trunc(@); }}'
        words = self.traced(script, "space=32000", "events=200000", arguments=["-x", "bufpolicy=wait"])
        self.assertEqual(len(words) - 1 + self.drops(""), 200000)
        script = f'{EVENT} {{ {" ".join(["tracemem(alloca(8), 60000);"] * 10)} }}'
        self.assertEqual(self.traced(script, "space=1000000", "allocate=980000", "events=10", arguments=["-x", "bufpolicy=wait"]),
                         ["ok"])
        self.assertEqual(self.drops(""), 10)

    def test_a_later_filter_finds_room_made_for_it(self):
        words = self.traced(FILL, f"filter={MREMAP}", "stacks=12", "events=50000")
        self.assertEqual(words, ["ok", "54096", "54096"], self.said)
        self.assertEqual(self.probed("space=900000", f"filter={MREMAP}", "events=50000"), ["ok", "50000"])
        self.assertEqual(len(self.logged()), 50000)

    def test_a_filter_that_allows_growing_costs_no_memory(self):
        words = self.traced(FILL, f"filter={MOUNT}", "lock=8192", "events=200000")
        self.assertEqual(words, ["ok", "200000", "200000"], self.said)
        for filters in ([MUNLOCK], [PRLIMIT], [MOUNT, MREMAP], [MREMAP, MOUNT]):
            words = self.traced(FILL, *(f"filter={number}" for number in filters), "events=50000")
            self.assertEqual(words, ["ok", "50000", "50000"], self.said)

    def test_a_filter_that_was_there_first_finds_room_too(self):
        live.need_root()
        target = self.target(f"filter={MREMAP}", command=[self.limited])
        tracer = self.attach(target.pid, FILL)
        self.tell(target, "stacks=12", "load", "events=50000")
        self.assertEqual((self.detach(tracer), self.said), (["54096", "54096"], ""))
        self.assert_unharmed(target)

    def test_the_programs_mappings_in_the_way_are_kept(self):
        for ending in (signal.SIGINT, signal.SIGKILL):
            with self.subTest(ending.name):
                target = self.target(command=[self.limited])
                tracer = self.attach(target.pid, FILL)
                self.tell(target, "tails=3000", "neighbours", "stacks=14", "events=100000")
                tracer.send_signal(ending)
                said = tracer.communicate(timeout=live.PATIENCE)[1]
                if ending == signal.SIGINT:
                    self.assertRegex(said, "a mapping of its own in the way")
                else:
                    self.detach(self.attach(target.pid, COUNT))
                in_quiet_place = re.findall(r"(?m)^55[0-4]\w{9}-.*", Path(f"/proc/{target.pid}/maps").read_text())
                self.assertEqual([line for line in in_quiet_place if " rw-p " in line], in_quiet_place)
                self.assertEqual(len(in_quiet_place), 6)
                self.assert_unharmed(target)

    def test_attaching_names_a_limit_that_leaves_no_room(self):
        for command, name in (("space=3500", "ulimit -v"), ("data=600", "ulimit -d"), ("lock=3500", "ulimit -l")):
            for arguments in (["-n", COUNT, "-p"], ["run", "-u", self.probe_library(), "--pid"]):
                with self.subTest(f"{command} {arguments[0]}"):
                    target = self.target(command, command=[self.limited], **self.ordinary_user)
                    result = self.as_user(*arguments, target.pid)
                    self.assertEqual(result.returncode, 1)
                    self.assertIn(name, result.stderr)
                    self.assertNotIn("memfd:dowse (", Path(f"/proc/{target.pid}/maps").read_text())
                    self.assert_unharmed(target)


class Ulimits(LimitCase):
    slow = True  # a sanitized dowse cannot even start under `ulimit -v`

    def under(self, limit, *arguments, **options):
        """Through pipes, which `ulimit -f` does not bind."""
        child = self.start("bash", "-c", f'ulimit {limit} && exec "$@"', "bash", self.public(support.DOWSE), *arguments,
                           **{"cwd": self.folder, **self.ordinary_user, **options})
        return (*child.communicate(timeout=live.PATIENCE), child.returncode)

    def test_each_works_or_is_named_and_a_refused_command_never_runs(self):
        support.need("bash")
        ways = {"script": (["-q", "-n", COUNT], ["ok", "5"]), "record": (["record", "-q", "-i", "syscalls"], ["ok"]),
                "run": (["run", "-u", self.probe_library()], ["ok", "5"])}
        for limit in "-f0 -f3000 -f400000 -v20000 -v45000 -v400000 -d1000 -d40000 -n5 -n9 -n13 -n17 -u1 -l0 -s32 -i0".split():
            for way, (arguments, expected) in ways.items():
                with self.subTest(f"{limit} {way}"):
                    output, said, status = self.under(f"{limit[:2]} {limit[2:]}", *arguments, "--", self.limited, "events=5")
                    self.assertIn(status, (0, 1), said)
                    if status or output.split() != expected:
                        self.assertIn(f"ulimit {limit[:2]}", said)
                    if status:
                        self.assertEqual(output, "")
                    if limit.endswith("400000") or limit[1] in "lsi":
                        self.assertEqual(status, 0, said)

    def test_descriptors_are_blamed_only_when_they_have_run_out(self):
        support.need("bash")
        _, said, status = self.under("-n 100 && exec 99</dev/null", "-n", "pid$target::no_such:entry {}", "--", self.limited)
        self.assertEqual(status, 1)
        self.assertIn("does not match", said)
        self.assertNotIn("ulimit", said)

    def test_drops_from_a_smaller_shared_file_name_the_limit(self):
        script = f"{EVENT} {{ seen[arg0] = 1; @ = sum(seen[arg0]); }}"
        output, self.said, status = self.under("-f 8000", "-q", "-n", script, "--", self.limited, "events=100000")
        self.assertEqual((status, int(output.split()[1]) + self.drops("dynamic variable ")), (0, 100000))
        self.assertIn("ulimit -f", self.said)

    def test_output_past_the_file_limit(self):
        output, said, status = self.under("-f 4000", "-q", "-o", "out", "-n", f'{EVENT} {{ printf("%999d", arg0); }}', "--",
                                          self.limited, "events=5000")
        self.assertEqual(status, 1)
        self.assertIn("ulimit -f", said)

    def test_the_end_of_its_cpu_time_still_gives_the_results(self):
        output, said, status = self.under("-t 1", "-q", "-w", "-n", 'tick-10ms { chill(7000000); } END { printf("end"); }')
        self.assertEqual((output.strip(), status), ("end", 0))
        self.assertIn("ulimit -t", said)

    def test_a_deep_script_on_a_small_stack(self):
        script = f"BEGIN {{ trace({'(' * 100}1{')' * 100}); exit(0); }}"
        output, said, status = self.under("-s 32", "-q", "-n", script)
        self.assertEqual((output.split(), status), (["1"], 0), said)

    def test_a_command_inherits_what_a_shell_would_give_it(self):
        command = [shutil.which("cat"), "/proc/self/limits", "/proc/self/status"]

        def inherited(*words):
            text = support.run(["bash", "-c", 'trap "" USR1; ulimit -St 500 -Ss 1024 -Sn 100 -Sf 900000; exec "$@"', "bash", *words],
                               cwd=self.folder).stdout
            return re.findall(r"(?m)^(?:Max |Sig(?:Blk|Ign|Cgt)).*", text)

        alone = inherited(*command)
        self.assertGreater(len(alone), 16)
        self.assertEqual(inherited(support.DOWSE, "-q", "-n", "syscall::getpid:entry {}", "--", *command), alone)
        self.assertEqual(inherited(support.DOWSE, "record", "-q", "--", *command), alone)
        self.assertEqual(inherited(support.DOWSE, "run", "-u", self.save("idle.apc", "probe program { on_entry {} }"), "--", *command), alone)
