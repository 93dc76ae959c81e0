#include "base/stability.h"

#include <string.h>
#include <strings.h>

const char *const stability_level_words[STABILITY_LEVELS] = {"Internal", "Private",  "Obsolete", "External",
                                                             "Unstable", "Evolving", "Stable",   "Standard"};
const char *const dependency_class_words[DEPENDENCY_CLASSES] = {"Unknown", "CPU", "Platform", "Group", "ISA", "Common"};

/* `count` if the text is none of the words. */
static int place_among(const char *text, size_t length, const char *const *words, int count) {
    int place = 0;
    while (place < count && (strncasecmp(text, words[place], length) != 0 || words[place][length]))
        place++;
    return place;
}

bool stability_parse(const char *text, struct stability *stability) {
    int places[] = {STABILITY_STANDARD, STABILITY_STANDARD, DEPENDENCY_COMMON};
    for (int i = 0; i < 3; i++) {
        size_t length = strcspn(text, "/");
        int count = i < 2 ? STABILITY_LEVELS : DEPENDENCY_CLASSES;
        places[i] = place_among(text, length, i < 2 ? stability_level_words : dependency_class_words, count);
        if (places[i] == count)
            return false;
        if (!text[length]) {
            *stability = (struct stability){places[0], places[1], places[2]};
            return true;
        }
        text += length + 1;
    }
    return false;
}

int stability_part_named(const char *word) {
    static const char *const parts[STABILITY_PARTS] = {"provider", "module", "function", "name", "args"};
    return place_among(word, strlen(word), parts, STABILITY_PARTS);
}

struct provider_stability stability_undeclared(void) {
    struct provider_stability stability;
    for (int part = 0; part < STABILITY_PARTS; part++)
        stability.parts[part] = (struct stability){STABILITY_PRIVATE, STABILITY_PRIVATE, DEPENDENCY_UNKNOWN};
    return stability;
}
