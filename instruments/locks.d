#pragma instrument name "Locks"
#pragma instrument category "CPU"
#pragma instrument description "How long threads wait for mutexes and read-write locks, and how long they hold them."
#pragma instrument interval wait(name string kind, pointer lock) -> (int acquired)
#pragma instrument interval hold(name string kind, key pointer lock)
#pragma instrument point failure(pointer lock, int error)

plockstat$target:::mutex-block   { wait_begin("mutex", arg0); }
plockstat$target:::mutex-blocked { wait_end(arg1); }
plockstat$target:::mutex-acquire { hold_begin("mutex", arg0); }
plockstat$target:::mutex-release { hold_end(arg0); }
plockstat$target:::mutex-error   { failure(arg0, arg1); }

plockstat$target:::rw-block   { wait_begin(arg1 ? "write lock" : "read lock", arg0); }
plockstat$target:::rw-blocked { wait_end(arg2); }
plockstat$target:::rw-acquire { hold_begin(arg1 ? "write lock" : "read lock", arg0); }
plockstat$target:::rw-release { hold_end(arg0); }
plockstat$target:::rw-error   { failure(arg0, arg2); }
