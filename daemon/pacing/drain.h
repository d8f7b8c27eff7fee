/* Turns the controller's decision into a job for the device's worker, and takes in the result. */
#pragma once

#include "daemon/manager.h"

/* The worker must be idle. */
void drain_start(struct device *device, const struct decision *decision, uint64_t now_usec);

/* A guess at what the root's blind pass has yet to find. */
double drain_unmapped_cost(const struct watch *watch);

/* Has its blind pass been finding dirty pages for so long that many may be left? */
bool drain_is_behind(const struct watch *watch, uint64_t now_usec);

/* For the two kinds of job. `error` is a negative errno, or zero. If it is a write's, name the
 * file. */
void drain_account(struct watch *watch, struct work work);
void drain_note_result(struct watch *watch, const char *failed_path, int error);
