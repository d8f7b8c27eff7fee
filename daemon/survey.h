/* Reads the probes' maps into each device's backlog and each root's figures. */
#pragma once

#include "manager.h"

/* A demand asks for a fresher one. Without probes this does nothing. */
void survey_if_due(struct manager *manager, enum demand demand);
