/* serve/call.h: one HTTP request, its parameters and its answer. A call belongs to one thread. */
#pragma once

#include "base/error.h"
#include "base/json_writer.h"
#include "base/vector.h"

#include <jansson.h>

enum { CALL_BODY_LIMIT = 1 << 20 };

enum http_status {
    HTTP_OK = 200,
    HTTP_BAD_REQUEST = 400,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_BAD_METHOD = 405,
    HTTP_TOO_LARGE = 413,
};

struct call {
    struct server *server;
    struct mg_connection *connection;
    json_t *parameters;
    struct arena arena;
    struct text body;
    struct json_writer json; /* into `body` */
    struct error err;
    VECTOR(struct reader *) readers; /* borrowed; in the arena */
    uint64_t last_heard;             /* when the client was last known to be there */
    bool is_streaming;               /* the head is sent, and the body follows in chunks */
    bool is_answered;
};

/* Takes the parameters from a POST's body, which is a JSON object, or from a GET's query string. */
enum http_status call_read(struct call *call);
/* A parameter that is missing or of another type gives "", 0 or false. */
const char *call_string(const struct call *call, const char *name);
int64_t call_integer(const struct call *call, const char *name);
bool call_flag(const struct call *call, const char *name);
/* The same, held between 0 and `limit`. */
uint64_t call_count(const struct call *call, const char *name, uint64_t limit);
/* The index of a parameter's word; a missing one is the first. */
bool call_choice(struct call *call, const char *name, const char *const *words, size_t count, size_t *index);
/* A string member of any object, or "". */
const char *member_string(const json_t *object, const char *name);

/* A query's `progress`: false once the client has gone. To find that out, a slow JSON answer begins with spaces. */
bool call_is_wanted(void *self, uint64_t done, uint64_t total);
void call_answer(struct call *call, enum http_status status, const char *type, const void *bytes, size_t size);
/* Sends `call->err` as {"error": {"message", "remedy", "exists"}}. */
void call_fail(struct call *call, enum http_status status);
/* Sends a whole file as a download. `name` is dowse's own text. */
bool call_download(struct call *call, int descriptor, const char *name);
void call_free(struct call *call);
