/* agent/path.c: the subroutines that take a path apart. They look only at its text. */
#include "agent/pure.h"
#include "agent/span.h"

/* Goes back from `end` over slashes, or over all but slashes. */
SPAN_INLINE int64_t skip_back(const char *path, int64_t end, bool slashes) {
    while (end > 0 && (path[end - 1] == '/') == slashes)
        end--;
    return end;
}

/* For a part of the path that came out empty: the root, or the current folder. */
SPAN_INLINE uint64_t result_of_nothing(struct abi_call *call, struct span path) {
    result_add(call, 0, path.length && path.bytes[0] == '/' ? '/' : '.');
    return 0;
}

uint64_t agent_basename(struct abi_call *call) {
    struct span path = span_of_argument(call, 0);
    int64_t end = skip_back(path.bytes, path.length, true);
    if (end == 0)
        return result_of_nothing(call, path);
    return result_of_span(call, span_between(path, skip_back(path.bytes, end, false), end));
}

uint64_t agent_dirname(struct abi_call *call) {
    struct span path = span_of_argument(call, 0);
    int64_t end = skip_back(path.bytes, path.length, true);
    end = skip_back(path.bytes, skip_back(path.bytes, end, false), true);
    return end ? result_of_span(call, span_between(path, 0, end)) : result_of_nothing(call, path);
}

SPAN_INLINE bool is_at(struct span path, int64_t position, char character) {
    return position < path.length && path.bytes[position] == character;
}

/* As in DTrace, a final slash or "/." stays. */
uint64_t agent_cleanpath(struct abi_call *call) {
    struct span path = span_of_argument(call, 0);
    uint32_t length = 0;
    for (int64_t i = 0; i < path.length;) {
        bool slash = is_at(path, i, '/');
        bool dot = slash && is_at(path, i + 1, '.');
        if (slash && is_at(path, i + 1, '/')) {
            i++;
        } else if (dot && is_at(path, i + 2, '/')) {
            i += 2;
        } else if (dot && is_at(path, i + 2, '.') && (i + 3 == path.length || is_at(path, i + 3, '/'))) {
            i += 3;
            length = (uint32_t)skip_back(call->result, length, false);
            length -= length > 0;
            if (i == path.length)
                length = result_add(call, length, '/');
        } else {
            length = result_add(call, length, path.bytes[i++]);
        }
    }
    call->result[length] = '\0';
    return 0;
}
