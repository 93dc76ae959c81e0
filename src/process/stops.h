/* process/stops.h: keeps dowse from staying stopped while a program cannot go on without it.
 * Ctrl-Z is blocked meanwhile. SIGSTOP cannot be, so a timer continues dowse, which stops itself again afterwards. */
#pragma once

/* These nest, and are for the thread that traces. */
void stops_defer(void);
void stops_allow(void);

/* Call it from that thread too, while it has deferred none. Without it, only Ctrl-Z is put off. */
void stops_prepare(void);
/* For another thread, with every signal blocked, to call every few milliseconds. */
void stops_tend(void);
