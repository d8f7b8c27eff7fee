/* The sentences at the top of a cluster's part of the report. */
#pragma once

#include <jansson.h>

void answers_print(const json_t *report, const json_t *cluster);
