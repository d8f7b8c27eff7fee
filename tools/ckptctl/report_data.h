/* What a report is made from. --json prints all of it. */
#pragma once

#include <stdbool.h>

#include "report_records.h"

struct report_cluster {
    char *name;
    bool is_watched;
    struct records points, checkpoints, stalls; /* the oldest first */

    /* The comparison's. */
    json_t *total, *verdicts, *forecast;
    struct records stretches;
};

struct report {
    json_t *head; /* the period, and the daemon's present target and probes */
    struct report_cluster *clusters;
    size_t cluster_count;
};
