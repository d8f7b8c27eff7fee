/* The checks of a cluster's own settings, against what its history shows. */
#pragma once

#include "pg_settings.h"

/* Both lists of records have the oldest first. */
void doctor_settings(json_t *findings, const struct pg_settings *settings,
                     const json_t *checkpoints, const json_t *stalls);
