/* serve/guard.h: decides whether a request came from the user's own page.
 * The token is the first part of every path. A cookie would not do: browsers send it to every port of a host. */
#pragma once

#include "base/error.h"

enum { TOKEN_LENGTH = 32 };

bool guard_make_token(char token[TOKEN_LENGTH + 1], struct error *err);
/* `host` and `origin` are the headers, or NULL. Returns what follows "/TOKEN/" in the path, or NULL with `err` set. */
const char *guard_admit(const char *token, const char *path, const char *host, const char *origin, struct error *err);
