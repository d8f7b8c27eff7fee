/*
 * Runs jobs that can block on a device, or never return, such as a look at a mount that hangs. One
 * thread runs them in turn. If jobs are kept waiting, more threads start, and these end when there
 * is nothing left for them. So a job that hangs costs one thread, and must not be added again until
 * it is done.
 *
 * A job has its data to itself until `done` is called, back in the event loop.
 */
#pragma once

#include <stdbool.h>
#include <systemd/sd-event.h>

struct pool;
typedef void job_function(void *job);

int pool_new(sd_event *event, const char *name, struct pool **out);
void pool_add(struct pool *pool, job_function *run, job_function *done, void *job);
bool pool_is_idle(const struct pool *pool);

/* Waits outside the event loop. False if a job is still running at that monotonic time. */
bool pool_finish(struct pool *pool, uint64_t limit_usec);

/* It must be idle, or NULL. */
void pool_free(struct pool *pool);
