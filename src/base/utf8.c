#include "base/utf8.h"

#include <stdint.h>

size_t utf8_length(const char *bytes, size_t available) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (available == 0)
        return 0;
    uint32_t first = (unsigned char)bytes[0];
    if (first < 0x80)
        return 1;
    size_t length = (size_t)(first >= 0xc0) + (first >= 0xe0) + (first >= 0xf0) + 1;
    if (length == 1 || first > 0xf4 || length > available)
        return 0;
    uint32_t code = first & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    return code < least[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff) ? 0 : length;
}
