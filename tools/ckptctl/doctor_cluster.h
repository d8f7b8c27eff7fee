/* The checks of one cluster: its filesystems, its module and its settings. */
#pragma once

#include <jansson.h>

/* `checkpoints` are its latest, the oldest first. */
void doctor_cluster(json_t *findings, const json_t *cluster, const json_t *checkpoints,
                    const json_t *stalls, const json_t *points);
