/*
 * The report's arithmetic. A stretch is a run of points under one policy, with or without module.
 */
#pragma once

#include "report_data.h"

/* From a cluster's records, sets its total, stretches and verdicts. `forms` is record_pack's. */
void comparison_add(struct report_cluster *cluster, json_t *forms);
