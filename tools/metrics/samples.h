/* Turns the status reply into samples, as the table says. */
#pragma once

#include <jansson.h>

/*
 * Returns [{"name", "type", "help", "samples": [{"name", "labels", "value"}]}], without the metrics
 * that have no sample. `status` is NULL if the daemon did not answer.
 */
json_t *metrics_of(json_t *status);
