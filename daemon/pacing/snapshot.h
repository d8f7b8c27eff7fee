/* Reads the probes' maps into each device's backlog and each root's figures. */
#pragma once

#include "daemon/manager.h"

/* A demand asks for a fresher one. Without probes this does nothing. */
void survey_if_due(struct manager *manager);

/* Before a checkpointer is first answered about a file. */
void survey_for_fsync(struct manager *manager);
