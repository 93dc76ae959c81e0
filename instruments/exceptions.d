#pragma instrument name "C++ exceptions"
#pragma instrument category "Languages"
#pragma instrument description "Each exception that is thrown, with its mangled type and its stack."
#pragma instrument point thrown(name string type, pointer object)

/* A std::type_info is a vtable pointer, then the type's name. */
pid$target::__cxa_throw:entry
{
    thrown(((uintptr_t *)arg1)[1], arg0);
}
