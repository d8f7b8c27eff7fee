/*
 * Caps the cost in flight, and shrinks as soon as requests take longer. It needs no model, so it
 * protects commits on a device with no cache, and whenever the model is wrong.
 */
#pragma once

#include "congestion.h"

struct window {
    double cost;           /* the most in flight */
    double standing_reads; /* that have lately been in flight all the time */
    bool was_binding;      /* at the last step; if not, it has proved nothing and must not grow */
};

/* From this size on, it is the pace that binds. */
#define AMPLE_WINDOW 48.0

void window_init(struct window *window);

/* Steers towards a wait of `aim_usec` more than requests take anyway. */
void window_adjust(struct window *window, const struct sample *sample,
                   const struct congestion *congestion, double aim_usec, double seconds);

/* The cost that may be added to so many requests in flight. */
double window_room(const struct window *window, uint32_t in_flight);

/* Is it at about its least, so that even a few requests make others wait? */
bool window_is_shut(const struct window *window);
