#include "recording/input/xlib.h"

#include <dlfcn.h>

/* libXtst brings libX11 with it. */
bool xlib_load(struct xlib *xlib, struct error *err) {
    void *library = dlopen("libXtst.so.6", RTLD_NOW);
    bool is_whole = library != NULL;
#define XLIB_LOAD(result, name, parameters) is_whole = is_whole && (xlib->name = dlsym(library, #name));
    XLIB_FUNCTIONS(XLIB_LOAD)
#undef XLIB_LOAD
    if (is_whole)
        return true;
    error_set(err, "X11 input needs libXtst: %s", dlerror());
    return error_remedy(err, "install it; on Debian the package is libxtst6");
}
