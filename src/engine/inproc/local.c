#include "engine/inproc/local.h"

#include "engine/inproc/agent_image.h"
#include "process/process.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static void describe_self(struct abi_config *config) {
    struct process self;
    struct process_facts facts = {0};
    struct error ignored;
    self = (struct process){.pid = getpid(), .pidfd = -1, .memory = -1, .root = -1};
    process_facts(&self, &facts, &ignored);
    snprintf(config->execname, MIN(sizeof(config->execname), config->program.string_size), "%s",
             facts.name[0] ? facts.name : program_invocation_short_name);
    memcpy(config->arguments, facts.arguments, sizeof(config->arguments) - 1);
    config->first_stack = facts.first_stack;
    config->identity.token = UINT32_MAX;
    config->identity.pid = config->identity.memory_pid = (uint32_t)self.pid;
    config->tid_word = ABI_NO_TID_WORD;
    memset(config->allowed_syscalls, 0xff, sizeof(config->allowed_syscalls));
}

bool local_open(struct local *local, const struct store *store, const struct abi_config *config, struct error *err) {
    const int access = PROT_READ | PROT_WRITE;
    size_t stacks_at = ABI_SHARED_AT + store->layout.size;
    size_t size = stacks_at + store->layout.stack_buckets.size + store->layout.stack_nodes.size;
    char *region = mmap(NULL, size, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (region == MAP_FAILED)
        return error_from_errno(err, errno, "cannot map memory for the script");
    *local = (struct local){.region = region, .size = size, .config = (struct abi_config *)(region + ABI_CONFIG_AT)};
    madvise(region, size, MADV_NOHUGEPAGE);
    madvise(region, size, MADV_DONTDUMP);
    if (mmap(region + ABI_SHARED_AT, store->layout.heap.offset, access, MAP_SHARED | MAP_FIXED, store->descriptor, 0) ==
        MAP_FAILED)
        return error_from_errno(err, errno, "cannot map memory for the script");
    memcpy(region, agent_image(), agent_image_size());
    memcpy(local->config, config, offsetof(struct abi_config, modules));
    store_describe(store, (uintptr_t)region, local->config);
    local->config->stack_buckets = (uint32_t *)(region + stacks_at);
    local->config->stack_nodes = (struct abi_stack_node *)(region + stacks_at + store->layout.stack_buckets.size);
    local->config->extents[ABI_PART_STACKS] = (struct abi_extent){
        .start = (uintptr_t)region + stacks_at, .end = (uintptr_t)region + size, .limit = (uintptr_t)region + size};
    describe_self(local->config);
    struct abi_process *process = (struct abi_process *)(region + ABI_PROCESS_AT);
    process->state = ABI_PROCESS_TRACED;
    process->inner_pid = local->config->identity.pid;
    return true;
}

void local_close(struct local *local) {
    if (local->region)
        munmap(local->region, local->size);
    *local = (struct local){0};
}

bool local_load(struct local *local, const struct firing_compiler *compiler, struct error *err) {
    size_t size = 0;
    const char *code = firing_code(compiler, &size);
    if (mprotect(local->region, ABI_CONFIG_AT, PROT_READ | PROT_WRITE) != 0)
        return error_from_errno(err, errno, "cannot write the script's code");
    memcpy(local->region + ABI_CLAUSES_AT + local->code_size, code + local->code_size, size - local->code_size);
    local->code_size = size;
    if (mprotect(local->region, ABI_CONFIG_AT, PROT_READ | PROT_EXEC) == 0)
        return true;
    error_from_errno(err, errno, "cannot run the script's code");
    return error_remedy(err, "dowse compiles scripts to machine code, so it needs to make memory executable");
}

void local_fire(const struct local *local, uint32_t probe, uint32_t routine, bool is_first,
                const uint64_t arguments[ABI_ARGUMENT_LIMIT]) {
    typedef void fire_function(uint32_t probe, uint32_t routine, bool is_first, const uint64_t *arguments);
    fire_function *fire = (fire_function *)(local->region + agent_image()->entry_points[ABI_AGENT_FIRE_LOCALLY]);
    fire(probe, routine, is_first, arguments);
}
