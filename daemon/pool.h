/*
 * Runs jobs of which any may never return, such as a look at a mount that hangs. One thread runs
 * them in turn. If jobs are kept waiting, more threads start, and these end when there is nothing
 * left for them. So a job that hangs costs one thread, and must not be added again until it is
 * done.
 *
 * As with a worker, a job has its data to itself until `done` is called, back in the event loop.
 */
#pragma once

#include "worker.h"

struct pool;

int pool_new(sd_event *event, const char *name, struct pool **out);
void pool_add(struct pool *pool, job_function *run, job_function *done, void *job);

/* Waits outside the event loop. False if a job is still running at that monotonic time. */
bool pool_finish(struct pool *pool, uint64_t limit_usec);

/* It must have no job. */
void pool_free(struct pool *pool);
