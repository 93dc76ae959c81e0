#include "engine/kernel/loader.h"

#include "base/file.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

/* Linux 6.6 has these; Debian 12's headers do not. */
enum { ATTACH_MANY_UPROBES = 48, UNSUPPORTED_INSTRUCTION = 524 };

struct many_uprobes {
    uint32_t program, target, attach_type, link_flags;
    uint64_t path, offsets, semaphores, cookies;
    uint32_t count, flags, pid, unused;
};

enum { LOG_SIZE = 1 << 24, DETACHING_THREADS = 32, MAP_LIMIT = 64 };
#define ROOT_USER_NAMESPACE 0xEFFFFFFDU

/* The kernel lends the helpers that read memory only to programs that declare such a licence. */
static const char licence[] = "Dual MIT/GPL";

void descriptors_close(descriptor_vector *descriptors) {
    VECTOR_EACH (descriptor, descriptors)
        close(*descriptor);
    VECTOR_FREE(descriptors);
}

/* Capabilities count only in the first user namespace. */
static bool is_privileged(void) {
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[2] = {0};
    struct stat namespace;
    if (syscall(SYS_capget, &header, sets) != 0 ||
        (stat("/proc/self/ns/user", &namespace) == 0 && namespace.st_ino != ROOT_USER_NAMESPACE))
        return false;
    uint64_t held = (uint64_t)sets[1].effective << 32 | sets[0].effective;
    return (held >> CAP_SYS_ADMIN & 1) || ((held >> CAP_BPF & 1) && (held >> CAP_PERFMON & 1));
}

static bool may_make_maps(struct error *err) {
    int map = loader_map(BPF_MAP_TYPE_ARRAY, sizeof(uint32_t), sizeof(uint64_t), 1, err);
    return map >= 0 && close(map) == 0;
}

bool loader_check(struct error *err) {
    struct utsname system;
    char *minor = NULL;
    if (!is_privileged()) {
        error_set(err, "the script needs the kernel engine, which needs root (or CAP_BPF and CAP_PERFMON)");
        return error_remedy(err,
                            "run it with sudo to watch the whole machine, or name processes of your own with -c or "
                            "-p and leave out sched, io and sdt probes");
    }
    uname(&system);
    unsigned long major = strtoul(system.release, &minor, 10);
    if (major < 6 || (major == 6 && strtoul(minor + 1, NULL, 10) < 1))
        error_set(err, "the kernel engine needs Linux 6.1 or later, and this is %s", system.release);
    else if (access("/sys/kernel/btf/vmlinux", R_OK) != 0)
        error_from_errno(err, errno, "the kernel engine needs the kernel's BTF, /sys/kernel/btf/vmlinux");
    else
        return may_make_maps(err);
    return error_remedy(err, "name the processes to trace with -c or -p, which needs no kernel support");
}

uint32_t loader_cpu_count(void) {
    int count = libbpf_num_possible_cpus();
    return count > 0 ? (uint32_t)count : (uint32_t)sysconf(_SC_NPROCESSORS_CONF);
}

static int refused(struct error *err, int cause, const char *what) {
    error_from_errno(err, cause, "the kernel engine cannot %s", what);
    if (cause == EPERM || cause == EACCES || cause == ENOSYS)
        error_remedy(err, "a container or a security policy forbids eBPF here; name processes with -c or -p instead");
    if (cause == EMFILE)
        error_remedy(err, "enable fewer probes, or raise `ulimit -Hn`");
    return -1;
}

int loader_map(enum bpf_map_type type, uint32_t key_size, uint32_t value_size, uint32_t count, struct error *err) {
    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = type == BPF_MAP_TYPE_ARRAY ? BPF_F_MMAPABLE : 0);
    int map = bpf_map_create(type, "dowse", key_size, value_size, count, &options);
    if (map >= 0)
        return map;
    refused(err, errno, "make room for the script's data");
    if (err->cause == ENOMEM || err->cause == E2BIG)
        error_remedy(err, "lower -x bufsize, aggsize, dynvarsize or strsize");
    return -1;
}

/* The verifier knows a global function by its BTF, and its pointer to the hook's argument by that type's name. */
static struct btf *describe_functions(const char *argument_type, uint32_t ids[EBPF_CALLBACK + 1]) {
    static const char *const names[] = {"dowse", "dowse_routine", "dowse_loop"};
    struct btf *btf = btf__new_empty();
    if (!btf)
        return NULL;
    int word = btf__add_int(btf, "long", 8, BTF_INT_SIGNED);
    int argument = argument_type ? btf__add_ptr(btf, btf__add_struct(btf, argument_type, 0)) : word;
    for (enum ebpf_linkage linkage = EBPF_MAIN; linkage <= EBPF_CALLBACK; linkage++) {
        int prototype = btf__add_func_proto(btf, word);
        if (linkage != EBPF_MAIN)
            btf__add_func_param(btf, "context", word);
        btf__add_func_param(btf, "argument", linkage == EBPF_CALLBACK ? word : argument);
        ids[linkage] = (uint32_t)btf__add_func(btf, names[linkage],
                                               linkage == EBPF_GLOBAL ? BTF_FUNC_GLOBAL : BTF_FUNC_STATIC, prototype);
    }
    return btf;
}

static bool calls_helper(const struct ebpf_code *code, enum bpf_func_id helper) {
    VECTOR_EACH (instruction, &code->instructions)
        if (instruction->code == (BPF_JMP | BPF_CALL) && !instruction->src_reg && instruction->imm == (int)helper)
            return true;
    return false;
}

static size_t count_maps(const struct ebpf_code *code) {
    struct map maps = {0};
    VECTOR_EACH (instruction, &code->instructions)
        if (instruction->code == (BPF_LD | BPF_IMM | BPF_DW) &&
            (instruction->src_reg == BPF_PSEUDO_MAP_FD || instruction->src_reg == BPF_PSEUDO_MAP_VALUE))
            map_insert(&maps, &instruction->imm, sizeof(instruction->imm));
    size_t count = maps.entries.count;
    map_free(&maps);
    return count;
}

/* The verifier says last which function it was in, and its reason; the rest of its log is of no use to a user. */
static void explain_rejection(const struct ebpf_code *code, int cause, char *log, struct error *err) {
    const struct ir_clause *clause = NULL;
    const char *reason = "";
    char *rest = NULL;
    for (const char *line = strtok_r(log, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        const char *number = string_starts_with(line, "Validating ") ? strchr(line, '#') : NULL;
        size_t index = number ? strtoul(number + 1, NULL, 10) : SIZE_MAX;
        if (index < code->functions.count)
            clause = code->functions.items[index]->source;
        if (!string_starts_with(line, "processed ") && !string_starts_with(line, "verification time") &&
            !string_starts_with(line, "stack depth"))
            reason = line;
    }
    VECTOR_EACH (function, &code->functions)
        clause = clause ? clause : (*function)->source;
    bool is_too_large = strstr(reason, "too large") || strstr(reason, "too complex") || strstr(reason, "too many");
    if (cause == E2BIG && count_maps(code) > MAP_LIMIT) {
        error_set(err,
                  "the clauses for this probe use more than the %d arrays and self-> variables that this kernel allows",
                  MAP_LIMIT - 3);
        error_remedy(err, "join some of them in a struct");
    } else if (strstr(reason, "bpf_probe_write_user")) {
        error_set(err, "the kernel does not let this dowse write to a program's memory");
        error_remedy(err,
                     "copyout() needs root, not just CAP_BPF and CAP_PERFMON, and a kernel that is not in lockdown");
    } else if (is_too_large) {
        error_set(err,
                  "the clauses for this probe have more instructions or branches than the kernel's verifier follows");
        error_remedy(err, "shorten them, or split them into clauses of their own");
    } else {
        error_set(err, "the kernel does not allow the program (%s)", reason);
        error_remedy(err, "a kernel in lockdown forbids some actions; otherwise this is a fault in dowse");
    }
    if (clause)
        error_wrap(err, "%s:%" PRIu32, clause->source_name, clause->line);
}

static int load(const struct ebpf_code *code, const struct program_kind *kind, struct bpf_prog_load_opts *options,
                struct error *err) {
    const struct bpf_insn *instructions = code->instructions.items;
    int program = bpf_prog_load(kind->type, "dowse", licence, instructions, code->instructions.count, options);
    if (program >= 0)
        return program;
    int cause = errno;
    options->log_buf = memory_alloc(LOG_SIZE, 1);
    options->log_size = LOG_SIZE - 1;
    options->log_level = 1;
    program = bpf_prog_load(kind->type, "dowse", licence, instructions, code->instructions.count, options);
    if (program < 0 && (options->log_buf[0] || cause == E2BIG))
        explain_rejection(code, cause, options->log_buf, err);
    else if (program < 0)
        refused(err, cause, "load the script");
    free(options->log_buf);
    return MAX(program, -1);
}

int loader_program(const struct ebpf_code *code, const struct program_kind *kind, struct error *err) {
    uint32_t ids[EBPF_CALLBACK + 1];
    uint32_t size = 0;
    struct btf *btf = describe_functions(kind->argument_type, ids);
    const void *bytes = btf ? btf__raw_data(btf, &size) : NULL;
    int types = bytes ? bpf_btf_load(bytes, size, NULL) : -1;
    int cause = errno;
    btf__free(btf);
    if (types < 0)
        return refused(err, cause, "describe the script's functions");
    struct bpf_func_info *functions = memory_alloc(code->functions.count, sizeof(*functions));
    for (size_t i = 0; i < code->functions.count; i++)
        functions[i] = (struct bpf_func_info){code->functions.items[i]->start, ids[code->functions.items[i]->linkage]};
    bool may_sleep = calls_helper(code, BPF_FUNC_copy_from_user); /* such a program costs more to enter */
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = kind->attach_type,
                .attach_btf_id = kind->attach_id, .prog_flags = may_sleep ? BPF_F_SLEEPABLE : 0,
                .prog_btf_fd = (uint32_t)types, .func_info = functions,
                .func_info_cnt = (uint32_t)code->functions.count, .func_info_rec_size = sizeof(*functions));
    int program = load(code, kind, &options, err);
    free(functions);
    close(types);
    return program;
}

bool loader_run(int program, const uint64_t arguments[3], struct error *err) {
    LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = arguments, .ctx_size_in = 3 * sizeof(*arguments));
    return bpf_prog_test_run_opts(program, &options) == 0 || refused(err, errno, "run a clause") == 0;
}

uint64_t loader_misses(int program) {
    struct bpf_prog_info info = {0};
    uint32_t size = sizeof(info);
    return bpf_obj_get_info_by_fd(program, &info, &size) == 0 ? info.recursion_misses : 0;
}

int loader_attach_tracepoint(int program, const char *name, struct error *err) {
    int link = bpf_raw_tracepoint_open(name, program);
    return link >= 0 ? link : refused(err, errno, "attach to a tracepoint");
}

static int open_event(struct perf_event_attr *attributes, pid_t pid, int cpu) {
    attributes->size = sizeof(*attributes);
    return (int)syscall(SYS_perf_event_open, attributes, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

bool loader_attach_samples(int program, uint64_t interval, descriptor_vector *links, struct error *err) {
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK, .sample_period = interval};
    for (int cpu = 0; cpu < (int)loader_cpu_count(); cpu++) {
        int event = open_event(&attributes, -1, cpu);
        if (event < 0 && errno == ENODEV) /* offline */
            continue;
        if (event >= 0)
            VECTOR_PUSH(links, event);
        if (event < 0 || ioctl(event, PERF_EVENT_IOC_SET_BPF, program) != 0)
            return refused(err, errno, "sample the CPUs") == 0;
    }
    return true;
}

static int link_many(const struct many_uprobes *request) {
    return (int)syscall(SYS_bpf, BPF_LINK_CREATE, request, sizeof(*request));
}

/* A kernel that has such links complains that the path is no regular file; an older one, of the request itself. */
int loader_uprobe_attach_type(void) {
    const struct bpf_insn nothing[] = {{.code = BPF_ALU64 | BPF_MOV}, {.code = BPF_JMP | BPF_EXIT}};
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = (enum bpf_attach_type)ATTACH_MANY_UPROBES);
    int program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, "dowse", licence, nothing, COUNT_OF(nothing), &options);
    if (program < 0)
        return 0;
    uint64_t offset = 0;
    int link = link_many(&(struct many_uprobes){(uint32_t)program, .attach_type = ATTACH_MANY_UPROBES,
                                                .path = (uintptr_t) "/", .offsets = (uintptr_t)&offset, .count = 1});
    bool has_them = link < 0 && errno == EBADF;
    close(program);
    return has_them ? ATTACH_MANY_UPROBES : 0;
}

static bool attach_many(int program, const char *path, pid_t pid, const struct uprobe *uprobes, size_t count,
                        descriptor_vector *links) {
    uint64_t *columns = memory_alloc(3 * count, sizeof(*columns));
    for (size_t i = 0; i < count; i++) {
        columns[i] = uprobes[i].offset;
        columns[count + i] = uprobes[i].semaphore;
        columns[2 * count + i] = uprobes[i].cookie;
    }
    int link = link_many(&(struct many_uprobes){
        (uint32_t)program, 0, ATTACH_MANY_UPROBES, 0, (uintptr_t)path, (uintptr_t)columns, (uintptr_t)(columns + count),
        (uintptr_t)(columns + 2 * count), (uint32_t)count, 0, (uint32_t)pid, 0});
    if (link >= 0)
        VECTOR_PUSH(links, link);
    free(columns);
    return link >= 0;
}

static uint32_t uprobe_event_type(void) {
    struct text text = {0};
    struct error ignored;
    bool is_read = file_read("/sys/bus/event_source/devices/uprobe/type", 64, &text, &ignored);
    uint32_t type = is_read ? (uint32_t)strtoul(text_string(&text), NULL, 10) : INT32_MAX;
    text_free(&text);
    return type;
}

static bool attach_each(int program, const char *path, pid_t pid, const struct uprobe *uprobes, size_t count,
                        descriptor_vector *links) {
    uint32_t type = uprobe_event_type();
    for (const struct uprobe *uprobe = uprobes; uprobe < uprobes + count; uprobe++) {
        struct perf_event_attr attributes = {
            .type = type, .config = uprobe->semaphore << 32, .config1 = (uintptr_t)path, .config2 = uprobe->offset};
        int event = open_event(&attributes, pid ? pid : -1, pid ? -1 : 0);
        if (event < 0)
            return false;
        VECTOR_PUSH(links, event);
        LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = uprobe->cookie);
        int link = bpf_link_create(program, event, BPF_PERF_EVENT, &options);
        if (link < 0)
            return false;
        close(event); /* the link holds it */
        links->items[links->count - 1] = link;
    }
    return true;
}

bool loader_attach_uprobes(int program, int attach_type, int file, pid_t pid, const struct uprobe *uprobes,
                           size_t count, descriptor_vector *links, struct error *err) {
    char path[32];
    size_t before = links->count;
    snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
    if ((attach_type ? attach_many : attach_each)(program, path, pid, uprobes, count, links))
        return true;
    int cause = errno;
    while (links->count > before)
        close(links->items[--links->count]);
    if (cause == UNSUPPORTED_INSTRUCTION)
        return error_set(err, "the kernel cannot put a uprobe on that instruction");
    return refused(err, cause, "set a uprobe") == 0;
}

struct detaching {
    const descriptor_vector *links;
    size_t next;
};

static void *close_links(void *self) {
    struct detaching *work = self;
    for (size_t index; (index = __atomic_fetch_add(&work->next, 1, __ATOMIC_RELAXED)) < work->links->count;)
        close(work->links->items[index]);
    return NULL;
}

void loader_detach(descriptor_vector *links) {
    struct detaching work = {links, 0};
    pthread_t threads[DETACHING_THREADS];
    size_t count = 0;
    while (count + 1 < MIN(links->count, COUNT_OF(threads)) &&
           pthread_create(&threads[count], NULL, close_links, &work) == 0)
        count++;
    close_links(&work);
    while (count > 0)
        pthread_join(threads[--count], NULL);
    VECTOR_FREE(links);
}
