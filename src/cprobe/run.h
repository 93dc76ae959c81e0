/* cprobe/run.h: one `dowse run`, and what its files ask of one another. */
#pragma once

#include "base/text.h"
#include "cprobe/library.h"
#include "cprobe/shared.h"
#include "engine/modules.h"
#include "process/errand.h"

struct probe_run {
    const struct cprobe_request *request;
    const struct notices *notices;
    struct arena arena;
    struct process process;
    struct process_facts facts;
    struct module_files files;
    module_vector modules;
    struct probe_library libraries[LIBRARY_LIMIT];
    struct memory_file runtime, control_file;
    struct control *control;
    struct text symbols;
    struct errand errand;
    bool is_patched, has_ended;
    int status; /* of a launched program that has ended */

    const char *log_path;
    int log_files[LOG_FILE_LIMIT];
    uint32_t log_count;
    struct log_header *log;
    uint64_t log_size;
    bool has_told_of_full_log;
};

/* control.c */
bool control_open(struct probe_run *run, struct error *err);
void control_close(struct probe_run *run);
/* Returns the offset of a copy of `text`. */
uint32_t control_add_text(struct probe_run *run, const char *text);
/* A checked copy of the text at an offset that the program gave. */
const char *control_text(struct probe_run *run, uint32_t offset);

/* load.c */
bool load_check_program(const struct image_facts *program, struct error *err);
bool load_scan_modules(struct probe_run *run, struct error *err);
/* Sends `run->errand` with the first thread that is found where it holds none of libc's locks. */
bool load_send_errand(struct probe_run *run, struct error *err);
/* The address of one of libc's functions, or 0. */
uint64_t load_libc_function(const struct probe_run *run, const char *name);

/* symbol_table.c */
bool symbol_table_publish(struct probe_run *run, struct error *err);

/* sites.c: arms what the run-time library has asked for. */
bool sites_arm(struct probe_run *run, struct error *err);

/* log_file.c */
bool log_file_create(struct probe_run *run, struct error *err);
bool log_file_add_names(struct probe_run *run, struct error *err);
/* Keeps the log's clock up, and says so once if it is full. */
void log_file_tend(struct probe_run *run);
void log_file_close(struct probe_run *run);
