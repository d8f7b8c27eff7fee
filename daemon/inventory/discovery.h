/*
 * Keeps the clusters up to date: the configured ones or, if there are none, all that run.
 *
 * A round takes a census of the processes, and then visits each data directory in a job of its own.
 * It ends when all have answered, or when its time is up. One that has not answered is taken to be
 * as it last was, gets an alert, and is not visited again until it does answer.
 */
#pragma once

#include "inventory.h"

struct discovery;

/* Waits for the first round, so that the first status is complete. Errors are logged. */
int discovery_open(struct inventory *inventory, struct discovery **out);

/* Begins or ends a round, if either is due. A stale inventory brings the next one forward. */
void discovery_step(struct discovery *discovery, uint64_t now_usec);

/* The configuration has changed. */
void discovery_restart(struct discovery *discovery);

/* False, and nothing is freed, if a job is still running at that monotonic time. */
bool discovery_close(struct discovery *discovery, uint64_t limit_usec);
