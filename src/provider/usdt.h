/* provider/usdt.h: what the engines ask of static probes before they know which processes are meant. */
#pragma once

#include "image/image.h"

/* `name` may be a pattern. */
bool usdt_has_provider(struct image *image, const char *name);
