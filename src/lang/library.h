/* lang/library.h: D's library: the part that is built into dowse, and the files in the folders of -L.
 * A built-in definition is read only when a script uses its name, so the library costs nothing at start-up. */
#pragma once

#include "lang/unit.h"

/* uregs[] has DWARF's numbers for the general registers and the program counter, and then the flags. */
enum { LIBRARY_REGISTER_COUNT = 18 };

/* Adds the built-in definition of a name, or of a tag such as "struct timespec", to the unit's library scope.
 * Returns whether there is one. */
bool library_load(struct unit *unit, const char *name);
void library_suggest(struct suggestions *suggestions);
/* Reads each .d file of each folder, unless the option nolibs is set. Returns false once an error is reported. */
bool library_read_folders(struct unit *unit);
/* For depends_on: reads the file of that name, unless it was read already. False if it is missing or faulty. */
bool library_require(struct unit *unit, const char *name);

/* The built-in part itself; each list ends with a NULL name. */
struct library_constant {
    const char *name;
    int64_t value;
};

struct library_definition {
    const char *name;
    const char *text;
};

extern const struct library_constant library_constants[];
extern const struct library_definition library_definitions[];
