/*
 * Makes a record of each checkpoint. The module's summary has all the figures. Where none comes,
 * the cluster's control file shows that there has been one, and little more.
 */
#pragma once

#include "manager.h"

void checkpoints_note_summary(struct cluster *cluster, const struct pace_summary *summary);

/* Starts a look at the control files, unless one is running. */
void checkpoints_poll(struct manager *manager);

/* NULL if it is unknown. */
const char *cause_name(enum pace_cause cause);
