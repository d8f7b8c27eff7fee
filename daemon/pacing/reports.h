/* What a cluster's checkpointer last reported, and the lease that it is answered with. */
#pragma once

#include "daemon/manager.h"

bool checkpointer_is_attached(const struct checkpointer *checkpointer);
const char *checkpointer_phase(const struct checkpointer *checkpointer);

/* From `now_usec` to its running checkpoint's deadline, or NO_DEADLINE. */
uint64_t checkpointer_deadline_usec(const struct checkpointer *checkpointer, uint64_t now_usec);

/* Puts the report to the cluster's policies, and passes their demands on to the drain. */
struct pace_lease checkpointer_answer(struct cluster *cluster, const struct pace_report *report);

/* Has its server debug_io_direct for data? Then there is no backlog, and nothing to do. */
bool checkpointer_writes_directly(const struct checkpointer *checkpointer);
