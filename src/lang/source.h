/* lang/source.h: turns a script as it was saved into the text that the lexer reads. */
#pragma once

#include "lang/unit.h"

/* The text with no byte-order mark, with plain line ends, and through cpp if it is a file and -C was given.
 * Returns NULL once the reason is reported. */
const char *source_prepare(struct unit *unit, const struct script *script);
/* The same without cpp. */
char *source_clean(struct unit *unit, const struct script *script);
