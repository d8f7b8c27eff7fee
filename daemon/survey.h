/* Reads the probes' maps into each device's backlog and each root's figures. */
#pragma once

#include "manager.h"

void survey_run(struct manager *manager);
