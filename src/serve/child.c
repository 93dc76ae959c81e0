#include "serve/child.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MESSAGE_LIMIT = 64 << 10 };

void child_add(struct child *child, ...) {
    va_list words;
    va_start(words, child);
    for (const char *word; (word = va_arg(words, const char *));)
        VECTOR_PUSH_IN(child->arena, &child->words, word);
    va_end(words);
}

/* By its real name where it still has one, so that ps shows "dowse". */
static const char *own_program(struct arena *arena) {
    static const char link[] = "/proc/self/exe";
    char *path = arena_alloc(arena, PATH_MAX);
    return readlink(link, path, PATH_MAX - 1) > 0 && access(path, X_OK) == 0 ? path : link;
}

static void plan_files(const struct child *child, posix_spawn_file_actions_t *actions) {
    for (int i = 0; i < CHILD_DESCRIPTORS; i++) {
        if (child->descriptors[i])
            posix_spawn_file_actions_adddup2(actions, child->descriptors[i], i);
        else if (i <= STDERR_FILENO)
            posix_spawn_file_actions_addopen(actions, i, "/dev/null", O_RDWR, 0);
    }
    posix_spawn_file_actions_addclosefrom_np(actions, CHILD_DESCRIPTORS - !child->descriptors[CHILD_DESCRIPTORS - 1]);
    if (child->directory)
        posix_spawn_file_actions_addchdir_np(actions, child->directory);
}

static void plan_signals(const struct child *child, posix_spawnattr_t *attributes) {
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawnattr_setsigdefault(attributes, &all);
    posix_spawnattr_setsigmask(attributes, &none);
    int flags = POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK | (child->has_own_session ? POSIX_SPAWN_SETSID : 0);
    posix_spawnattr_setflags(attributes, (short)flags);
}

pid_t child_start(struct child *child, struct error *err) {
    const char *program = child->program ? child->program : own_program(child->arena);
    string_vector argv = {0};
    VECTOR_PUSH_IN(child->arena, &argv, child->program ? child->program : "dowse");
    VECTOR_EACH (word, &child->words)
        VECTOR_PUSH_IN(child->arena, &argv, *word);
    VECTOR_PUSH_IN(child->arena, &argv, NULL);

    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    plan_files(child, &actions);
    plan_signals(child, &attributes);
    pid_t pid = 0;
    int cause = posix_spawnp(&pid, program, &actions, &attributes, (char *const *)argv.items,
                             child->environment ? child->environment : environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (cause)
        error_from_spawn(err, cause, "cannot run %s", program);
    return cause ? 0 : pid;
}

int child_wait(pid_t pid) {
    int status = 0;
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

bool child_succeeds(pid_t pid, int messages, struct error *err) {
    static const char lead[] = "dowse: ";
    int status = child_wait(pid);
    if (status == 0)
        return true;
    struct text said = {0};
    lseek(messages, 0, SEEK_SET);
    file_read_descriptor(messages, MESSAGE_LIMIT, &said, err);
    while (said.length && said.bytes[said.length - 1] == '\n')
        text_truncate(&said, said.length - 1);
    if (said.length)
        error_set(err, "%s", said.bytes + (string_starts_with(said.bytes, lead) ? strlen(lead) : 0));
    else
        error_set(err, "dowse ended with status %d, and gave no reason", status);
    text_free(&said);
    return false;
}
