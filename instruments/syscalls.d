#pragma instrument name "System Calls"
#pragma instrument category "System"
#pragma instrument description "Each system call, with its first arguments, its result and its time."
#pragma instrument interval call(hex first, hex second, hex third) -> (int result, int error)

syscall:::entry  { call_begin(arg0, arg1, arg2); }
syscall:::return { call_end(arg0, errno); }

/* These never return, and would last to the end of the recording. A pattern leaves out what cannot be armed. */
syscall::exit:entry, syscall::exit_group:entry, syscall::*sigreturn:entry { call_end(0, 0); }
