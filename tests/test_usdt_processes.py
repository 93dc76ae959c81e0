"""Static probes in running processes: `provider*:::`, semaphores over a tracer's life, and libraries loaded later."""

import random
import re
import string
import unittest

import live
import postgres
from sdt import BuildCase

# Each line of input is a command, whose answer is how often guarded code ran.
SERVER = r"""#include "probes.h"
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

int fire(void) {
    int guarded = 0;
    for (int i = 0; i < 10; i++)
        if (NAME_HIT_ENABLED()) {
            guarded++;
            NAME_HIT(i);
        }
    return guarded;
}

static int fire_in_plugin(void) {
    void *plugin = dlopen("./plugin.so", RTLD_NOW), *symbol = dlsym(plugin, "fire");
    int (*function)(void), guarded;
    memcpy(&function, &symbol, sizeof(symbol));
    guarded = function();
    return dlclose(plugin) + guarded;
}

int main(void) {
    char line[16];
    setvbuf(stdin, NULL, _IONBF, 0);
    dprintf(1, "ready\n");
    while (fgets(line, sizeof(line), stdin)) {
        if (strcmp(line, "fork\n") == 0 && fork() != 0) /* the child takes the commands from here on */
            return wait(NULL) < 0;
        dprintf(1, "%d\n", strcmp(line, "plugin\n") == 0 ? fire_in_plugin() : fire());
    }
}
"""


class Processes(BuildCase, live.TestCase):
    def setUp(self):
        self.provider = "dowsetest" + "".join(random.choices(string.ascii_lowercase, k=12))
        self.header(f"provider {self.provider} {{ probe hit(int); }};")
        self.write("server.c", SERVER.replace("NAME", self.provider.upper()))
        self.compile("gcc -O2", "server.c")

    def server(self, **options):
        server = self.start(self.public_folder / "main", preexec_fn=live.allow_tracing, **{"cwd": self.folder, **options})
        self.assertEqual(live.read_line(server), "ready")
        return server

    def ask(self, server, command="fire"):
        print(command, file=server.stdin, flush=True)
        return int(live.read_line(server))

    def trace_all(self, more=""):
        script = f'{self.provider}*:::hit {{ @n = count(); @s = sum(arg0); }} END {{ printa("%@d %@d", @n, @s); }}'
        tracer = self.start_dowse("-q", "-xengine=inproc", "-n", live.ANNOUNCE + script + more, **self.ordinary_user)
        self.assertEqual(live.read_line(tracer), "armed")
        return tracer

    def attach_counting(self, server, *arguments, module=""):
        return self.attach(server.pid, f"{self.provider}$target:{module}::hit {{ @ = count(); }}", *arguments)

    def test_all_matching_processes_and_later_children_share_aggregations(self):
        first, second = self.server(**self.ordinary_user), self.server(**self.ordinary_user)
        tracer = self.trace_all()
        self.assertEqual([self.ask(first), self.ask(second), self.ask(first, "fork"), self.ask(first, "fork")], [10] * 4)
        self.assertEqual(self.detach(tracer), ["40", "180"])
        self.assertRegex(self.said, r"found 2 matching processes, and skipped \d+ ")
        self.assertEqual([self.ask(first), self.ask(second)], [0, 0])

    def test_children_forked_while_dowse_attaches(self):
        self.write("brood.c", f"""#include "probes.h"
            #include <sys/wait.h>
            #include <unistd.h>
            int main(void) {{
                char byte;
                if (write(1, "ready\\n", 6) < 0) return 1;
                for (int i = 0; i < 30; i++, usleep(5000))
                    if (fork() == 0 && read(0, &byte, 1) == 0) {{ {self.provider.upper()}_HIT(i); return 0; }}
                while (wait(NULL) > 0) continue;
            }}""")
        postgres.PostgresCase.need_right_to_attach(self)
        self.compile("gcc", "brood.c")
        server = self.server(**self.ordinary_user)
        tracer = self.trace_all()
        server.communicate()
        self.assertEqual(self.collect(tracer), ["30", "435"])

    def test_another_users_process_is_skipped(self):
        live.need_root()
        own, other = self.server(**self.ordinary_user), self.server()
        tracer = self.trace_all()
        self.assertEqual([self.ask(own), self.ask(other)], [10, 0])
        self.assertEqual(self.detach(tracer), ["10", "45"])
        self.assertGreaterEqual(int(re.search(r"found 1 matching process, and skipped (\d+)", self.said)[1]), 1)

    def test_only_the_starred_provider_chooses_processes(self):
        self.server(**self.ordinary_user)
        self.tool("gcc", "-DDTRACE_PROBES_DISABLED", f"-Dfire={self.provider}", "server.c", "-o", "bystander")
        self.tool("gcc", f"-Dfire={self.provider}", "server.c", "-o", "second")
        for name in ("bystander", "second"):
            self.assertEqual(live.read_line(self.start(self.folder / name, preexec_fn=live.allow_tracing, **self.ordinary_user)), "ready")
        self.detach(self.trace_all(f"pid*:a.out:{self.provider}:entry {{}}"))
        self.assertIn("found 2 matching processes", self.said)

    def test_it_ends_with_the_last_process(self):
        server = self.server(**self.ordinary_user)
        tracer = self.trace_all()
        self.ask(server)
        server.communicate()
        self.assertEqual(self.collect(tracer), ["10", "45"])

    def test_no_matching_process(self):
        said = self.dtrace("-xengine=inproc", "-n", f"{self.provider}*:::hit", status=1).stderr
        self.assertIn("found 0 matching processes", said)
        self.assertIn("does not match any probes", said)

    def test_guarded_code_runs_only_while_the_probe_is_on(self):
        server = self.server()
        for _ in range(2):
            self.assertEqual(self.ask(server), 0)
            tracer = self.attach_counting(server)
            self.assertEqual(self.ask(server), 10)
            self.assertEqual(self.detach(tracer), ["10"])
        self.assertEqual((self.ask(server), live.changed_code(server.pid)), (0, []))

    def test_a_child_that_is_not_followed_stops_running_guarded_code(self):
        server = self.server()
        tracer = self.attach_counting(server)
        self.assertLessEqual(self.ask(server, "fork"), 1)
        self.assertEqual((self.ask(server), self.detach(tracer), self.ask(server)), (0, [], 0))

    def test_guarded_code_stops_after_the_tracer_is_killed(self):
        server = self.server()
        tracer = self.attach_counting(server, "-xfollow")
        self.assertEqual(self.ask(server, "fork"), 10)
        tracer.kill()
        tracer.wait()
        self.assertLessEqual(self.ask(server), 1)
        self.assertEqual(self.ask(server), 0)

    def test_a_library_loaded_later(self):
        self.compile("gcc -O2 -shared -fPIC", "server.c", output="plugin.so")
        server = self.server()
        tracer = self.attach_counting(server, "-Z", module="plugin.so")
        self.assertEqual([self.ask(server, "plugin"), self.ask(server), self.ask(server, "plugin")], [10, 0, 10])
        self.assertEqual((self.detach(tracer), self.ask(server, "plugin")), (["20"], 0))


if __name__ == "__main__":
    unittest.main()
