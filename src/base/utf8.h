/* base/utf8.h: tells valid UTF-8 from stray bytes. */
#pragma once

#include <stddef.h>

/* The length of the character that `bytes` starts with, or 0 if it is malformed, overlong or a surrogate. */
size_t utf8_length(const char *bytes, size_t available);
