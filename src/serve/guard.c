#include "serve/guard.h"

#include "base/text.h"

#include <errno.h>
#include <stdio.h>
#include <sys/random.h>

bool guard_make_token(char token[TOKEN_LENGTH + 1], struct error *err) {
    unsigned char bytes[TOKEN_LENGTH / 2];
    if (getrandom(bytes, sizeof(bytes), 0) != (ssize_t)sizeof(bytes))
        return error_from_errno(err, errno, "cannot make a token: getrandom");
    for (size_t i = 0; i < sizeof(bytes); i++)
        snprintf(token + 2 * i, 3, "%02x", bytes[i]);
    return true;
}

static bool is_port(const char *text) {
    return text[0] == ':' && text[1] && text[1 + strspn(text + 1, "0123456789")] == '\0';
}

/* Any port will do, since the near end of an SSH tunnel has its own. A rebound DNS name will not. */
static bool is_loopback(const char *host) {
    static const char *const names[] = {"127.0.0.1", "localhost", "[::1]"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        size_t length = strlen(names[i]);
        if (string_starts_with(host, names[i]) && (!host[length] || is_port(host + length)))
            return true;
    }
    return false;
}

static bool is_origin_of(const char *origin, const char *host) {
    static const char scheme[] = "http://";
    return string_starts_with(origin, scheme) && string_equals(origin + strlen(scheme), host);
}

/* In a time that does not tell how much of the token was right. */
static bool has_token(const char *path, const char *token) {
    if (strnlen(path, TOKEN_LENGTH + 2) < TOKEN_LENGTH + 2 || path[0] != '/' || path[TOKEN_LENGTH + 1] != '/')
        return false;
    volatile unsigned difference = 0;
    for (size_t i = 0; i < TOKEN_LENGTH; i++)
        difference |= (unsigned char)(path[i + 1] ^ token[i]);
    return difference == 0;
}

const char *guard_admit(const char *token, const char *path, const char *host, const char *origin, struct error *err) {
    if (!host || !is_loopback(host))
        error_set(err, "the Host header is not a loopback name");
    else if (origin && !is_origin_of(origin, host))
        error_set(err, "the request comes from another site");
    else if (!has_token(path, token))
        error_set(err, "the token is missing or wrong");
    else
        return path + TOKEN_LENGTH + 2;
    error_remedy(err, "open the whole address that 'dowse ui' printed; each start has a new one");
    return NULL;
}
