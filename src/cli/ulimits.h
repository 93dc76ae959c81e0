/* cli/ulimits.h: keeps dowse's own limits from killing it without a word. */
#pragma once

/* Calls `main`, on a stack that is large enough, and returns its result. */
int ulimits_run(int (*main)(int argc, char **argv), int argc, char **argv);
