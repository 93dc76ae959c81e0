/* serve/assets.h: the page's files, which the build puts inside dowse. No request ever names a file on disk. */
#pragma once

#include <stddef.h>

struct asset {
    const char *name;
    const char *start, *end;
};

/* NULL if there is none of that name. A build without Node.js has none at all. */
const struct asset *asset_named(const char *name);
const char *asset_type(const struct asset *asset);
