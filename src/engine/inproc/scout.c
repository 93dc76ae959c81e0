/* A script is matched and compiled against a command's libraries, but its syscall and profile probes must be armed
 * before the loader looks for those. So a second copy of the command, the scout, loads them first, and runs none of
 * their code. */
#include "engine/inproc/inproc.h"
#include "process/launch.h"

void scout_close(struct inproc *inproc, struct target *scout) {
    if (!scout)
        return;
    launch_kill(&scout->process);
    hold_release(&scout->hold);
    process_close(&scout->process);
    target_forget_modules(inproc, scout);
    free(scout);
}

static uint64_t find_hook(const struct target *scout) {
    VECTOR_EACH (loaded, &scout->modules) {
        uint64_t hook = loaded->module.is_loader ? image_symbol(loaded->module.file->image, "_dl_debug_state") : 0;
        if (hook)
            return hook + loaded->module.bias;
    }
    return 0;
}

static bool load_libraries(struct inproc *inproc, struct target *scout, uint64_t hook, struct error *err) {
    do {
        if (!launch_run_copy_to(&scout->hold, hook, err))
            return false;
    } while (!target_has_loaded(scout));
    return target_refresh(inproc, scout, err);
}

bool scout_open(struct inproc *inproc, char **argv, struct target **result, struct error *err) {
    struct launch_request request = {argv, inproc->request.directory, inproc->request.environment, NULL};
    struct target *scout = memory_alloc(1, sizeof(*scout));
    *result = NULL;
    if (!launch(&request, inproc->notices, &scout->process, &scout->hold, err)) {
        free(scout);
        return false;
    }
    bool ok = process_facts(&scout->process, &scout->facts, err) && target_refresh(inproc, scout, err);
    uint64_t hook = ok ? find_hook(scout) : 0;
    ok = ok && (!hook || load_libraries(inproc, scout, hook, err));
    if (ok && hook)
        *result = scout;
    else
        scout_close(inproc, scout);
    return ok || error_wrap(err, "cannot trace %s", argv[0]);
}
