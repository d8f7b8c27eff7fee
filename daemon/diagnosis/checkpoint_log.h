/*
 * Makes a record of each checkpoint. The module's summary has all the figures. Where none comes,
 * the cluster's control file shows that there has been one, and little more.
 */
#pragma once

#include "daemon/manager.h"

void checkpoints_note_summary(struct cluster *cluster, const struct pace_summary *summary);

/* Starts a look at each cluster's control file, unless the last one is still running. */
void checkpoints_poll(struct manager *manager);

/* Has that look been running for seconds? */
bool checkpoints_poll_hangs(const struct cluster *cluster);

/* NULL if it is unknown. */
const char *cause_name(enum pace_cause cause);

/* That have ended since the cluster was found. */
uint64_t checkpoints_count(const struct cluster *cluster);
