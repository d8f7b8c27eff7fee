/* The sentences at the top of a cluster's part of the report. */
#pragma once

#include "report_data.h"

void answers_print(const json_t *head, const struct report_cluster *cluster);
