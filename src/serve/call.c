#include "serve/call.h"

#include "base/clock.h"

#include <civetweb.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#define LISTENING_INTERVAL (50 * MILLISECOND)

enum { TRANSFER_SIZE = 64 << 10 };

static const char policy[] =
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "font-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'\r\n"
    "X-Content-Type-Options: nosniff\r\n"
    "Referrer-Policy: no-referrer\r\n"
    "Cross-Origin-Resource-Policy: same-origin\r\n"
    "Cross-Origin-Opener-Policy: same-origin\r\n"
    "Cache-Control: no-store\r\n"
    "Connection: close\r\n";

static void decode(char *text) {
    int length = (int)strlen(text);
    mg_url_decode(text, length, text, length + 1, 1);
}

static void read_query(struct call *call, const char *query) {
    call->parameters = json_object();
    char *rest = arena_strdup(&call->arena, query ? query : "");
    for (char *value; (value = strsep(&rest, "&"));) {
        char *name = strsep(&value, "=");
        if (!value)
            continue;
        decode(value);
        json_object_set_new(call->parameters, name, json_string(value));
    }
}

static enum http_status read_body(struct call *call, long long declared) {
    struct text body = {0};
    char piece[4096];
    for (int size; declared <= CALL_BODY_LIMIT && body.length <= CALL_BODY_LIMIT &&
                   (size = mg_read(call->connection, piece, sizeof(piece))) > 0;)
        text_append(&body, piece, (size_t)size);
    enum http_status status = HTTP_OK;
    json_error_t problem = {0};
    if (declared > CALL_BODY_LIMIT || body.length > CALL_BODY_LIMIT) {
        error_set(&call->err, "the request is larger than %d bytes", CALL_BODY_LIMIT);
        status = HTTP_TOO_LARGE;
    } else {
        call->parameters = json_loadb(text_string(&body), body.length, 0, &problem);
        if (!json_is_object(call->parameters)) {
            error_set(&call->err, "the request is not a JSON object%s%s", problem.text[0] ? ": " : "", problem.text);
            status = HTTP_BAD_REQUEST;
        }
    }
    text_free(&body);
    return status;
}

enum http_status call_read(struct call *call) {
    const struct mg_request_info *request = mg_get_request_info(call->connection);
    call->last_heard = clock_now();
    if (string_equals(request->request_method, "POST"))
        return read_body(call, request->content_length);
    read_query(call, request->query_string);
    return HTTP_OK;
}

const char *member_string(const json_t *object, const char *name) {
    const char *value = json_string_value(json_object_get(object, name));
    return value ? value : "";
}

const char *call_string(const struct call *call, const char *name) {
    return member_string(call->parameters, name);
}

int64_t call_integer(const struct call *call, const char *name) {
    const json_t *value = json_object_get(call->parameters, name);
    return json_is_string(value) ? strtoll(json_string_value(value), NULL, 10) : json_integer_value(value);
}

bool call_flag(const struct call *call, const char *name) {
    return json_is_true(json_object_get(call->parameters, name));
}

uint64_t call_count(const struct call *call, const char *name, uint64_t limit) {
    int64_t value = call_integer(call, name);
    return value < 0 ? 0 : MIN((uint64_t)value, limit);
}

bool call_choice(struct call *call, const char *name, const char *const *words, size_t count, size_t *index) {
    const char *word = call_string(call, name);
    for (*index = 0; *index < count; ++*index)
        if (!*word || string_equals(word, words[*index]))
            return true;
    return error_set(&call->err, "unknown %s '%s'", name, word);
}

static void send_head(struct call *call, enum http_status status, const char *type, const char *headers) {
    mg_printf(call->connection, "HTTP/1.1 %d %s\r\nContent-Type: %s\r\n%s%s\r\n", status,
              mg_get_response_code_text(call->connection, (int)status), type, policy, headers);
}

bool call_is_wanted(void *self, uint64_t done, uint64_t total) {
    (void)done;
    (void)total;
    struct call *call = self;
    uint64_t now = clock_now();
    if (now - call->last_heard < LISTENING_INTERVAL)
        return true;
    call->last_heard = now;
    if (!call->is_streaming)
        send_head(call, HTTP_OK, "application/json", "Transfer-Encoding: chunked\r\n");
    call->is_streaming = true;
    return mg_send_chunk(call->connection, " ", 1) > 0;
}

void call_answer(struct call *call, enum http_status status, const char *type, const void *bytes, size_t size) {
    call->is_answered = true;
    if (call->is_streaming) {
        mg_send_chunk(call->connection, bytes, (unsigned)size);
        mg_send_chunk(call->connection, "", 0);
        return;
    }
    send_head(call, status, type, arena_printf(&call->arena, "Content-Length: %zu\r\n", size));
    mg_write(call->connection, bytes, size);
}

void call_fail(struct call *call, enum http_status status) {
    text_truncate(&call->body, 0);
    struct json_writer json = {.out = &call->body};
    json_begin_object(&json);
    json_begin_object(json_key(&json, "error"));
    json_write_string(json_key(&json, "message"), call->err.message);
    json_write_string(json_key(&json, "remedy"), call->err.remedy);
    json_write_bool(json_key(&json, "exists"), call->err.cause == EEXIST);
    json_end_object(&json);
    json_end_object(&json);
    call_answer(call, status, "application/json", call->body.bytes, call->body.length);
}

bool call_download(struct call *call, int descriptor, const char *name) {
    struct stat file;
    if (fstat(descriptor, &file) != 0)
        return error_from_errno(&call->err, errno, "cannot read %s", name);
    call->is_answered = true;
    send_head(call, HTTP_OK, "application/octet-stream",
              arena_printf(&call->arena, "Content-Length: %lld\r\nContent-Disposition: attachment; filename=\"%s\"\r\n",
                           (long long)file.st_size, name));
    char *piece = arena_alloc(&call->arena, TRANSFER_SIZE);
    for (off_t sent = 0; sent < file.st_size;) {
        ssize_t size = pread(descriptor, piece, (size_t)MIN(file.st_size - sent, TRANSFER_SIZE), sent);
        if (size <= 0 || mg_write(call->connection, piece, (size_t)size) != size)
            break;
        sent += size;
    }
    return true;
}

void call_free(struct call *call) {
    json_decref(call->parameters);
    text_free(&call->body);
    arena_free(&call->arena);
}
