/*
 * All that core/ is told, as JSON: the daemon writes a trace, and ckptctl replays one. Values
 * are known by their place in an array, so a later version may only append to them.
 */
#pragma once

#include <jansson.h>

#include "core/control/pacer.h"
#include "core/policy/policy.h"
#include "core/verdict/stall.h"

struct traced_step {
    uint64_t time_usec;  /* since 1970 */
    struct step step;    /* of the claim, only its demand */
    struct work charged; /* since the step before */
};

/* Each returns one line of a trace. A device's comes before its first step. */
json_t *trace_device(const char *device, const struct knowledge *known);
json_t *trace_step(const char *device, const struct traced_step *step);
json_t *trace_report(const char *cluster, const char *device, const struct situation *situation);
json_t *trace_tick(const char *cluster, const struct tick *tick);

/* False if a value is missing or senseless. */
bool trace_read_device(const json_t *line, struct knowledge *known);
bool trace_read_step(const json_t *line, struct traced_step *step);
bool trace_read_report(const json_t *line, struct situation *situation); /* but no controller */
bool trace_read_tick(const json_t *line, struct tick *tick);
