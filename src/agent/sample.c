/* agent/sample.c: in dowse, fires a probe as if in the thread that a sample describes. */
#include "agent/agent.h"

enum { DEEPEST_STACK = 1024 };

/* With no routine it only walks the stack, and returns the stack's id. */
uint64_t agent_fire_sample(struct abi_sample *sample, struct abi_firing firing) {
    struct abi_context *context = agent_begin(&sample->frame);
    if (!context)
        return 0;
    uint32_t pid = context->pid, tid = context->tid;
    uint64_t thread_key = context->thread_key, stack = 0;
    char *variables = context->variables;
    context->pid = (uint32_t)sample->builtins[ABI_BUILTIN_PID];
    context->tid = (uint32_t)sample->builtins[ABI_BUILTIN_TID];
    context->thread_key = sample->thread_key;
    context->variables = sample->variables;
    for (int i = 0; i < ABI_PLAIN_ARGUMENTS; i++)
        context->arguments[i] = sample->arguments[i];
    agent_config.sample = sample;
    if (firing.routine) {
        agent_finish_as(context, 0, firing);
    } else {
        stack = agent_user_stack(context, DEEPEST_STACK);
        agent_copy_bytes(NULL, (char *)&sample->walk, (const char *)&context->walk, sizeof(sample->walk));
        STORE(&context->busy, NULL);
    }
    agent_config.sample = NULL;
    context->pid = pid;
    context->tid = tid;
    context->thread_key = thread_key;
    context->variables = variables;
    return stack;
}
