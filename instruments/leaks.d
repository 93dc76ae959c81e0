#pragma instrument name "Leaks"
#pragma instrument category "Memory"
#pragma instrument description "Blocks that nothing points to, found by a scan of memory at exit, at the end, or on SIGUSR1."
#pragma instrument needs "allocations"
#pragma instrument native leaks
#pragma instrument point leaked(name string kind, weight bytes size, pointer address, string class)
#pragma instrument interval scans(name string reason, int blocks, int lost, bytes lost_bytes)

/* The frames of exit() lie where earlier calls left stale pointers, which would hide leaks. So the exiting thread's
 * roots are those that it had at the call: its stack from here up, and the registers that a call preserves. */
pid$target:libc:exit:entry, pid$target:a.out:exit:entry
{
    ask_recorder("exit-stack", uregs[R_SP]);
    ask_recorder("exit-root", uregs[R_RBX]);
    ask_recorder("exit-root", uregs[R_RBP]);
    ask_recorder("exit-root", uregs[R_R12]);
    ask_recorder("exit-root", uregs[R_R13]);
    ask_recorder("exit-root", uregs[R_R14]);
    ask_recorder("exit-root", uregs[R_R15]);
}

/* By now the destructors have run. */
syscall::exit_group:entry
{
    ask_recorder("exit", 0);
}
