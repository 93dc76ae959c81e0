/* The leaks instrument: holds a process still, and records the blocks of the allocations instrument that it can no
 * longer reach. A block is recorded once, at the time of the scan, with the stack that allocated it. */
#include "base/map.h"
#include "image/demangle.h"
#include "process/find.h"
#include "recording/native.h"
#include "recording/natives/reach.h"

#include <ctype.h>

/* A signal handler can reach nothing else. */
static volatile sig_atomic_t scans_asked;

struct watched {
    pid_t pid;
    bool knows_every_block, has_exited;
    struct reach_thread exiting;
    range_vector allocator;
};

struct leaks {
    struct recorder *recorder;
    const struct instrument *instrument;
    struct track_writer *heap, *leaked, *scans;
    VECTOR(struct watched) processes;
    struct map reported; /* by a block's address and birth */
    sig_atomic_t scans_done;
    struct sigaction previous_action;
};

struct scan {
    struct leaks *leaks;
    struct process process;
    reach_block_vector blocks;
    uint64_t lost, lost_bytes;
};

static void ask_for_scan(int signal) {
    (void)signal;
    scans_asked++;
}

static bool leaks_open(void **self, struct recorder *recorder, const struct instrument *instrument,
                       struct engine_request *targets, struct error *err) {
    (void)targets;
    (void)err;
    struct leaks *leaks = *self = memory_alloc(1, sizeof(*leaks));
    *leaks = (struct leaks){.recorder = recorder, .instrument = instrument, .scans_done = scans_asked};
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ask_for_scan, .sa_flags = SA_RESTART},
              &leaks->previous_action);
    return true;
}

static struct watched *watch(struct leaks *leaks, pid_t pid) {
    VECTOR_EACH (known, &leaks->processes)
        if (known->pid == pid)
            return known;
    VECTOR_PUSH(&leaks->processes, {.pid = pid});
    return &leaks->processes.items[leaks->processes.count - 1];
}

/* The process is at the start of a program. */
static void begin_program(struct leaks *leaks, pid_t pid) {
    struct watched *watched = watch(leaks, pid);
    watched->knows_every_block = !recorder_request_of(leaks->recorder)->under;
    watched->has_exited = false;
    watched->allocator.count = 0;
}

static bool leaks_start(void *self, struct error *err) {
    struct leaks *leaks = self;
    const struct recorder_request *request = recorder_request_of(leaks->recorder);
    const struct instrument *source =
        leaks->instrument->needs ? instrument_among(&request->instruments, leaks->instrument->needs) : NULL;
    leaks->heap = source ? recorder_track(leaks->recorder, source, "heap") : NULL;
    if (!leaks->heap || track_writer_shape(leaks->heap)->kind != TRACK_ALLOCATIONS)
        return error_set(err, "%s needs an instrument with a track of allocations called 'heap'",
                         leaks->instrument->id);
    if (request->targets.commands.count && !request->targets.processes.count)
        begin_program(leaks, engine_target(recorder_engine(leaks->recorder)));
    return native_track(leaks->recorder, leaks->instrument, "leaked", "siis", &leaks->leaked, err) &&
           native_track(leaks->recorder, leaks->instrument, "scans", "siii", &leaks->scans, err);
}

static uint64_t word_at(const struct process *process, uint64_t address) {
    uint64_t word = 0;
    return address && process_read(process, address, &word, sizeof(word)) ? word : 0;
}

/* An object with virtual functions starts with its vtable's address. Before that table lie 0 and its type_info, whose
 * second word is its mangled name. */
static const char *class_of(struct arena *arena, const struct process *process, const struct open_event *block) {
    enum { WORD = 8, LONGEST_NAME = 255 };
    char name[LONGEST_NAME + 1] = "";
    uint64_t before[2];
    uint64_t table = block->weight >= WORD ? word_at(process, block->key) : 0;
    if (!table || table % WORD || !process_read(process, table - sizeof(before), before, sizeof(before)) || before[0] ||
        !before[1] || !process_read(process, word_at(process, before[1] + WORD), name, LONGEST_NAME))
        return "";
    const char *mangled = name + (name[0] == '*'); /* the mark of a type that is local to its file */
    if (!isdigit((unsigned char)mangled[0]) && !(mangled[0] && strchr("NSZ", mangled[0])))
        return "";
    const char *shown = demangle(arena, arena_printf(arena, "_ZTS%s", mangled), DEMANGLE_NAME);
    return string_starts_with(shown, "typeinfo name for ") ? shown + strlen("typeinfo name for ") : "";
}

static void report_block(struct scan *scan, const struct reach_block *block, uint64_t time) {
    static const char *const kinds[] = {"definitely lost", "indirectly lost", "possibly lost"};
    const struct open_event *born = &block->event;
    const uint64_t identity[] = {born->key, born->time, born->pid, block->reach == REACH_POSSIBLY_LOST};
    struct map_entry *reported = map_insert(&scan->leaks->reported, identity, sizeof(identity));
    if (reported->value)
        return;
    reported->value = scan->leaks;
    struct arena arena = {0};
    const struct datum values[] = {{.text = kinds[block->reach]},
                                   {.integer = born->weight},
                                   {.bits = born->key},
                                   {.text = class_of(&arena, &scan->process, born)}};
    struct event_input event = {.time = time, .thread = born->thread, .stack = born->stack, .values = values};
    track_add(scan->leaks->leaked, &event, 0);
    arena_free(&arena);
}

static void take_block(void *self, const struct open_event *block) {
    struct scan *scan = self;
    if ((pid_t)block->pid == scan->process.pid && block->weight >= 0)
        VECTOR_PUSH(&scan->blocks, {*block, REACH_DEFINITELY_LOST});
}

/* The records are drained while the threads stand still, so that the blocks are just those in the memory. */
static bool classify(struct scan *scan, const struct watched *watched, struct error *err) {
    struct recorder *recorder = scan->leaks->recorder;
    struct hold hold = {0};
    bool is_done = hold_all(&hold, &scan->process, recorder_notices(recorder), err);
    if (is_done) {
        engine_drain(recorder_engine(recorder));
        engine_count_drops(recorder_engine(recorder));
        track_each_open(scan->leaks->heap, take_block, scan);
        struct reach_request request = {&hold, watched->exiting.tid ? &watched->exiting : NULL, &watched->allocator,
                                        watched->knows_every_block && recorder_status(recorder).drops == 0};
        is_done = reach_classify(&request, &scan->blocks, err);
    }
    hold_release(&hold);
    return is_done;
}

static void report(struct scan *scan, const char *reason, uint64_t start) {
    struct recorder *recorder = scan->leaks->recorder;
    uint64_t now = recorder_now(recorder);
    VECTOR_EACH (block, &scan->blocks) {
        if (block->reach != REACH_REACHABLE)
            report_block(scan, block, now);
        if (block->reach < REACH_POSSIBLY_LOST) {
            scan->lost++;
            scan->lost_bytes += (uint64_t)block->event.weight;
        }
    }
    const struct datum values[] = {
        {.text = reason}, {.bits = scan->blocks.count}, {.bits = scan->lost}, {.bits = scan->lost_bytes}};
    if (scan->lost && recorder_status(recorder).drops)
        notice(recorder_notices(recorder), "events were dropped, so a block that is called lost may have been freed\n"
                                           "  record again with -x bufpolicy=wait");
    uint32_t thread = recorder_thread(recorder, scan->process.pid, scan->process.pid);
    track_add(scan->leaks->scans, &(struct event_input){.time = start, .thread = thread, .values = values},
              now - start);
}

static void scan_process(struct leaks *leaks, const struct watched *watched, const char *reason) {
    struct scan scan = {.leaks = leaks};
    struct error err;
    uint64_t start = recorder_now(leaks->recorder);
    bool is_open = process_open(&scan.process, watched->pid, &err);
    if (is_open && classify(&scan, watched, &err)) {
        report(&scan, reason, start);
    } else {
        error_wrap(&err, "cannot scan process %d for leaks", watched->pid);
        notice_error(recorder_notices(leaks->recorder), &err);
    }
    VECTOR_FREE(&scan.blocks);
    if (is_open)
        process_close(&scan.process);
}

/* leaks.d has the same numbers. */
enum mapper { MAPPER_ALLOCATOR = 1, MAPPER_OTHER, MAPPER_NEVER_ALLOCATOR };

static bool is_allocator(const struct mapping *mapping) {
    const char *name = path_basename(mapping->path);
    return string_starts_with(name, "lib") && strstr(name, "malloc");
}

static enum mapper mapper_at(pid_t pid, uint64_t address) {
    struct process process;
    struct error ignored;
    if (!process_open(&process, pid, &ignored))
        return MAPPER_OTHER;
    struct arena arena = {0};
    mapping_vector mappings = {0};
    enum mapper mapper = MAPPER_NEVER_ALLOCATOR;
    process_mappings(&process, &arena, &mappings, &ignored);
    VECTOR_EACH (mapping, &mappings)
        if (is_allocator(mapping) && mapper != MAPPER_ALLOCATOR)
            mapper = mapping->start <= address && address < mapping->end ? MAPPER_ALLOCATOR : MAPPER_OTHER;
    arena_free(&arena);
    process_close(&process);
    return mapper;
}

static void remove_range(range_vector *ranges, struct address_range gone) {
    range_vector kept = {0};
    VECTOR_EACH (range, ranges) {
        if (range->start < gone.start)
            VECTOR_PUSH(&kept, {range->start, MIN(range->end, gone.start)});
        if (range->end > gone.end)
            VECTOR_PUSH(&kept, {MAX(range->start, gone.end), range->end});
    }
    VECTOR_FREE(ranges);
    *ranges = kept;
}

static void note_mapping(struct watched *watched, const char *size, uint64_t start, bool is_mapped) {
    struct address_range range = {start, start + strtoull(size, NULL, 10)};
    remove_range(&watched->allocator, range);
    if (is_mapped)
        VECTOR_PUSH(&watched->allocator, range);
}

static int64_t leaks_answer(void *self, const struct engine_question *question) {
    struct leaks *leaks = self;
    struct watched *watched = watch(leaks, question->pid);
    if (string_equals(question->text, "mapper"))
        return mapper_at(question->pid, question->value);
    if (string_starts_with(question->text, "mapped ") || string_starts_with(question->text, "unmapped ")) {
        note_mapping(watched, strchr(question->text, ' '), question->value, question->text[0] == 'm');
    } else if (string_equals(question->text, "exec")) {
        begin_program(leaks, question->pid);
        watched->exiting.tid = 0;
    } else if (string_equals(question->text, "exit-stack")) {
        watched->exiting.tid = question->tid;
        watched->exiting.stack_pointer = question->value;
        watched->exiting.words.count = 0;
    } else if (string_equals(question->text, "exit-root")) {
        VECTOR_PUSH(&watched->exiting.words, question->value);
    } else if (string_equals(question->text, "exit")) {
        scan_process(leaks, watched, "exit");
        watched->has_exited = true;
        watched->knows_every_block = false; /* its pid may be used again */
        watched->exiting.tid = 0;
    }
    return 0;
}

static void add_pid(void *self, pid_t pid) {
    VECTOR_PUSH((pid_vector *)self, pid);
}

static void scan_all(struct leaks *leaks, const char *reason, bool is_last) {
    pid_vector pids = {0};
    engine_processes(recorder_engine(leaks->recorder), add_pid, &pids);
    VECTOR_EACH (pid, &pids) {
        struct watched *watched = watch(leaks, *pid);
        if (!watched->has_exited)
            scan_process(leaks, watched, reason);
        watched->has_exited |= is_last;
    }
    VECTOR_FREE(&pids);
}

static void leaks_poll(void *self) {
    struct leaks *leaks = self;
    if (leaks->scans_done == scans_asked)
        return;
    leaks->scans_done = scans_asked;
    scan_all(leaks, "on demand", false);
}

static void leaks_stopping(void *self) {
    struct leaks *leaks = self;
    scan_all(leaks, "end of recording", true);
    VECTOR_EACH (watched, &leaks->processes)
        if (!watched->has_exited)
            notice(
                recorder_notices(leaks->recorder),
                "process %d ended without exiting, so it had no last scan for leaks; SIGUSR1 makes dowse scan sooner",
                watched->pid);
}

static void leaks_close(void *self) {
    struct leaks *leaks = self;
    sigaction(SIGUSR1, &leaks->previous_action, NULL);
    VECTOR_EACH (watched, &leaks->processes) {
        VECTOR_FREE(&watched->exiting.words);
        VECTOR_FREE(&watched->allocator);
    }
    VECTOR_FREE(&leaks->processes);
    map_free(&leaks->reported);
    free(leaks);
}

const struct recorder_native leaks_native = {.name = "leaks",
                                             .open = leaks_open,
                                             .start = leaks_start,
                                             .poll = leaks_poll,
                                             .answer = leaks_answer,
                                             .stopping = leaks_stopping,
                                             .close = leaks_close};
