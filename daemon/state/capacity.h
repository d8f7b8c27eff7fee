/* Keeps what has been learned about each device in STATE_DIR/capacity.json. */
#pragma once

#include "core/estimate/estimator.h"
#include "state_file.h"

int capacity_open(sd_event *event, const char *state_dir, struct state_file **out);
bool capacity_get(const struct state_file *store, const char *identity, struct knowledge *known);
void capacity_put(struct state_file *store, const char *identity, const struct knowledge *known);
