/* The event of tracepoint.c. LTTng reads this file several times. */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER bench
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "pair_event.h"

#if !defined(BENCH_PAIR_EVENT_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define BENCH_PAIR_EVENT_H
#include <lttng/tracepoint.h>

LTTNG_UST_TRACEPOINT_EVENT(bench, pair, LTTNG_UST_TP_ARGS(long, first, long, second),
                           LTTNG_UST_TP_FIELDS(lttng_ust_field_integer(long, first, first)
                                                   lttng_ust_field_integer(long, second, second)))
#endif

#include <lttng/tracepoint-event.h>
