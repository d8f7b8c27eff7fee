/*
 * A thread for calls that can block on a device. It runs one job at a time, which has its data to
 * itself until `done` is called, back in the event loop.
 */
#pragma once

#include <stdbool.h>
#include <systemd/sd-event.h>

struct worker;
typedef void job_function(void *job);

int worker_new(sd_event *event, const char *name, struct worker **out);
bool worker_is_idle(const struct worker *worker);
void worker_start(struct worker *worker, job_function *run, job_function *done, void *job);

/* Waits outside the event loop. False if its job is still running at that monotonic time. */
bool worker_finish(struct worker *worker, uint64_t limit_usec);

/* It must be idle. */
void worker_free(struct worker *worker);
