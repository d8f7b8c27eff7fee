/*
 * The report's arithmetic. A stretch is a run of points under one policy, with or without module.
 */
#pragma once

#include <jansson.h>

/*
 * From a cluster's "points", "checkpoints" and "stalls", adds "total", "stretches" and "verdicts".
 */
void comparison_add(json_t *cluster);
