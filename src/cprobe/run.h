/* cprobe/run.h: one `dowse run`, and what its files ask of one another. */
#pragma once

#include "base/text.h"
#include "cprobe/library.h"
#include "cprobe/shared.h"
#include "engine/calls.h"
#include "process/errand.h"

/* What the probes want of one function, or of one name in a library that is not loaded yet. */
struct slot {
    ap_FunctionIdT function; /* none for such a name */
    const char *module;      /* with `query`, it finds the function in each library that is loaded later */
    struct symbol_query query;
    bool wants_exits, wants_lines;
    bool has_met_module;
    address_vector lines;
};

/* How many sites and locations there were once a module was armed. */
struct site_use {
    size_t sites, locations;
    bool is_kept; /* after it is unloaded too, for the counts of its lines */
};

enum control_array { CONTROL_SITES, CONTROL_LANDINGS, CONTROL_LOCATIONS, CONTROL_SYMBOLS, CONTROL_ARRAYS };

struct probe_run {
    const struct cprobe_request *request;
    const struct notices *notices;
    struct arena arena;
    struct process process;
    struct process_facts facts;
    struct module_files files;
    module_vector modules; /* by id, less one. One that has been unloaded keeps its place, with an empty extent */
    VECTOR(struct call_module) module_states;
    VECTOR(struct slot) slots;
    string_vector variables;
    size_t site_count, location_count;
    VECTOR(struct site_use) site_uses; /* by module */
    size_t earlier_runs;               /* whose libraries the program still has */
    address_vector landings;
    uint32_t landing_size, landings_used;                   /* of the set, whose places are not freed again */
    uint64_t control_address, mapped_sizes[CONTROL_ARRAYS]; /* in the program */
    struct map told; /* notices that a library would repeat each time it is loaded */
    struct probe_library libraries[LIBRARY_LIMIT];
    struct memory_file runtime, control_file;
    struct control *control;
    struct text symbols;
    struct errand errand;
    bool is_patched, has_started, has_ended;
    int status; /* of a launched program that has ended */

    const char *log_path;
    int log_files[LOG_FILE_LIMIT];
    const char *log_drafts[LOG_FILE_LIMIT]; /* NULL, or where each is until it replaces an earlier log */
    struct log_header log_start;
    uint32_t log_count;
    struct log_header *log; /* NULL until the names are written */
    uint64_t log_size;      /* of a body */
    off_t log_end;          /* of the first file */
    bool has_told_of_full_log;
};

static inline const struct symbol_table *run_table(const struct probe_run *run) {
    return (const struct symbol_table *)run->symbols.bytes;
}

/* control.c */
bool control_open(struct probe_run *run, struct error *err);
void control_close(struct probe_run *run);
/* Says where the program is to map the control file and the log, and what its clock is. */
bool control_place(struct probe_run *run, struct error *err);
/* Maps at least this many bytes of each array in the program. */
bool control_make_room(struct probe_run *run, const uint64_t sizes[CONTROL_ARRAYS], struct error *err);
/* Returns the offset of a copy of `text`. */
uint32_t control_add_text(struct probe_run *run, const char *text);
/* A checked copy of the text at an offset that the program gave. */
const char *control_text(struct probe_run *run, uint32_t offset);

/* load.c */
bool load_check_program(const struct image_facts *program, struct error *err);
/* Fills a vector on the heap. */
bool load_scan_modules(struct probe_run *run, module_vector *modules, struct error *err);
/* Sends `run->errand` with the first thread that is found where it holds none of libc's locks. */
bool load_send_errand(struct probe_run *run, struct error *err);
/* For a failure once the probes run: the program shut dowse out after they started, so starting it anew is no cure. */
void load_remedy_once_running(struct error *err);
/* The address of one of libc's functions, or 0. */
uint64_t load_libc_function(const struct probe_run *run, const char *name);

/* preload.c: as `launch`, with the run-time library to be loaded. */
bool preload_launch(struct probe_run *run, struct hold *hold, struct error *err);

/* thread_storage.c: with every thread held, before the libraries are loaded. */
void thread_storage_reuse(struct probe_run *run, const struct hold *hold, const mapping_vector *mappings);

/* symbol_table.c: adds the modules that it lacks, for the program and in the log. */
bool symbol_table_publish(struct probe_run *run, struct error *err);

/* slots.c */
/* Copies what the run-time library has asked for. */
bool slots_read(struct probe_run *run, struct error *err);

/* A function that a slot stands for. With no function, it only holds the slot's place among the sites. */
struct placed_slot {
    uint32_t slot;
    size_t module;
    const struct image_function *function;
};

typedef VECTOR(struct placed_slot) placed_slot_vector;

/* In the modules that are new. The first time, there is one for each slot, in order. */
void slots_place(struct probe_run *run, struct arena *arena, placed_slot_vector *placed);

/* sites.c: arms the modules that are new. */
bool sites_arm(struct probe_run *run, struct error *err);
void sites_forget(struct probe_run *run, size_t module);

/* late.c: libraries that come and go while the probes run. */
void late_update(struct probe_run *run);
/* Answers the loader, if it asks within this time. */
void late_await(struct probe_run *run, int milliseconds);
void late_stop(struct probe_run *run);

/* unprobed.c: says what the probes do not see. */
void unprobed_tell(struct probe_run *run, const char *format, ...) PRINTF_LIKE(2, 3);
void unprobed_tell_of_copies(struct probe_run *run, const placed_slot_vector *placed);
/* Takes the second mappings of code out of the vector. */
void unprobed_drop_copies(struct probe_run *run, module_vector *modules);
void unprobed_tell_of_overwritten(struct probe_run *run);
void unprobed_tell_at_end(struct probe_run *run);

/* log_file.c */
bool log_file_create(struct probe_run *run, struct error *err);
bool log_file_add_names(struct probe_run *run, struct error *err);
/* The table of symbols has grown from this size and number of modules. */
bool log_file_add_symbols(struct probe_run *run, size_t old_size, uint32_t old_modules, struct error *err);
/* Keeps the log's clock up, puts it in the place of an earlier one once it has a record, and says so once if it is
 * full. */
void log_file_tend(struct probe_run *run);
void log_file_close(struct probe_run *run);
