/* Launching commands, and reading what /proc knows of them. */
#include "children.h"

#include "process/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>

static void assert_split(const char *command, const char *expected) {
    struct arena arena = {0};
    struct error err;
    struct text joined = {0};
    char **words = launch_split(&arena, command, &err);
    for (char **word = words; word && *word; word++)
        text_printf(&joined, "[%s]", *word);
    assert_string_equal(words ? text_string(&joined) : err.message, expected);
    text_free(&joined);
    arena_free(&arena);
}

static void commands_split_as_in_a_shell(void **state) {
    (void)state;
    assert_split("  a  'b c'\"d\\\"\\e\"\\ f '' $HOME * \\\n x", "[a][b cd\"\\e f][][$HOME][*][x]");
    assert_split("a '|' \\;", "[a][|][;]");
    assert_split("a | b", "the '|' at column 3 of the command needs a shell, and dowse runs none");
    assert_split("a \"b", "the quote at column 3 of the command is never closed");
    assert_split(" ", "the command is empty");
}

static bool start(const char *command, struct process *process, struct hold *hold, struct error *err) {
    struct arena arena = {0};
    bool ok = launch(&(struct launch_request){.argv = launch_split(&arena, command, err)}, NULL, process, hold, err);
    arena_free(&arena);
    return ok;
}

static void a_command_gets_only_what_dowse_was_started_with(void **state) {
    (void)state;
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){200, limit.rlim_max});
    signal(SIGPIPE, SIG_DFL);
    dup2(STDIN_FILENO, 50);
    launch_remember_inheritance();
    setrlimit(RLIMIT_NOFILE, &limit);
    signal(SIGPIPE, SIG_IGN);
    dup2(STDIN_FILENO, 51);

    struct process process;
    struct hold hold;
    struct error err;
    struct process_facts facts;
    MUST(start("sh -c '[ $(ulimit -n) = 200 -a -e /dev/fd/50 -a ! -e /dev/fd/51 ] && kill -PIPE $$'", &process, &hold,
               &err),
         err);
    MUST(process_facts(&process, &facts, &err), err);
    assert_string_equal(facts.name, "sh");
    assert_int_equal(facts.parent, getpid());
    MUST(visit_held(&hold, &err), err);
    int status = 0;
    assert_false(launch_reap(&process, &status));
    hold_release(&hold);
    AWAIT(launch_reap(&process, &status));
    assert_int_equal(status, SIGPIPE);
    process_close(&process);
}

static void a_command_that_cannot_run_is_explained(void **state) {
    (void)state;
    struct process process;
    struct hold hold;
    struct error err;
    assert_false(start("no-such-command-anywhere", &process, &hold, &err));
    assert_string_equal(err.message, "cannot run no-such-command-anywhere: command not found");
    assert_false(start("/etc/passwd", &process, &hold, &err));
    assert_int_equal(err.cause, EACCES);
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
}

static void a_held_command_is_found_and_can_be_killed(void **state) {
    (void)state;
    struct process process, again;
    struct hold hold;
    struct error err;
    MUST(start("sleep 100", &process, &hold, &err), err);
    pid_vector found = {0};
    find_descendants(getpid(), &found);
    assert_int_equal(found.count, 2); /* with the witness */
    assert_true(found.items[0] == process.pid || found.items[1] == process.pid);
    assert_int_equal(find_thread(process.pid, process.pid), process.pid);
    assert_int_equal(find_thread(process.pid, getpid()), 0);
    launch_kill(&process);
    hold_release(&hold);
    assert_false(process_is_alive(&process));
    assert_false(process_open(&again, process.pid, &err));
    assert_int_equal(err.cause, ESRCH);
    process_close(&process);
    VECTOR_FREE(&found);
}

static void a_replaced_file_is_never_taken_for_the_mapped_one(void **state) {
    (void)state;
    char path[] = "/tmp/dowse mapped\nXXXXXX";
    int file = mkstemp(path);
    assert_int_equal(write(file, "old", 3), 3);
    void *page = mmap(NULL, 3, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    struct child child;
    child_start(&child, body_read);
    munmap(page, 3);
    struct arena arena = {0};
    struct error err;
    mapping_vector mappings;
    MUST(process_mappings(&child.process, &arena, &mappings, &err), err);
    const struct mapping *mapping = mapping_at(&mappings, (uintptr_t)page);
    assert_string_equal(mapping->path, path);
    pid_vector mappers = {0};
    find_mappers(mapping->device, mapping->inode, &mappers);
    assert_int_equal(mappers.count, 1);
    file = process_open_mapped_file(&child.process, mapping, &err);
    MUST(file >= 0, err);
    close(file);

    unlink(path);
    close(creat(path, 0600));
    file = process_open_mapped_file(&child.process, mapping, &err);
    char bytes[3];
    assert_true(file < 0 ? strstr(err.message, "replaced") != NULL : read(file, bytes, 3) == 3);
    close(file);
    unlink(path);
    VECTOR_FREE(&mappers);
    arena_free(&arena);
    child_finish(&child);
}

static void gaps_leave_the_heap_and_the_stack_room(void **state) {
    (void)state;
    struct mapping items[] = {
        {.start = 0x400000, .end = 0x500000, .path = "/a.out"},
        {.start = 0x600000, .end = 0x700000, .path = "[heap]"},
        {.start = 0x7f0000000000, .end = 0x7fffe0000000, .path = "/library"},
        {.start = 0x7fffffff0000, .end = 0x7ffffffff000, .path = "[stack]"},
    };
    const mapping_vector mappings = {.items = items, .count = COUNT_OF(items)};
    assert_int_equal(mapping_find_gap(&mappings, 0x400000, 0x500000, 0x1001), 0x3fe000);
    assert_in_range(mapping_find_gap(&mappings, 0x400000, 0x500000, 0x800000), 0x7f000000, 0x80400000 - 0x800000);
    assert_int_equal(mapping_find_gap(&mappings, 0x7fffdf000000, 0x7fffe0000000, 0x1000), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(commands_split_as_in_a_shell),
        cmocka_unit_test(a_command_gets_only_what_dowse_was_started_with),
        cmocka_unit_test(a_command_that_cannot_run_is_explained),
        cmocka_unit_test(a_held_command_is_found_and_can_be_killed),
        cmocka_unit_test(a_replaced_file_is_never_taken_for_the_mapped_one),
        cmocka_unit_test(gaps_leave_the_heap_and_the_stack_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
