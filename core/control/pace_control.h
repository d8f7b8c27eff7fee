/*
 * The pace: the share of a device's time, by the model, that all of its traffic may take. It is cut
 * when commits wait, and grows while more is wanted. Until the device is measured, the model is of
 * a slow disk, and the share may be many times the whole.
 */
#pragma once

#include "congestion.h"

/* It leaves room for error. */
#define SAFE_PACE 0.95

struct pace {
    double share;     /* seconds of work a second */
    bool was_binding; /* at the last step; if not, it has proved nothing and must not grow */
    bool is_pressed;  /* the backlog will expire before it has been written */
    uint64_t since_cut_usec;
    uint64_t borne_usec; /* of recent congestion, with no cut for it */
};

void pace_init(struct pace *pace);

/* For a first model, whether measured now or stored. */
void pace_reset(struct pace *pace);

/* For a model that now takes `factor` times as long. Congestion never raises the drain's rate. */
void pace_rescale(struct pace *pace, double factor);

void pace_observe(struct pace *pace, const struct congestion *congestion, uint64_t usec);

/* `used` is the part of `pace->share` that the drain has lately taken. */
void pace_adjust(struct pace *pace, const struct congestion *congestion, bool is_measured,
                 double used, double seconds_of_growth);

/* Does a measured device take so much more than its model allows that the model must be stale? */
bool pace_is_outgrown(const struct pace *pace);
