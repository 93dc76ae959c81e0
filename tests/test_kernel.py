"""The kernel engine's providers, against programs whose doings are known."""

import collections
import errno
import fnmatch
import os
import re
import shutil
import signal
import tempfile
import unittest
from pathlib import Path

import kernel
import live
import support
from kernel import KERNEL
from recordings import RecordingCase


def functions(words):
    return [re.sub(r".*`|\+0x\w+", "", word) for word in words if "`" in word]


class Syscalls(kernel.TestCase):
    def test_the_path_and_the_stack_of_a_program_that_has_gone(self):
        script = 'syscall::openat:entry /OURS/ { printf("%s %s", execname, copyinstr(arg1)); ustack(50); }'
        words = self.seen(script, self.copy_of("cat"), "/dev/null")
        self.assertEqual(words[words.index("/dev/null") - 1], self.name)
        frames = words[words.index("/dev/null") + 1:]
        self.assertRegex(" ".join(frames), rf"^libc.so.6`\w*open\S* ({self.name}`\S+ )+.*__libc_start_main\S* {self.name}`\S+$")
        self.assertNotIn("short]", words)

    def test_counts_from_several_threads_are_exact(self):
        script = """syscall::getpgid:entry /OURS/ { @all = count(); @by[probefunc, execname] = count(); n++; a[7]++; self->n++; }
                    syscall::getpgid:return /OURS && self->n == 5000/ { @threads = count(); }
                    END { printf("%d %d ", n, a[7]); }"""
        self.assertEqual(self.seen(script, self.workload, "threads", 5000),
                         ["20000", "20000", "20000", "getpgid", self.name, "20000", "4"])

    def test_results_errno_and_files(self):
        path = self.folder / "written"
        script = """syscall::write:entry /OURS/ { this->f = arg0;
                        printf("%s %d %d %s ", fds[this->f].fi_pathname, arg2, fds[this->f].fi_offset,
                               fds[this->f].fi_oflags & O_APPEND ? "append" : "plain"); }
                    syscall::openat:return /OURS && errno/ { printf("%d %d ", arg0, errno); }"""
        self.assertRegex(" ".join(self.seen(script, self.workload, "files", path)),
                         rf"{path} 5 0 append {path} 3 5 append pipe:\[\d+\] 3 0 plain -1 {errno.ENOENT} -1 {errno.ENOENT}$")

    def test_a_string_that_is_not_resident_is_an_error(self):
        script = """syscall::fsync:entry /OURS/ { self->on = 1; }
                    syscall::openat:entry /self->on/ { printf("[%s] ", copyinstr(arg1)); }"""
        self.assertEqual(self.seen(script, self.workload, "files", self.folder / "written"), ["[/no/such/file]"])
        self.assertRegex(self.said, r"(?s)not touched yet.*invalid address")

    def test_files_that_have_no_path(self):
        script = 'syscall::fsync:entry /OURS/ { printf("%s ", fds[arg0].fi_pathname); }'
        self.assertEqual(self.seen(script, self.workload, "nameless", self.folder / "gone"),
                         [f"{self.folder}/gone", "(deleted)", "/memfd:mine", "(deleted)", os.readlink("/proc/self/ns/pid")])

    def test_an_interrupted_call_and_a_fatal_signal(self):
        script = """syscall::pause:return /OURS/ { printf("%d ", errno); }
                    proc:::signal-handle /OURS && args[0] == SIGALRM && !n++/ { printf("%d ", args[1]->si_signo); }
                    proc:::signal-handle /OURS && args[0] != SIGALRM/ { printf("%d ", args[0]); }"""
        self.assertEqual(sorted(map(int, self.seen(script, self.workload, "interrupted"))),
                         [errno.EINTR, signal.SIGALRM, signal.SIGTERM])

    def test_cpu_time_goes_to_the_code_that_used_it(self):
        words = self.seen("""self uint64_t since;
                             syscall::clock_nanosleep:entry /OURS && self->since/ { @ = sum(vtimestamp - self->since); }
                             syscall::clock_nanosleep:return /OURS/ { self->since = vtimestamp; }""", self.workload, "work", 50)
        self.assertTrue(0.6 < int(words[0]) / int(self.ran.stdout) < 1.4, (words, self.ran.stdout))

    def test_the_process(self):
        script = """syscall::getpgid:entry /OURS/ { printf("%d %d %d %d %s %s", pid == $target, tid == pid, ppid == $pid,
                        uid, cwd, curpsinfo->pr_psargs); printf(" %d %d", progenyof($pid), progenyof(pid + 1)); }"""
        self.assertEqual(self.launched(script, "deep"),
                         ["1", "1", "1", str(os.getuid()), os.getcwd(), str(self.workload), "deep", "1", "0"])

    def test_pids_are_those_of_the_namespace(self):
        script = self.spell('syscall::getpgid:entry /OURS/ { printf("%d %d %d", pid == $target, pid < 10, ppid); }')
        result = self.apart(*KERNEL, "-q", "-n", script, "--", self.workload, "deep")
        self.assertEqual((result.stdout.split(), result.stderr), (["1", "1", "1"], ""))


class Stacks(kernel.TestCase):
    SCRIPT = "syscall::getpgid:entry /OURS/ { @[ustack()] = count(); }"

    def test_equal_stacks_of_different_processes_are_one_key(self):
        words = self.seen(self.SCRIPT, "sh", "-c", f"{self.workload} deep 3; {self.workload} deep 4")
        self.assertEqual((functions(words)[1:5], words[-1]), (["innermost", "middle", "outermost", "main"], "7"))
        self.assertEqual(functions(words)[-1], "_start")

    def test_threads_and_signal_handlers(self):
        words = self.seen(self.SCRIPT, self.workload, "threads")
        self.assertEqual((functions(words)[1:4], words[-1]), (["innermost", "middle", "outermost"], "4"))
        self.assertNotIn("short]", words)
        self.assertRegex(" ".join(functions(self.seen(self.SCRIPT, self.workload, "family"))), "innermost handle .* main .*_start$")

    def test_a_library_in_the_place_of_another(self):
        plugin = support.program("kernel_plugin.c")
        words = self.seen("syscall::getpgid:entry /OURS/ { ustack(2); }", self.copy_of(plugin), f"{plugin}.alpha", f"{plugin}.omega")
        self.assertEqual(functions(words)[1::2], ["alpha", "omega"])

    def test_a_process_with_many_areas(self):
        self.assertRegex(" ".join(functions(self.seen(self.SCRIPT, self.workload, "areas", 5000))), "innermost middle main .*_start$")

    def test_generated_code_is_named_by_its_perf_map(self):
        if not os.access("/tmp", os.W_OK):
            self.skipTest("/tmp is read-only")
        jit = shutil.copy(support.program("jit.c"), self.folder)
        result = support.dowse(*KERNEL, "-q", "-n", "pid$target:a.out:called_from_jit:entry { ustack(3); }", "--", jit)
        Path(re.search(r"/tmp/perf-\d+.map", result.stdout)[0]).unlink()
        self.assertRegex(result.stdout, r"called_from_jit\s+.*Script.hot loop\+0x6\s+jit`main")

    def test_the_kernels(self):
        names = functions(self.seen("syscall::getpgid:entry /OURS/ { stack(); }", self.workload, "deep"))
        self.assertIn("do_syscall_64", names)
        self.assertNotIn("bpf", "".join(names))

    def test_both_kinds_as_one_key(self):
        names = functions(self.seen("syscall::getpgid:entry /OURS/ { @[stack()] = count(); @[ustack()] = count(); }",
                                    self.workload, "deep"))
        self.assertLessEqual({"do_syscall_64", "innermost"}, set(names))

    def test_samples(self):
        words = self.seen("""profile-997 /OURS && arg1/ { @[ufunc(arg1)] = count(); @s[ustack(2)] = count(); }
                             END { trunc(@, 1); trunc(@s, 1); }""", self.workload, "spin")
        self.assertEqual(functions(words), ["spin", "spin", "main"])


class Events(kernel.TestCase):
    def test_processes_and_signals(self):
        """Another process's timer sends its signal from whatever task it interrupts."""
        words = self.seen("""
            proc:::signal-send /OURS && args[1]->pr_fname == "NAME" && args[2] != SIGCHLD/ { printf("send-%d-%d ", args[2], args[1]->pr_pid == pid); }
            proc:::signal-handle /OURS && args[0] == SIGUSR1/ { printf("handle "); }
            proc:::create /OURS/ { child = args[0]->pr_pid; printf("create-%d-%s ", args[0]->pr_ppid == pid, args[0]->pr_fname); }
            proc:::start, proc:::exec-success /OURS && pid == child/ { printf("%s ", probename); }
            proc:::exec /OURS/ { printf("%s ", basename(args[0])); }
            proc:::exec-failure /OURS/ { printf("errno-%d ", args[0]); }
            proc:::exit /OURS/ { printf("exit-%d ", args[0]); }""", self.workload, "family")
        self.assertEqual(words, [f"send-{signal.SIGUSR1:d}-1", "handle", f"create-1-{self.name}", "start", "program", "errno-2",
                                 self.name, "exec-success", "send-9-1", f"exit-{os.CLD_KILLED}", f"exit-{os.CLD_EXITED}"])

    def test_threads(self):
        script = "proc:::lwp-create, proc:::lwp-start, proc:::lwp-exit, proc:::exit, proc:::create /OURS/ { @[probename] = count(); }"
        self.assertEqual(self.seen(script, self.workload, "threads"),
                         ["exit", "1", "lwp-create", "4", "lwp-start", "4", "lwp-exit", "5"])

    def test_the_scheduler(self):
        words = self.seen("""
            syscall::clock_nanosleep:entry /OURS/ { self->napping = 1; sleeper = tid; }
            syscall::clock_nanosleep:return /OURS/ { self->napping = 0; }
            sched:::sleep /self->napping/ { self->slept = timestamp; }
            sched:::off-cpu /self->slept && curlwpsinfo->pr_state == SSLEEP && curlwpsinfo->pr_sname == 'S'/ { @off = count(); }
            sched:::wakeup /sleeper && args[0]->pr_lwpid == sleeper && args[1]->pr_fname == "NAME"/ { woken = 1; }
            sched:::on-cpu /self->slept && OURS/ { @on[tid == sleeper, woken, stackdepth > 0] = count(); self->slept = 0; woken = 0; }
            """, self.workload, "sleep", 5)
        self.assertEqual(words, ["5", "1", "1", "1", "5"])

    def test_a_tracepoint_has_the_kernels_types(self):
        script = """sdt:::sched_process_exec /OURS/ {
                        printf("%s %s %d", stringof(args[2]->filename), stringof(args[0]->comm), args[0]->mm->arg_start > 0); }"""
        self.assertEqual(self.seen(script, self.workload), [str(self.workload), self.name, "1"])

    def test_the_disk(self):
        with tempfile.TemporaryDirectory(dir=os.environ.get("DOWSE_DISK")) as folder:
            device = os.stat(folder).st_dev
            if not Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}").exists():
                self.skipTest("the temporary folder is on no disk")
            words = self.seen("""
                io:::start /args[2]->fi_name == "NAME"/ { started[arg0] = 1;
                    printf("%d %d %s ", args[0]->b_bcount > 0, (args[0]->b_flags & B_WRITE) != 0, args[1]->dev_pathname);
                    printf("%d ", args[2]->fi_offset); }
                io:::done /started[arg0]/ { printf("done-%d ", args[0]->b_error); started[arg0] = 0; }""",
                              self.workload, "files", Path(folder) / self.name)
        self.assertRegex(" ".join(words), r"^1 1 /dev/\w+ 0 done-0$")


class Uprobes(kernel.TestCase):
    def test_entries_and_exits_beside_a_system_call(self):
        words = self.launched("""
            pid$target:a.out:twice:entry { @in = sum(arg0); }
            pid$target:a.out:twice:return { @out = sum(arg1); }
            pid$target:a.out:by_*:return { @exits[probefunc] = count(); }
            syscall::exit_group:entry /OURS/ { printf("end "); }""", "calls", 12)
        total = sum(i + (i + 1) + (i if i % 6 == 5 else 0) for i in range(12))
        self.assertEqual(words, ["end", str(total), str(2 * total), "by_switch", "12", "by_tail_call", "12"])

    def test_stacks_callers_and_types(self):
        words = self.launched("pid$target:a.out:innermost:entry { ufunc(ucaller); ustack(3); }", "deep")
        self.assertEqual(functions(words), ["middle", "innermost", "middle", "outermost"])
        self.assertEqual(self.launched("pid$target:a.out:twice:entry { @ = max(args[0]); }", "calls", 3), ["3"])

    def test_the_caller_of_a_static_probe_and_of_an_instruction(self):
        words = self.launched("pid$target:a.out:middle: { @[ufunc(ucaller)] = count(); }", "deep")
        self.assertEqual(functions(words), ["outermost"])
        caller, _, second = self.launched("NAME$target:::step { uaddr(ucaller); ustack(2); }", "steps")
        self.assertEqual(caller, second)

    def check_calls(self, source, *names):
        program = shutil.copy(support.program(source), self.folder)
        probes = ", ".join(f"pid$target:a.out:{name}:{end}" for name in names for end in ("entry", "return"))
        script = probes + """ { @in[probefunc] = sum(probename == "entry"); @out[probefunc] = sum(probename != "entry"); }
                              END { printa("counted %s %@d %@d\\n", @in, @out); }"""
        result = support.dowse(*KERNEL, "-q", "-n", script, "--", program)
        self.assertIn("\nok\n", result.stdout, result.stderr[:1000])
        counted, expected = (set(re.findall(rf"^{word} (.*)", result.stdout, re.M)) for word in ("counted", "expect"))
        self.assertEqual(counted, {line for line in expected if any(fnmatch.fnmatch(line.split()[0], name) for name in names)})
        return result.stderr

    def test_a_branch_to_the_first_instruction_is_no_call(self):
        self.check_calls("tiny.c", "t_odd_part")

    def test_go_whose_stacks_grow_and_move(self):
        self.assertIn("not the goroutine", self.check_calls("goroutines.go", "main.t_descend", "main.t_risky"))

    def test_a_shared_ending_is_the_return_of_its_own_function_only(self):
        words = self.launched("pid$target:a.out:*_ending:return { @[probefunc] = count(); }", "endings", 3)
        self.assertEqual(words, ["own_ending", "3", "borrowed_ending", "6"])

    def test_probes_of_the_other_engine_are_not_armed(self):
        program = shutil.copy(support.program("static_glibc.c"), self.folder)
        result = support.dowse(*KERNEL, "-q", "-n", "plockstat$target:::mutex-block { @ = count(); }", "--", program)
        self.assertRegex(result.stderr, "cannot arm plockstat.*mutex-block: only the in-process engine has it")

    def test_static_probes_in_processes_present_and_future(self):
        """The second file is new to dowse, and no search can have seen its first process."""
        script = self.spell(f"{live.ANNOUNCE} NAME*:::step {{ @[copyinstr(arg1), arg2] = sum(arg0); }}")
        shutil.copy(self.workload, self.folder / "later")
        result = self.apart("-c", f"""
            await() {{ until grep -q "$1" "$2"; do sleep 0.02; done; }}
            mkfifo go; touch waiting said; {self.workload} wait 2 <go >waiting & present=$!; exec 3>go; await done waiting
            "$0" -qn "$1" >said 2>&1 3>&- & tracer=$!; await armed said
            echo >&3; wait $present; {self.workload} steps 5
            ./later; await "later is armed only from now on" said; ./later steps 3
            kill $tracer; wait $tracer; grep -v armed said""", support.DOWSE, script, program="sh", cwd=self.folder)
        self.assertEqual(result.stdout.split(), ["steps", "5", "-10", "steps", "3", "-3", "wait", "2", "-1"], result.stderr)

    def test_a_library_that_comes_and_goes_is_not_missed_in_silence(self):
        plugin = support.program("kernel_plugin.c")
        library = shutil.copy(f"{plugin}.alpha", self.folder / "libmine.so")
        result = support.dowse(*KERNEL, "-Zqn", "pid$target:libmine:run:entry {}", "--", plugin, library)
        self.assertRegex(result.stderr, "libmine.so (was not armed|is armed only from now on)")

    def test_an_instruction_that_the_kernel_refuses_costs_only_its_own_probe(self):
        words = self.launched("pid$target:a.out:by_*:entry { @[probefunc] = count(); }", "calls", 2)
        self.assertEqual(words, ["by_switch", "2", "by_tail_call", "2"])
        self.assertEqual(sorted(re.findall(r"cannot arm \S+:(\w+):entry", self.said)), ["by_halt", "by_lock"])

    def test_a_process_whose_main_thread_has_ended_is_refused(self):
        target = self.target(command=[self.workload, "leaderless"])
        live.await_true(lambda: live.status(target.pid, "State").startswith("Z"))
        result = support.dowse(*KERNEL, "-n", "pid$target:a.out:twice:entry {}", "-p", target.pid)
        self.assertIn("whose main thread has ended", result.stderr)

    def test_nothing_stays_after_a_kill(self):
        target = self.target(command=[self.workload, "wait"])
        tracer = self.attach(target.pid, "pid$target:a.out:twice:entry {}", *KERNEL)
        self.assertEqual(live.changed_code(target.pid), [str(self.workload)])
        tracer.kill()
        live.await_true(lambda: not live.changed_code(target.pid))


class Limits(kernel.TestCase):
    def refusal(self, script, *arguments):
        result = support.dowse(*KERNEL, "-e", *arguments, "-n", self.spell(script))
        self.assertEqual(result.returncode, 1, result.stderr)
        return result.stderr

    def test_what_is_lost_is_counted(self):
        for script, option, noun in (('{ printf("x\\n"); }', "bufsize=4k", "drop"),
                                     ("{ @[n++] = sum(1); } END { printa(\"x\\n\", @); }", "aggsize=4k", "aggregation drop"),
                                     ("{ a[++n] = 1; } syscall::getpgid:entry /OURS && a[n]/ { printf(\"x\\n\"); }",
                                      "dynvarsize=4k", "dynamic variable drop")):
            with self.subTest(option):
                words = self.launched(f"syscall::getpgid:entry /OURS/ {script}", "deep", 20000, arguments=["-x", option])
                lost = sum(map(int, re.findall(rf"(\d+) {noun}", self.said)))
                self.assertGreater(lost, 0)
                self.assertEqual(len(words) + lost, 20000)

    def test_a_probe_that_cannot_wait_says_so(self):
        self.launched('syscall::getpgid:entry /OURS/ { printf("x"); }', "deep", 20000, arguments=["-b4k", "-xbufpolicy=wait"])
        self.assertRegex(self.said, r"(?s)\d+ drop.*cannot wait for room|cannot wait for room.*\d+ drop")

    def test_a_thread_that_ends_frees_its_variables(self):
        """There is room for six. The kernel frees a thread a while after its end."""
        tracer = self.watch("""syscall::getpgid:entry /OURS/ { self->n = 1; @ = sum(self->n); }
                               sdt:::sched_process_free /stringof(args[0]->comm) == "NAME"/ { printf("freed\\n"); }""",
                            "-x", "dynvarsize=512")
        for _ in range(3):
            support.run([self.workload, "threads"])
            self.assertEqual([live.read_line(tracer) for _ in range(5)], ["freed"] * 5)
        self.assertEqual((self.detach(tracer), self.said), (["12"], ""))

    def test_every_subroutine_loads_on_every_kind_of_hook(self):
        """-e loads the programs, and attaches none."""
        body = """{ this->s = copyinstr(arg0); this->p = alloca(16); bcopy(copyin(arg1, 16), this->p, 16);
            printf("%s %s %s %s %s %s", json(this->s, execname), cleanpath(this->s), basename(cwd), dirname(this->s),
                   inet_ntoa6(this->p), inet_ntoa(this->p));
            printf("%s %s %s %s", strtok(this->s, "/"), substr(toupper(this->s), arg0), strrchr(this->s, 'a'), lltostr(arg0, arg1));
            printf("%d %d %d %d", index(this->s, "a"), rindex(this->s, "a"), strtoll(this->s), rand() / arg0 % arg1);
            printf("%s %s %s %d", fds[0].fi_fs, fds[0].fi_mount, curpsinfo->pr_psargs, curlwpsinfo->pr_pri);
            printf("%d %d %d %d %d %d", vtimestamp, progenyof(1), curpsinfo->pr_sid, uregs[R_RIP], stackdepth, speculation());
            @a[stack(), ustack(), usym(arg0), this->s] = stddev(arg0); @b = llquantize(arg0, 10, 0, 6, 20); @c = quantize(arg0);
            self->a[this->s] = this->s; narrow++; raise(SIGCONT); chill(1); }"""
        target = self.target(command=[self.workload, "wait"])
        probes = ["BEGIN", "syscall::getpgid:", "profile-97", "sched:::on-cpu", "sched:::off-cpu", "proc:::exit", "io:::done",
                  "sdt:::sched_switch", "pid$target:a.out:twice:entry"]
        result = support.dowse(*KERNEL, "-we", "-p", target.pid, "-n", f"short narrow; {', '.join(probes)}, ERROR {body}")
        self.assertEqual((result.returncode, result.stderr), (0, ""))

    def test_limits_are_named_with_their_line(self):
        self.assertRegex(self.refusal("BEGIN {}\nBEGIN { " + "x = x / y + strlen(s);" * 2000 + "}", "-n", "int x, y; string s; END {}"),
                         r"-n:2: .*instructions")
        self.assertRegex(self.refusal("syscall::getpgid:entry /OURS/ { n++; }\n" * 300), r"-n:300: 300 clauses")
        self.assertRegex(self.refusal("syscall::getpgid:entry /OURS/ {\n trace(ustackdepth); }"), "-n:2: .*ustackdepth")
        self.assertRegex(self.refusal("syscall::getpgid:entry /OURS/ {\n trace(ucaller); }"), "-n:2: .*ucaller, except")
        self.assertRegex(self.refusal("syscall::getpgid:entry /OURS/ {\n trace(caller); }"), r"-n:2: .*stack\(2\)")
        self.assertIn("sdt:::sched_switch", self.refusal("sched_switch /OURS/ {}"))
        self.assertIn("-l -P sched", self.refusal("sched:::enqueue /OURS/ {}"))
        self.assertIn("only running threads", self.refusal("blocked-97 {}", "-c", self.workload))
        self.assertIn("cannot follow", self.refusal("pid$target:a.out:twice:entry {}", "-x", "follow", "-c", self.workload))
        self.assertIn("lower -x strsize", self.refusal("BEGIN {}", "-x", "strsize=1m"))
        self.assertIn("did you mean 'write'", self.refusal("syscall::wrte:entry /OURS/ {}"))

    def test_many_variables_load_or_are_refused_by_their_limit(self):
        script = "syscall::getpgid:entry /OURS/ { " + "".join(f"self->v{i} = 1; " for i in range(70)) + "}"
        result = support.dowse("-e", "-n", self.spell(script))
        self.assertRegex(f"{result.returncode} {result.stderr}", "^0 |^1 .*-n:1: .*61 arrays")

    def test_a_clause_that_the_choice_of_engine_widens_is_pointed_out(self):
        result = support.dowse("-e", "-n", self.spell("sched:::on-cpu /OURS/ {} syscall::getpgid:entry {}"), "-c", self.workload)
        self.assertIn("syscall probes fire in every process", result.stderr)

    def test_the_list(self):
        names = {line.split()[1] for line in support.dowse("-l").stdout.splitlines()[1:]}
        self.assertEqual(names, {"dtrace", "syscall", "proc", "sched", "io", "profile", "sdt"})


class WithoutPrivilege(live.TestCase):
    def test_both_ways_forward_are_given(self):
        if os.geteuid() != 0 and not kernel.obstacle():
            self.skipTest("this user may use eBPF")
        result = support.run([self.public(support.DOWSE), "-e", "-n", "syscall::getpgid:entry {}"], **self.ordinary_user)
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stderr, r"(?s)sudo.*-c or -p")

    def test_what_two_capabilities_do_not_allow_is_said(self):
        live.need_root()
        kernel.need_bpf()
        support.need("setpriv")
        capable = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--inh-caps=+bpf,+perfmon",
                   "--ambient-caps=+bpf,+perfmon", self.public(support.DOWSE), *KERNEL]
        result = support.run([*capable, "-we", "-n", "syscall::getpgid:entry { copyout(alloca(1), arg0, 1); }"])
        self.assertIn("copyout() needs root", result.stderr)
        self.assertIn("only root can see", support.run([*capable, "-Ze", "-n", "nosuchprovider*::: {}"]).stderr)


class Recordings(kernel.TestCase, RecordingCase):
    def test_all_processes(self):
        instrument, recording = self.folder / "groups.d", self.folder / "run.dowse"
        instrument.write_text(self.spell("#pragma instrument point asked()\nsyscall::getpgid:entry /OURS/ { asked(); }\n"))
        result = support.dowse("record", "--all", "-q", "-i", instrument, "-o", recording, "--",
                               "sh", "-c", f"{self.workload} deep 2; {self.workload} deep 3")
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        folded = support.dowse("report", "--format", "folded", "--by-thread", recording).stdout
        self.assertEqual(sorted(re.findall(rf" {self.name};_start;.*;main;outermost;middle;innermost;\w+ (\d)$", folded, re.M)),
                         ["2", "3"])

    def record_all(self, instrument, script):
        recording = self.folder / "run.dowse"
        result = self.apart("record", "--all", "-q", "-i", instrument, "-o", recording, "--", "sh", "-c", script)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.said = result.stderr
        return recording

    def events(self, path, *arguments):
        pids = {thread["id"]: thread["pid"] for thread in self.json(path)["threads"]}
        return [{**event, "pid": pids[event["thread"]]} for event in super().events(path, *arguments)]

    def test_system_calls_go_by_process_and_leave_dowse_out(self):
        recording = self.record_all("syscalls", f"{self.workload} deep 2; {self.workload} threads 3; {self.workload} family")
        events = self.events(recording, "-n", "10000")
        asked = collections.Counter(event["pid"] for event in events if event["name"] == "getpgid")
        self.assertEqual(sorted(asked.values()), [1, 2, 12])
        self.assertLess(max(event["pid"] for event in events), 20)
        self.assertEqual({0, 1} & {event["pid"] for event in events}, set())
        self.assertEqual([event["name"] for event in events if event["state"] == "open"], [])
        folded = self.report(recording, "--format", "folded", "--by-thread", "--name", "getpgid")
        self.assertEqual(set(re.findall(r"^thread \d+ (\w+);", folded, re.M)), {self.name})

    def test_a_pragma_that_chooses_the_kernel_is_said_and_keeps_to_the_namespace(self):
        outside = self.start(self.workload, "deep", 10**9)
        instrument, recording = self.folder / "groups.d", self.folder / "run.dowse"
        instrument.write_text(self.spell("""#pragma D option engine=kernel\n#pragma instrument point asked()
                                            syscall::getpgid:entry /OURS/ { asked(); }"""))
        result = self.apart("record", "-q", "-i", instrument, "-o", recording, "--",
                            "sh", "-c", f"{self.workload} deep 2; sleep 0.05")
        self.assertIsNone(outside.poll())
        self.assertIn("records every process", result.stderr)
        self.assertEqual(len(self.events(recording)), 2)

    def test_files(self):
        path = self.folder / "written"
        recording = self.record_all("file-activity", f"{self.workload} files {path}; {self.workload} files {path}")
        writes = self.events(recording, "-i", "file-activity/writes")
        self.assertEqual([(event["name"], event["values"]["size"]) for event in writes], [(str(path), 5), (str(path), 3)] * 2)
        self.assertEqual(len({event["pid"] for event in writes}), 2)

    def test_samples(self):
        recording = self.record_all("time-profiler", f"{self.workload} spin; {self.workload} spin; {self.workload} deep 200000")
        self.assertIn("only running threads", self.said)
        folded = self.report(recording, "--format", "folded", "--by-thread")
        self.assertEqual(len(re.findall(rf" {self.name};_start;.*;main;spin \d+$", folded, re.M)), 2)
        self.assertRegex(folded, r";innermost;\w*getpgid;\[kernel\] ")
        self.assertEqual({event["values"]["cost"] for event in self.events(recording)}, {10**9 // 997})

    def test_activity(self):
        """The processes are there for the first reading, since a slow machine may take no other."""
        recording = self.folder / "run.dowse"
        script = f"""for each in 1 2; do {self.workload} sleep 100000 & echo $!; done
                     "$0" record --all -q -i activity --duration 200ms -o {recording}"""
        result = self.apart("-c", script, support.DOWSE, program="sh")
        self.assertEqual(result.returncode, 0, result.stderr)
        resident = {event["pid"] for event in self.events(recording, "-i", "activity/memory") if event["values"]["size"]}
        self.assertEqual(resident - {1}, set(map(int, result.stdout.split())))

    def test_questions_for_the_recorder(self):
        """The heap's native part ends a process's blocks when it is told of an exec."""
        head = "#pragma instrument native heap\n#pragma instrument allocations heap(key pointer address, weight bytes size)\n"
        script = head + """syscall::getpgid:entry /OURS/ { heap_alloc(++n, 10); }
                           syscall::getpgid:entry /OURS && n == 2/ { %s ask_recorder("exec", 0); }"""
        recording = self.record("--all", "-i", self.instrument(self.spell(script % "")), "--", self.workload, "deep", 3)
        self.assertEqual([event["state"] for event in self.events(recording)], ["whole", "whole", "open"])
        self.record("--all", "-i", self.instrument(self.spell(script % "n =")), "--", self.workload, status=1)
        self.assertIn("mine.d:4: a probe in the kernel cannot wait", self.said)

    def test_what_needs_a_named_process_is_refused(self):
        for *arguments, culprit in (("-i", "allocations", "allocations"), ("--symbol", "main", "--symbol"),
                                    ("-i", "activity", "--under", "main", "--under")):
            result = support.dowse("record", "--all", "-o", self.folder / "run.dowse", *arguments)
            self.assertEqual(result.returncode, 1)
            self.assertRegex(result.stderr, f"{culprit} cannot record every process.*\n.*a command or -p")


@unittest.skipUnless(os.environ.get("DOWSE_GUEST"), "it watches every process, so only `make test-guest` runs it")
class WholeMachine(kernel.TestCase, RecordingCase):
    def test_every_tracepoint_at_once(self):
        words = self.seen('sdt::: { @[probename] = count(); } END { printa("%s\\n", @); }', self.workload, "family")
        self.assertLessEqual({"sched_switch", "sys_enter", "sched_process_exec", "signal_deliver"}, set(words))

    def test_the_tracepoints_of_the_lock_that_records_take(self):
        for _ in range(2):
            self.start("dd", "if=/dev/zero", "of=/dev/null", "bs=1")
        result = support.dowse("-qn", """sdt:::contention_*, sdt:::sys_enter { printf(" "); }
                                         tick-2s { exit(0); } END { printf("alive"); }""", "-b", "64m")
        self.assertEqual((result.returncode, result.stdout.strip()), (0, "alive"), result.stderr)

    def test_a_recording_of_processes_that_dowse_did_not_start(self):
        other = self.start(self.workload, "deep", 10**9)
        instruments = ["time-profiler", "syscalls", "file-activity", "activity"]
        recording = self.record("--all", "--duration", "1s", *(f"-i{name}" for name in instruments))
        threads = self.json(recording)["threads"]
        self.assertIn((other.pid, self.name), {(thread["pid"], thread["name"]) for thread in threads})
        self.assertEqual([thread for thread in threads if thread["name"] == "dowse" or not thread["pid"]], [])
        self.assertGreater(self.counts(recording, "-i", "syscalls")["getpgid"], 0)
