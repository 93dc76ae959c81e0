#pragma instrument name "Leaks"
#pragma instrument category "Memory"
#pragma instrument description "Blocks that nothing points to, found by a scan of memory at exit, at the end, or on SIGUSR1."
#pragma instrument needs "allocations"
#pragma instrument native leaks
#pragma instrument point leaked(name string kind, weight bytes size, pointer address, string class)
#pragma instrument interval scans(name string reason, int blocks, int lost, bytes lost_bytes)

/* A replacement allocator's own memory points to the blocks that it has handed out, so dowse must know it from the
 * program's. Where there is no such library, only the first mmap asks. */
inline int ALLOCATOR = 1;
inline int NEVER_ALLOCATOR = 3;
int last_mapper[pid_t];
self uint64_t mapping;

pid$target:libc:mmap:entry
/last_mapper[pid] != NEVER_ALLOCATOR/
{
    this->mapper = ask_recorder("mapper", ucaller);
    last_mapper[pid] = this->mapper;
    self->mapping = this->mapper == ALLOCATOR ? arg1 : 0;
}

pid$target:libc:mmap:return
/self->mapping/
{
    if (hasresult && arg1 != -1)
        ask_recorder(strjoin("mapped ", lltostr(self->mapping)), arg1);
    self->mapping = 0;
}

pid$target:libc:munmap:entry
/last_mapper[pid] && last_mapper[pid] != NEVER_ALLOCATOR/
{
    ask_recorder(strjoin("unmapped ", lltostr(arg1)), arg0);
}

proc:::exec-success, proc:::exit
{
    last_mapper[pid] = 0;
}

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
