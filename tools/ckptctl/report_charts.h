/* A cluster's charts, as inline SVG of a size that does not grow with the period. */
#pragma once

#include "report_data.h"

/* The cluster must have a point that knows "longest_usec" or "dirty_bytes", respectively. */
void chart_latency(const json_t *head, const struct report_cluster *cluster);
void chart_backlog(const json_t *head, const struct report_cluster *cluster);
