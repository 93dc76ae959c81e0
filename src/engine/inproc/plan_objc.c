/* The points in GCC's Objective-C runtime; agent/objc.c says what happens at them. */
#include "engine/inproc/plan.h"

static struct patch_point entry_of(struct module_file *file, const struct image_function *function) {
    return (struct patch_point){function->ranges[0].start, module_file_index(file, function), .moment = PATCH_ENTRY};
}

static bool add_nil_message(struct target_plan *plan, struct module_plan *module, const struct enabled_probe *enabled,
                            struct error *err) {
    const struct module *runtime = &module->loaded->module;
    const struct site *site = enabled->probe.sites;
    struct point_use use = {.kind = USE_PROBE, .probe = enabled};
    struct abi_firing firing;
    if (!plan_firing(plan, enabled, &firing, err))
        return false;
    use.site = (struct abi_site){
        .probe = firing.probe, .routine = firing.routine, .destination = objc_selector_names(runtime)};
    return plan_add_point(plan, module, entry_of(runtime->file, site->function), use,
                          plan_gate(site->operation ? ABI_AGENT_SUPER_MESSAGE_GATE : ABI_AGENT_MESSAGE_GATE), err);
}

/* class_replaceMethod() calls one of these two. */
static bool hook_change(struct target_plan *plan, struct module_plan *module, const char *name,
                        enum abi_entry_point gate, struct error *err) {
    struct module_file *file = module->loaded->module.file;
    uint64_t address = image_symbol(file->image, name);
    const struct image_function *function = address ? image_function_at(file->image, address) : NULL;
    struct point_use use = {.kind = USE_HOOK, .hook = "methods that are added at run time"};
    return !function || plan_add_point(plan, module, entry_of(file, function), use, plan_gate(gate), err);
}

bool plan_objc(struct target_plan *plan, struct module_plan *module, struct error *err) {
    VECTOR_EACH (enabled, &module->enabled)
        if (enabled->probe.site_count && enabled->probe.sites->kind == SITE_NIL_MESSAGE &&
            !add_nil_message(plan, module, enabled, err))
            return false;
    return !plan->inproc->watches_methods || plan->is_loader_only ||
           (hook_change(plan, module, "class_addMethod", ABI_AGENT_ADD_METHOD_GATE, err) &&
            hook_change(plan, module, "method_setImplementation", ABI_AGENT_SET_METHOD_GATE, err));
}
