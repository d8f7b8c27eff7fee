/* What limits a cluster's pace right now. */
#pragma once

#include "daemon/inventory/cluster.h"

struct explanation {
    const char *word;
    char sentence[256];
};

struct explanation explain(const struct cluster *cluster);
