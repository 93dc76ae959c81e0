#pragma instrument name "File Activity"
#pragma instrument category "System"
#pragma instrument description "Reads and writes by file, with their bytes and time; opens, syncs, renames and the like."
#pragma instrument interval reads(name string path, weight bytes size, int descriptor, int error)
#pragma instrument interval writes(name string path, weight bytes size, int descriptor, int error)
#pragma instrument interval operations(name string path, string call, int result, int error)

#pragma D option strsize=1k

self string path, source;
self int descriptor, source_descriptor;
self uint64_t start, name;

inline uint64_t elapsed = timestamp - self->start;
inline int64_t moved = errno ? 0 : arg0;
/* Pipes and sockets have no path. */
inline int is_file[string path] = path[0] == '/';

syscall::read:entry, syscall::readv:entry, syscall::pread64:entry, syscall::preadv*:entry,
syscall::write:entry, syscall::writev:entry, syscall::pwrite64:entry, syscall::pwritev*:entry,
syscall::close:entry, syscall::f*sync:entry, syscall::ftruncate:entry, syscall::fallocate:entry,
syscall::flock:entry, syscall::fchmod:entry, syscall::fchown:entry, syscall::getdents64:entry
{
    self->descriptor = arg0;
    self->path = fds[self->descriptor].fi_pathname;
    self->start = is_file[self->path] ? timestamp : 0;
}

syscall::read:return, syscall::readv:return, syscall::pread64:return, syscall::preadv*:return
/self->start/
{
    reads_ended(elapsed, self->path, moved, self->descriptor, errno);
    self->start = 0;
}

syscall::write:return, syscall::writev:return, syscall::pwrite64:return, syscall::pwritev*:return
/self->start/
{
    writes_ended(elapsed, self->path, moved, self->descriptor, errno);
    self->start = 0;
}

/* A copy inside the kernel is a read of one file and a write of another. */
syscall::sendfile:entry                             { self->source_descriptor = arg1; self->descriptor = arg0; }
syscall::copy_file_range:entry, syscall::splice:entry { self->source_descriptor = arg0; self->descriptor = arg2; }

syscall::sendfile:entry, syscall::copy_file_range:entry, syscall::splice:entry
{
    self->source = fds[self->source_descriptor].fi_pathname;
    self->path = fds[self->descriptor].fi_pathname;
    self->start = timestamp;
}

syscall::sendfile:return, syscall::copy_file_range:return, syscall::splice:return
/self->start/
{
    if (is_file[self->source])
        reads_ended(elapsed, self->source, moved, self->source_descriptor, errno);
    if (is_file[self->path])
        writes_ended(elapsed, self->path, moved, self->descriptor, errno);
    self->start = 0;
}

syscall::open:entry, syscall::creat:entry, syscall::stat:entry, syscall::lstat:entry, syscall::access:entry,
syscall::unlink:entry, syscall::rename:entry, syscall::mkdir:entry, syscall::rmdir:entry, syscall::truncate:entry,
syscall::chmod:entry, syscall::chown:entry, syscall::readlink:entry, syscall::link:entry
{
    self->descriptor = AT_FDCWD;
    self->name = arg0;
    self->start = arg0 ? timestamp : 0;
}

syscall::openat*:entry, syscall::newfstatat:entry, syscall::statx:entry, syscall::faccessat*:entry,
syscall::unlinkat:entry, syscall::renameat*:entry, syscall::mkdirat:entry, syscall::fchmodat:entry,
syscall::fchownat:entry, syscall::readlinkat:entry, syscall::linkat:entry
{
    self->descriptor = arg0;
    self->name = arg1;
    self->start = arg1 ? timestamp : 0;
}

/* A probe in the kernel cannot read a page that is not resident, which the path's is once the call has read it. */
syscall::openat*:return, syscall::open:return, syscall::creat:return, syscall::stat:return, syscall::lstat:return,
syscall::newfstatat:return, syscall::statx:return, syscall::access:return, syscall::faccessat*:return,
syscall::unlink*:return, syscall::rename*:return, syscall::mkdir*:return, syscall::rmdir:return, syscall::truncate:return,
syscall::chmod:return, syscall::fchmodat:return, syscall::chown:return, syscall::fchownat:return,
syscall::readlink*:return, syscall::link*:return
/self->name/
{
    this->elapsed = elapsed;
    self->path = errno == EFAULT ? "" : copyinstr(self->name);
    self->name = this->is_too_long = 0;
    if (!is_file[self->path] && errno != EFAULT) {
        this->base = self->descriptor == AT_FDCWD ? cwd : fds[self->descriptor].fi_pathname;
        if (self->path == "") /* fstat() asks about the descriptor itself */
            self->path = self->descriptor == AT_FDCWD ? "" : this->base;
        else if (strlen(this->base) + strlen(self->path) < 1000)
            self->path = cleanpath(strjoin(strjoin(this->base, "/"), self->path));
        else
            this->is_too_long = 1; /* it stays relative */
    }
    if (is_file[self->path] || this->is_too_long)
        operations_ended(this->elapsed, self->path, probefunc, arg0, errno);
    self->start = 0;
}

syscall::close:return, syscall::f*sync:return, syscall::ftruncate:return, syscall::fallocate:return,
syscall::flock:return, syscall::fchmod:return, syscall::fchown:return, syscall::getdents64:return
/self->start/
{
    operations_ended(elapsed, self->path, probefunc, arg0, errno);
    self->start = 0;
}
