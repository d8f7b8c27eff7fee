/* The connection to the daemon. No call blocks for longer than it is told to. */
#pragma once

#include <stdbool.h>

#include "pace_protocol.h"

/* Has the daemon answered on this connection? Until it has, nothing waits for it. */
bool connection_is_attached(void);

/* Is there a connection on which it has yet to answer? */
bool connection_is_opening(void);

/* Has the daemon said that immediate checkpoints are to be paced? */
bool connection_paces_fast_checkpoints(void);

/* Did its latest answer ask for flushes to be left to it? */
bool connection_defers_flushes(void);

/* The latest answer while its advice holds, and otherwise all zeros. */
struct pace_lease connection_advice(void);

/* Fills in the header and sends, connecting first if that is due. False if nothing was sent. */
bool connection_send(struct pace_report *report);

/* Neither waits, logs nor connects. False if nothing was sent. */
bool connection_tell(const struct pace_summary *summary);

/*
 * True once the latest report has been answered. A daemon that is late, gone or talking nonsense
 * is detached.
 */
bool connection_receive(struct pace_lease *lease, int timeout_msec);

uint64_t monotonic_usec(void);
