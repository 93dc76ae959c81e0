/* base/stability.h: DTrace's stability attributes, which say how far a script can rely on something. */
#pragma once

#include <stdbool.h>

enum stability_level {
    STABILITY_INTERNAL,
    STABILITY_PRIVATE,
    STABILITY_OBSOLETE,
    STABILITY_EXTERNAL,
    STABILITY_UNSTABLE,
    STABILITY_EVOLVING,
    STABILITY_STABLE,
    STABILITY_STANDARD,
    STABILITY_LEVELS
};

enum dependency_class {
    DEPENDENCY_UNKNOWN,
    DEPENDENCY_CPU,
    DEPENDENCY_PLATFORM,
    DEPENDENCY_GROUP,
    DEPENDENCY_ISA,
    DEPENDENCY_COMMON,
    DEPENDENCY_CLASSES
};

struct stability {
    enum stability_level names, data;
    enum dependency_class dependency;
};

/* The four fields of a probe's name, in their order, and then its arguments. */
enum { STABILITY_OF_ARGUMENTS = 4, STABILITY_PARTS };

struct provider_stability {
    struct stability parts[STABILITY_PARTS];
};

extern const char *const stability_level_words[STABILITY_LEVELS];
extern const char *const dependency_class_words[DEPENDENCY_CLASSES];

/* Reads NAMES[/DATA[/CLASS]] in any case, such as "Evolving/Evolving/Common". What is left out is the highest. */
bool stability_parse(const char *text, struct stability *stability);
/* The part that `#pragma D attributes` calls by this word, or STABILITY_PARTS. */
int stability_part_named(const char *word);
/* What a provider promises if it declares nothing. */
struct provider_stability stability_undeclared(void);
