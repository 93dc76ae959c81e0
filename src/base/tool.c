#include "base/tool.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MESSAGES_LIMIT = 64 << 10 };

static bool spawn(const struct tool *tool, const int streams[3], pid_t *child, struct error *err) {
    const char *const *command = tool->command.items;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < 3; i++)
        posix_spawn_file_actions_adddup2(&actions, streams[i], i);
    int cause = posix_spawnp(child, command[0], &actions, NULL, (char *const *)command, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (cause == 0)
        return true;
    error_from_spawn(err, cause, "cannot run %s, %s", tool->title, command[0]);
    return !err->remedy[0] && error_remedy(err, "%s", tool->remedy);
}

static bool run(const struct tool *tool, int input, int messages, struct text *output, struct error *err) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_from_errno(err, errno, "pipe");
    pid_t child = 0;
    bool started = spawn(tool, (int[]){input, ends[1], messages}, &child, err);
    close(ends[1]);
    bool ok = started && (file_read_descriptor(ends[0], tool->output_limit, output, err) ||
                          error_wrap(err, "cannot read %s's output", tool->title));
    close(ends[0]);
    if (!started)
        return false;
    if (!ok)
        kill(child, SIGKILL);
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    return ok && (status == 0 || error_set(err, "%s failed", tool->title));
}

bool tool_run(const struct tool *tool, struct text *output, struct text *messages, struct error *err) {
    int input = memfd_create("input", MFD_CLOEXEC);
    int said = memfd_create("messages", MFD_CLOEXEC);
    bool ok = ((input >= 0 && said >= 0) || error_from_errno(err, errno, "memfd_create")) &&
              file_write_all(input, tool->input->bytes, tool->input->length, err) &&
              (lseek(input, 0, SEEK_SET) == 0 || error_from_errno(err, errno, "lseek")) &&
              run(tool, input, said, output, err);
    struct error ignored;
    if (said >= 0 && lseek(said, 0, SEEK_SET) == 0)
        file_read_descriptor(said, MESSAGES_LIMIT, messages, &ignored);
    if (said >= 0)
        close(said);
    if (input >= 0)
        close(input);
    return ok;
}
