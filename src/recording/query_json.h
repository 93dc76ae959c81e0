/* recording/query_json.h: the answers to queries as JSON values, for reports and for the page.
 * docs/recording.md describes them. A pointer is a string of hexadecimal, so that JavaScript keeps its bits. */
#pragma once

#include "base/json_writer.h"
#include "recording/query.h"

/* Members, for an object that the caller has begun: the run, its threads, modules and notes. */
void json_recording_members(struct json_writer *json, const struct recording_contents *contents);
void json_instrument_members(struct json_writer *json, const struct recording_instrument *instrument);
void json_track_members(struct json_writer *json, const struct recording_track *track);

void json_summary(struct json_writer *json, const struct query *query, const struct track_summary *summary);
void json_aggregation(struct json_writer *json, const struct aggregation_part *part);
/* With `expands_stack` its stack is an array of frames, else an id. */
void json_event(struct json_writer *json, const struct query *query, const struct event *event, bool expands_stack);
/* Frames with their source lines, innermost first. */
void json_stack(struct json_writer *json, const struct recording_contents *contents, uint32_t stack);
void json_tree(struct json_writer *json, const struct tree *tree);
