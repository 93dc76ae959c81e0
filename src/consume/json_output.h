/* consume/json_output.h: `-x oformat=json`, one object a line. docs/command.md describes the objects. */
#pragma once

#include "base/json_writer.h"
#include "consume/print.h"
#include "consume/record.h"

/* Starts an object with its type and, unless `firing` is NULL, where and when it happened. */
struct json_writer json_output_begin(const struct printer *printer, const char *type,
                                     const struct trace_firing *firing);
void json_output_end(struct json_writer *json);
void json_output_probe_members(struct json_writer *json, uint32_t id, const struct probe_name *name);
void json_output_record(const struct printer *printer, const struct record *record);
/* An object for each key. `firing` is that of the printa(), or NULL at the end. */
void json_output_totals(const struct printer *printer, struct totals *totals, const struct trace_firing *firing);
