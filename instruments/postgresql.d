#pragma instrument name "PostgreSQL"
#pragma instrument category "Databases"
#pragma instrument description "A server's queries, transactions, lock waits and block reads; a libpq client's queries."
#pragma instrument interval query(name string text) -> (int succeeded)
#pragma instrument interval transaction(name string kind, uint id) -> (string outcome)
#pragma instrument interval wait(name string reason)
#pragma instrument interval client(name string text)

/* Each connection is served by a child of the server. */
#pragma D option follow
#pragma D option strsize=1k

self int in_query, in_transaction, is_waiting, portals;
self string statement;

inline int SIMPLE = 1;
inline int EXTENDED = 2;

postgresql$target:::query-start
{
    query_begin(arg0);
    self->in_query = SIMPLE;
}

postgresql$target:::query-done
/self->in_query/
{
    query_end(1);
    self->in_query = 0;
}

/* The extended protocol fires no query-start. It reports the text, then runs a portal, which may run others. */
postgresql$target:::statement-status
/arg0 && !self->in_query/
{
    self->statement = copyinstr(arg0);
}

postgresql$target:::query-execute-start
/self->in_query != SIMPLE && self->portals++ == 0/
{
    query_begin(self->statement);
    self->in_query = EXTENDED;
}

postgresql$target:::query-execute-done
/self->in_query == EXTENDED && --self->portals == 0/
{
    query_end(1);
    self->in_query = 0;
}

postgresql$target:::lock-wait-start, postgresql$target:::lwlock-wait-start,
postgresql$target:::smgr-md-read-start, postgresql$target:::smgr-md-write-start
{
    wait_begin(probename == "lock-wait-start"   ? "lock" :
               probename == "lwlock-wait-start" ? copyinstr(arg0) :
               probename == "smgr-md-read-start" ? "block read" : "block write");
    self->is_waiting++;
}

postgresql$target:::lock-wait-done, postgresql$target:::lwlock-wait-done,
postgresql$target:::smgr-md-read-done, postgresql$target:::smgr-md-write-done
/self->is_waiting/
{
    wait_end();
    self->is_waiting--;
}

/* An error jumps past every done probe. In a savepoint it aborts no transaction, so its clean-up is the sign. */
pid$target:postgres:AbortCurrentTransaction:entry
{
    if (self->is_waiting)
        wait_end();
    if (self->in_query)
        query_end(0);
    self->is_waiting = self->in_query = self->portals = 0;
}

postgresql$target:::transaction-start
{
    transaction_begin("transaction", arg0);
    self->in_transaction = 1;
}

postgresql$target:::transaction-commit, postgresql$target:::transaction-abort
/self->in_transaction/
{
    transaction_end(probename == "transaction-commit" ? "commit" : "abort");
    self->in_transaction = 0;
}

pid$target:libpq:PQexec:entry, pid$target:libpq:PQexecParams:entry, pid$target:libpq:PQexecPrepared:entry
{
    client_begin(arg1);
    self->in_exec = 1;
}

pid$target:libpq:PQexec:return, pid$target:libpq:PQexecParams:return, pid$target:libpq:PQexecPrepared:return
{
    client_end();
    self->in_exec = 0;
}

/* A query that is sent without waiting is over once its connection has no more results. */
pid$target:libpq:PQsendQuery:entry, pid$target:libpq:PQsendQueryParams:entry,
pid$target:libpq:PQsendQueryPrepared:entry
/!self->in_exec/
{
    sent[pid, arg0] = timestamp;
    sent_text[pid, arg0] = arg1 ? copyinstr(arg1) : "";
}

pid$target:libpq:PQgetResult:entry
{
    self->connection = arg0;
}

pid$target:libpq:PQgetResult:return
/hasresult && arg1 == 0 && sent[pid, self->connection]/
{
    client_ended(timestamp - sent[pid, self->connection], sent_text[pid, self->connection]);
    sent[pid, self->connection] = 0;
    sent_text[pid, self->connection] = "";
}
