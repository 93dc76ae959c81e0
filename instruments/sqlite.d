#pragma instrument name "SQLite"
#pragma instrument category "Databases"
#pragma instrument description "Each run of a statement, with its text, its rows and the time that SQLite spent on it."
#pragma instrument native sqlite
#pragma instrument interval statement(name string text, key pointer handle) -> (int rows, time stepping, int result)
#pragma instrument interval prepare(name string text) -> (int result)

#pragma D option strsize=1k

inline int SQLITE_ROW = 100;

/* By process, and by statement. A statement is running while it has steps. */
int64_t text_offset[pid_t];
uint64_t steps[pid_t, uintptr_t], stepping[pid_t, uintptr_t];
/* A step may run other statements, as when it reads the schema. */
self int depth;
self uintptr_t handle[int];
self uint64_t since[int];

/* Where a statement keeps its text differs between versions; dowse reads that out of sqlite3_sql(). */
pid$target::sqlite3_step:entry
/!text_offset[pid]/
{
    text_offset[pid] = ask_recorder("sqlite-text-offset", uregs[R_PC]);
}

pid$target::sqlite3_step:entry
/arg0 && steps[pid, arg0]++ == 0/
{
    this->text = text_offset[pid] > 0 ? *(uintptr_t *)(arg0 + text_offset[pid]) : 0;
    statement_begin(this->text ? copyinstr(this->text) : "(no text)", arg0);
}

pid$target::sqlite3_step:entry
{
    self->handle[++self->depth] = arg0;
    self->since[self->depth] = timestamp;
}

pid$target::sqlite3_step:return
/self->depth/
{
    this->handle = self->handle[self->depth];
    if (steps[pid, this->handle]) {
        stepping[pid, this->handle] += timestamp - self->since[self->depth];
        if ((int)arg1 != SQLITE_ROW) {
            statement_end(this->handle, steps[pid, this->handle] - 1, stepping[pid, this->handle], (int)arg1);
            steps[pid, this->handle] = stepping[pid, this->handle] = 0;
        }
    }
}

pid$target::sqlite3_step:return
/self->depth/
{
    self->since[self->depth] = 0;
    self->handle[self->depth--] = 0;
}

/* The program gives up on the remaining rows. sqlite3_step() also resets its own statement. */
pid$target::sqlite3_reset:entry, pid$target::sqlite3_finalize:entry
/steps[pid, arg0] && arg0 != self->handle[self->depth]/
{
    statement_end(arg0, steps[pid, arg0], stepping[pid, arg0], SQLITE_ROW);
    steps[pid, arg0] = stepping[pid, arg0] = 0;
}

/* The text is the whole rest of the script, and need not end in a NUL. */
pid$target::sqlite3_prepare:entry, pid$target::sqlite3_prepare_v[23]:entry
{
    prepare_begin(arg1 == 0 ? "" : (int)arg2 < 0 ? copyinstr(arg1) : copyinstr(arg1, (int)arg2));
}

pid$target::sqlite3_prepare:return, pid$target::sqlite3_prepare_v[23]:return
{
    prepare_end((int)arg1);
}
