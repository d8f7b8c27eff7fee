/* Turns the controller's decision into a job for the device's worker, and takes in the result. */
#pragma once

#include "manager.h"

/* The worker must be idle. */
void drain_start(struct device *device, const struct decision *decision, uint64_t now_usec);

/* A guess at what the root's blind pass has yet to find. */
double drain_unmapped_cost(const struct root *root);

/* Has its blind pass been finding dirty pages for so long that many may be left? */
bool drain_is_behind(const struct root *root, uint64_t now_usec);

/* For the two kinds of job. `error` is a negative errno, or zero. If it is a write's, name the
 * file. */
void drain_account(struct root *root, struct work work);
void drain_note_result(struct root *root, const char *failed_path, int error);
