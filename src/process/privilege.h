/* process/privilege.h: programs that gain privileges when they are run. Private to this folder. */
#pragma once

/* The kernel runs such a program without them if an ordinary user traces the exec. Returns what the file is, such as
 * "set-user-ID", if that would happen; else NULL. */
const char *privilege_lost_by_tracing(const char *path);
