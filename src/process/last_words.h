/* process/last_words.h: a dowse that runs out of memory ends by quick_exit(), with no chance to close anything. The
 * commands that it launched must end with it, or one that was still waiting would run untraced. */
#pragma once

#include <sys/types.h>

void last_words_remember_child(pid_t pid);
