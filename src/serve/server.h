/* serve/server.h: the HTTP server behind `dowse ui`. docs/page.md lists its routes.
 * It listens on the loopback address only, and answers from threads of its own. It never touches a target itself:
 * recordings and probe listings are other dowse processes, so that its death harms neither. */
#pragma once

#include "base/error.h"

struct server_request {
    uint16_t port;    /* 0 for any that is free */
    const char *file; /* NULL, or a recording or a log to show first */
};

/* Fails with the remedy if this build has no page. */
struct server *server_open(const struct server_request *request, struct error *err);
/* The page's address. Whoever has it can run programs as this user. */
const char *server_url(const struct server *server);
/* Opens the page in the user's browser, without putting the address on a command line. */
bool server_open_browser(struct server *server, struct error *err);
/* Recordings that are under way go on, and a notice names each. */
void server_close(struct server *server, const struct notices *notices);
