#pragma instrument name "Allocations"
#pragma instrument category "Memory"
#pragma instrument description "Each block of the heap from its allocation to its release, and Objective-C objects by class."
#pragma instrument native heap
#pragma instrument allocations heap(key pointer address, weight bytes size)
#pragma instrument allocations objects(key pointer address, weight bytes size, name string class)
#pragma instrument point failures(uint size, uint count)

/* These functions call one another, as operator new does malloc. The innermost to return records the block and clears
 * `is_asking`, so each block counts once, and an exception leaves nothing behind. */
self uint64_t size, is_asking, resized, result_at, deleted;

inline int overflows[uint64_t count, uint64_t size] = count && count * size / count != size;

/* The standard library's new and delete only call malloc and free. A replacement allocator has its own: the plain
 * form, and those with std::nothrow_t or std::align_val_t. A placement new allocates nothing. */
pid$target::malloc:entry, pid$target::valloc:entry, pid$target::pvalloc:entry, pid$target::mallocx:entry,
pid$target:a.out:_Zn[wa]m:entry, pid$target:a.out:_Zn[wa]m*St[19]*_t:entry, pid$target:lib*malloc*:_Zn[wa]m*:entry
{
    self->size = arg0;
    self->is_asking = 1;
}

pid$target::calloc:entry
{
    self->size = arg0 * arg1;
    self->is_asking = !overflows[arg0, arg1];
}

/* reallocarray() leaves every other request to realloc(). */
pid$target::calloc:entry /overflows[arg0, arg1]/       { failures(arg1, arg0); }
pid$target::reallocarray:entry /overflows[arg1, arg2]/ { failures(arg2, arg1); }

pid$target::memalign:entry, pid$target::aligned_alloc:entry
{
    self->size = arg1;
    self->is_asking = 1;
}

pid$target::posix_memalign:entry
{
    self->result_at = arg0;
    self->size = arg2;
    self->is_asking = 1;
}

pid$target::realloc:entry, pid$target::rallocx:entry
{
    heap_resizing(arg0);
    self->resized = arg0;
    self->size = arg1;
    self->is_asking = 1;
}

/* A realloc that fails keeps the old block; one to no bytes frees it. */
pid$target::realloc:return, pid$target::rallocx:return
/self->resized/
{
    if (hasresult && (arg1 || self->size == 0))
        heap_free(self->resized);
    else
        heap_resizing(0);
    self->resized = 0;
}

pid$target::malloc:return, pid$target::valloc:return, pid$target::pvalloc:return, pid$target::mallocx:return,
pid$target::calloc:return, pid$target::memalign:return, pid$target::aligned_alloc:return,
pid$target::realloc:return, pid$target::rallocx:return,
pid$target:a.out:_Zn[wa]m:return, pid$target:a.out:_Zn[wa]m*St[19]*_t:return, pid$target:lib*malloc*:_Zn[wa]m*:return
/self->is_asking/
{
    if (hasresult && arg1)
        heap_alloc(arg1, self->size);
    else if (hasresult && self->size)
        failures(self->size, 1);
    self->is_asking = 0;
}

pid$target::posix_memalign:return
/self->is_asking/
{
    if (hasresult && (int)arg1 == 0)
        heap_alloc(*(uintptr_t *)self->result_at, self->size);
    else if (hasresult)
        failures(self->size, 1);
    self->is_asking = 0;
}

pid$target:a.out:_Zd[la]Pv*:entry, pid$target:lib*malloc*:_Zd[la]Pv*:entry
/arg0 != self->deleted/
{
    heap_free(arg0);
    self->deleted = arg0;
}

pid$target:a.out:_Zd[la]Pv*:return, pid$target:lib*malloc*:_Zd[la]Pv*:return
{
    self->deleted = 0;
}

/* At the entry, since another thread may get the address before this one returns. */
pid$target::free:entry, pid$target::dallocx:entry, pid$target::sdallocx:entry
/arg0 && arg0 != self->deleted/
{
    heap_free(arg0);
    if (arg0 == self->resized)
        self->resized = 0;
}

/* GNUstep calls these for every object, also with its debugging off. A class has its name at 16, its size at 40. */
pid$target:libgnustep-base:GSDebugAllocationAdd:entry
{
    this->class = (uintptr_t *)copyin(arg0, 48);
    objects_alloc(arg1, this->class[5], this->class[2]);
}

pid$target:libgnustep-base:GSDebugAllocationRemove:entry
{
    objects_free(arg1);
}

/* The old program's blocks went with it. */
proc:::exec-success
{
    ask_recorder("exec", 0);
}
