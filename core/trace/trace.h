/*
 * All that daemon/core is told, as JSON: the daemon writes a trace, and ckptctl replays one. Values
 * are known by their place in an array, so a later version may only append to them.
 */
#pragma once

#include <jansson.h>

#include "core/control/controller.h"
#include "core/verdict/stall.h"

/* One step of a controller. */
struct traced_step {
    uint64_t time_usec; /* since 1970 */
    struct sample sample;
    struct work charged; /* since the step before */
    uint64_t max_bytes_per_second, latency_target_usec;
    struct capacity quota;
};

/* Each returns one line of a trace. A device's comes before its first step. */
json_t *trace_device(const char *device, const struct knowledge *known);
json_t *trace_step(const char *device, const struct traced_step *step);
json_t *trace_tick(const char *cluster, const struct tick *tick);

/* False if a value is missing or senseless. */
bool trace_read_device(const json_t *line, struct knowledge *known);
bool trace_read_step(const json_t *line, struct traced_step *step);
bool trace_read_tick(const json_t *line, struct tick *tick);
