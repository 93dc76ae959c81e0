/* engine/engine.h: runs a compiled script against processes. An engine never formats or prints.
 *
 * The order of calls: open; signature or list, as needed; enable; start; poll until it says otherwise; stop; close.
 * All come from the thread that opened it. Close may follow any of them, and always leaves the targets unharmed. */
#pragma once

#include "base/error.h"
#include "base/foreign_type.h"
#include "base/interruption.h"
#include "base/options.h"
#include "ir/ir.h"
#include "ir/trace.h"

#include <sys/types.h>

/* A clause's call of ask_recorder(). Its thread waits for the answer, unless dowse is stopped or blocked. */
struct engine_question {
    pid_t pid, tid;
    const char *text;
    uint64_t value;
};

/* Everything that this points to outlives the engine. */
struct engine_request {
    const struct options *options;
    const struct notices *notices;
    /* The script compiled before `$target` is known. Its descriptions choose the engine, and may name processes. */
    const struct ir_program *draft;
    VECTOR(char **) commands; /* to launch: each is an argv */
    const char *directory;    /* of the commands; NULL for dowse's own */
    char **environment;       /* likewise */
    string_vector processes;  /* to attach to: each is a pid, several with commas between, or a process name */
    string_vector files;      /* programs or libraries whose probes are only listed */
    const char *awaited;      /* NULL, or the name of a process to wait for */
    const struct interruption *interruption; /* may be NULL; long steps give up once it has come */
    const char *terminal;                    /* NULL, or the path of a terminal for the commands to run on */
    /* For the kernel engine: system calls and samples of every process but dowse, and of nothing that has no pid. */
    bool records_all;
    bool can_await; /* the command line has -W, so a remedy may name it */
    /* NULL unless this is a recording. It may call `engine_drain`, `engine_count_drops` and `engine_processes`. */
    int64_t (*answer)(void *self, const struct engine_question *question);
    void *answer_self;
};

/* Launches each command, and holds it before its constructors run. The other processes are only read so far. */
struct engine *engine_open(const struct engine_request *request, struct error *err);
/* `$target`: the first process named, or 0. In a provider's name it stands for all of them. */
pid_t engine_target(const struct engine *engine);
/* The types of `args[]` in the probes that a description matches. Returns NULL with `err` set if they have none, or
 * if they differ (`err->cause` is then ENOTUNIQ). */
const struct foreign_signature *engine_signature(struct engine *engine, const struct probe_name *description,
                                                 struct error *err);

struct engine_probe {
    uint32_t id;
    const struct probe_name *name;
    const struct foreign_signature *signature; /* NULL if it has none, or if types were not asked for */
};

/* Visits the probes that a description matches; where there are none, fails as `engine_enable` does. `visit` may be
 * NULL. */
bool engine_list(struct engine *engine, const struct probe_name *description, bool with_types,
                 void (*visit)(void *self, const struct engine_probe *probe), void *self, struct error *err);
/* Matches every clause, and stores in `matched[clause id]` how many probes it has. Unless `zdefs` is set, a description
 * that matches nothing fails with `err->cause` ENOENT and the nearest names as the remedy. `program` and `sink`
 * outlive the engine. */
bool engine_enable(struct engine *engine, const struct ir_program *program, const struct trace_sink *sink,
                   uint32_t *matched, struct error *err);
const struct trace_names *engine_names(struct engine *engine);
/* Fires BEGIN, arms the probes and lets the launched commands run. */
bool engine_start(struct engine *engine, struct error *err);

enum engine_state {
    ENGINE_RUNNING,
    ENGINE_EXITED,       /* a clause called exit() */
    ENGINE_TARGETS_GONE, /* there were processes to trace, and all have ended */
};

/* Waits up to `timeout` ns for work, or until a signal comes. Fires the ticks that are due, serves the targets, and
 * gives the sink the records that are complete. */
enum engine_state engine_poll(struct engine *engine, uint64_t timeout);
/* Gives the sink every aggregation update so far. The engine also does so by itself, once in each `aggrate`. */
void engine_snapshot(struct engine *engine);
/* Gives the sink the drops so far. The engine also does so by itself, once a second. */
void engine_count_drops(struct engine *engine);
/* Gives the sink every record of the clauses that have finished. */
void engine_drain(struct engine *engine);
/* Visits the processes that are traced now, followed children too; under `records_all`, every one. */
void engine_processes(struct engine *engine, void (*visit)(void *self, pid_t pid), void *self);
/* Removes the probes, fires END and gives the sink all that is left. Returns exit()'s status, or 0. */
int engine_stop(struct engine *engine);
/* Waits for each launched command to end: see process/ending.h. One that was never let run is killed. */
void engine_close(struct engine *engine);
